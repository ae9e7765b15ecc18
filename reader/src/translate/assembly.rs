//! Inline and module assembly, brought into the form that [`hardie_ir::assembly`] describes.
//!
//! `callbr` needs no terminator of its own. Its labels lead to stubs at the end of its text, which set one more output,
//! and a switch on that output follows.

use std::fmt::Write;
use std::hash::BuildHasher;

use hardie_ir::assembly::{Assembly, Constraint, Piece, Purpose, visit_names};
use hardie_ir::{
    Align, Attributes, Error, Global, Linkage, MemoryEffects, Module, Node, Param, Signature, Type, Value,
};
use hashbrown::{DefaultHashBuilder, HashSet, HashTable};

use super::{Body, Call, Label, require};
use crate::Result;

/// More than GCC allows, with room for the clobbers that rustc lists.
const MOST_CONSTRAINTS: usize = 512;

/// The globals that assembly can name. It is filled when the first name is asked for.
#[derive(Default)]
pub struct NameIndex {
    globals: HashTable<Global>,
    hasher: DefaultHashBuilder,
}

impl NameIndex {
    /// The globals that `text` names, each once.
    fn mentioned(&mut self, module: &Module, text: &str) -> Vec<Global> {
        let name = |global: Global| module.globals[global].name.as_slice();
        let hash = |global: &Global| self.hasher.hash_one(name(*global));
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        visit_names(text, |word| {
            if self.globals.is_empty() {
                for global in module.globals.ids().filter(|&global| module.globals[global].linkage != Linkage::Private)
                {
                    self.globals.insert_unique(hash(&global), global, hash);
                }
            }
            let global = self.globals.find(self.hasher.hash_one(word.as_bytes()), |&own| name(own) == word.as_bytes());
            found.extend(global.filter(|&&global| module.globals[global].is_defined() && seen.insert(global)));
        });
        found
    }
}

/// Bytes that are not UTF-8 make sense only in strings and comments, where an escape serves as well.
pub fn assembly_text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("\\{byte:03o}")));
    }
    text
}

/// Gives `module` its own assembly, and keeps what that names.
pub fn set_module_assembly(module: &mut Module, text: &[u8]) {
    module.assembly = assembly_text(text);
    for global in NameIndex::default().mentioned(module, &module.assembly) {
        module.globals[global].used |= module.globals[global].linkage != Linkage::AvailableExternally;
    }
}

pub fn refuse_unwinding() -> Error {
    Error::unsupported("inline assembly that may unwind")
}

/// Where the value of an output goes.
enum Destination {
    Result,
    Memory(Value),
    Switch,
}

/// The operands of a statement, as the IR will have them.
#[derive(Default)]
struct Operands<'a> {
    constraints: Vec<Constraint<'a>>,
    arguments: Vec<Value>,
    outputs: Vec<(Type, Destination)>,
}

const ANYTHING: Constraint = Constraint { purpose: Purpose::Input, early: false, indirect: false, codes: "X" };

