//! Appends instructions to a block. It trusts its caller; the verifier checks the result.

use std::ops::{Deref, DerefMut};

use crate::{
    Access, Block, Case, FloatPredicate, Function, IntPredicate, Location, Node, Opcode, Shape, SignatureId, Type,
    Value,
};

/// A place to add instructions: the end of a block's body. It dereferences to the function, for constants and edits.
pub struct Builder<'a> {
    function: &'a mut Function,
    /// The block that grows.
    pub block: Block,
    /// The source location of what is added.
    pub location: Location,
}

impl Deref for Builder<'_> {
    type Target = Function;

    #[inline]
    fn deref(&self) -> &Function {
        self.function
    }
}

impl DerefMut for Builder<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Function {
        self.function
    }
}

impl<'a> Builder<'a> {
    /// Builds at the end of `block`'s body.
    #[inline]
    pub fn new(function: &'a mut Function, block: Block) -> Self {
        Self { function, block, location: Location::NONE }
    }

    /// Adds any instruction but a phi or a terminator.
    #[inline]
    pub fn push(&mut self, node: Node, ty: Type) -> Value {
        let value = self.function.create(node, ty);
        self.function.set_location(value, self.location);
        self.function.append(self.block, value);
        value
    }

    /// Adds an operation whose result has the type of its first operand, or for an overflow test `i1` in that shape.
    #[inline]
    pub fn apply(&mut self, opcode: Opcode, operands: &[Value]) -> Value {
        let ty = self.ty(operands[0]);
        let ty = if opcode.shape() == Shape::Overflow { ty.with_element(Type::I1) } else { ty };
        self.push(Node::new(opcode, operands), ty)
    }

    /// Adds an operation on `left` and the integer `right`.
    pub fn apply_int(&mut self, opcode: Opcode, left: Value, right: i64) -> Value {
        let right = self.function.int(self.function.ty(left), right);
        self.apply(opcode, &[left, right])
    }

    /// Adds a conversion to `ty`.
    #[inline]
    pub fn cast(&mut self, opcode: Opcode, value: Value, ty: Type) -> Value {
        self.push(Node::new(opcode, &[value]), ty)
    }

    /// Brings an integer to the width of `ty` by `Trunc`, by `extension`, or by nothing.
    pub fn resize(&mut self, value: Value, ty: Type, extension: Opcode) -> Value {
        match self.ty(value).bits().cmp(&ty.bits()) {
            std::cmp::Ordering::Less => self.cast(extension, value, ty),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.cast(Opcode::Trunc, value, ty),
        }
    }

    /// Adds an integer or pointer compare.
    #[inline]
    pub fn icmp(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        self.push(Node::icmp(predicate, left, right), self.ty(left).with_element(Type::I1))
    }

    /// Adds a compare with the integer `right`.
    pub fn icmp_int(&mut self, predicate: IntPredicate, left: Value, right: i64) -> Value {
        let right = self.function.int(self.function.ty(left), right);
        self.icmp(predicate, left, right)
    }

    /// Adds a floating-point compare.
    pub fn fcmp(&mut self, predicate: FloatPredicate, left: Value, right: Value) -> Value {
        self.push(Node::fcmp(predicate, left, right), self.ty(left).with_element(Type::I1))
    }

    /// Adds a select.
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.push(Node::new(Opcode::Select, &[condition, if_true, if_false]), self.ty(if_true))
    }

    /// The address `offset` bytes from `base`, with no flags.
    pub fn offset(&mut self, base: Value, offset: i64) -> Value {
        if offset == 0 { base } else { self.push(Node::offset(base, offset), self.ty(base)) }
    }

    /// Adds a load.
    #[inline]
    pub fn load(&mut self, ty: Type, address: Value, access: impl Into<Access>) -> Value {
        self.push(Node::load(address, access.into()), ty)
    }

    /// Adds a store.
    #[inline]
    pub fn store(&mut self, address: Value, value: Value, access: impl Into<Access>) -> Value {
        self.push(Node::store(address, value, access.into()), Type::VOID)
    }

    /// Adds a call whose result has type `ty`.
    pub fn call(&mut self, signature: SignatureId, ty: Type, callee: Value, arguments: &[Value]) -> Value {
        let node = self.function.call_node(Opcode::Call, signature, callee, arguments);
        self.push(node, ty)
    }

    /// Ends the block with any terminator, and adds its edges with unknown weights.
    #[inline]
    pub fn terminate(&mut self, node: Node, ty: Type, successors: &[Block]) -> Value {
        let value = self.function.create(node, ty);
        self.function.set_location(value, self.location);
        self.function.set_terminator(self.block, value);
        for &successor in successors {
            self.function.add_edge(self.block, successor, 0);
        }
        value
    }

    /// Ends the block with a jump.
    #[inline]
    pub fn jump(&mut self, target: Block) -> Value {
        self.terminate(Node::new(Opcode::Jump, &[]), Type::VOID, &[target])
    }

    /// Ends the block with a two-way branch.
    #[inline]
    pub fn branch(&mut self, condition: Value, if_true: Block, if_false: Block) -> Value {
        self.terminate(Node::new(Opcode::Branch, &[condition]), Type::VOID, &[if_true, if_false])
    }

    /// Ends the block with a switch. The default comes first in `successors`.
    pub fn switch(&mut self, value: Value, cases: Vec<Case>, successors: &[Block]) -> Value {
        let node = self.function.switch_node(value, cases);
        self.terminate(node, Type::VOID, successors)
    }

    /// Ends the block with a return.
    pub fn ret(&mut self, result: Option<Value>) -> Value {
        let node = self.function.list_node(Opcode::Return, result.as_slice());
        self.terminate(node, Type::VOID, &[])
    }

    /// Ends a block that never runs to its end.
    pub fn unreachable(&mut self) -> Value {
        self.terminate(Node::new(Opcode::Unreachable, &[]), Type::VOID, &[])
    }
}
