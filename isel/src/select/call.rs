//! The caller's side of the calling convention: calls, tail calls, and calls that may unwind.

use hardie_ir::{Attributes, Block, Convention, Error, Flags, Opcode, ParamFlags, Signature, Type, Value};
use hardie_mir::{Address, Base, Binding, Class, Clause, Handler, Inst, Op, Reg, RegSet, Site, Span, Width};
use smallvec::SmallVec;

use super::Lowering;
use super::entry::incoming;
use super::stack::STACK_ALIGN;
use crate::abi::{self, Arguments, Place};
use crate::convention::{self, WIN64_ARGUMENTS};
use crate::stream::Start;

/// A landing pad that more calls share gets copies of their exception registers.
const CROWDED_PAD: usize = 64;

pub(super) type Bindings = SmallVec<[Binding; 8]>;

/// How many lifetime markers may lie between a tail call and a shared return, which each predecessor looks through.
const MOST_SKIPPED: usize = 64;

/// Where the target of an indirect tail call can wait. The epilogue restores the other registers that hold no argument.
const TAIL_TARGETS: [Reg; 2] = [Reg::R11, Reg::R10];

/// Where the unwinder leaves the exception and its selector.
const EXCEPTION_REGISTERS: [Reg; 2] = [Reg::RAX, Reg::RDX];

