//! Stack protectors, and the note that tells the linker which control-flow protection the code works with.
//!
//! A protected function copies a secret guard into a slot above its arrays, and compares the two before it leaves.
//! This comes after the middle end, so only the objects that really are in memory count, inlined ones included.

use hardie_ir::{
    Align, Attributes, Block, Builder, Flags, Function, GlobalData, GlobalKind, Initializer, IntPredicate, Linkage,
    Module, Node, Opcode, Signature, Type, Value, Variable,
};

use crate::Runtime;

const WORD: Align = Align::of(8);
/// How many constant offsets are followed from an access to its slot.
const MOST_OFFSETS: usize = 8;
/// How much more often the guard is intact than not.
const INTACT_WEIGHT: u32 = 1 << 20;

/// Adds the protector that the attributes of `function` ask for.
pub(crate) fn protect_stack(module: &Module, runtime: &Runtime, function: &mut Function) {
    let attributes = module.context.signature(function.signature).attributes;
    if !attributes.contains(Attributes::PROTECT_BUFFERS) || !needs_guard(module, function, attributes) {
        return;
    }
    let exits: Vec<Value> = function.blocks().filter_map(|block| exit(function, block)).collect();
    if exits.is_empty() {
        return;
    }
    let slot = function.add_slot(8, WORD);
    function.set_flags(slot, Flags::GUARD);
    let guard = |code: &mut Builder| match module.hardening.global_guard {
        true => {
            let address = code.global(runtime.symbol("__stack_chk_guard"), 0);
            code.push(Node::load(address, WORD.into()).with_flags(Flags::VOLATILE), Type::PTR)
        }
        false => code.push(Node::new(Opcode::StackGuard, &[]), Type::PTR),
    };

    let mut body = Vec::new();
    function.take_body(Block::ENTRY, &mut body);
    let mut code = Builder::new(function, Block::ENTRY);
    let secret = guard(&mut code);
    code.push(Node::store(slot, secret, WORD.into()).with_flags(Flags::VOLATILE), Type::VOID);
    body.into_iter().for_each(|value| code.append(Block::ENTRY, value));

    let failure = add_failure(module, runtime, &mut code);
    for exit in exits {
        let block = code.block_of(exit);
        let intact = code.split_block(exit);
        code.remove_terminator(block);
        (code.block, code.location) = (block, code.location(exit));
        let copy = code.push(Node::load(slot, WORD.into()).with_flags(Flags::VOLATILE), Type::PTR);
        let secret = guard(&mut code);
        let same = code.icmp(IntPredicate::Eq, copy, secret);
        code.branch(same, intact, failure);
        code.set_weight(block, 0, INTACT_WEIGHT);
        code.set_weight(block, 1, 1);
    }
}

fn add_failure(module: &Module, runtime: &Runtime, code: &mut Builder) -> Block {
    let attributes = Attributes::NO_RETURN | Attributes::NO_UNWIND | Attributes::COLD;
    let signature = module.context.intern_signature(&Signature { attributes, ..Signature::new(Type::VOID, &[]) });
    code.block = code.add_block();
    let callee = code.global(runtime.symbol("__stack_chk_fail"), 0);
    code.call(signature, Type::VOID, callee, &[]);
    code.unreachable();
    code.block
}

/// The instruction with which `block` gives up the frame. Any other call in tail position becomes an ordinary one.
fn exit(function: &Function, block: Block) -> Option<Value> {
    let ret = Some(function.terminator(block)).filter(|&end| function.opcode(end) == Opcode::Return)?;
    let must_jump =
        |&call: &Value| function.opcode(call) == Opcode::Call && function.flags(call).contains(Flags::MUST_TAIL);
    Some(function.body(block).next_back().filter(must_jump).unwrap_or(ret))
}

/// Whether the frame has something that could be overrun. Marks the slots that are indexed as arrays.
///
/// For `ssp` that is an array whose bounds are not evident at each use; for `sspstrong`, any such object and any array.
fn needs_guard(module: &Module, function: &mut Function, attributes: Attributes) -> bool {
    let is_strong = attributes.contains(Attributes::PROTECT_OBJECTS);
    let mut needed = attributes.contains(Attributes::PROTECT_ALWAYS);
    for user in function.values() {
        let opcode = function.opcode(user);
        needed |= opcode == Opcode::DynamicAlloca;
        for index in 0..function.operands(user).len() {
            let Some((slot, offset, depth)) = place(function, function.operand(user, index)) else { continue };
            if opcode == Opcode::Index {
                function.set_flags(slot, function.flags(slot) | Flags::ARRAY);
            }
            let length = match (opcode, index) {
                (Opcode::LifetimeStart | Opcode::LifetimeEnd, _) => continue,
                (Opcode::Offset, _) if depth < MOST_OFFSETS => continue,
                (Opcode::Load, _) => Some(module.context.store_size(function.ty(user))),
                (Opcode::Store, 0) => Some(module.context.store_size(function.ty(function.operand(user, 1)))),
                (Opcode::Memcpy | Opcode::Memmove | Opcode::Memset, _) => function.as_bits(function.operand(user, 2)),
                _ => None,
            };
            let end = length.and_then(|length| offset.checked_add(length));
            let is_exposed = end.is_none_or(|end| end > function.stored(slot).bits());
            let is_array = function.flags(slot).contains(Flags::ARRAY);
            needed |= if is_strong { is_exposed || is_array } else { is_exposed && is_array };
        }
    }
    needed
}

/// The slot that `address` is a constant distance from, that distance, and how many offsets it took.
fn place(function: &Function, mut address: Value) -> Option<(Value, u64, usize)> {
    let mut offset = 0u64;
    for depth in 0..=MOST_OFFSETS {
        match function.opcode(address) {
            Opcode::Slot => return Some((address, offset, depth)),
            Opcode::Offset => offset = offset.wrapping_add(function.stored(address).bits()),
            _ => break,
        }
        address = function.operand(address, 0);
    }
    None
}

/// Adds `.note.gnu.property`. A program gets a protection only if each of its objects has it listed there.
pub(crate) fn declare_properties(module: &mut Module) {
    const NT_GNU_PROPERTY_TYPE_0: u32 = 5;
    const GNU_PROPERTY_X86_FEATURE_1_AND: u32 = 0xc000_0002;
    let features = u32::from(module.hardening.tracks_branches) | u32::from(module.hardening.shadow_stack) << 1;
    if features == 0 {
        return;
    }
    let owner = u32::from_le_bytes(*b"GNU\0");
    let words = [4, 16, NT_GNU_PROPERTY_TYPE_0, owner, GNU_PROPERTY_X86_FEATURE_1_AND, 4, features, 0];
    let bytes: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
    let (size, initializer) = (bytes.len() as u64, Some(Initializer { bytes, relocations: Vec::new() }));
    let note = GlobalKind::Variable(Variable { size, constant: true, initializer, ..Variable::default() });
    let section = Some(".note.gnu.property".into());
    module.globals.push(GlobalData {
        linkage: Linkage::Private,
        align: WORD,
        section,
        used: true,
        ..GlobalData::new("", note)
    });
}
