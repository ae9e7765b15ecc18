//! `variants`: keeps instrumented copies of each function, which the running program can switch on and off.
//!
//! ```text
//! f(x) { body }   =>   f(x) { if (choice[f] == 0) body; else switch (choice[f]) { case 1: tail call f.loops(x); ... } }
//! ```
//!
//! The plain body stays in the dispatcher, so a call pays one compare and one branch that is not taken. This comes
//! after inlining, so an inlined call pays nothing.

mod runtime;

use std::sync::Arc;

use hardie_ir::{
    Access, Align, Attributes, Block, Bodies, Builder, Case, Convention, Error, Flags, Function, FunctionInfo, Global,
    GlobalData, GlobalKind, IntPredicate, Linkage, Location, Module, Opcode, Signature, Type, Value,
};
use hashbrown::HashSet;

use super::support::branch_likely;
use super::{Instrumentation, Original, Program, Stage, expand_indirect_branch, resolvers};

/// One copy of each function for each of these instrumentations, by whose name it is chosen.
#[derive(Clone, Debug)]
pub struct Variants(pub Vec<Arc<dyn Instrumentation>>);

pub(super) fn parse(options: &[&str]) -> Result<Arc<dyn Instrumentation>, String> {
    if options.is_empty() {
        return Err("`variants` needs the instrumentation of each copy, as in `variants:loops,trace+branches`".into());
    }
    let parse_one = |option: &&str| match option.replacen('+', ":", 1).replace('+', ",") {
        text if matches!(text.split(':').next(), Some("cfi" | "variants")) => {
            Err(format!("`{text}` cannot be a variant"))
        }
        text => super::parse(&text).map_err(|error| error.to_string()),
    };
    Ok(Arc::new(Variants(options.iter().map(parse_one).collect::<Result<_, _>>()?)))
}

impl Instrumentation for Variants {
    fn name(&self) -> &'static str {
        "variants"
    }

    fn stage(&self) -> Stage {
        Stage::Inlined
    }

    fn prepare(&self, module: &mut Module, bodies: &dyn Bodies) -> Result<(), Error> {
        self.0.iter().try_for_each(|variant| variant.prepare(module, bodies))
    }

    fn run(&self, program: &mut Program) -> Result<(), Error> {
        // A replay must find the program as `trace` saw it, before any support has renamed a local function.
        let mut variants: Vec<&dyn Instrumentation> = self.0.iter().map(Arc::as_ref).collect();
        variants.sort_by_key(|variant| variant.name() != "trace");
        let names: Vec<&str> = variants.iter().map(|variant| variant.name()).collect();
        if !(1..=255).contains(&names.len()) || names.iter().collect::<HashSet<_>>().len() < names.len() {
            return Err(Error::new("there must be 1 to 255 variants, each with a name of its own"));
        }
        let resolvers = resolvers(program);
        let is_switchable = |&global: &Global| {
            program.module.globals[global].linkage != Linkage::AvailableExternally
                && resolvers.binary_search(&global).is_err()
        };
        let functions: Vec<Global> = program.subjects().map(|(global, _)| global).filter(is_switchable).collect();
        let (table, choices) = runtime::add_table(program, &functions, &names);
        let copies = variants.iter().map(|variant| add_copies(program, &functions, *variant));
        let copies = copies.collect::<Result<Vec<_>, _>>()?;
        runtime::add(program, table)?;
        program.edit(|function, subject| {
            if let Ok(index) = functions.binary_search(&subject.global) {
                let choice = function.global(choices, index as i64);
                dispatch(function, subject.module, choice, copies.iter().map(|copies| copies[index]));
            }
            Ok(())
        })?;
        Ok(())
    }
}

