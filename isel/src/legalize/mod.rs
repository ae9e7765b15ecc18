//! Rewrites a function until it holds only the types and operations that the selector knows: see [`rules`].
//!
//! Blocks are visited in reverse postorder. A legal instruction stays as it is. Any other is lowered to simpler ones,
//! which may again be illegal and are lowered as they are emitted, so each expansion is written once for all types.
//! A value of an illegal type exists only as a list of [`parts`], in no block. Unused parts are removed at the end.
//!
//! An instruction grows at most in proportion to its width: what would be quadratic becomes a loop.

mod abi;
mod assembly;
mod atomic;
mod bits;
mod convert;
mod emit;
mod float;
mod integer;
mod memory;
mod parts;
mod rules;
#[cfg(test)]
mod tests;
mod vector;
mod wide;

use hardie_ir::{
    Align, Block, Builder, Error, Features, Function, Module, Node, Opcode, Ordering, Shape, Type, Value,
    reverse_postorder,
};

use crate::Runtime;
use rules::{Class, Rules, class};

/// Makes `function`, whose code may use `features`, legal. Its signature, and those of its calls, come to list the
/// parts that travel in registers or stack slots.
pub fn legalize(module: &Module, runtime: &Runtime, features: Features, function: &mut Function) -> Result<(), Error> {
    crate::hardening::protect_stack(module, runtime, function);
    let rules = Rules { context: &module.context, features };
    let instructions = function.values_where(|_, node| node.opcode.is_instruction());
    if rules.accepts_signature(function.signature)
        && instructions.into_iter().all(|value| rules.accepts(function, value))
    {
        return Ok(());
    }
    let order = reverse_postorder(function);
    if order.len() < function.blocks().count() {
        function.remove_unreachable_blocks();
    }
    let first_new = function.value_count();
    let mut legalizer = Legalizer {
        rules,
        runtime,
        code: Builder::new(function, Block::ENTRY),
        first_new,
        parts: Default::default(),
        scratch: Vec::new(),
        parted: Vec::new(),
        split_blocks: Vec::new(),
        exit: Default::default(),
    };
    legalizer.run(&order)?;
    let split_blocks = legalizer.split_blocks;
    remove_unused(function, first_new);
    if !split_blocks.is_empty() {
        vector::finish_each_result(function, &split_blocks, first_new);
    }
    Ok(())
}

struct Legalizer<'a> {
    rules: Rules<'a>,
    runtime: &'a Runtime,
    /// Where new instructions go. Only legal ones may be added through it.
    code: Builder<'a>,
    /// The values from this number on were made here.
    first_new: usize,
    parts: parts::Table,
    /// Slots that expansions share, with their sizes and alignments.
    scratch: Vec<(u64, Align, Value)>,
    parted: Vec<vector::Parted>,
    /// The blocks that have vectors of several registers.
    split_blocks: Vec<Block>,
    exit: abi::Exit,
}

