//! What a finished function tells its callers: its inferred attributes, and its body if they may want it.

use hardie_ir::{Attributes, Flags, Function, Global, Linkage, MemoryEffects, Opcode, ParamFlags, Signature};

use crate::analysis::touches::{Touch, Touches};
use crate::inline::Inlinable;
use crate::loops::goes_backward;
use crate::unit::Unit;

const OTHER: MemoryEffects = MemoryEffects::READ_OTHER.union(MemoryEffects::WRITE_OTHER);

pub struct Summary {
    /// The declared signature, with all that could be inferred.
    pub signature: Signature,
    pub inlinable: Option<Inlinable>,
}

/// The signature of a compacted function, with the attributes that its body proves.
///
/// An `*_odr` or `available_externally` body proves nothing: the linker may choose a copy that was optimized otherwise.
pub fn infer_signature(function: &Function, unit: &Unit) -> Signature {
    let mut signature = unit.module.context.signature(function.signature).clone();
    let linkage = unit.module.globals[unit.global].linkage;
    if unit.module.is_opaque(unit.global)
        || unit.attributes.contains(Attributes::OPT_NONE)
        || matches!(linkage, Linkage::LinkOnceOdr | Linkage::WeakOdr | Linkage::AvailableExternally)
    {
        return signature;
    }
    let touches = Touches::new(function, unit);
    let (attributes, memory) = infer_behavior(function, unit);
    signature.attributes |= attributes;
    let mut memory = memory | accessed_memory(function, unit, &touches);
    // A callee that finds an escaped argument in memory counts it as other memory, but to our callers it is an argument.
    if function.params().iter().any(|&param| touches.of(param).contains(Touch::ESCAPE)) {
        for kind in [MemoryEffects::READ, MemoryEffects::WRITE] {
            memory |= if memory.intersects(kind & OTHER) { kind } else { MemoryEffects::empty() };
        }
    }
    signature.memory &= memory;
    if signature.attributes.contains(Attributes::MUST_PROGRESS) && !signature.memory.intersects(MemoryEffects::WRITE) {
        signature.attributes.set(Attributes::WILL_RETURN, !attributes.contains(Attributes::NO_RETURN));
    }
    for (param, &value) in signature.params.iter_mut().zip(function.params()) {
        let touch = touches.of(value);
        if param.ty == hardie_ir::Type::PTR && !touch.contains(Touch::ESCAPE) {
            param.flags |= ParamFlags::NO_CAPTURE;
            param.flags |= if touch.contains(Touch::OBSERVE) { ParamFlags::empty() } else { ParamFlags::NO_OBSERVE };
            param.flags |= if touch.contains(Touch::WRITE) { ParamFlags::empty() } else { ParamFlags::NO_WRITE };
            param.flags |= if touch.contains(Touch::READ) { ParamFlags::empty() } else { ParamFlags::NO_READ };
        }
    }
    signature
}

/// How the function ends, and the memory that it touches other than through the pointers in its own body.
fn infer_behavior(function: &Function, unit: &Unit) -> (Attributes, MemoryEffects) {
    let mut attributes = Attributes::NO_UNWIND | Attributes::NO_RETURN | Attributes::WILL_RETURN;
    let mut memory = MemoryEffects::empty();
    for block in function.blocks() {
        if goes_backward(function, block) {
            attributes -= Attributes::WILL_RETURN;
        }
        for instruction in function.instructions(block) {
            let node = function.stored(instruction);
            match node.opcode {
                Opcode::Return => attributes -= Attributes::NO_RETURN,
                Opcode::Resume => attributes -= Attributes::NO_UNWIND,
                Opcode::Call | Opcode::Invoke => {
                    let call = unit.call(function, instruction);
                    attributes &= call.attributes | Attributes::NO_RETURN;
                    memory |= call.memory & OTHER;
                }
                Opcode::Load | Opcode::Store if node.is_plain_access() => {}
                Opcode::Memcpy | Opcode::Memmove | Opcode::Memset if !node.flags.contains(Flags::VOLATILE) => {}
                Opcode::LifetimeStart | Opcode::LifetimeEnd => {}
                opcode if opcode.may_read() || opcode.may_write() => {
                    attributes -= Attributes::WILL_RETURN;
                    memory = MemoryEffects::all();
                }
                _ => {}
            }
        }
    }
    (attributes, memory)
}

fn accessed_memory(function: &Function, unit: &Unit, touches: &Touches) -> MemoryEffects {
    let arguments = MemoryEffects::READ_ARGUMENTS | MemoryEffects::WRITE_ARGUMENTS;
    let is_constant = |global: Global| unit.module.globals[global].variable().is_some_and(|variable| variable.constant);
    let mut memory = MemoryEffects::empty();
    for root in function.values() {
        let mut kinds = MemoryEffects::empty();
        kinds.set(MemoryEffects::READ, touches.of(root).contains(Touch::READ));
        kinds.set(MemoryEffects::WRITE, touches.of(root).contains(Touch::WRITE));
        memory |= match function.opcode(root) {
            Opcode::Slot => MemoryEffects::empty(),
            Opcode::Param => kinds & arguments,
            Opcode::Global if is_constant(function.stored(root).global()) => kinds - MemoryEffects::READ - arguments,
            Opcode::Global => kinds - arguments,
            _ => kinds,
        };
    }
    memory
}
