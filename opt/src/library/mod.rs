//! Knowledge of the C library, and of the allocators of C++ and Rust.
//!
//! A function is known only if the module declares it, without a body, under its usual name and type. A call of it counts
//! unless it is `nobuiltin`, or stands in a function with `no-builtins`. [`Unit::call`] then adds the attributes of the
//! [table], `simplify` folds calls that only compute, and the pass here replaces calls that have effects.

mod allocations;
mod rewrite;
mod table;

use hardie_ir::{
    Attributes, Builder, Flags, FloatPredicate, Function, FunctionInfo, Global, GlobalData, GlobalKind, IdVec, Module,
    Node, Opcode, Signature, SignatureId, Value,
};
use hashbrown::HashMap;

pub use table::Routine;

use crate::fold::memory::constant_contents;
use crate::unit::Unit;

/// The longest string that is examined.
const MAX_STRING: usize = 4096;
/// How much more often a square root is taken of a number that has one.
const REAL_ROOT_WEIGHT: u32 = 2000;

/// A declaration that is the library's function.
pub struct Known {
    pub routine: Routine,
    /// The declared signature, with what the table adds.
    pub signature: Signature,
}

#[derive(Default)]
pub struct Library {
    known: IdVec<Global, Option<Box<Known>>>,
    /// The functions that calls may be turned into, with the signatures of such calls.
    substitutes: HashMap<&'static str, (Global, SignatureId)>,
}

impl Library {
    /// Finds the known functions, and declares those that their calls may be turned into.
    pub fn declare(module: &mut Module) -> Self {
        let mut known: IdVec<Global, _> = module.globals.ids().map(|global| recognize(module, global)).collect();
        let mut wanted: Vec<&str> =
            known.iter().flatten().flat_map(|known| rewrite::substitutes(known.routine)).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let mut substitutes = HashMap::new();
        for name in wanted {
            let (_, letters, conduct) = table::lookup(name).expect("a substitute is in the table");
            let mut signature = table::signature(letters, conduct);
            signature.attributes.set(Attributes::NON_LAZY_BIND, module.runtime_calls_use_got);
            let id = module.context.intern_signature(&signature);
            let existing = module.globals.entries().find(|(_, data)| data.name == name).map(|(global, _)| global);
            let global = existing.unwrap_or_else(|| {
                let global =
                    module.globals.add(GlobalData::new(name, GlobalKind::Function(FunctionInfo::new(id, false))));
                known.push(recognize(module, global));
                global
            });
            if known[global].as_ref().is_some_and(|known| !known.signature.attributes.contains(Attributes::NO_BUILTIN))
            {
                substitutes.insert(name, (global, id));
            }
        }
        Self { known, substitutes }
    }

    #[inline]
    pub fn get(&self, global: Global) -> Option<&Known> {
        self.known.get(global.0 as usize)?.as_deref()
    }
}

fn recognize(module: &Module, global: Global) -> Option<Box<Known>> {
    let data = &module.globals[global];
    let declared = module.signature(global).filter(|_| !data.is_defined())?;
    let (routine, letters, conduct) = table::lookup(str::from_utf8(&data.name).ok()?)?;
    let usual = table::signature(letters, conduct);
    if !declared.passes_like(&usual) {
        return None;
    }
    let mut signature = declared.clone();
    signature.attributes |= usual.attributes;
    signature.memory &= usual.memory;
    signature.result.flags |= usual.result.flags;
    signature.params.iter_mut().zip(&usual.params).for_each(|(own, usual)| own.flags |= usual.flags);
    Some(Box::new(Known { routine, signature }))
}

/// What a `Call` or `Invoke` runs, if that is known and the call may be changed.
#[inline]
pub fn routine(function: &Function, unit: &Unit, call: Value) -> Option<Routine> {
    let callee =
        function.direct_callee(call).filter(|&callee| unit.library.is_some_and(|all| all.get(callee).is_some()))?;
    let site = unit.module.context.signature(function.stored(call).signature());
    let known = unit.known(callee, site)?;
    (!function.flags(call).contains(Flags::MUST_TAIL) && site.passes_like(&known.signature)).then_some(known.routine)
}

/// The contents of a constant from `address` on: the bytes that are stored, and how many there are with the zeros after.
pub fn constant_bytes<'a>(function: &Function, module: &'a Module, address: Value) -> Option<(&'a [u8], u64)> {
    let (global, offset) = function.as_global(address)?;
    let (initializer, size) = constant_contents(module, global)?;
    let start = usize::try_from(offset).ok().filter(|_| initializer.relocations.is_empty())?;
    Some((initializer.bytes.get(start..).unwrap_or_default(), size.checked_sub(start as u64)?))
}

/// The bytes before the first zero at a constant address.
pub fn constant_string<'a>(function: &Function, module: &'a Module, address: Value) -> Option<&'a [u8]> {
    let (bytes, size) = constant_bytes(function, module, address)?;
    let length = bytes.iter().take(MAX_STRING).take_while(|&&byte| byte != 0).count();
    (length < MAX_STRING && (length as u64) < size).then(|| &bytes[..length])
}

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    let calls = function.values_with([Opcode::Call, Opcode::Invoke]);
    let calls: Vec<(Value, Routine)> = calls.filter_map(|call| Some((call, routine(function, unit, call)?))).collect();
    if calls.is_empty() {
        return false;
    }
    let mut changed = rewrite::run(function, unit, &calls);
    // From the last to the first, so that each split moves only what lies between two calls.
    for &(call, routine) in calls.iter().rev() {
        if routine == Routine::Sqrt
            && function.opcode(call) == Opcode::Call
            && function.use_count(call) > 0
            && !unit.favors_size()
        {
            guard_root(function, call);
            changed = true;
        }
    }
    changed | allocations::run(function, unit, &calls)
}

/// Computes a square root in place, and calls the library only to have it set `errno`.
fn guard_root(function: &mut Function, call: Value) {
    let (block, number, ty) = (function.block_of(call), function.operand(call, 1), function.ty(call));
    let (rest, slow) = (function.split_block(call), function.add_block());
    function.remove_terminator(block);
    let report = crate::edit::duplicate(function, call);
    function.append(slow, report);
    let builder = &mut Builder::new(function, slow);
    builder.location = builder.location(call);
    builder.jump(rest);
    builder.block = block;
    let (root, zero) = (builder.push(Node::new(Opcode::Sqrt, &[number]), ty), builder.zero(ty));
    let is_negative = builder.fcmp(FloatPredicate::Olt, number, zero);
    builder.branch(is_negative, slow, rest);
    builder.set_weight(block, 0, 1);
    builder.set_weight(block, 1, REAL_ROOT_WEIGHT);
    builder.replace(call, root);
}
