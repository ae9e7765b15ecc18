//! Control-flow integrity: answers the type tests that clang puts before indirect calls, virtual calls and casts.
//!
//! The members of the tested types are moved next to each other: functions by an entry in one jump table, and virtual
//! tables into one variable. The members of a type are then nearly a range of addresses, and a test is a subtraction, a
//! rotation and a compare, with a bit set if the range has gaps.
//!
//! The module must be the whole executable or shared library. It runs after the optimizer, which has by then made many
//! calls direct and dropped the functions and tables that nothing needs.

mod check;
mod functions;
mod sets;
mod tables;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use hardie_ir::{
    Bodies, Comdat, Error, Function, Global, GlobalKind, IdVec, Membership, Module, Opcode, Type, TypeKey, TypeMember,
    Value,
};

use self::sets::Set;
use super::{Instrumentation, Program, Stage, expand};

/// Ends the name of a body whose symbol has gone to its entry in the jump table.
pub const BODY_SUFFIX: &[u8] = b".cfi";

#[derive(Debug)]
struct Cfi;

pub fn parse(options: &[&str]) -> Result<Arc<dyn Instrumentation>, String> {
    match options {
        [] => Ok(Arc::new(Cfi)),
        [option, ..] => Err(format!("`cfi` has no option `{option}`: the module's flags say what it does")),
    }
}

/// Where the address of a global lies once it has moved: a base, and an offset from it.
type Places = BTreeMap<Global, (Global, u64)>;

impl Instrumentation for Cfi {
    fn name(&self) -> &'static str {
        "cfi"
    }

    fn stage(&self) -> Stage {
        Stage::Optimized
    }

    fn prepare(&self, module: &mut Module, bodies: &dyn Bodies) -> Result<(), Error> {
        module.load_types(bodies)
    }

    fn run(&self, program: &mut Program) -> Result<(), Error> {
        let is_out_of_reach = |&(global, _): &(Global, &Function)| program.original(global).is_none();
        if program.functions().filter(is_out_of_reach).any(|(_, body)| body.values().any(|value| is_test(body, value)))
        {
            return Err(Error::new("it must come before `variants`, whose copies it would leave unchecked"));
        }
        let types = std::mem::take(&mut program.module.types);
        let tested = program.edit(|function, _| Ok(settle_known_tests(function, &types)))?;
        let mut sets: BTreeMap<TypeKey, Set> =
            tested.into_iter().flat_map(|(_, keys)| keys).map(|key| (key, Set::default())).collect();
        let is_asked = |member: &&TypeMember| types.cross_dso || sets.contains_key(&member.key);
        let asked = types.members().iter().filter(is_asked).filter(|member| program.is_live(member.global));
        let members: Vec<TypeMember> = asked.copied().collect();

        // The run-time library cannot find `__cfi_check` from an address below it, so it comes before the jump table.
        let check = types.cross_dso.then(|| check::declare(program)).transpose()?;
        let order = by_type(&members);
        let mut places = functions::add_jump_table(program, &order, &types)?;
        places.extend(tables::join(program, &order)?);
        sets::fill(program, &mut sets, &members, &places)?;

        program.edit(|function, _| {
            expand(function, is_test, |code, test| {
                let (address, key) = (code.operand(test, 0), code.stored(test).type_key());
                Some(sets[&key].contains(code, address))
            });
            Ok(())
        })?;
        check.into_iter().for_each(|check| check::define(program, check, &sets));
        Ok(())
    }
}

fn is_test(function: &Function, value: Value) -> bool {
    function.opcode(value) == Opcode::TypeTest
}

/// Answers the tests of addresses that are plainly members. Returns the types of the other tests.
fn settle_known_tests(function: &mut Function, types: &Membership) -> Vec<TypeKey> {
    let mut keys = Vec::new();
    let tests: Vec<Value> = function.values().filter(|&value| is_test(function, value)).collect();
    for test in tests {
        let key = function.stored(test).type_key();
        let is_member =
            |(global, offset)| types.of(global).contains(&TypeMember { global, key, offset: offset as u64 });
        if function.as_global(function.operand(test, 0)).is_some_and(is_member) {
            let truth = function.int(Type::I1, 1);
            function.replace(test, truth);
        } else {
            keys.push(key);
        }
    }
    keys
}

/// The globals of `members`, sorted by their largest type, then their second largest, and so on. Where the types form a
/// tree, as classes with single inheritance do, that leaves each of them without gaps.
fn by_type(members: &[TypeMember]) -> Vec<Global> {
    let mut sizes = BTreeMap::<TypeKey, usize>::new();
    members.iter().for_each(|member| *sizes.entry(member.key).or_default() += 1);
    let rank = |own: &[TypeMember]| {
        let mut types: Vec<_> = own.iter().map(|member| (Reverse(sizes[&member.key]), member.key)).collect();
        types.sort_unstable();
        (types, own[0].global)
    };
    let mut ranked: Vec<_> = members.chunk_by(|first, second| first.global == second.global).map(rank).collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, global)| global).collect()
}

/// Makes the aliases of each global in `places` follow it there.
fn move_aliases(module: &mut Module, places: &Places) {
    for data in module.globals.iter_mut() {
        if let GlobalKind::Alias { target, offset } = &mut data.kind
            && let Some(&(base, start)) = places.get(target)
        {
            (*target, *offset) = (base, offset.wrapping_add(start as i64));
        }
    }
}

/// Dissolves the groups that `moved` were in. The linker could drop such a group for another object's copy, while our
/// tables still point into it. The symbols of its members are weak anyway.
fn leave_groups(module: &mut Module, moved: impl Iterator<Item = Global>) {
    let mut is_dissolved = IdVec::<Comdat, _>::filled(module.comdats.len(), false);
    let shared = moved.filter_map(|global| module.globals[global].comdat);
    shared.filter(|group| !module.distinct_comdats.contains(group)).for_each(|group| is_dissolved[group] = true);
    for data in module.globals.iter_mut() {
        data.comdat = data.comdat.filter(|&group| !is_dissolved[group]);
    }
}
