//! Callees whose arguments, results or whole bodies an optimizer can do without.

use hardie_ir::IntPredicate::{Eq, Ne};
use hardie_ir::Opcode::*;
use hardie_ir::{
    Align, Attributes, Block, Function, Global, Linkage, MemoryEffects, Param, ParamFlags, Signature, Type, Value,
};

use crate::body::{Body, Known};
use crate::entropy::Entropy;
use crate::memory::Region;
use crate::world::World;

/// The bytes behind each pointer that a helper gets.
const RECORD_SIZE: u64 = 32;

impl Body<'_> {
    fn record(&self) -> Value {
        let record = self.private_buffer(RECORD_SIZE, 8).base;
        self.learn(Known::Region(Region::raw(record, RECORD_SIZE, 8)));
        record
    }

    /// Calls of `f(constant, unused, from, to, depth)`, and of a function that is or is nearly its twin.
    pub fn specialized_calls(&self) {
        let mut signature = Signature::new(
            Type::I64,
            &[Type::I64, self.pick(&[Type::I32, Type::F64]), Type::PTR, Type::PTR, Type::I64],
        );
        signature.attributes = self.pick(&[Attributes::NO_INLINE, Attributes::NO_INLINE, Attributes::empty()]);
        let flags = self.pick(&[ParamFlags::empty(), ParamFlags::empty(), ParamFlags::NO_ALIAS, ParamFlags::BY_VALUE]);
        let is_described = flags == ParamFlags::BY_VALUE || self.one_in(2);
        let bytes = if is_described { RECORD_SIZE as u32 } else { 0 };
        signature.params[2] = Param { ty: Type::PTR, flags, align: Align::of(8), bytes };
        let (seed, constant) = (self.word(), self.constant(Type::I64));
        let make = |addend| {
            let choices = Entropy::seeded(seed);
            self.helper(signature.clone(), |body, params| {
                Some(body.specialized_body(&choices, params, !is_described, addend))
            })
        };
        let helpers = [make(1), make(self.between(1, 2) as i64)];
        let (uses_result, shared) = (!self.one_in(4), self.global_pointer());
        for _ in 0..self.between(2, 4) {
            let to = if self.is_pure || self.one_in(2) { self.record() } else { shared };
            let from = match self.below(4) {
                0 if !is_described => self.zero(Type::PTR),
                1 if flags != ParamFlags::NO_ALIAS => to,
                _ => self.record(),
            };
            let first = if self.one_in(8) { self.operand(Type::I64) } else { constant };
            // The pointer is read only if the depth is odd.
            let is_null = self.edit().is_zero(from);
            let depth = self.apply_int(And, self.value(Type::I64), if is_null { 0 } else { 3 });
            let arguments = [first, self.operand(signature.params[1].ty), from, to, depth];
            let result = self.call_helper(&helpers[self.below(2) as usize], &arguments);
            self.keep(self.load(Type::I64, to, 8));
            if uses_result {
                self.keep(result);
            }
        }
        self.cost.set(self.cost.get() + 10 * self.weight.get());
    }

    /// All but `addend` depends only on `choices`.
    fn specialized_body(&self, choices: &Entropy, params: &[Value], may_be_null: bool, addend: i64) -> Value {
        let &[constant, _, from, to, depth] = params else { unreachable!("there are five parameters") };
        let (sum, form) = (self.slot(8, 8), choices.below(4));
        let result = |own: Value| [self.int(Type::I64, 7), constant, own, self.apply_int(And, own, 15)][form as usize];
        self.store(sum, self.apply_int(Add, constant, addend), 8);
        let add =
            |value| self.store(sum, self.apply(Xor, &[self.apply_int(Mul, self.load(Type::I64, sum, 8), 5), value]), 8);
        let read = || {
            let (ty, offset) = (choices.pick(&[Type::I64, Type::I64, Type::I32]), 8 * choices.below(4) as i64);
            let field = self.load(ty, self.build(|builder| builder.offset(from, offset)), 8);
            add(self.build(|builder| builder.resize(field, Type::I64, ZExt)));
        };
        let write = || self.store(to, self.load(Type::I64, sum, 8), 8);
        for _ in 0..choices.between(1, 4) {
            match choices.below(3) {
                0 => write(),
                1 if !may_be_null => read(),
                _ => self.when(self.icmp_int(Ne, self.apply_int(And, depth, 1), 0), read),
            }
        }
        let own = self.context().signature(self.edit().signature).clone();
        if choices.one_in(3) && !own.params[2].flags.contains(ParamFlags::NO_ALIAS) {
            self.when(self.icmp_int(Ne, depth, 0), || {
                let arguments = [constant, params[1], from, to, self.apply_int(Add, depth, -1)];
                let inner = self.push(self.call_node(Call, self.address(self.global, 0), &own, &arguments), Type::I64);
                add(if choices.one_in(2) { inner } else { depth });
            });
        }
        result(self.load(Type::I64, sum, 8))
    }

    /// Runs `build` if `condition` holds.
    pub fn when(&self, condition: Value, build: impl FnOnce()) {
        let (arm, join) = self.build(|builder| (builder.add_block(), builder.add_block()));
        self.build(|builder| builder.branch(condition, arm, join));
        self.block.set(arm);
        build();
        self.build(|builder| builder.jump(join));
        self.block.set(join);
    }

    /// Passes a slot to a function that lets it escape, to another that finds it in memory and reads or writes it.
    pub fn escaping_argument(&self) {
        let kept = |result, attributes| Signature {
            attributes: Attributes::NO_INLINE | attributes,
            ..Signature::new(result, &[Type::PTR])
        };
        let writes = self.one_in(2);
        let mut finder = kept(Type::I64, self.pick(&[Attributes::empty(), Attributes::OPT_NONE]));
        finder.memory.set(MemoryEffects::WRITE_ARGUMENTS, self.one_in(2));
        let inner = self.helper(finder, |body, params| {
            let target = body.load(Type::PTR, params[0], 8);
            let old = body.load(Type::I64, target, 8);
            if writes {
                body.store(target, body.apply_int(Add, old, 3), 8);
            }
            Some(old)
        });
        let mut signature = kept(Type::I64, Attributes::empty());
        signature.params[0].flags = self.pick(&[ParamFlags::empty(), ParamFlags::NO_CAPTURE, ParamFlags::NO_ALIAS]);
        let outer = self.helper(signature, |body, params| {
            let cell = body.slot(8, 8);
            body.store(cell, params[0], 8);
            Some(body.call_helper(&inner, &[cell]))
        });
        let variable = self.slot(8, 8);
        for _ in 0..2 {
            self.store(variable, self.operand(Type::I64), 8);
            self.keep(self.call_helper(&outer, &[variable]));
            self.keep(self.load(Type::I64, variable, 8));
        }
    }
}

