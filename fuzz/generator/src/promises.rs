//! Promises that hold only on some paths or for some time, next to code that a pass could move out of their reach.

use hardie_ir::Opcode::*;
use hardie_ir::{Access, AliasTypeData, Align, Attributes, Facts, Node, Scopes, Signature, Type, Value};

use crate::body::Body;

impl Body<'_> {
    fn few_rounds(&self) -> Value {
        self.cost.set(self.cost.get() + 4 * self.weight.get());
        self.apply_int(Add, self.index(3).0, 2)
    }

    /// A loop whose store never runs, to a slot that is never alive and so may share its place with another.
    pub fn store_to_dead_slot(&self) {
        let ([dead, live], writes) = ([(); 2].map(|()| self.slot(8, 8)), self.never());
        let access = Access { volatile: true, ..Align::of(8).into() };
        self.when(writes, || self.effect(LifetimeStart, &[dead]));
        self.effect(LifetimeStart, &[live]);
        self.push(Node::store(live, self.operand(Type::I64), access), Type::VOID);
        self.plain_loop(self.few_rounds(), |counter| self.when(self.never(), || self.store(dead, counter, 8)));
        self.observe(self.push(Node::load(live, access), Type::I64));
        self.when(writes, || {
            let address = self.push(Node::index(dead, self.cast(ZExt, self.never(), Type::I64), 1), Type::PTR);
            self.observe(self.load(Type::I8, address, 1));
        });
        [dead, live].into_iter().for_each(|slot| self.effect(LifetimeEnd, &[slot]));
    }

    /// A loop whose store never runs, to a slot that holds another type.
    pub fn store_of_other_type(&self) {
        let node = |name: &str, parent| {
            let data = AliasTypeData { name: name.as_bytes().into(), parent, scopes: Scopes::default() };
            Some(self.context().intern_alias_type(&data))
        };
        let [held, other] = ["held", "other"].map(|name| node(name, node("char", node("root", None))));
        let typed = |node, ty, alias_type| {
            let access = self.push(node, ty);
            self.edit().set_facts(access, Facts { alias_type, range: None });
            access
        };
        let (cell, access) = (self.slot(8, 8), Align::of(8).into());
        let hidden = self.push(Node::index(cell, self.cast(ZExt, self.never(), Type::I64), 8), Type::PTR);
        typed(Node::store(cell, self.operand(Type::I64), access), Type::VOID, held);
        self.plain_loop(self.few_rounds(), |counter| {
            self.when(self.never(), || _ = typed(Node::store(cell, counter, access), Type::VOID, other));
            typed(Node::store(hidden, counter, access), Type::VOID, held);
        });
        self.observe(typed(Node::load(cell, access), Type::I64, held));
    }

    /// Two accesses of one place in different instances of a scope, with only an idle loop to start the later ones.
    pub fn scope_of_idle_loop(&self) {
        let attributes = self.pick(&[Attributes::NO_INLINE, Attributes::empty()]);
        let signature = Signature { attributes, ..Signature::new(Type::I64, &[Type::PTR, Type::PTR, Type::I64]) };
        let helper = self.helper(signature, |body, params| {
            let tag = |access, inside: u64| {
                body.edit().set_scopes(&body.context(), access, Scopes { inside, outside: 1 - inside });
                access
            };
            let before = body.load(Type::I64, params[1], 8);
            body.push(Node::scope_start(1), Type::VOID);
            tag(body.push(Node::store(params[0], body.apply_int(Add, before, 1), Align::of(8).into()), Type::VOID), 1);
            body.plain_loop(params[2], |_| _ = body.push(Node::scope_start(1), Type::VOID));
            Some(tag(body.load(Type::I64, params[1], 8), 0))
        });
        let cell = self.private_buffer(8, 8).base;
        let hidden = self.push(Node::index(cell, self.cast(ZExt, self.never(), Type::I64), 8), Type::PTR);
        self.keep(self.call_helper(&helper, &[cell, hidden, self.few_rounds()]));
    }
}
