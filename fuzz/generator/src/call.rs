//! Functions and calls. A function calls only those made before it, or itself to a small depth.

use hardie_ir::IntPredicate::{Eq, Ne, Slt, Ult};
use hardie_ir::Opcode::*;
use hardie_ir::assembly::Assembly;
use hardie_ir::{
    Align, Attributes, Convention, Flags, Function, FunctionInfo, Global, GlobalData, GlobalKind, Linkage, Node, Param,
    ParamFlags, Signature, Type, Value, x86,
};

use crate::body::{Body, Known};
use crate::memory::{POINTEE_SIZE, Region};
use crate::palette;
use crate::world::World;

/// The most statements that one call may run, not counting those of the callee that passes the limit.
const COSTLIEST: u64 = 2000;
/// Parameters that point to memory of the call's own.
const PRIVATE: ParamFlags = ParamFlags::BY_VALUE.union(ParamFlags::STRUCT_RETURN).union(ParamFlags::NO_ALIAS);

#[derive(Clone)]
pub(crate) struct Callee {
    pub global: Global,
    /// With the variadic arguments that it reads.
    pub signature: Signature,
    is_pure: bool,
    cost: u64,
    is_called: bool,
}

fn holds(world: &World, ty: Type, test: &impl Fn(Type) -> bool) -> bool {
    if !ty.is_aggregate() {
        return test(ty);
    }
    let aggregate = world.module.borrow().context.aggregate(ty).clone();
    (0..aggregate.count()).any(|index| holds(world, aggregate.field(index), test))
}

fn any_param(world: &World, favorite: Type) -> Param {
    let entropy = &world.entropy;
    let ty = if entropy.one_in(2) { favorite } else { entropy.pick(&world.types) };
    // Functions with different features pass a long vector differently, and hardie refuses `zmm` registers.
    let is_long = |ty: Type| {
        ty.is_vector() && ty.lanes().next_power_of_two() * ty.element().bits().next_power_of_two().max(8) > 128
    };
    let is_refused =
        world.features.is_none_or(|features| features.includes(x86::AVX512F)) && holds(world, ty, &is_long);
    let mut param = Param::from(if is_refused { Type::I64 } else { ty });
    if ty.is_int() && ty.bits() < 32 {
        param.flags = entropy.pick(&[ParamFlags::empty(), ParamFlags::ZERO_EXTEND, ParamFlags::SIGN_EXTEND]);
    } else if ty == Type::PTR && entropy.one_in(2) {
        param = Param { flags: ParamFlags::NON_NULL, align: Align::of(8), bytes: POINTEE_SIZE as u32, ty };
    }
    param.flags.set(ParamFlags::NO_UNDEF, ty.is_int() && entropy.one_in(4));
    param
}

fn private_param(world: &World, flags: ParamFlags) -> Param {
    let (bytes, align) = (world.entropy.pick(&[1, 8, 12, 16, 24, 33, 64, 200]), world.entropy.pick(&[8, 8, 4, 16, 32]));
    Param { ty: Type::PTR, flags, align: Align::of(align), bytes }
}

fn any_attributes(world: &World) -> Attributes {
    use Attributes as A;
    let (entropy, none) = (&world.entropy, A::empty());
    let inlining = [none, none, none, A::NO_INLINE, A::NO_INLINE, A::NO_INLINE, A::ALWAYS_INLINE, A::INLINE_HINT];
    let others = [
        A::FRAME_POINTER,
        A::FRAME_POINTER_NON_LEAF,
        A::NO_RED_ZONE,
        A::PROBE_STACK,
        if world.mix.realigns { A::REALIGN_STACK } else { none },
        entropy.pick(&[A::PROTECT_BUFFERS, A::PROTECT_OBJECTS, A::PROTECT_ALWAYS]),
        A::NO_JUMP_TABLES,
        A::NO_BUILTINS_INSIDE,
        A::UNWIND_TABLE,
        A::COLD,
        A::OPT_SIZE,
        A::MUST_PROGRESS,
        if world.mix.throws { none } else { A::NO_UNWIND | A::WILL_RETURN },
    ];
    let chosen = entropy.some(2, || entropy.pick(&others)).into_iter().collect::<A>() | entropy.pick(&inlining);
    if entropy.one_in(32) { A::OPT_NONE | A::NO_INLINE } else { chosen }
}

