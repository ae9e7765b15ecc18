//! The rules of symbols and data, and of how a body fits its symbol.

use hashbrown::HashSet;

use super::{Fault, require};
use crate::{
    Block, Error, Function, Global, GlobalData, GlobalKind, Linkage, Module, Opcode, Param, ParamFlags, Signature,
    Type, Variable, Visibility,
};

/// Checks all of a module but its bodies.
pub fn verify_module(module: &Module) -> Result<(), Error> {
    let mut names = HashSet::with_capacity(module.globals.len());
    for (global, data) in module.globals.entries() {
        let repeated = !data.name.is_empty() && !names.insert(&data.name);
        let problem = if repeated { Some("it is defined twice") } else { symbol_problem(module, data) };
        if let Some(problem) = problem.or_else(|| contents_problem(module, global, data)) {
            return Err(Error::new(format!("`@{}` is not valid: {problem}", data.name)));
        }
    }
    let mut structors = module.constructors.iter().chain(&module.destructors);
    if structors.all(|entry| [entry.function].into_iter().chain(entry.key).all(|named| find(module, named).is_some())) {
        return Ok(());
    }
    Err(Error::new("a constructor or destructor names a global that the module lacks"))
}

/// Checks that `function`, which [`verify`](super::verify) accepts, may be the body of `global`.
pub fn verify_definition(module: &Module, global: Global, function: &Function) -> Result<(), Fault> {
    let Some(info) = module.globals[global].function() else {
        return Err(Fault::new(Block::ENTRY, "only a function can have a body"));
    };
    for terminator in function.blocks().map(|block| function.terminator(block)) {
        match function.opcode(terminator) {
            Opcode::Invoke | Opcode::Resume => {
                require(
                    info.personality.is_some(),
                    terminator,
                    "a function that handles exceptions needs a personality",
                )?;
            }
            Opcode::IndirectBranch => {
                let mut labels = function.operands(terminator).skip(1).filter_map(|label| function.as_global(label));
                let own = labels.all(|(label, _)| is_label_of(module, label, global));
                require(own, terminator, "an `indirectbr` lists a label of another function")?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn find(module: &Module, global: Global) -> Option<&GlobalData> {
    module.globals.get(global.0 as usize)
}

fn is_label_of(module: &Module, label: Global, owner: Global) -> bool {
    find(module, label).is_some_and(|data| matches!(data.kind, GlobalKind::Label { function } if function == owner))
}

/// The first problem whose condition holds.
fn first<const N: usize>(problems: [(bool, &'static str); N]) -> Option<&'static str> {
    problems.into_iter().find_map(|(present, problem)| present.then_some(problem))
}

fn symbol_problem(module: &Module, data: &GlobalData) -> Option<&'static str> {
    if matches!(data.kind, GlobalKind::Label { .. }) {
        return None;
    }
    let (linkage, defined) = (data.linkage, data.is_defined());
    let holds_data = matches!(data.kind, GlobalKind::Variable(_) | GlobalKind::Alias { .. });
    first([
        (data.name.is_empty() && !linkage.is_local(), "only a local symbol may lack a name"),
        (data.name.contains(&0), "a name cannot hold a NUL"),
        (!defined && !matches!(linkage, Linkage::External | Linkage::ExternWeak), "its linkage needs a definition"),
        (defined && linkage == Linkage::ExternWeak, "a definition cannot be `extern_weak`"),
        (linkage.is_local() && data.visibility != Visibility::Default, "a local symbol has no visibility"),
        (linkage == Linkage::Common && data.variable().is_none(), "only a variable can be `common`"),
        (data.tls.is_some() && !holds_data, "only a variable can be thread-local"),
        (data.comdat.is_some_and(|comdat| comdat.0 as usize >= module.comdats.len()), "its comdat does not exist"),
    ])
}

fn contents_problem(module: &Module, global: Global, data: &GlobalData) -> Option<&'static str> {
    let is_code = |target| find(module, target).and_then(GlobalData::function).is_some_and(|info| info.defined);
    match &data.kind {
        GlobalKind::Function(info) => signature_problem(module.context.signature(info.signature)).or(first([
            (info.personality.is_some_and(|routine| find(module, routine).is_none()), "its personality is missing"),
            (!info.labels.iter().all(|&label| is_label_of(module, label, global)), "it lists a foreign label"),
        ])),
        GlobalKind::Variable(variable) => variable_problem(module, variable, data.linkage),
        GlobalKind::Alias { target, offset } => {
            let is_data = find(module, *target).is_some_and(|data| data.variable().is_some() && data.is_defined());
            let is_ifunc = find(module, *target).is_some_and(|data| matches!(data.kind, GlobalKind::IFunc { .. }));
            first([(!(is_data || is_code(*target) || (is_ifunc && *offset == 0)), "an alias must name a definition")])
        }
        GlobalKind::IFunc { resolver } => first([(!is_code(*resolver), "its resolver must be a defined function")]),
        GlobalKind::Label { function } => first([(!is_code(*function), "a label must be in a defined function")]),
    }
}

fn variable_problem(module: &Module, variable: &Variable, linkage: Linkage) -> Option<&'static str> {
    let initializer = variable.initializer.as_ref()?;
    let mut end = 0;
    for relocation in &initializer.relocations {
        let mut named = [relocation.target].into_iter().chain(relocation.minus);
        if relocation.offset < end || !matches!(relocation.size, 1 | 2 | 4 | 8) {
            return Some("the addresses in its initializer overlap, or have an odd size");
        } else if named.any(|global| find(module, global).is_none()) {
            return Some("its initializer names a global that the module lacks");
        }
        end = relocation.offset.saturating_add(relocation.size.into());
    }
    let is_zero = || end == 0 && initializer.bytes.iter().all(|&byte| byte == 0);
    first([
        (end.max(initializer.bytes.len() as u64) > variable.size, "its initializer is larger than it is"),
        (linkage == Linkage::Common && (variable.constant || !is_zero()), "`common` data must be writable zeros"),
    ])
}

fn signature_problem(signature: &Signature) -> Option<&'static str> {
    let miscounted = signature.variadic.is_some_and(|fixed| fixed as usize != signature.params.len());
    signature.params.iter().find_map(param_problem).or(first([(miscounted, "it miscounts its fixed parameters")]))
}

#[inline]
pub(super) fn param_problem(param: &Param) -> Option<&'static str> {
    if param.ty == Type::VOID {
        Some("a parameter cannot be `void`")
    } else if param.ty != Type::PTR && param.flags.intersects(ParamFlags::BY_VALUE | ParamFlags::STRUCT_RETURN) {
        Some("`byval` and `sret` apply only to pointers")
    } else if param.flags.contains(ParamFlags::ZERO_EXTEND | ParamFlags::SIGN_EXTEND) {
        Some("a parameter cannot be both `zeroext` and `signext`")
    } else {
        None
    }
}