impl<'a> Lowering<'a> {
    fn call_signature(&self, call: Value) -> &'a Signature {
        self.module.context.signature(self.function.stored(call).signature())
    }

    /// Records a site, and gives the immediate that names it.
    pub(super) fn site(&mut self, uses: &[Binding], defs: &[Binding], clobbers: RegSet) -> i64 {
        let start = self.out.bindings.len();
        self.out.bindings.extend(uses.iter().chain(defs));
        let (middle, end) = (start + uses.len(), self.out.bindings.len());
        let clobbers = defs.iter().fold(clobbers, |set, def| set.without(def.physical));
        self.out.sites.push(Site {
            uses: Span::new(start, middle),
            defs: Span::new(middle, end),
            clobbers,
            ..Site::default()
        });
        self.out.sites.len() as i64 - 1
    }

    fn call_site(&mut self, call: Value, uses: &[Binding], defs: &[Binding], clobbers: RegSet) -> i64 {
        let (index, attributes) = (self.site(uses, defs, clobbers), self.module.call_attributes(self.function, call));
        self.note_ymm(&self.call_signature(call).params, self.function.ty(call));
        let site = &mut self.out.sites[index as usize];
        site.returns_twice = attributes.contains(Attributes::RETURNS_TWICE);
        site.untracked = attributes.contains(Attributes::NO_BRANCH_TRACKING);
        index
    }

    /// A new virtual register for each of these physical ones.
    pub(super) fn bind_results(&mut self, registers: impl Iterator<Item = Reg>) -> Bindings {
        registers.map(|physical| Binding { value: self.new_reg(physical.class()), physical }).collect()
    }

    pub(super) fn select_call(&mut self, call: Value) {
        if let Some(op) = self.long_jump_op(call) {
            return self.select_long_jump(op, call);
        }
        let uses = self.pass_arguments(call, |offset| Address::at(Base::Reg(Reg::RSP), offset as i32));
        let results = if self.is_wanted(call) { self.result_registers(call) } else { SmallVec::new() };
        let defs = self.bind_results(results.into_iter());
        let inst = self.call_inst(Op::Call, call, &uses, &defs);
        self.emit(inst);
        self.take_results(call, &defs);
    }

    fn result_registers(&self, call: Value) -> SmallVec<[Reg; 4]> {
        abi::results(&self.module.context, self.function.ty(call)).into_iter().filter_map(|(_, place)| place).collect()
    }

    fn call_inst(&mut self, op: Op, call: Value, uses: &[Binding], defs: &[Binding]) -> Inst {
        self.out.frame.calls = true;
        let callee = self.function.operand(call, 0);
        let taken = uses.iter().filter(|used| used.physical.class() == Class::Int).count();
        let leaves_two_registers = taken < convention::PRESERVE_NONE_ARGUMENTS.len();
        let (target, address) = match self.function.direct_callee(call) {
            Some(global) => self.call_target(global),
            // A load may not be folded past the stores of arguments that it could read, but those are private.
            None if leaves_two_registers && self.can_fold(callee, 8) => {
                (Reg::MEMORY, self.address(self.function.operand(callee, 0)))
            }
            None => (self.reg(callee), Address::NONE),
        };
        let clobbers = convention::clobbered(&self.module.context, self.call_signature(call), op == Op::Invoke);
        let site = self.call_site(call, uses, defs, clobbers);
        Inst::new(op, Width::Quad, &[target]).at(address).with(site)
    }

    /// Stores the stack arguments at `area`, and gives the others.
    fn pass_arguments(&mut self, call: Value, area: impl Fn(u64) -> Address) -> Bindings {
        let signature = self.call_signature(call);
        let arguments = Arguments::new(signature);
        self.reserve_outgoing(arguments.stack_bytes);
        if let Some(callee) = self
            .function
            .direct_callee(call)
            .filter(|_| self.module.call_attributes(self.function, call).contains(Attributes::FORBIDDEN))
        {
            let name = &self.module.globals[callee].name;
            self.refusal.get_or_insert_with(|| {
                Error::new(format!("`@{name}` is declared with the attribute `error`, but is called"))
            });
        }
        if arguments.stack_align > STACK_ALIGN {
            self.align_outgoing(arguments.stack_align);
        }
        convention::refusal(signature).inspect(|construct| self.refuse(construct));
        let all = || self.function.operands(call).skip(1).zip(&signature.params).zip(&arguments.places);
        let all: SmallVec<[_; 8]> = all().collect();
        for &((value, param), place) in &all {
            let &Place::Stack(offset) = place else { continue };
            if param.flags.contains(ParamFlags::BY_VALUE) {
                let source = self.address(value);
                self.copy(area(offset), source, param.bytes.into());
            } else if param.ty.bits() >= 32 || param.ty.is_vector() {
                self.store(param.ty, area(offset), value.into());
            } else {
                let extended = self.hand_over(value, param);
                self.store(Type::I32, area(offset), extended.into());
            }
        }
        let mut uses = Bindings::new();
        for ((value, param), place) in all {
            if let &Place::Reg(physical) = place {
                uses.push(Binding { value: self.hand_over(value, param), physical });
            }
        }
        if signature.variadic.is_some() && signature.convention == Convention::Win64 {
            // The callee cannot know which of its arguments are floating-point.
            for index in 0..uses.len() {
                if let Binding { value, physical } = uses[index]
                    && physical.class() == Class::Vector
                {
                    let scratch = self.scratch();
                    self.store(Type::F64, scratch, value.into());
                    let physical = WIN64_ARGUMENTS[usize::from(physical.number())];
                    uses.push(Binding { value: self.load(Type::I64, scratch), physical });
                }
            }
        } else if signature.variadic.is_some() {
            uses.push(Binding { value: self.int(arguments.vector_count.into()), physical: Reg::RAX });
        }
        uses
    }

    /// Defines `call` from the registers of its results, and empties the x87 stack.
    fn take_results(&mut self, call: Value, defs: &[Binding]) {
        let flags = self.call_signature(call).result.flags;
        for (index, (ty, place)) in abi::results(&self.module.context, self.function.ty(call)).into_iter().enumerate() {
            let reg = match place {
                None => self.x87_pop(ty),
                Some(physical) => match defs.iter().find(|def| def.physical == physical) {
                    Some(def) => self.normalize(def.value, ty, flags),
                    None => continue,
                },
            };
            self.define(call, index as u32, reg);
        }
    }

    pub(super) fn call_tls_helper(&mut self, op: Op, variable: Address) -> Reg {
        self.out.frame.calls = true;
        let defs = self.bind_results([Reg::RAX].into_iter());
        let site = self.site(&[], &defs, RegSet::CALLER_SAVED);
        self.emit(Inst::bare(op).at(variable).with(site));
        defs[0].value
    }

    /// The call in `block` that can replace the function's return.
    pub(super) fn tail_call(&self, block: Block) -> Option<Value> {
        let function = self.function;
        let is_bookkeeping = |value: &Value| {
            matches!(function.opcode(*value), Opcode::LifetimeEnd | Opcode::ExtractValue | Opcode::InsertValue)
        };
        let call = function.body(block).rfind(|value| !is_bookkeeping(value))?;
        if function.opcode(call) != Opcode::Call || function.called_assembly(call).is_some() {
            return None;
        }
        if function.flags(call).contains(Flags::MUST_TAIL) {
            return Some(call);
        }
        if !self.optimize {
            return None;
        }
        let (mut terminator, mut edge) = (function.terminator(block), None);
        if function.opcode(terminator) == Opcode::Jump {
            let next = function.successors(block)[0];
            (function.stored_body(next.block).len() <= MOST_SKIPPED).then_some(())?;
            function.body(next.block).all(|value| function.opcode(value) == Opcode::LifetimeEnd).then_some(())?;
            (terminator, edge) = (function.terminator(next.block), Some(next));
        }
        let passes_on = |result: Value| self.is_result_of(self.seen_from(result, edge), call);
        let returns = function.opcode(terminator) == Opcode::Return && function.operands(terminator).all(passes_on);
        (returns && self.may_jump_to(call)).then_some(call)
    }

    /// Whether `value` is the result of `call`, perhaps taken apart and put together again.
    fn is_result_of(&self, value: Value, call: Value) -> bool {
        let ty = self.function.ty(value);
        let is_own_field = |index| {
            self.field(value, index).is_some_and(|field| {
                let node = self.function.node(field);
                node.opcode == Opcode::ExtractValue && node.operands()[0] == call && node.immediate() == index
            })
        };
        value == call
            || (ty.is_aggregate()
                && ty == self.function.ty(call)
                && (0..self.module.context.aggregate(ty).count()).all(is_own_field))
    }

    fn may_jump_to(&self, call: Value) -> bool {
        let (flags, signature) = (self.function.flags(call), self.call_signature(call));
        let extension = self.signature.result.flags & (ParamFlags::ZERO_EXTEND | ParamFlags::SIGN_EXTEND);
        let leaves_x87_results = abi::parts(&self.module.context, signature.result.ty).contains(&Type::F80);
        (flags.contains(Flags::TAIL) || !self.stack.is_addressable)
            && !flags.contains(Flags::NO_TAIL)
            && !self.is(Attributes::NO_TAIL_CALLS)
            && convention::allows_jump(self.signature.convention, signature.convention)
            && !self.stack.returns_twice
            && !self.module.call_attributes(self.function, call).contains(Attributes::NO_RETURN)
            && self.struct_return().is_none()
            && signature.result.flags.contains(extension)
            && (!leaves_x87_results || signature.result.ty == self.signature.result.ty)
            && {
                let Arguments { places, stack_bytes, .. } = Arguments::new(signature);
                stack_bytes == 0 && TAIL_TARGETS.iter().any(|&register| !places.contains(&Place::Reg(register)))
            }
    }

    /// Stack arguments overwrite the function's own, which a `musttail` call's signature has room for.
    pub(super) fn select_tail_call(&mut self, call: Value) {
        let signature = self.call_signature(call);
        if !convention::allows_jump(self.signature.convention, signature.convention) {
            self.refuse("a `musttail` call under `coldcc` or `preserve_mostcc`");
        }
        // A `byval` source may lie in the area being overwritten, so such arguments are first laid out elsewhere.
        let bytes = Arguments::new(signature).stack_bytes;
        let has_copies = signature.params.iter().any(|param| param.flags.contains(ParamFlags::BY_VALUE));
        let staging = has_copies.then(|| Base::Slot(self.new_slot(bytes, STACK_ALIGN)));
        let mut uses =
            self.pass_arguments(call, |offset| Address::at(staging.unwrap_or(Base::Incoming), offset as i32));
        if signature.variadic.is_some() && self.function.flags(call).contains(Flags::MUST_TAIL) {
            self.forward_unnamed(&mut uses);
        }
        let (target, address) = match self.function.direct_callee(call) {
            Some(global) => self.call_target(global),
            None => {
                let is_free = |own: &Reg| uses.iter().all(|used| used.physical != *own);
                let physical = TAIL_TARGETS.into_iter().find(is_free).unwrap_or_else(|| {
                    self.refuse("an indirect `musttail` call with arguments in both r10 and r11");
                    Reg::R11
                });
                uses.push(Binding { value: self.reg(self.function.operand(call, 0)), physical });
                (physical, Address::NONE)
            }
        };
        if let Some(staging) = staging {
            self.copy(incoming(0), Address::at(staging, 0), bytes);
        }
        let site = self.call_site(call, &uses, &[], RegSet::default());
        self.stream.end(Inst::new(Op::TailCall, Width::Quad, &[target]).at(address).with(site), &[]);
    }

    /// The invoke defines the exception's registers too, and has a block of its own on each edge to pass them on.
    pub(super) fn select_invoke(&mut self, invoke: Value) {
        if self.long_jump_op(invoke).is_some() {
            self.refuse("an `invoke` of `llvm.eh.sjlj.*`");
        }
        let uses = self.pass_arguments(invoke, |offset| Address::at(Base::Reg(Reg::RSP), offset as i32));
        let others = self.result_registers(invoke).into_iter().filter(|reg| !EXCEPTION_REGISTERS.contains(reg));
        let defs = self.bind_results(EXCEPTION_REGISTERS.into_iter().chain(others));
        let inst = self.call_inst(Op::Invoke, invoke, &uses, &defs);
        let [normal, unwind] =
            [0, 1].map(|index| (self.stream.new_label(), self.frequencies.edge(self.dag.block, index)));
        self.stream.end(inst, &[normal, unwind]);

        self.stream.start(Start::new(normal.0, normal.1));
        if self.function.use_count(invoke) > 0 {
            // A phi along this very edge has not asked for it yet.
            self.want(invoke);
        }
        // The allocator can keep copies anywhere, but what an instruction that ends a block defines only where it is.
        let mut results = defs.clone();
        if self.function.use_count(invoke) > 0 {
            let used = self.result_registers(invoke);
            for result in
                results.iter_mut().filter(|def| def.physical.class() == Class::Int && used.contains(&def.physical))
            {
                result.value = self.op(Op::Mov, Width::Quad, &[result.value.into()]);
            }
        }
        self.take_results(invoke, &results);
        self.jump_along(0, &[]);

        let pad = self.landing_pad(self.function.successors(self.dag.block)[1].block).expect("verified");
        let handler = Some(self.handler(pad));
        self.stream.start(Start { handler, ..Start::new(unwind.0, unwind.1) });
        // The allocator takes quadratic time to merge many fixed registers into one parameter.
        let is_crowded = self.optimize && self.function.predecessors(self.function.block_of(pad)).len() > CROWDED_PAD;
        let caught = [defs[0].value, defs[1].value].map(|reg| match is_crowded {
            true => self.op(Op::Mov, Width::Quad, &[reg.into()]),
            false => self.isolate(reg, Type::I64),
        });
        self.jump_along(1, &caught);
    }

    pub(super) fn landing_pad(&self, block: Block) -> Option<Value> {
        self.function.body(block).next().filter(|&first| self.function.opcode(first) == Opcode::LandingPad)
    }

    fn handler(&mut self, pad: Value) -> u32 {
        if let Some(&known) = self.handlers.get(&pad) {
            return known;
        }
        let function = self.function;
        let clause = |this: &mut Self, clause: Value| match function.ty(clause) {
            Type::PTR => Clause::Catch(this.caught_type(clause)),
            list if function.opcode(clause) == Opcode::Compound || this.module.context.aggregate(list).count() == 0 => {
                Clause::Filter(function.elements(clause).iter().map(|&allowed| this.caught_type(allowed)).collect())
            }
            _ => Clause::Filter(vec![this.caught_type(clause)]),
        };
        let clauses = function.operands(pad).map(|operand| clause(self, operand)).collect();
        let handler = Handler { cleanup: function.flags(pad).contains(Flags::CLEANUP), clauses };
        if self.out.handlers.last() != Some(&handler) {
            self.out.handlers.push(handler);
        }
        let position = self.out.handlers.len() as u32 - 1;
        self.handlers.insert(pad, position);
        position
    }

    /// The position of a type's description in the function's list. Whatever is not a global is the null that matches all.
    fn caught_type(&mut self, description: Value) -> u32 {
        let global = self.function.as_global(description).map(|(global, _)| global);
        *self.caught_types.entry(global).or_insert_with(|| {
            self.out.caught_types.push(global);
            self.out.caught_types.len() as u32 - 1
        })
    }

    pub(super) fn select_type_id(&mut self, description: Value) -> Reg {
        let selector = self.caught_type(description) + 1;
        self.int(selector.into())
    }

    /// New registers for the exception and its selector.
    pub(super) fn exception_params(&mut self) -> [Reg; 2] {
        [(); 2].map(|()| self.new_reg(Class::Int))
    }
}
