//! Leaving a function other than by returning: C++ exceptions, and `longjmp`.

use hardie_ir::IntPredicate::{Eq, Ne};
use hardie_ir::Opcode::*;
use hardie_ir::{Attributes, Flags, Node, Signature, Type, Value};

use crate::body::Body;

/// `long` and `unsigned long`.
const THROWN_TYPES: [&str; 2] = ["_ZTIl", "_ZTIm"];
const JUMP_BUFFER_SIZE: u64 = 200;

impl Body<'_> {
    fn any_type_info(&self) -> Value {
        self.address(self.world.import(self.pick(&THROWN_TYPES), None), 0)
    }

    pub fn throw_statement(&self) {
        if !self.world.mix.throws || self.is_pure {
            return;
        }
        self.divert(self.condition(), |_| {
            self.publish_hash();
            let size = self.int(Type::I64, 8);
            let object = self.call_library("__cxa_allocate_exception", Type::PTR, &[size], Attributes::NO_UNWIND);
            self.store(object, self.operand(Type::I64), 8);
            let arguments = [object, self.any_type_info(), self.zero(Type::PTR)];
            self.call_library("__cxa_throw", Type::VOID, &arguments, Attributes::NO_RETURN);
            self.build(|builder| builder.unreachable());
        });
    }

    /// Ends the block with the `Invoke` in `node`, and continues after both its outcomes.
    pub fn invoke(&self, node: Node, ty: Type, catches_all: bool, use_result: impl FnOnce(Value)) {
        let signature = Signature { variadic: Some(0), ..Signature::new(Type::I32, &[]) };
        let personality = self.world.import("__gxx_personality_v0", Some(&signature));
        self.world.update_function(self.global, |info| info.personality = Some(personality));
        let (normal, pad, join) = (self.plain_target(), self.any_target(), self.any_target());
        let result = self.terminate(node, ty, &[normal, pad].map(|target| self.edge(target, None)));
        self.scoped(|start| {
            self.enter(normal);
            use_result(result);
            self.jump(start, join, None);
        });
        self.scoped(|start| {
            self.enter(pad);
            self.land(start, catches_all || self.one_in(4));
            self.jump(start, join, None);
        });
        self.enter(join);
    }

    /// Handles an exception, or cleans up and lets it go on.
    fn land(&self, start: usize, catches_all: bool) {
        let type_info = if catches_all { self.zero(Type::PTR) } else { self.any_type_info() };
        let node = self.edit().list_node(LandingPad, &[type_info]);
        let ty = self.context().struct_of(&[Type::PTR, Type::I32]);
        let exception = self.push(node.with_flags(if catches_all { Flags::empty() } else { Flags::CLEANUP }), ty);
        if !catches_all {
            let is_other = self.icmp(Ne, self.extract(exception, 1), self.cast(TypeId, type_info, Type::I32));
            self.divert(is_other, |_| {
                self.settle(start, &[]);
                self.publish_hash();
                self.terminate(Node::new(Resume, &[exception]), Type::VOID, &[]);
            });
        }
        let object =
            self.call_library("__cxa_begin_catch", Type::PTR, &[self.extract(exception, 0)], Attributes::NO_UNWIND);
        self.keep(self.load(Type::I64, object, 8));
        self.call_library("__cxa_end_catch", Type::VOID, &[], Attributes::empty());
    }

    /// Computes between a `setjmp` and its `longjmp`, where the values from before must survive.
    pub fn long_jump(&self) {
        if self.is_pure {
            return;
        }
        let buffer = self.slot(JUMP_BUFFER_SIZE, 16);
        let result = self.keep(self.call_library("_setjmp", Type::I32, &[buffer], Attributes::RETURNS_TWICE));
        self.divert(self.icmp_int(Eq, result, 0), |start| {
            // What is stored in a slot from here on may be lost.
            let own = self.hash.replace(self.address(self.world.hash, 0));
            (0..self.between(1, 16)).for_each(|_| self.integer_statement());
            let value = self.operand(Type::I32);
            self.settle(start, &[]);
            self.call_library("longjmp", Type::VOID, &[buffer, value], Attributes::NO_RETURN);
            self.build(|builder| builder.unreachable());
            self.hash.set(own);
        });
    }
}