impl Legalizer<'_> {
    fn run(&mut self, order: &[Block]) -> Result<(), Error> {
        let (mut body, mut phis) = (Vec::new(), Vec::new());
        for &block in order {
            self.code.block = block;
            self.code.take_body(block, &mut body);
            if block == Block::ENTRY {
                self.receive_params()?;
            }
            for position in 0..self.code.stored_phis(block).len() {
                let phi = self.code.stored_phis(block)[position];
                if !self.code.is_gone(phi) && !self.rules.holds(self.ty(phi)) {
                    self.check_size(self.ty(phi))?;
                    self.check_growth()?;
                    let (operands, split) = (self.code.operands(phi).collect::<Vec<_>>(), self.add_phi(self.ty(phi)));
                    self.code.replace(phi, split);
                    phis.push((split, operands));
                }
            }
            for &value in &body {
                if self.rules.accepts(&self.code, value) {
                    let block = self.code.block;
                    self.code.append(block, value);
                } else {
                    self.rewrite(value)?;
                }
            }
            let terminator = self.code.terminator(self.code.block);
            if !self.rules.accepts(&self.code, terminator) {
                self.rewrite(terminator)?;
            }
        }
        for (phi, operands) in phis {
            for (index, operand) in operands.into_iter().enumerate() {
                self.set_phi_operand(phi, index, self.code.resolve(operand));
            }
        }
        Ok(())
    }

    /// Replaces an illegal instruction of the input.
    fn rewrite(&mut self, value: Value) -> Result<(), Error> {
        let (node, ty) = (self.code.node(value), self.ty(value));
        self.code.location = self.code.location(value);
        self.check_size(ty)?;
        self.check_growth()?;
        for operand in self.code.operands(value).filter(|&operand| self.code.opcode(operand).is_constant()) {
            self.check_size(self.ty(operand))?;
        }
        let result = match node.opcode {
            Opcode::Call if self.code.called_assembly(value).is_some() => self.rewrite_assembly(value)?,
            Opcode::Call | Opcode::Invoke => self.rewrite_call(value)?,
            _ if let Some(intrinsic) = hardie_ir::Intrinsic::of(&node) => self.rewrite_intrinsic(intrinsic, value)?,
            Opcode::LandingPad => self.rewrite_landing_pad(value),
            Opcode::Return => return self.rewrite_return(value),
            Opcode::Resume => {
                let exception = self.part(node.operands()[0], 0);
                self.resume(exception);
                self.code.set_node(value, Node::new(Opcode::Unreachable, &[]));
                return Ok(());
            }
            Opcode::Switch => {
                let index = self.widen(node.operands()[0], Opcode::ZExt);
                self.code.set_operand(value, 0, index);
                return Ok(());
            }
            _ => self.lower(node, ty),
        };
        if ty == Type::VOID {
            self.code.remove(value)
        } else {
            self.code.replace(value, result)
        }
        Ok(())
    }

    /// Computes an illegal operation by simpler ones. For a `void` operation, the result means nothing.
    fn lower(&mut self, node: Node, ty: Type) -> Value {
        use Opcode::*;
        let operands = node.operands();
        let source = self.ty(operands[0]);
        match node.opcode {
            Expect => operands[0],
            ObjectSize => operands[1],
            IsConstant => {
                let opcode = self.code.opcode(operands[0]);
                self.code.constant(Type::I1, (opcode.is_constant() && opcode != Global).into())
            }
            Memcpy | Memmove | Memset => self.call_bulk(node),
            AtomicRmw | CmpXchg => self.lower_atomic(node, ty),
            Load | Store if node.access().ordering != Ordering::NotAtomic => self.lower_atomic(node, ty),
            _ if let Some(result) = self.lower_vector(node, ty) => result,
            Load => self.split_load(ty, operands[0], node.access()),
            Store => self.split_store(operands[0], operands[1], node.access()),
            Bitcast => self.reinterpret(operands[0], ty),
            ExtractValue => self.part(operands[0], node.immediate()),
            InsertValue => self.with_part(operands[0], node.immediate(), operands[1]),
            ExtractElement | InsertElement | Shuffle => self.move_lanes(node, ty),
            Freeze if class(ty) == Class::Odd => self.promote(node, ty),
            Freeze | Select => self.map_parts(node, ty),
            _ if ty.is_vector() => self.map_parts(node, ty),
            Trunc | ZExt | SExt => self.change_width(node.opcode, operands[0], ty),
            _ if node.opcode.shape() == Shape::Cast => self.convert(node, ty),
            _ if source.is_float() => self.lower_float(node, ty),
            _ => self.lower_integer(node, ty),
        }
    }
}

/// Removes the instructions from `first` on that nothing needs.
fn remove_unused(function: &mut Function, first: usize) {
    let mut pending: Vec<Value> = (first as u32..function.value_count() as u32).map(Value).collect();
    while let Some(value) = pending.pop() {
        let node = function.stored(value);
        if function.use_count(value) == 0 && node.opcode.is_instruction() && node.is_removable() {
            pending.extend(function.operands(value).filter(|operand| operand.0 as usize >= first));
            function.remove(value);
        }
    }
}