fn any_signature(world: &World) -> Signature {
    let entropy = &world.entropy;
    let favorite = entropy.pick(&world.types);
    let mut signature = Signature::new(Type::VOID, &[]);
    let param = || match entropy.below(24) {
        22 => private_param(world, ParamFlags::NO_ALIAS),
        23 => private_param(world, ParamFlags::BY_VALUE),
        _ => any_param(world, favorite),
    };
    signature.params = entropy.some(entropy.pick(&[3, 4, 8, 20]), param).into();
    match entropy.below(12) {
        10 => {}
        11 => signature.params.insert(0, private_param(world, ParamFlags::STRUCT_RETURN)),
        _ => signature.result = any_param(world, Type::I64),
    }
    if entropy.one_in(10) {
        signature.variadic = Some(signature.params.len() as u32);
        let types = [Type::I32, Type::I64, Type::F64, Type::PTR, Type::F64, Type::F80];
        signature.params.extend(entropy.some(14, || Param::from(entropy.pick(&types))));
    } else if entropy.one_in(4) {
        use Convention::*;
        let is_word = |param: &Param| {
            param.ty.is_scalar() && param.ty.bits() <= 64 && !param.flags.contains(ParamFlags::BY_VALUE)
        };
        let last = if signature.params.iter().all(is_word) { Win64 } else { Fast };
        let has_copies = signature.params.iter().any(|param| param.flags.contains(ParamFlags::BY_VALUE));
        let free = if world.mix.realigns || has_copies { Fast } else { PreserveNone };
        signature.convention = entropy.pick(&[Fast, Cold, PreserveMost, free, last]);
    }
    signature
}

pub(crate) fn declare<'a>(world: &'a World<'a>, name: &str, linkage: Linkage, signature: &Signature) -> Body<'a> {
    let mut own = signature.clone();
    own.params.truncate(signature.variadic.map_or(usize::MAX, |fixed| fixed as usize));
    let id = world.module.borrow().context.intern_signature(&own);
    let features = world.features.unwrap_or_else(|| palette::features(&world.entropy));
    let kind = GlobalKind::Function(FunctionInfo { features, ..FunctionInfo::new(id, true) });
    Body::new(world, world.add_global(GlobalData { linkage, ..GlobalData::new(name, kind) }), id)
}

/// Makes function number `index` from about `share` bytes of the input.
pub(crate) fn define<'a>(world: &'a World<'a>, index: u64, share: usize) -> (Global, Function) {
    let entropy = &world.entropy;
    let twin =
        entropy.recent(&world.callees.borrow().iter().collect::<Vec<_>>()).filter(|_| entropy.one_in(5)).cloned();
    let signature = twin.map_or_else(|| any_signature(world), |twin| twin.signature);
    let signature = Signature { attributes: any_attributes(world), ..signature };
    let linkages = [
        Linkage::External,
        Linkage::Internal,
        Linkage::External,
        Linkage::Internal,
        Linkage::LinkOnceOdr,
        Linkage::Weak,
    ];
    let mut body = declare(world, &format!("f{index}"), entropy.pick(&linkages), &signature);
    body.is_pure = [Type::I32, Type::I64].contains(&signature.result.ty) && entropy.one_in(4);
    body.shares_frame = !holds(world, signature.result.ty, &|ty| ty == Type::PTR) && entropy.one_in(2);
    body.end = entropy.position() + if entropy.one_in(4) { share.min(40) } else { share };
    body.receive(&signature);
    let mut callee = Callee { global: body.global, signature, is_pure: body.is_pure, cost: 0, is_called: false };
    body.statements(u64::MAX);
    if !entropy.one_in(6) || !body.finish_by_recursion(&callee) {
        body.finish(0);
    }
    callee.cost = body.cost.get();
    world.callees.borrow_mut().push(callee);
    (body.global, body.into_function())
}

/// Makes `main`, which calls each function that nothing else does a few times, and observes the private variables.
pub(crate) fn define_main<'a>(world: &'a World<'a>) -> (Global, Function) {
    let body = declare(world, "main", Linkage::External, &Signature::new(Type::I32, &[]));
    let roots: Vec<_> = world.callees.borrow().iter().filter(|callee| !callee.is_called).cloned().collect();
    for callee in roots.iter().flat_map(|callee| vec![callee; if callee.cost < COSTLIEST { 3 } else { 1 }]) {
        body.scoped(|start| {
            body.call(callee, world.mix.throws);
            body.settle(start, &[]);
        });
    }
    body.export(world.raw[1], "own_copy");
    let status = body.zero(Type::I32);
    body.build(|builder| builder.ret(Some(status)));
    (body.global, body.into_function())
}

