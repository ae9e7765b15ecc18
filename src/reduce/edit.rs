//! The ways to make a body smaller. None keeps its meaning, and the caller verifies the result.

use hardie_ir::interpret::Sample;
use hardie_ir::{
    Align, Block, Builder, Flags, Function, GlobalData, GlobalKind, Initializer, Module, Node, Opcode, Type, Value,
    Variable,
};

use super::instructions;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Edit {
    /// Leaves only a return of zero.
    Empty,
    /// Turns a branch into a jump to this successor, counted from the last if negative.
    Jump(isize),
    /// Removes an instruction whose result nothing uses.
    Remove,
    /// Replaces a value by zero.
    Zero,
    /// Replaces a value by this operand.
    Operand(usize),
    /// Replaces a value by the constant that it had in the interpreter.
    Constant,
    /// Replaces a value by a load of that constant from a new variable, which the optimizer cannot see through.
    Load,
    /// Joins a block to the one that it jumps to.
    Merge,
    DropFlags,
}

impl Edit {
    /// Those that take away most come first.
    pub const ALL: [Edit; 13] = [
        Edit::Empty,
        Edit::Remove,
        Edit::Jump(0),
        Edit::Jump(-1),
        Edit::Jump(1),
        Edit::Merge,
        Edit::Constant,
        Edit::Zero,
        Edit::Load,
        Edit::Operand(0),
        Edit::Operand(1),
        Edit::Operand(2),
        Edit::DropFlags,
    ];

    pub fn needs_samples(self) -> bool {
        matches!(self, Edit::Constant | Edit::Load)
    }

    pub fn places(self, body: &Function) -> Vec<Value> {
        body.params().iter().copied().chain(instructions(body)).filter(|&value| self.applies(body, value)).collect()
    }

    fn applies(self, body: &Function, value: Value) -> bool {
        if body.is_gone(value) {
            return false;
        }
        let (opcode, block, is_used) = (body.opcode(value), body.block_of(value), body.use_count(value) > 0);
        let successors = if opcode.is_terminator() { body.successors(block) } else { &[] };
        match self {
            Edit::Empty => opcode.is_terminator() && block == Block::ENTRY && instructions(body).nth(1).is_some(),
            Edit::Jump(1) => successors.len() > 2,
            Edit::Jump(index) => successors.len() > 1 && (index == 0 || opcode != Opcode::Invoke),
            Edit::Merge => {
                opcode == Opcode::Jump
                    && successors[0].block != block
                    && body.predecessors(successors[0].block).len() == 1
            }
            Edit::DropFlags => !body.flags(value).is_empty(),
            _ if opcode.is_terminator() || opcode == Opcode::LandingPad => false,
            Edit::Remove => opcode.is_instruction() && !is_used,
            Edit::Zero => is_used && body.ty(value) != Type::PTR,
            Edit::Constant => is_used && body.ty(value).is_scalar(),
            Edit::Load => {
                let is_loaded = opcode == Opcode::Load && body.opcode(body.operand(value, 0)).is_constant();
                is_used && !is_loaded && body.ty(value) != Type::PTR
            }
            Edit::Operand(index) => {
                let operand = body.operands(value).nth(index);
                is_used && operand.is_some_and(|operand| operand != value && body.ty(operand) == body.ty(value))
            }
        }
    }

    /// Does nothing where an earlier edit has taken the place away.
    pub fn apply(self, module: &mut Module, body: &mut Function, value: Value, sample: Option<&Sample>) {
        if !self.applies(body, value) {
            return;
        }
        let (ty, block) = (body.ty(value), body.block_of(value));
        let replacement = match (self, sample) {
            (Edit::Empty, _) => return empty(module, body),
            (Edit::Jump(index), _) => {
                return jump(body, block, index.rem_euclid(body.successors(block).len() as isize) as usize);
            }
            (Edit::Merge, _) => return body.merge_successor(block),
            (Edit::DropFlags, _) => return body.set_flags(value, Flags::empty()),
            (Edit::Remove, _) => Value::NONE,
            (Edit::Zero, _) => body.zero(ty),
            (Edit::Operand(index), _) => body.operand(value, index),
            (Edit::Constant, Some(&Sample::Address(global, offset))) if module.globals[global].tls.is_none() => {
                body.global(global, offset)
            }
            (Edit::Constant, Some(Sample::Bytes(bytes))) => {
                let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
                body.wide_constant(ty, &bytes.chunks(8).map(word).collect::<Vec<_>>())
            }
            (Edit::Load, Some(Sample::Bytes(bytes))) => load(module, body, value, bytes),
            _ => return,
        };
        replace(body, value, replacement);
    }
}