impl Body<'_> {
    /// A `call` or `invoke` of `assembly`; or with `labels` a `callbr`, whose first label is where it falls through.
    pub fn call_assembly(&mut self, assembly: &Assembly, call: &Call, labels: &[Label]) -> Result<Value> {
        let written: Vec<Constraint> = assembly.constraints().collect();
        check_constraints(&written, call, labels)?;
        let mut operands = self.direct_operands(&written, call)?;
        let mut template = assembly.template.clone();
        if labels.len() > 1 {
            let position = written.iter().filter(|constraint| constraint.purpose == Purpose::Output).count();
            template = with_stubs(assembly, position, operands.constraints.len(), labels.len() - 1)?;
            operands.constraints.insert(position, Constraint { purpose: Purpose::Output, codes: "r", ..ANYTHING });
            operands.outputs.push((Type::I32, Destination::Switch));
        }
        self.add_mentions(assembly, &mut operands);
        let clobbers = written.iter().filter(|constraint| constraint.purpose == Purpose::Clobber);
        let constraints: Vec<String> = operands.constraints.iter().chain(clobbers).map(Constraint::to_string).collect();
        let has_side_effects = assembly.has_side_effects || !labels.is_empty();
        let assembly = Assembly { template, constraints: constraints.join(","), has_side_effects, ..*assembly };
        let statement = self.add_statement(&assembly, &call.signature, &operands);
        let (result, choice) = self.deliver(statement, &operands.outputs, call.signature.result.ty);
        match (choice, labels, call.targets) {
            (Some(choice), ..) => {
                let cases: Vec<Value> =
                    (1..labels.len()).map(|case| self.function.int(Type::I32, case as i64)).collect();
                self.switch(choice, &cases, labels)?;
            }
            (_, &[next], _) => self.jump(next),
            (.., Some(targets)) => self.skip_unwinding(targets),
            _ => {}
        }
        Ok(result)
    }

    /// Turns the indirect operands that are not memory into loads and stores.
    fn direct_operands<'c>(&mut self, written: &[Constraint<'c>], call: &Call) -> Result<Operands<'c>> {
        let mut results = self.output_types(written, call.signature.result.ty)?.into_iter();
        let mut arguments = call.arguments.iter().zip(&call.signature.params);
        let mut operands = Operands::default();
        for (position, mut constraint) in written.iter().copied().enumerate() {
            if constraint.gives_result() {
                operands.outputs.extend(results.next().map(|ty| (ty, Destination::Result)));
            } else if constraint.takes_argument() {
                let (&argument, param) = arguments.next().expect("the arguments are counted");
                require(!constraint.indirect || param.ty == Type::PTR, "an indirect operand must be a pointer")?;
                let is_tied = || written.iter().any(|input| input.all_codes().any(|code| code.parse() == Ok(position)));
                if !constraint.indirect || (constraint.all_codes().any(Constraint::is_memory) && !is_tied()) {
                    operands.arguments.push(argument);
                } else {
                    constraint.indirect = false;
                    match (constraint.purpose, register_type(param)?) {
                        (Purpose::Output, ty) => operands.outputs.push((ty, Destination::Memory(argument))),
                        (_, ty) => operands.arguments.push(self.build().load(ty, argument, Align::ONE)),
                    }
                }
            } else {
                break;
            }
            operands.constraints.push(constraint);
        }
        Ok(operands)
    }

    fn output_types(&self, written: &[Constraint], result: Type) -> Result<Vec<Type>> {
        let fields = result.is_aggregate().then(|| self.context().aggregate(result));
        match (written.iter().filter(|constraint| constraint.gives_result()).count() as u32, fields) {
            (count, None) if count == u32::from(result != Type::VOID) => Ok(vec![result; count as usize]),
            (count @ 2.., Some(fields)) if fields.count() == count => {
                Ok((0..count).map(|index| fields.field(index)).collect())
            }
            _ => Err(Error::new("the result of inline assembly does not match its constraints")),
        }
    }

    fn add_mentions(&mut self, assembly: &Assembly, operands: &mut Operands) {
        for global in self.tables.names.mentioned(self.module, &assembly.template.replace("$$", "$")) {
            let address = self.function.global(global, 0);
            if !operands.arguments.iter().take(MOST_CONSTRAINTS).any(|&argument| argument == address) {
                operands.constraints.push(ANYTHING);
                operands.arguments.push(address);
            }
        }
    }

    fn add_statement(&mut self, assembly: &Assembly, written: &Signature, operands: &Operands) -> Value {
        let context = self.context();
        let outputs: Vec<Type> = operands.outputs.iter().map(|output| output.0).collect();
        let ty = match *outputs {
            [] => Type::VOID,
            [only] => only,
            _ => context.struct_of(&outputs),
        };
        let inputs: Vec<Type> = operands.arguments.iter().map(|&argument| self.ty(argument)).collect();
        let attributes = written.attributes | Attributes::NO_UNWIND;
        let mut signature = Signature { attributes, memory: written.memory, ..Signature::new(ty, &inputs) };
        if assembly.has_side_effects {
            signature.memory |= MemoryEffects::READ_OTHER | MemoryEffects::WRITE_OTHER;
        }
        let signature = self.tables.signatures.intern(context, &signature);
        let callee = self.function.assembly(context.intern_assembly(assembly));
        self.build().call(signature, ty, callee, &operands.arguments)
    }

    /// Takes the outputs to their destinations. Gives the result of type `ty`, and the number of the label to go to.
    fn deliver(&mut self, statement: Value, outputs: &[(Type, Destination)], ty: Type) -> (Value, Option<Value>) {
        if outputs.iter().all(|output| matches!(output.1, Destination::Result)) && self.ty(statement) == ty {
            return (statement, None);
        }
        let (mut result, mut choice, mut field) = (Value::NONE, None, 0);
        for ((own, destination), index) in outputs.iter().zip(0..) {
            let value =
                if outputs.len() == 1 { statement } else { self.push(Node::extract_value(statement, index), *own) };
            match *destination {
                Destination::Result if ty.is_aggregate() => {
                    let partial = result.some().unwrap_or_else(|| self.function.poison(ty));
                    result = self.push(Node::insert_value(partial, value, field), ty);
                    field += 1;
                }
                Destination::Result => result = value,
                Destination::Memory(address) => _ = self.build().store(address, value, Align::ONE),
                Destination::Switch => choice = Some(value),
            }
        }
        (result, choice)
    }
}

