//! Small functions that a statement makes for itself, in the shapes that passes across functions look for.

use hardie_ir::IntPredicate::Ult;
use hardie_ir::Opcode::*;
use hardie_ir::{
    Attributes, FunctionInfo, Global, GlobalData, GlobalKind, Linkage, Node, ParamFlags, Scopes, Signature, Type, Value,
};

use crate::body::{Body, Known};
use crate::memory::Region;

/// The `i32`s in each half of a buffer that is passed as two `noalias` pointers.
const HALF_LENGTH: u64 = 16;

/// A function that has been made, and how to call it.
pub(crate) struct Helper {
    pub global: Global,
    pub signature: Signature,
}

impl Body<'_> {
    /// A function with this one's CPU features. `build` gets its parameters and returns its result.
    pub fn helper(&self, signature: Signature, build: impl FnOnce(&Body, &[Value]) -> Option<Value>) -> Helper {
        let id = self.context().intern_signature(&signature);
        let module = self.world.module.borrow();
        let features = module.globals[self.global].function().map(|info| info.features).unwrap_or_default();
        let kind = GlobalKind::Function(FunctionInfo { features, ..FunctionInfo::new(id, true) });
        let data = GlobalData::new(format!("helper{}", module.globals.len()), kind);
        drop(module);
        let linkage = if self.one_in(6) { Linkage::External } else { Linkage::Internal };
        let body = Body::new(self.world, self.world.add_global(GlobalData { linkage, ..data }), id);
        let params = body.edit().params().to_vec();
        let result = build(&body, &params);
        body.build(|builder| builder.ret(result));
        let global = body.global;
        self.world.helpers.borrow_mut().push((global, body.into_function()));
        Helper { global, signature: Signature { attributes: Attributes::empty(), ..signature } }
    }

    pub fn call_helper(&self, helper: &Helper, arguments: &[Value]) -> Value {
        self.push(
            self.call_node(Call, self.address(helper.global, 0), &helper.signature, arguments),
            helper.signature.result.ty,
        )
    }

    /// Runs `iterate` on an `i64` from 0 to below `count`, and at least once.
    pub fn plain_loop(&self, count: Value, iterate: impl FnOnce(Value)) {
        let (header, exit) = self.build(|builder| (builder.add_block(), builder.add_block()));
        self.build(|builder| builder.jump(header));
        self.block.set(header);
        let (counter, zero) = (self.build(|builder| builder.add_phi(header, Type::I64)), self.zero(Type::I64));
        iterate(counter);
        let next = self.apply_int(Add, counter, 1);
        let goes_on = self.icmp(Ult, next, count);
        self.build(|builder| {
            builder.branch(goes_on, header, exit);
            builder.set_operand(counter, 0, zero);
            builder.set_operand(counter, 1, next);
        });
        self.block.set(exit);
    }

    /// Updates one half of a buffer from the other and then the reverse, so that each call's promise is false of the next.
    pub fn restricted_calls(&self) {
        let (buffer, helper) = (self.private_buffer(8 * HALF_LENGTH, 4).base, self.restricted_helper());
        let half = |bit| self.push(Node::index(buffer, self.apply_int(And, bit, 1), 4 * HALF_LENGTH as u32), Type::PTR);
        let length = self.apply_int(Add, self.index(HALF_LENGTH - 1).0, 1);
        let length = if self.one_in(3) { self.int(Type::I64, self.between(1, 4) as i64) } else { length };
        let first = self.value(Type::I64);
        let call = |round| {
            let own = self.apply(Add, &[first, round]);
            self.call_helper(&helper, &[half(own), half(self.apply_int(Add, own, 1)), length]);
        };
        match self.below(3) {
            0 => (0..3).for_each(|round| call(self.int(Type::I64, round))),
            1 => self.plain_loop(self.int(Type::I64, 3), call),
            _ => self.plain_loop(self.apply_int(Add, self.index(3).0, 2), call),
        }
        self.cost.set(self.cost.get() + 20 * self.weight.get());
        self.learn(Known::Region(Region::raw(buffer, 8 * HALF_LENGTH, 4)));
        [0, 4 * HALF_LENGTH].into_iter().for_each(|at| _ = self.keep(self.load(Type::I64, self.offset(buffer, at), 4)));
    }

    /// `to[i] = 3 * to[i] + from[i or 0]`, with `noalias` parameters or with a scope that says the same.
    fn restricted_helper(&self) -> Helper {
        let (mut signature, has_scope) =
            (Signature::new(Type::VOID, &[Type::PTR, Type::PTR, Type::I64]), self.one_in(3));
        signature.attributes = self.pick(&[Attributes::empty(), Attributes::ALWAYS_INLINE]);
        if !has_scope {
            signature.params[self.below(2) as usize].flags = ParamFlags::NO_ALIAS;
        }
        self.helper(signature, |body, params| {
            if has_scope {
                body.push(Node::scope_start(1), Type::VOID);
            }
            let tag = |access, inside: u64| {
                let scopes = if has_scope { Scopes { inside, outside: 1 - inside } } else { Scopes::default() };
                body.edit().set_scopes(&body.context(), access, scopes);
                access
            };
            body.plain_loop(params[2], |index| {
                let [to, from] = [0, 1].map(|side| body.push(Node::index(params[side], index, 4), Type::PTR));
                let read = tag(body.load(Type::I32, if body.one_in(2) { from } else { params[1] }, 4), 0);
                let sum = body.apply(Add, &[body.apply_int(Mul, tag(body.load(Type::I32, to, 4), 1), 3), read]);
                tag(body.push(Node::store(to, sum, hardie_ir::Align::of(4).into()), Type::VOID), 1);
            });
            None
        })
    }
}