/// The two ends of a function.
impl Body<'_> {
    fn signature(&self) -> Signature {
        let id = self.edit().signature;
        self.context().signature(id).clone()
    }

    fn receive(&self, signature: &Signature) {
        if self.is_pure || !self.one_in(6) {
            self.hash.set(self.slot(8, 8));
            self.store(self.hash.get(), self.int(Type::I64, 1), 8);
        }
        let params = self.edit().params().to_vec();
        for (&value, param) in params.iter().zip(&signature.params) {
            self.learn(match param.flags.intersects(PRIVATE) {
                true => Known::Region(Region::raw(value, param.bytes.into(), param.align.bytes())),
                false => Known::Clean(value),
            });
        }
        if signature.variadic.is_some() {
            let list = self.slot(24, 16);
            self.effect(VaStart, &[list]);
            signature.params[params.len()..].iter().for_each(|param| _ = self.keep(self.next_variadic(list, param.ty)));
        }
    }

    /// `va_arg`, with selects for its branches.
    fn next_variadic(&self, list: Value, ty: Type) -> Value {
        let (stack_field, field) = (self.offset(list, 8), self.offset(list, if ty == Type::F64 { 4 } else { 0 }));
        let stack = self.load(Type::PTR, stack_field, 8);
        if ty == Type::F80 {
            let aligned =
                self.apply(PtrMask, &[self.push(Node::offset(stack, 15), Type::PTR), self.int(Type::I64, -16)]);
            self.store(stack_field, self.offset(aligned, 16), 8);
            return self.load(ty, aligned, 16);
        }
        let (end, step) = if ty == Type::F64 { (176, 16) } else { (48, 8) };
        let offset = self.load(Type::I32, field, 4);
        let in_register = self.icmp_int(Ult, offset, end);
        let area = self.load(Type::PTR, self.offset(list, 16), 8);
        let saved = self.push(Node::index(area, self.cast(ZExt, offset, Type::I64), 1), Type::PTR);
        self.store(field, self.select(in_register, self.apply_int(Add, offset, step), offset), 4);
        self.store(stack_field, self.select(in_register, stack, self.push(Node::offset(stack, 8), Type::PTR)), 8);
        self.load(ty, self.select(in_register, saved, stack), 8)
    }

    /// Adds the hash to the program's. A pure function must return it instead.
    pub fn publish_hash(&self) {
        let global = self.address(self.world.hash, 0);
        if self.hash.get() != global && !self.is_pure {
            let own = self.hash.replace(global);
            self.observe(self.load(Type::I64, own, 8));
            self.hash.set(own);
        }
    }

    /// Observes the values from `start` on, and returns.
    pub fn finish(&self, start: usize) {
        let signature = self.signature();
        if self.one_in(2) && !self.is_pure && self.finish_by_call(start, &signature) {
            return;
        }
        let mut result = (signature.result.ty != Type::VOID).then(|| self.operand(signature.result.ty));
        self.settle(start, result.as_slice());
        self.publish_hash();
        if let Some(value) = result.filter(|_| self.is_pure) {
            let hash = self.resize(self.load(Type::I64, self.hash.get(), 8), signature.result.ty);
            result = Some(self.apply(Xor, &[value, hash]));
        }
        self.build(|builder| builder.ret(result));
    }

    /// Returns what a call gives, if some function suits.
    fn finish_by_call(&self, start: usize, own: &Signature) -> bool {
        let Some(callee) = self.affordable(|callee| callee.signature.result == own.result) else { return false };
        let signature = &callee.signature;
        let is_alike = (&signature.params, signature.convention, None) == (&own.params, own.convention, own.variadic);
        let must = is_alike && signature.variadic.is_none() && self.one_in(2);
        self.tail_call(start, &callee, self.arguments(signature), must);
        true
    }

    fn tail_call(&self, start: usize, callee: &Callee, arguments: Vec<Value>, must: bool) {
        self.settle(start, &arguments);
        self.publish_hash();
        let result = self.plain_call(self.address(callee.global, 0), &callee.signature, &arguments);
        let must = must && !matches!(callee.signature.convention, Convention::Cold | Convention::PreserveMost);
        if !self.shares_frame && !callee.signature.params.iter().any(|param| param.flags.intersects(PRIVATE)) {
            self.with_flags(result, if must { Flags::MUST_TAIL } else { Flags::TAIL });
        }
        let result = (self.ty(result) != Type::VOID).then_some(result);
        self.build(|builder| builder.ret(result));
    }

    /// Calls itself while the low bits of an integer parameter count down.
    fn finish_by_recursion(&self, own: &Callee) -> bool {
        let position = own.signature.params.iter().position(|param| param.ty.is_int() && param.ty.bits() >= 8);
        let suits = !self.is_pure
            && own.signature.variadic.is_none()
            && !own.signature.attributes.contains(Attributes::ALWAYS_INLINE);
        let Some(position) = position.filter(|_| suits) else { return false };
        let depth = self.edit().params()[position];
        self.settle(0, &[]);
        self.divert(self.icmp_int(Ne, self.apply_int(And, depth, 3), 0), |start| {
            let mut arguments = self.arguments(&own.signature);
            arguments[position] = self.apply_int(Add, depth, -1);
            if self.one_in(2) {
                return self.tail_call(start, own, arguments, self.one_in(3));
            }
            if own.signature.result.ty.is_int() && self.one_in(2) {
                return self.accumulate_recursion(start, own, &arguments);
            }
            self.use_results(
                self.plain_call(self.address(own.global, 0), &own.signature, &arguments),
                &own.signature,
                &arguments,
            );
            self.finish(start);
        });
        self.finish(self.scope_size());
        self.cost.set(4 * self.cost.get());
        true
    }

    /// Returns the result of a call, combined with one more value.
    fn accumulate_recursion(&self, start: usize, callee: &Callee, arguments: &[Value]) {
        let other = self.operand(callee.signature.result.ty);
        self.settle(start, arguments);
        self.publish_hash();
        let inner = self.plain_call(self.address(callee.global, 0), &callee.signature, arguments);
        let result = self.apply(self.pick(&[Add, Mul, Xor, And, Or, Sub]), &[other, inner]);
        self.build(|builder| builder.ret(Some(result)));
    }

    /// Copies a raw variable to an exported one.
    fn export(&self, private: Global, name: &str) {
        let data = GlobalData {
            name: name.into(),
            linkage: Linkage::External,
            ..self.world.module.borrow().globals[private].clone()
        };
        let size = self.int(Type::I64, crate::world::RAW_SIZE as i64);
        self.effect(Memcpy, &[self.address(self.world.add_global(data), 0), self.address(private, 0), size]);
    }
}

