//! Restates `noalias` parameters as [alias scopes](hardie_ir::Scopes), which survive inlining and see through phis.
//!
//! A body has been simplified with its own `noalias` parameters before it is inlined, so only its loops can still gain
//! from them. Other accesses get no scopes, and a scope that helps no loop is dropped: most functions have none.

use hardie_ir::{Block, Context, Function, IdVec, Loop, Node, Opcode, ParamFlags, Scopes, Type, Value};

use crate::analysis::bases::{Bases, MAX_ROOTS};
use crate::analysis::scopes::may_repeat;
use crate::loops::goes_backward;
use crate::unit::Unit;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    prune(function, unit) | declare(function, unit)
}

/// The scopes that the accesses of some part of a function are inside and outside of.
#[derive(Clone, Copy, Default)]
struct Tally {
    all: Scopes,
    stores: Scopes,
}

impl Tally {
    fn add(&mut self, scopes: Scopes, is_store: bool) {
        let join = |own: Scopes| Scopes { inside: own.inside | scopes.inside, outside: own.outside | scopes.outside };
        self.all = join(self.all);
        self.stores = if is_store { join(self.stores) } else { self.stores };
    }

    /// The scopes that part a store from another access.
    fn useful(self) -> u64 {
        self.stores.separating(self.all)
    }
}

/// Drops the scopes that part no accesses of a loop, so that their starts are in nobody's way.
pub fn prune(function: &mut Function, unit: &mut Unit) -> bool {
    let starts: Vec<(Value, u64)> = function.scope_starts().collect();
    if starts.is_empty() {
        return false;
    }
    let (context, loops) = (&unit.module.context, unit.loops(function));
    let mut restarted: IdVec<Loop, u64> = IdVec::filled(loops.all().len(), 0);
    for &(start, set) in &starts {
        let mut around = loops.innermost(function.block_of(start));
        while let Some(each) = around.filter(|&each| restarted[each] & set != set) {
            restarted[each] |= set;
            around = loops.parent(each);
        }
    }
    let mut tally = Tally::default();
    for access in accesses(function) {
        if let Some(around) = loops.innermost(function.block_of(access)) {
            let scopes = function.scopes(context, access).map(|set| set & !restarted[around]);
            tally.add(scopes, function.opcode(access) == Opcode::Store);
        }
    }
    let useful = tally.useful();
    let changes = starts.iter().any(|&(_, set)| set & !useful != 0);
    if changes {
        function.values().for_each(|value| renumber(function, context, value, |set| set & useful));
    }
    changes
}

/// Passes the scopes that `value` names, if any, through `change`.
pub fn renumber(function: &mut Function, context: &Context, value: Value, change: impl Fn(u64) -> u64) {
    match function.opcode(value) {
        Opcode::Load | Opcode::Store => {
            function.set_scopes(context, value, function.scopes(context, value).map(change))
        }
        Opcode::ScopeStart => match change(function.stored(value).bits()) {
            0 => function.remove(value),
            set => function.set_node(value, Node::scope_start(set)),
        },
        _ => {}
    }
}

/// The scopes that any instruction names.
pub fn named(function: &Function, context: &Context) -> u64 {
    let of_accesses = accesses(function).map(|access| function.scopes(context, access));
    let of_starts = function.scope_starts().map(|(_, set)| set);
    of_accesses.map(|scopes| scopes.inside | scopes.outside).chain(of_starts).fold(0, |all, set| all | set)
}

/// Takes a number out of `free` for each scope in `wanted`, while there are any. Returns the map of sets.
pub fn allocate(wanted: u64, free: &mut u64) -> impl Fn(u64) -> u64 + use<> {
    let mut bits = [0; Scopes::CAPACITY as usize];
    for (old, new) in Scopes::numbers(wanted).zip(Scopes::numbers(*free)) {
        bits[old as usize] = 1 << new;
        *free -= 1 << new;
    }
    move |set| Scopes::numbers(set).fold(0, |all, number| all | bits[number as usize])
}

fn accesses(function: &Function) -> impl Iterator<Item = Value> {
    function.values_with([Opcode::Load, Opcode::Store])
}

fn declare(function: &mut Function, unit: &Unit) -> bool {
    let context = &unit.module.context;
    let declared = context.signature(function.signature).params.iter().zip(function.params());
    let params = declared.filter(|(param, _)| param.flags.contains(ParamFlags::NO_ALIAS)).map(|(_, &value)| value);
    if params.clone().next().is_none() || !function.block_ids().any(|block| goes_backward(function, block)) {
        return false;
    }
    let params: Vec<Value> = params.take(MAX_ROOTS).collect();
    let order = unit.reverse_postorder(function);
    let repeats = may_repeat(function, &order);
    let repeated: Vec<Value> = accesses(function).filter(|&access| repeats[function.block_of(access)]).collect();
    let is_store = |function: &Function, access| function.opcode(access) == Opcode::Store;
    let bases =
        repeated.iter().any(|&access| is_store(function, access)).then(|| Bases::new(function, &order, &params));
    let Some(bases) = bases.flatten() else { return false };
    let (all, escaped) = ((1 << params.len()) - 1, bases.escaped(function, unit));
    let scopes_of = |function: &Function, access| {
        let address = function.operand(access, 0);
        Scopes { inside: bases.only(address), outside: all & !bases.possible(address, escaped) }
    };
    let mut tally = Tally::default();
    repeated.iter().for_each(|&access| tally.add(scopes_of(function, access), is_store(function, access)));
    let number = allocate(tally.useful(), &mut !named(function, context));
    if number(all) == 0 {
        return false;
    }
    for access in repeated {
        let (old, new) = (function.scopes(context, access), scopes_of(function, access).map(&number));
        function.set_scopes(
            context,
            access,
            Scopes { inside: old.inside | new.inside, outside: old.outside | new.outside },
        );
    }
    let start = function.create(Node::scope_start(number(all)), Type::VOID);
    let first = function.instructions(Block::ENTRY).next().expect("a block has a terminator");
    function.insert_before(first, start);
    true
}
