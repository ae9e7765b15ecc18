//! The jump table, whose entries stand for functions wherever their addresses are taken. Direct calls pass it by.

use hardie_ir::assembly::Assembly;
use hardie_ir::{
    Align, Attributes, Block, Builder, Error, Function, Global, GlobalData, GlobalKind, IdVec, Linkage, Membership,
    Module, Signature, Type, UnnamedAddress, Visibility,
};

use super::check::SECTION;
use super::{BODY_SUFFIX, Places, leave_groups, move_aliases};
use crate::instrument::{Program, is_call};

/// Gives an entry to each function of `order` whose address may reach a test.
pub fn add_jump_table(program: &mut Program, order: &[Global], types: &Membership) -> Result<Places, Error> {
    let (is_taken, module) = (taken_addresses(program), &*program.module);
    let needs_entry = |&global: &Global| {
        let data = &module.globals[global];
        // Every entry is one more target for a forged pointer, so being visible to other objects is not enough.
        let is_offered =
            is_canonical(module, global, types) && (types.cross_dso || data.used || insists_on_entry(module, global));
        // The address of a missing weak function must stay null, so tests compare with it directly.
        data.function().is_some() && data.linkage != Linkage::ExternWeak && (is_taken[global] || is_offered)
    };
    let functions: Vec<Global> = order.iter().copied().filter(needs_entry).collect();
    if functions.is_empty() {
        return Ok(Places::new());
    } else if module.context.has_no_cfi() {
        return Err(Error::unsupported("`no_cfi` (`__builtin_function_start`) beside a jump table"));
    }
    let (body, entry_size) = jump_table(module, &functions);
    let table = program.add_function("", body);
    let module = &mut *program.module;
    (module.globals[table].align, module.globals[table].section) = (Align::of(entry_size), Some(SECTION.into()));
    let starts = (0..).step_by(entry_size as usize);
    let places: Places = functions.iter().zip(starts).map(|(&function, start)| (function, (table, start))).collect();
    move_aliases(module, &places);
    leave_groups(module, functions.iter().copied());

    let mut standins: IdVec<Global, Global> = module.globals.ids().collect();
    let mut bodies = Vec::new();
    for &function in &functions {
        let is_final = !is_canonical(module, function, types) || is_bound_here(module, function);
        standins[function] = add_entry(module, function, places[&function], types);
        bodies.push(is_final.then_some(function));
    }
    for data in module.globals.iter_mut() {
        if let GlobalKind::Variable(variable) = &mut data.kind {
            let relocations = variable.initializer.iter_mut().flat_map(|contents| &mut contents.relocations);
            relocations.for_each(|relocation| relocation.target = standins[relocation.target]);
        }
    }
    let first_entry = standins.len();
    program.edit(|function, _| {
        function.renumber_globals(|global| standins[global]);
        restore_calls(function, |entry| *bodies.get((entry.0 as usize).checked_sub(first_entry)?)?);
        Ok(())
    })?;
    Ok(places)
}

/// Whether other objects get the entry too when they name `function`.
fn is_canonical(module: &Module, function: Global, types: &Membership) -> bool {
    let data = &module.globals[function];
    let is_exported = data.is_defined() && data.linkage != Linkage::AvailableExternally && !data.linkage.is_local();
    is_exported && (insists_on_entry(module, function) || !types.symbols_stay)
}

fn insists_on_entry(module: &Module, function: Global) -> bool {
    module.signature(function).is_some_and(|own| own.attributes.contains(Attributes::CANONICAL_JUMP_TABLE))
}

/// Whether no other definition can take the place of this one.
fn is_bound_here(module: &Module, function: Global) -> bool {
    module.is_dso_local(function) && !matches!(module.globals[function].linkage, Linkage::Weak | Linkage::LinkOnce)
}

/// The globals that are used otherwise than by calling them.
fn taken_addresses(program: &Program) -> IdVec<Global, bool> {
    let mut is_taken = IdVec::filled(program.module.globals.len(), false);
    for (_, data) in program.module.globals.entries().filter(|&(global, _)| program.is_live(global)) {
        let contents = data.variable().and_then(|variable| variable.initializer.as_ref());
        contents.iter().flat_map(|contents| &contents.relocations).for_each(|entry| is_taken[entry.target] = true);
        if let GlobalKind::Alias { target, .. } = data.kind {
            is_taken[target] = true;
        }
    }
    for (_, function) in program.subjects() {
        for value in function.values() {
            let operands = function.operands(value).skip(is_call(function, value).into());
            let named = operands.chain(function.elements(value).iter().copied());
            named.filter_map(|operand| function.as_global(operand)).for_each(|(global, _)| is_taken[global] = true);
        }
    }
    is_taken
}

/// A naked function that holds a jump to each of `targets`, and the bytes from one jump to the next.
fn jump_table(module: &Module, targets: &[Global]) -> (Function, u64) {
    let (landing, entry_size) = if module.hardening.tracks_branches { ("endbr64\n", 16) } else { ("", 8) };
    let template = format!("{landing}jmp ${{0:P}}@PLT\n.balign {entry_size}, 0xcc");
    let entry = Assembly { template, constraints: "X".into(), has_side_effects: true, ..Assembly::default() };
    let signature = |attributes, params| {
        module.context.intern_signature(&Signature { attributes, ..Signature::new(Type::VOID, params) })
    };
    let bare = Attributes::NAKED | Attributes::NO_INLINE | Attributes::NO_UNWIND | Attributes::NO_BRANCH_TRACKING;
    let mut function = Function::new(&module.context, signature(bare, &[]));
    let mut code = Builder::new(&mut function, Block::ENTRY);
    let (entry, statement) =
        (code.assembly(module.context.intern_assembly(&entry)), signature(Attributes::NO_UNWIND, &[Type::PTR]));
    for &target in targets {
        let target = code.global(target, 0);
        code.call(statement, Type::VOID, entry, &[target]);
    }
    code.unreachable();
    (function, entry_size)
}

/// Adds the alias for the entry of `function`. A canonical one takes over its symbol, and the body becomes `NAME.cfi`.
fn add_entry(module: &mut Module, function: Global, (target, offset): (Global, u64), types: &Membership) -> Global {
    let mut entry = GlobalData::new("", GlobalKind::Alias { target, offset: offset as i64 });
    entry.linkage = Linkage::Private;
    if is_canonical(module, function, types) {
        let body = &mut module.globals[function];
        entry.name = body.name.clone();
        body.name.extend(BODY_SUFFIX);
        entry.linkage = std::mem::replace(&mut body.linkage, Linkage::Internal);
        entry.visibility = std::mem::replace(&mut body.visibility, Visibility::Default);
        entry.dso_local = std::mem::replace(&mut body.dso_local, true);
        (entry.used, entry.unnamed_address) = (body.used, UnnamedAddress::No);
    }
    module.globals.add(entry)
}

/// Points each direct call of an entry at the body behind it, if that is certain to be the one that runs.
fn restore_calls(function: &mut Function, body_behind: impl Fn(Global) -> Option<Global>) {
    for call in function.values() {
        if let Some(body) = is_call(function, call).then(|| body_behind(function.direct_callee(call)?)).flatten() {
            let body = function.global(body, 0);
            function.set_operand(call, 0, body);
        }
    }
}