/// Calls.
impl Body<'_> {
    /// A function that may be called here, whose cost is then counted.
    fn affordable(&self, accept: impl Fn(&Callee) -> bool) -> Option<Callee> {
        let mut callees = self.world.callees.borrow_mut();
        let total = |callee: &Callee| self.cost.get() + self.weight.get() * callee.cost;
        let suits = |callee: &Callee| accept(callee) && (callee.is_pure || !self.is_pure) && total(callee) < COSTLIEST;
        let callee = self.recent(&(0..callees.len()).filter(|&index| suits(&callees[index])).collect::<Vec<_>>())?;
        let callee = &mut callees[callee];
        self.cost.set(total(callee));
        // A call in a nested statement may never run.
        callee.is_called |= self.depth.get() <= 1;
        Some(callee.clone())
    }

    fn arguments(&self, signature: &Signature) -> Vec<Value> {
        let argument = |param: &Param| match param.flags.intersects(PRIVATE) {
            true => self.private_buffer(param.bytes.into(), param.align.bytes()).base,
            false => self.operand(param.ty),
        };
        signature.params.iter().map(argument).collect()
    }

    pub fn call_node(
        &self,
        opcode: hardie_ir::Opcode,
        target: Value,
        signature: &Signature,
        arguments: &[Value],
    ) -> Node {
        let attributes = signature.attributes & (Attributes::RETURNS_TWICE | Attributes::NO_RETURN);
        let id = self.context().intern_signature(&Signature { attributes, ..signature.clone() });
        self.edit().call_node(opcode, id, target, arguments)
    }

    fn plain_call(&self, target: Value, signature: &Signature, arguments: &[Value]) -> Value {
        self.push(self.call_node(Call, target, signature, arguments), signature.result.ty)
    }

    /// Calls a function of the C or C++ library.
    pub fn call_library(&self, name: &str, result: Type, arguments: &[Value], attributes: Attributes) -> Value {
        let types: Vec<_> = arguments.iter().map(|&argument| self.ty(argument)).collect();
        let signature = Signature { attributes, ..Signature::new(result, &types) };
        self.plain_call(self.address(self.world.import(name, Some(&signature)), 0), &signature, arguments)
    }

    fn use_results(&self, result: Value, signature: &Signature, arguments: &[Value]) {
        if self.ty(result) != Type::VOID {
            self.keep(result);
        }
        for (&argument, param) in
            arguments.iter().zip(&signature.params).filter(|(_, param)| param.flags.intersects(PRIVATE))
        {
            self.learn(Known::Region(Region::raw(argument, param.bytes.into(), param.align.bytes())));
            self.keep(self.load(Type::int(8 * param.bytes.min(8)), argument, 1));
        }
    }

    fn call(&self, callee: &Callee, catches_all: bool) {
        let (signature, mut target) = (&callee.signature, self.address(callee.global, 0));
        let arguments = self.arguments(signature);
        target = match self.below(12) {
            10 => self.select(self.never(), self.zero(Type::PTR), target),
            11 => self.load(Type::PTR, self.address(self.world.add_table(&[callee.global]), 0), 8),
            _ => target,
        };
        if catches_all || (self.world.mix.throws && !self.is_pure && self.one_in(2)) {
            let node = self.call_node(Invoke, target, signature, &arguments);
            return self.invoke(node, signature.result.ty, catches_all, |result| {
                self.use_results(result, signature, &arguments)
            });
        }
        let result = self.plain_call(target, signature, &arguments);
        self.with_flags(result, if self.one_in(12) { Flags::NO_TAIL } else { Flags::empty() });
        self.use_results(result, signature, &arguments);
        // The same call again, which is redundant only if the callee is pure and nothing is stored in between.
        if self.one_in(8) && !signature.params.iter().any(|param| param.flags.intersects(PRIVATE)) {
            self.statements(self.below(2));
            self.use_results(self.plain_call(target, signature, &arguments), signature, &arguments);
        }
    }

    pub fn call_statement(&self) {
        if let Some(callee) = self.affordable(|_| true) {
            self.call(&callee, false);
        }
    }

    /// Inline assembly without instructions, which moves values through the registers that it names.
    pub fn empty_assembly(&self) {
        let mut codes = vec!["r", "r", "r", "{ax}", "{cx}", "{dx}", "{si}", "x"];
        let (mut outputs, mut arguments) = (Vec::new(), Vec::new());
        for _ in 0..self.between(1, 4) {
            let code = codes.swap_remove(self.below(codes.len() as u64) as usize);
            outputs.push(format!("={code}"));
            arguments.push(self.operand(if code == "x" { Type::F64 } else { self.pick(&palette::NATIVE_INTS) }));
        }
        let clobbers =
            ["~{rbx}", "~{rdi}", "~{r12}", "~{xmm0}", "~{memory}", "~{flags}"].into_iter().filter(|_| self.one_in(2));
        let constraints = outputs.into_iter().chain((0..arguments.len()).map(|index| index.to_string()));
        let constraints = constraints.chain(clobbers.map(String::from)).collect::<Vec<_>>().join(",");
        let id = self.context().intern_assembly(&Assembly {
            constraints,
            has_side_effects: self.one_in(2),
            ..Assembly::default()
        });
        let types: Vec<_> = arguments.iter().map(|&argument| self.ty(argument)).collect();
        let result = if let [ty] = types[..] { ty } else { self.context().struct_of(&types) };
        let statement = self.edit().assembly(id);
        self.observe(self.plain_call(statement, &Signature::new(result, &types), &arguments));
    }

    /// Passes a narrow integer to a function that reads all 32 bits, as only foreign code does.
    fn call_with_extension(&self) -> Value {
        let mut signature = Signature::new(Type::I32, &[Type::I32]);
        let callee = self.address(self.world.import("abs", Some(&signature)), 0);
        let flags = self.pick(&[ParamFlags::SIGN_EXTEND, ParamFlags::ZERO_EXTEND]);
        signature.params[0] = Param { flags, ..self.pick(&[Type::I8, Type::I16, Type::I1]).into() };
        self.plain_call(callee, &signature, &[self.operand(signature.params[0].ty)])
    }

    /// The functions that an optimizer knows by name.
    pub fn library_call(&self) {
        let size = self.pick(&[0, 1, 2, 3, 4, 8, 16, 21]);
        let (length, none) = (self.int(Type::I64, size as i64), Attributes::empty());
        let bytes = |writes| self.locate(self.raw_region(size, writes), size, 1).0;
        let text = || self.address(self.world.small, self.below(200));
        self.keep(match self.below(7) {
            5 | 6 => self.call_with_extension(),
            0 => self.call_library("strlen", Type::I64, &[text()], none),
            1 => self.icmp_int(Slt, self.call_library("strcmp", Type::I32, &[text(), text()], none), 0),
            2 => {
                let destination = bytes(true);
                self.icmp(
                    Eq,
                    self.call_library("memmove", Type::PTR, &[destination, bytes(false), length], none),
                    destination,
                )
            }
            _ => {
                let order = self.call_library("memcmp", Type::I32, &[bytes(false), bytes(false), length], none);
                self.icmp_int(self.pick(&[Eq, Ne, Slt]), order, 0)
            }
        });
    }
}
