//! Lanes of vectors, and the ways to reach the machine: its intrinsics and inline assembly.

use hardie_ir::assembly::Assembly;
use hardie_ir::{self as ir, Attributes, Intrinsic, Node, Opcode};

use super::body::{Body, Fallback};
use super::types::Kind;
use super::{Builder, Checked, Operand, Type, Value, require};

/// More than there are registers.
const MOST_ASSEMBLY_OPERANDS: usize = 64;

impl Fallback for Vec<Value> {
    const FAILED: Self = Vec::new();
}

fn lanes_of(ty: Type) -> Checked<(Type, u32)> {
    match *ty.kind() {
        Kind::Vector { lane, lanes } => Ok((lane, lanes)),
        _ => Err(format!("`{ty}` is not a vector")),
    }
}

/// Vectors and the machine.
impl Builder {
    /// The vector with `value` in each of its `lanes`.
    #[track_caller]
    pub fn splat(&self, value: Value, lanes: u32) -> Value {
        self.attempt("splat", |body| {
            let (id, ty) = (body.own(value)?, Type::vector(value.ty, lanes));
            ty.check_storable()?;
            let function = &mut body.function;
            let (blank, first) = (function.zero(ty.held()), function.int(ir::Type::I64, 0));
            let mask = function.zero(ir::Type::I32.vector(lanes));
            let single = body.apply(Opcode::InsertElement, &[blank, id, first], ty);
            Ok(body.apply(Opcode::Shuffle, &[single.id, blank, mask], ty))
        })
    }

    /// Lane `index` of `vector`. An index that is computed must be in range.
    #[track_caller]
    pub fn lane(&self, vector: Value, index: impl Into<Operand>) -> Value {
        let index = index.into();
        self.attempt("lane", |body| {
            let operands = [body.own(vector)?, body.lane_index(vector.ty, index)?];
            Ok(body.apply(Opcode::ExtractElement, &operands, vector.ty.lane()))
        })
    }

    /// `vector` with `value` in lane `index`.
    #[track_caller]
    pub fn with_lane(&self, vector: Value, index: impl Into<Operand>, value: impl Into<Operand>) -> Value {
        let (index, value) = (index.into(), value.into());
        self.attempt("with_lane", |body| {
            let index = body.lane_index(vector.ty, index)?;
            let operands = [body.own(vector)?, body.operand(value, vector.ty.lane())?, index];
            Ok(body.apply(Opcode::InsertElement, &operands, vector.ty))
        })
    }

    /// The vector of the lanes that `picks` name. Those of `second` are numbered after those of `first`.
    #[track_caller]
    pub fn shuffle(&self, first: Value, second: Value, picks: &[u32]) -> Value {
        self.attempt("shuffle", |body| {
            let (from, [first, second]) = body.alike([first.into(), second.into()])?;
            let (lane, lanes) = lanes_of(from)?;
            let ty = Type::vector(lane, picks.len().try_into().unwrap_or(0));
            ty.check_storable()?;
            require!(picks.iter().all(|&pick| pick < 2 * lanes), "the two vectors have only {} lanes", 2 * lanes);
            let picks: Vec<_> = picks.iter().map(|&pick| body.function.constant(ir::Type::I32, pick.into())).collect();
            let mask = body.function.compound(ty.held().with_element(ir::Type::I32), &picks);
            Ok(body.apply(Opcode::Shuffle, &[first, second, mask], ty))
        })
    }

    /// Applies the intrinsic `llvm.x86.<name>`. `results` are the types of what it gives: mostly one.
    #[track_caller]
    pub fn intrinsic(&self, name: &str, arguments: &[Value], results: &[Type]) -> Vec<Value> {
        let made = self.attempt("intrinsic", |body| {
            let intrinsic =
                Intrinsic::named(name.as_bytes()).ok_or_else(|| format!("there is no intrinsic `{name}`"))?;
            let count = intrinsic.params().len();
            require!(arguments.len() == count, "`{name}` takes {count} arguments");
            let (ids, held) = (body.own_plain(arguments)?, body.tuple_of(results)?);
            let node = intrinsic.node(&mut body.function, &ids);
            let tuple = body.code().push(node, held);
            Ok(body.untuple(tuple, results))
        });
        padded(made, results.len())
    }