/// Makes a `main` that never ends: it reaches an empty endless loop through functions that may assume their own loops end.
/// What follows that loop would access a null pointer.
pub(crate) fn define_endless<'a>(world: &'a World<'a>) -> (Global, Function) {
    let main = crate::call::declare(world, "main", Linkage::External, &Signature::new(Type::I32, &[]));
    let signature = |attributes| Signature { attributes, ..Signature::new(Type::VOID, &[Type::I1, Type::PTR]) };
    // It is sure to be inlined, as `mustprogress` does speak of a call that stays.
    let mut callee = main.helper(signature(Attributes::ALWAYS_INLINE), |body, params| {
        let spin = || {
            let (again, done): (Block, Block) = body.build(|builder| (builder.add_block(), builder.add_block()));
            for block in [body.block.get(), again] {
                body.block.set(block);
                body.build(|builder| builder.branch(params[0], again, done));
            }
            body.block.set(done);
        };
        match body.below(3) {
            0 => spin(),
            1 => {
                let (temporary, length) = (body.slot(64, 8), body.int(Type::I64, 64));
                let filler =
                    Signature { attributes: Attributes::NO_INLINE, ..Signature::new(Type::VOID, &[Type::PTR]) };
                let filler = body.helper(filler, |body, params| {
                    body.bulk(Memset, (params[0], 8), (body.int(Type::I8, 1), 1), body.int(Type::I64, 64));
                    None
                });
                body.call_helper(&filler, &[temporary]);
                spin();
                body.bulk(Memcpy, (params[1], 8), (temporary, 8), length);
            }
            _ => body.plain_loop(body.int(Type::I64, 1000), |_| {
                spin();
                body.store(params[1], body.apply_int(Mul, body.load(Type::I64, params[1], 8), 3), 8);
            }),
        }
        None
    });
    let mut may_assume = true;
    for _ in 0..main.between(1, 4) {
        let inlining = main.pick(&[Attributes::NO_INLINE, Attributes::ALWAYS_INLINE]);
        let mut attributes = inlining | main.pick(&[Attributes::NO_UNWIND, Attributes::empty()]);
        attributes.set(Attributes::MUST_PROGRESS, may_assume && !main.one_in(4));
        may_assume &= inlining == Attributes::ALWAYS_INLINE;
        callee = main.helper(signature(attributes), |body, params| {
            body.call_helper(&callee, params);
            None
        });
    }
    let zero = main.cast(ZExt, main.never(), Type::I64);
    main.call_helper(&callee, &[main.icmp_int(Eq, zero, 0), main.cast(IntToPtr, zero, Type::PTR)]);
    let status = main.zero(Type::I32);
    main.build(|builder| builder.ret(Some(status)));
    (main.global, main.into_function())
}