/// Gives the uses of `value` to `replacement`, and removes it with all that only it needed.
fn replace(body: &mut Function, value: Value, replacement: Value) {
    if !body.opcode(value).is_instruction() {
        return redirect_uses(body, value, replacement);
    }
    let operands = body.operands(value).collect();
    if replacement == Value::NONE {
        body.remove(value)
    } else {
        body.replace(value, replacement)
    }
    remove_unused(body, operands);
}

fn remove_unused(body: &mut Function, mut pending: Vec<Value>) {
    while let Some(value) = pending.pop() {
        if body.opcode(value).is_instruction() && body.use_count(value) == 0 && body.stored(value).is_removable() {
            pending.extend(body.operands(value));
            body.remove(value);
        }
    }
}

/// For a parameter or a terminator, which must stay.
fn redirect_uses(body: &mut Function, old: Value, new: Value) {
    for user in instructions(body).collect::<Vec<_>>() {
        for index in 0..body.operands(user).len() {
            if body.operand(user, index) == old {
                body.set_operand(user, index, new);
            }
        }
    }
}

fn empty(module: &Module, body: &mut Function) {
    body.block_ids().for_each(|block| body.remove_terminator(block));
    body.block_ids().for_each(|block| body.remove_block(block));
    let ty = module.context.signature(body.signature).result.ty;
    let result = (ty != Type::VOID).then(|| body.zero(ty));
    Builder::new(body, Block::ENTRY).ret(result);
}

/// An invoke becomes a call.
fn jump(body: &mut Function, block: Block, successor: usize) {
    let terminator = body.terminator(block);
    let operands: Vec<_> = body.operands(terminator).collect();
    if body.opcode(terminator) == Opcode::Invoke {
        let (signature, ty) = (body.stored(terminator).signature(), body.ty(terminator));
        let call = Builder::new(body, block).call(signature, ty, operands[0], &operands[1..]);
        redirect_uses(body, terminator, call);
    }
    body.keep_successor(block, successor);
    remove_unused(body, operands);
}

fn load(module: &mut Module, body: &mut Function, value: Value, bytes: &[u8]) -> Value {
    let initializer = Some(Initializer { bytes: bytes.into(), relocations: Vec::new() });
    let kind = GlobalKind::Variable(Variable { size: bytes.len() as u64, initializer, ..Variable::default() });
    let mut name = format!("sample{}", module.globals.len());
    while module.globals.iter().any(|data| data.name == name) {
        name.push('_');
    }
    let address = body.global(module.globals.add(GlobalData::new(name, kind)), 0);
    let load = body.create(Node::load(address, Align::ONE.into()), body.ty(value));
    let block = body.block_of(value).some().unwrap_or(Block::ENTRY);
    let first = body.body(block).find(|&other| body.opcode(other) != Opcode::LandingPad);
    let is_first = matches!(body.opcode(value), Opcode::Phi | Opcode::Param);
    body.insert_before(if is_first { first.unwrap_or(body.terminator(block)) } else { value }, load);
    load
}

/// Drops the blocks and slots that edits have cut off.
pub(super) fn tidy(body: &mut Function) {
    let operands = instructions(body).flat_map(|value| body.operands(value)).collect();
    if body.remove_unreachable_blocks() {
        remove_unused(body, operands);
    }
    for slot in body.slots().filter(|&slot| body.use_count(slot) == 0).collect::<Vec<_>>() {
        body.remove(slot);
    }
    body.sweep();
}