    /// Runs AT&T assembly, which may have any effect on memory, and gives its outputs.
    ///
    /// Each operand has one of LLVM's constraints, such as `r`, `x`, `i`, `{rax}`, or `0` for the register of output 0.
    /// `$0` in the `template` names the first output, and the inputs follow the outputs. `clobbers` are the other
    /// registers that it changes. A global that the text names needs [`Attribute::Keep`](super::Attribute::Keep).
    #[track_caller]
    pub fn assembly(
        &self,
        template: &str,
        outputs: &[(&str, Type)],
        inputs: &[(&str, Value)],
        clobbers: &[&str],
    ) -> Vec<Value> {
        let made = self.attempt("assembly", |body| {
            let (output_codes, results): (Vec<&str>, Vec<Type>) = outputs.iter().copied().unzip();
            let (input_codes, arguments): (Vec<&str>, Vec<Value>) = inputs.iter().copied().unzip();
            let constraints = constraints(&output_codes, &input_codes, clobbers)?;
            let text =
                Assembly { template: template.into(), constraints, has_side_effects: true, ..Assembly::default() };
            let (ids, held) = (body.own_plain(&arguments)?, body.tuple_of(&results)?);
            let params: Vec<_> = arguments.iter().map(|argument| argument.ty.held()).collect();
            let signature = ir::Signature { attributes: Attributes::NO_UNWIND, ..ir::Signature::new(held, &params) };
            let module = body.module.share();
            let context = &module.read().module.context;
            let callee = body.function.assembly(context.intern_assembly(&text));
            let tuple = body.code().call(context.intern_signature(&signature), held, callee, &ids);
            Ok(body.untuple(tuple, &results))
        });
        padded(made, outputs.len())
    }
}

/// Even a failed call gives as many values as its caller counts on.
fn padded(mut values: Vec<Value>, count: usize) -> Vec<Value> {
    values.resize(count, Value::FAILED);
    values
}

fn constraints(outputs: &[&str], inputs: &[&str], clobbers: &[&str]) -> Checked<String> {
    let count = outputs.len() + inputs.len() + clobbers.len();
    require!(count <= MOST_ASSEMBLY_OPERANDS, "more than {MOST_ASSEMBLY_OPERANDS} constraints are not supported");
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "{}@&".contains(letter);
    for code in outputs.iter().chain(inputs).chain(clobbers) {
        require!((1..=16).contains(&code.len()) && code.chars().all(is_plain), "`{code}` is not a constraint");
    }
    let outputs = outputs.iter().map(|code| format!("={code}"));
    let clobbers = clobbers.iter().chain(&["flags", "memory"]).map(|name| format!("~{{{name}}}"));
    Ok(outputs.chain(inputs.iter().map(|&code| code.into())).chain(clobbers).collect::<Vec<_>>().join(","))
}

impl Body {
    fn lane_index(&mut self, ty: Type, index: Operand) -> Checked<ir::Value> {
        let (lanes, index) = (lanes_of(ty)?.1, self.word(index)?);
        require!(self.function.as_bits(index).is_none_or(|known| known < lanes.into()), "`{ty}` has no such lane");
        Ok(index)
    }

    /// The IR's type for several results.
    fn tuple_of(&self, types: &[Type]) -> Checked<ir::Type> {
        for ty in types {
            ty.check_storable()?;
            require!(!ty.is_aggregate(), "it cannot give a `{ty}`");
        }
        Ok(match &types.iter().map(|ty| ty.held()).collect::<Vec<_>>()[..] {
            [] => ir::Type::VOID,
            &[only] => only,
            fields => self.module.read().module.context.struct_of(fields),
        })
    }

    fn untuple(&mut self, tuple: ir::Value, types: &[Type]) -> Vec<Value> {
        match *types {
            [only] => vec![self.value(tuple, only)],
            _ => types.iter().zip(0..).map(|(&ty, index)| self.push(Node::extract_value(tuple, index), ty)).collect(),
        }
    }
}