fn check_constraints(written: &[Constraint], call: &Call, labels: &[Label]) -> Result<()> {
    let is_long = |constraint: &Constraint| constraint.codes.len() > MOST_CONSTRAINTS / 4;
    if written.len() > MOST_CONSTRAINTS || written.iter().any(is_long) {
        return Err(Error::unsupported("inline assembly with so long a list of constraints"));
    }
    let is_ordered = written.is_sorted_by_key(|constraint| constraint.purpose);
    require(
        is_ordered,
        "the constraints of inline assembly must be outputs, inputs, labels and clobbers, in this order",
    )?;
    let arguments = written.iter().filter(|constraint| constraint.takes_argument()).count();
    require(arguments == call.arguments.len(), "the arguments of inline assembly do not match its constraints")?;
    let listed = written.iter().filter(|constraint| constraint.purpose == Purpose::Label).count();
    require(listed == labels.len().saturating_sub(1), "inline assembly needs the constraint `!i` for each label")
}

/// The type in which the object that `param` points to goes in a register.
fn register_type(param: &Param) -> Result<Type> {
    match param.bytes {
        bytes @ 1..=8 => Ok(Type::int(8 * bytes)),
        bytes @ (16 | 32) => Ok(Type::I64.vector(bytes / 8)),
        bytes => {
            Err(Error::unsupported(format_args!("an operand of inline assembly with {bytes} bytes in a register")))
        }
    }
}

/// The template of a `callbr` whose labels follow its `operands`, with a new output at `position` that tells which was taken.
fn with_stubs(assembly: &Assembly, position: usize, operands: usize, labels: usize) -> Result<String> {
    let stub = |number: usize| format!(".Lgoto${{:uid}}_{number}");
    let mut text = String::new();
    for piece in assembly.pieces()? {
        text += &match piece {
            Piece::Text(literal) => literal.replace('$', "$$"),
            Piece::Unique => "${:uid}".into(),
            Piece::Operand(index, _) if index >= operands => {
                require(index - operands < labels, "inline assembly names an operand that it does not have")?;
                stub(index - operands + 1)
            }
            Piece::Operand(index, "") => format!("${{{}}}", index + usize::from(index >= position)),
            Piece::Operand(index, modifier) => format!("${{{}:{modifier}}}", index + usize::from(index >= position)),
        };
    }
    // The number is set last, so it may share a register with an input. `mov` keeps the flags for other outputs.
    for number in 0..=labels {
        let (label, end) = (stub(number), stub(labels + 1));
        let set =
            if assembly.intel { format!("mov ${position}, {number}") } else { format!("movl $${number}, ${position}") };
        let rest = if number < labels { format!("jmp {end}") } else { format!("{end}:") };
        write!(text, "\n{label}: {set}\n{rest}").expect("a string grows");
    }
    Ok(text)
}