/// Lets `variant` instrument the program as it is, and then moves its work to new functions, which it returns.
fn add_copies(
    program: &mut Program,
    functions: &[Global],
    variant: &dyn Instrumentation,
) -> Result<Vec<Global>, Error> {
    let keep = |(global, body): (Global, &Function)| (global, body.clone(), program.original(global));
    let plain: Vec<(Global, Function, Option<Original>)> = program.subjects().map(keep).collect();
    variant.run(program)?;
    let taken: HashSet<Vec<u8>> = program.module.globals.iter().map(|data| data.name.to_vec()).collect();
    let mut copies = Vec::new();
    for (global, body, original) in plain {
        let instrumented = program.set_body(global, body, original).expect("a subject has a body");
        if functions.binary_search(&global).is_ok() {
            let own = &program.module.globals[global].name;
            let name = [own, &b"."[..], variant.name().as_bytes()].concat();
            let name = if own.is_empty() || taken.contains(&name) { Vec::new() } else { name };
            copies.push(add_copy(program, global, name, instrumented));
        }
    }
    Ok(copies)
}

fn add_copy(program: &mut Program, of: Global, name: Vec<u8>, mut body: Function) -> Global {
    for block in body.block_ids() {
        if body.is_terminated(block) && body.opcode(body.terminator(block)) == Opcode::IndirectBranch {
            expand_indirect_branch(&mut body, block);
        }
    }
    let module = &mut *program.module;
    let signature = module.context.signature(body.signature);
    let attributes = (signature.attributes - Attributes::ALWAYS_INLINE) | Attributes::NO_INLINE;
    body.signature = module.context.intern_signature(&Signature { attributes, ..signature.clone() });
    let model = &module.globals[of];
    let info = model.function().expect("a subject is a function");
    let kind = GlobalKind::Function(FunctionInfo { signature: body.signature, labels: Vec::new(), ..info.clone() });
    let (section, comdat) = (model.section.clone(), model.comdat);
    let copy =
        module.globals.add(GlobalData { linkage: Linkage::Internal, section, comdat, ..GlobalData::new(name, kind) });
    program.set_body(copy, body, None);
    copy
}

/// Makes `function` begin by going to the copy whose number, from 1, is in the byte at `choice`.
fn dispatch(function: &mut Function, module: &Module, choice: Value, copies: impl Iterator<Item = Global>) {
    let first = function.instructions(Block::ENTRY).next().expect("a block has a terminator");
    let (plain, switch) = (function.split_block(first), function.add_block());
    function.remove_terminator(Block::ENTRY);
    let builder = &mut Builder::new(function, Block::ENTRY);
    let chosen = builder.load(Type::I8, choice, Align::ONE);
    let is_plain = builder.icmp_int(IntPredicate::Eq, chosen, 0);
    branch_likely(builder, is_plain, plain, switch);
    let calls: Vec<Block> = copies.map(|copy| add_tail_call(function, module, copy)).collect();
    // A second load lets the first be part of its compare. The first copy is the default, which also serves if the
    // choice has just gone back to 0.
    let builder = &mut Builder::new(function, switch);
    let chosen = builder.load(Type::I8, choice, Access { volatile: true, ..Align::ONE.into() });
    let cases = (1..calls.len() as u32).map(|successor| Case { value: u64::from(successor) + 1, successor });
    builder.switch(chosen, cases.collect(), &calls);
}

/// Adds a block that hands the function's arguments to `copy`.
fn add_tail_call(function: &mut Function, module: &Module, copy: Global) -> Block {
    let (block, own) = (function.add_block(), module.context.signature(function.signature));
    let site = module.context.intern_signature(&Signature { attributes: Attributes::empty(), ..own.clone() });
    let (arguments, subprogram) = (function.params().to_vec(), function.source.subprogram);
    let builder = &mut Builder::new(function, block);
    if builder.source.is_present() {
        builder.location = builder.source.add_location(0, 0, subprogram, Location::NONE);
    }
    let callee = builder.global(copy, 0);
    let result = builder.call(site, own.result.ty, callee, &arguments);
    // These conventions allow no jump, so the copy is simply called.
    if own.variadic.is_some() || !matches!(own.convention, Convention::Cold | Convention::PreserveMost) {
        builder.set_flags(result, Flags::MUST_TAIL);
    }
    builder.ret((own.result.ty != Type::VOID).then_some(result));
    block
}
