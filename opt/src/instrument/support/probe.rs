//! Instructions that instrumentations add to the program's own bodies.

use hardie_ir::{Access, Align, Block, Builder, Global, Module, Node, Ordering, RmwOperation, Type, Value};

/// The weight of the way that runs no instrumentation, against 1 for the other.
const LIKELY: u32 = 1 << 16;

/// Adds a call of the function `callee`, as it is declared.
pub fn call(builder: &mut Builder, module: &Module, callee: Global, arguments: &[Value]) -> Value {
    let signature = module.globals[callee].function().expect("the callee is a function").signature;
    let address = builder.global(callee, 0);
    builder.call(signature, module.context.signature(signature).result.ty, address, arguments)
}

/// Adds an atomic addition that orders nothing, and gives the old value.
pub fn fetch_add(builder: &mut Builder, address: Value, amount: Value) -> Value {
    let ty = builder.ty(amount);
    let access = Access { ordering: Ordering::Monotonic, ..natural(ty).into() };
    builder.push(Node::atomic_rmw(RmwOperation::Add, address, amount, access), ty)
}

/// Ends the block with a branch that nearly always goes to `likely`.
pub fn branch_likely(builder: &mut Builder, condition: Value, likely: Block, unlikely: Block) {
    let block = builder.block;
    builder.branch(condition, likely, unlikely);
    builder.set_weight(block, 0, LIKELY);
    builder.set_weight(block, 1, 1);
}

pub(super) fn natural(ty: Type) -> Align {
    Align::of(u64::from(ty.bits() / 8))
}
