//! Makes a coroutine's three parts from copies of its body, in which values have the same numbers.
//!
//! Each copy first gets its own edges. A use that its definition then no longer dominates lies across a suspension: it
//! loads the value from the frame, where every part stores it right after defining it.

use hardie_ir::{
    Align, Block, Builder, Case, Dominators, Error, Flags, Function, Global, IdVec, Module, Node, Opcode, Type, Value,
};

use super::Part;
use super::frame::{self, Field, Frame};
use super::lower::load_field;
use super::outline::{Mark, Outline, SUSPENDED, edge_taken};
use super::slots::{Place, Slots};

pub fn split(module: &Module, symbols: [Global; 3], body: Function, outline: &Outline) -> Result<[Function; 3], Error> {
    let drafts =
        [Part::Ramp, Part::Resume, Part::Destroy].map(|part| Draft::new(module, symbols, &body, outline, part));
    let is_resumed = |block| drafts[1..].iter().any(|draft| draft.dominators.is_reachable(block));
    let slots = Slots::new(module, &body, outline, &body.block_ids().map(is_resumed).collect())?;
    let mut crosses = IdVec::filled(body.value_count(), false);
    drafts[1..].iter().for_each(|draft| draft.note_crossings(outline, &mut crosses));
    let is_spilled = |&value: &Value| crosses[value] && slots.places[value].is_none();
    let spill =
        |owner| Field { owner, size: module.context.size(body.ty(owner)), align: spill_align(module, body.ty(owner)) };
    let slot = |owner| Field { owner, size: body.stored(owner).bits(), align: body.stored(owner).align() };
    let fields = slots.moved.iter().copied().map(slot).chain(body.values().filter(is_spilled).map(spill)).collect();
    let frame = Frame::new(outline.promise.map(slot), fields, outline.granted, body.value_count());
    Ok(drafts.map(|draft| {
        Rewriter { module, symbols, outline, slots: &slots, frame: &frame, pointer: draft.pointer, draft }.run()
    }))
}

fn spill_align(module: &Module, ty: Type) -> Align {
    module.context.align(ty).min(frame::POINTER_ALIGN)
}

/// The body with the edges of one part.
struct Draft {
    part: Part,
    function: Function,
    dominators: Dominators,
    /// The parameter that points to the frame; none in the ramp.
    pointer: Value,
    /// The ramp's parameters, which the other parts do not have.
    lost_params: Vec<Value>,
}

impl Draft {
    fn new(module: &Module, symbols: [Global; 3], body: &Function, outline: &Outline, part: Part) -> Self {
        let (mut function, mut pointer, mut lost_params) = (body.clone(), Value::NONE, Vec::new());
        if part != Part::Ramp {
            function.signature =
                module.globals[symbols[part as usize]].function().expect("a part is a function").signature;
            lost_params = function.take_params();
            pointer = function.add_param(Type::PTR);
            dispatch(&mut function, outline, part);
        }
        for block in body.blocks() {
            end_block(&mut function, outline, part, block);
        }
        Self { part, dominators: Dominators::new(&function), function, pointer, lost_params }
    }

    /// Whether `value`, when it is used in `block`, has been defined since this part was entered.
    fn is_defined(&self, value: Value, block: Block) -> bool {
        let function = &self.function;
        let home = match function.opcode(value) {
            Opcode::Param => return self.part == Part::Ramp || value == self.pointer,
            Opcode::Invoke => function.successors(function.block_of(value))[0].block,
            opcode if opcode.is_instruction() => function.block_of(value),
            _ => return true,
        };
        self.dominators.is_reachable(home) && self.dominators.dominates(home, block)
    }

    fn note_crossings(&self, outline: &Outline, crosses: &mut IdVec<Value, bool>) {
        let function = &self.function;
        for &block in self.dominators.reverse_postorder().iter().filter(|&&block| block != Block::ENTRY) {
            let instructions = function.body(block).chain([function.terminator(block)]);
            let passed = passed_to_phis(function, block).map(|(phi, index)| function.operand(phi, index));
            for operand in instructions.flat_map(|value| function.operands(value)).chain(passed) {
                if outline.mark(operand) == Mark::Ordinary && !self.is_defined(operand, block) {
                    crosses[operand] = true;
                }
            }
        }
    }
}

/// Each phi that `block` gives an operand, with the operand's position.
fn passed_to_phis(function: &Function, block: Block) -> impl Iterator<Item = (Value, usize)> {
    function.successors(block).iter().flat_map(|edge| function.phis(edge.block).map(|phi| (phi, edge.index as usize)))
}

/// Ends the entry with a switch to the suspensions. Its operand is filled in once the frame is laid out.
fn dispatch(function: &mut Function, outline: &Outline, part: Part) {
    function.remove_block(Block::ENTRY);
    let (mut cases, mut targets) = (Vec::new(), Vec::new());
    for (index, suspension) in (0..).zip(&outline.suspensions).filter(|(_, own)| part == Part::Destroy || !own.is_final)
    {
        cases.extend((!targets.is_empty()).then_some(Case { value: index, successor: targets.len() as u32 }));
        targets.push(if part == Part::Resume { suspension.resume } else { suspension.destroy });
    }
    let mut code = Builder::new(function, Block::ENTRY);
    let index = code.poison(Type::I32);
    match targets[..] {
        [] => code.unreachable(),
        [only] => code.jump(only),
        _ => code.switch(index, cases, &targets),
    };
}

/// Removes the edges out of `block` that `part` never takes.
fn end_block(function: &mut Function, outline: &Outline, part: Part, block: Block) {
    let terminator = function.terminator(block);
    let tested = function.operands(terminator).next().map_or(Mark::Ordinary, |operand| outline.mark(operand));
    let last = function.body(block).next_back().map_or(Mark::Ordinary, |last| outline.mark(last));
    match (function.opcode(terminator), tested, last) {
        (Opcode::Switch, Mark::Suspend(_), _) => function.keep_successor(block, edge_taken(function, block, SUSPENDED)),
        (Opcode::Branch, Mark::IsInRamp, _) => function.keep_successor(block, (part != Part::Ramp).into()),
        (Opcode::Branch, Mark::Unwind, _) => function.keep_successor(block, (part == Part::Ramp).into()),
        (_, _, Mark::End | Mark::Transfer) | (Opcode::Return, ..) if part != Part::Ramp => {
            function.remove_terminator(block);
            Builder::new(function, block).ret(None);
        }
        _ => {}
    }
}

struct Rewriter<'a> {
    module: &'a Module,
    symbols: [Global; 3],
    outline: &'a Outline,
    slots: &'a Slots,
    frame: &'a Frame,
    draft: Draft,
    /// The frame; in the ramp, none until it is made.
    pointer: Value,
}

impl Rewriter<'_> {
    fn run(mut self) -> Function {
        let order = self.draft.dominators.reverse_postorder().to_vec();
        let (mut body, mut early) = (Vec::new(), self.draft.function.params().to_vec());
        for block in order {
            if block == Block::ENTRY && self.draft.part != Part::Ramp {
                self.load_index();
                continue;
            }
            self.draft.function.take_body(block, &mut body);
            if block == self.outline.begun && self.draft.part == Part::Ramp {
                self.fill_frame(block, &early);
            }
            let mut unsaved = self.defined_on_entry(block);
            for &value in &body {
                if self.draft.function.opcode(value) != Opcode::LandingPad {
                    self.save_all(block, &mut unsaved, &mut early);
                }
                self.rewrite(block, value);
                unsaved.push(value);
            }
            self.save_all(block, &mut unsaved, &mut early);
            self.supply_operands(block, self.draft.function.terminator(block));
            for (phi, index) in passed_to_phis(&self.draft.function, block).collect::<Vec<_>>() {
                self.supply(block, phi, index);
            }
        }
        self.finish()
    }

    fn code(&mut self, block: Block) -> Builder<'_> {
        Builder::new(&mut self.draft.function, block)
    }

    fn has_frame(&self, block: Block) -> bool {
        let (dominators, begun) = (&self.draft.dominators, self.outline.begun);
        self.draft.part != Part::Ramp || (dominators.is_reachable(begun) && dominators.dominates(begun, block))
    }

    fn offset_of(&self, value: Value) -> Option<u64> {
        self.frame.offsets.get(value.0 as usize).copied().flatten()
    }

    fn field(&mut self, block: Block, offset: u64) -> Value {
        let pointer = self.pointer;
        self.code(block).offset(pointer, offset as i64)
    }

    fn store(&mut self, block: Block, offset: u64, value: Value) {
        let (address, align) = (self.field(block, offset), spill_align(self.module, self.draft.function.ty(value)));
        self.code(block).store(address, value, align);
    }

    fn load_index(&mut self) {
        let switch = self.draft.function.terminator(Block::ENTRY);
        if self.draft.function.opcode(switch) == Opcode::Switch {
            let address = self.field(Block::ENTRY, self.frame.index);
            let index = self.code(Block::ENTRY).load(Type::I32, address, frame::INDEX_ALIGN);
            self.draft.function.set_operand(switch, 0, index);
        }
    }

    /// The phis of `block`, or the invoke whose result it receives.
    fn defined_on_entry(&self, block: Block) -> Vec<Value> {
        let function = &self.draft.function;
        let edges = function.predecessors(block).iter().filter(|edge| edge.index == 0);
        let invoke =
            edges.map(|edge| function.terminator(edge.block)).find(|&end| function.opcode(end) == Opcode::Invoke);
        function.phis(block).chain(invoke).collect()
    }

    /// Stores those of `values` that cross a suspension, or leaves them in `early` until there is a frame.
    fn save_all(&mut self, block: Block, values: &mut Vec<Value>, early: &mut Vec<Value>) {
        for value in values.drain(..) {
            match self.offset_of(value) {
                Some(offset) if self.has_frame(block) => self.store(block, offset, value),
                Some(_) => early.push(value),
                None => {}
            }
        }
    }

    /// Writes the header, and what was computed before the frame existed.
    fn fill_frame(&mut self, block: Block, early: &[Value]) {
        for (offset, part) in [(frame::RESUME, Part::Resume), (frame::DESTROY, Part::Destroy)] {
            let symbol = self.draft.function.global(self.symbols[part as usize], 0);
            self.store(block, offset, symbol);
        }
        for &value in early {
            if let Some(offset) = self.offset_of(value) {
                self.store(block, offset, value);
            }
        }
        for &slot in self.slots.moved.iter().chain(&self.outline.promise).filter(|&&slot| self.slots.early[slot]) {
            let address = self.field(block, self.offset_of(slot).expect("a moved slot is in the frame"));
            let mut code = self.code(block);
            let node = *code.stored(slot);
            let operands = [address, slot, code.constant(Type::I64, node.bits())];
            code.push(Node::bulk(Opcode::Memcpy, operands, node.align(), node.align()), Type::VOID);
        }
    }

    fn rewrite(&mut self, block: Block, value: Value) {
        let function = &mut self.draft.function;
        if matches!(function.opcode(value), Opcode::LifetimeStart | Opcode::LifetimeEnd) {
            // The marker that began a lifetime may have run in another part.
            let slot = function.operand(value, 0);
            if self.draft.part != Part::Ramp || self.frame.offsets[slot].is_some() {
                return function.remove(value);
            }
        }
        match self.outline.mark(value) {
            Mark::Begin => self.begin(block, value),
            Mark::Save(index) | Mark::Suspend(Some(index)) => self.enter_suspension(block, Some(index as usize)),
            Mark::Unwind => self.enter_suspension(block, None),
            mark @ (Mark::Ordinary | Mark::Transfer) => {
                self.supply_operands(block, value);
                self.draft.function.append(block, value);
                if mark == Mark::Transfer && self.draft.part != Part::Ramp {
                    self.draft.function.set_flags(value, Flags::MUST_TAIL);
                }
            }
            _ => {}
        }
    }

    fn begin(&mut self, block: Block, call: Value) {
        if self.draft.part != Part::Ramp {
            return;
        }
        self.supply(block, call, 2);
        let memory = self.draft.function.operand(call, 2);
        self.pointer = memory;
        if let Some(offset) = self.frame.allocation {
            let align = self.frame.align.bytes() as i64;
            let mut code = self.code(block);
            let operands = [code.offset(memory, align - 1), code.int(Type::I64, -align)];
            self.pointer = code.apply(Opcode::PtrMask, &operands);
            self.store(block, offset, memory);
        }
    }

    /// Records that the coroutine is at suspension `index`, or with `None` that an exception has finished it.
    fn enter_suspension(&mut self, block: Block, index: Option<usize>) {
        if !self.has_frame(block) {
            return;
        }
        let suspensions = &self.outline.suspensions;
        if index.is_none_or(|index| suspensions[index].is_final) {
            let null = self.draft.function.zero(Type::PTR);
            self.store(block, frame::RESUME, null);
        }
        if let Some(index) = index.or_else(|| suspensions.iter().rposition(|suspension| suspension.is_final)) {
            let index = self.draft.function.constant(Type::I32, index as u64);
            self.store(block, self.frame.index, index);
        }
    }

    fn supply_operands(&mut self, block: Block, user: Value) {
        (0..self.draft.function.operands(user).len()).for_each(|index| self.supply(block, user, index));
    }

    /// Computes operand `index` of `user` at the end of `block`, if this part does not have it as it is.
    fn supply(&mut self, block: Block, user: Value, index: usize) {
        let operand = self.draft.function.operand(user, index);
        let place = self.slots.places.get(operand.0 as usize).copied().flatten();
        let supplied = match (self.outline.mark(operand), place) {
            (Mark::Ordinary, Some(place)) => self.address(block, operand, place),
            (Mark::Ordinary, None) => match self.offset_of(operand) {
                Some(offset) if !self.draft.is_defined(operand, block) => {
                    let (address, ty) = (self.field(block, offset), self.draft.function.ty(operand));
                    let align = spill_align(self.module, ty);
                    self.code(block).load(ty, address, align)
                }
                _ => return,
            },
            (mark, _) => self.result(block, mark, self.draft.function.ty(operand)),
        };
        self.draft.function.set_operand(user, index, supplied);
    }

    fn address(&mut self, block: Block, address: Value, Place { slot, offset }: Place) -> Value {
        match self.offset_of(slot).filter(|_| self.has_frame(block)) {
            Some(start) => self.field(block, start.wrapping_add_signed(offset)),
            None if self.draft.is_defined(address, block) => address,
            None => self.code(block).offset(slot, offset),
        }
    }

    /// What an intrinsic gives, computed where it is used.
    fn result(&mut self, block: Block, mark: Mark, ty: Type) -> Value {
        let (is_ramp, pointer) = (self.draft.part == Part::Ramp, self.pointer);
        let bits = match (mark, self.frame.allocation) {
            (Mark::Free, Some(offset)) if self.has_frame(block) => {
                return load_field(&mut self.code(block), pointer, offset);
            }
            (Mark::Begin | Mark::Frame | Mark::Free, _) if self.has_frame(block) => return pointer,
            (Mark::Size, _) => self.frame.size,
            (Mark::Align, _) => self.frame.align.bytes(),
            (Mark::IsInRamp, _) => is_ramp.into(),
            (Mark::End | Mark::Unwind, _) => (!is_ramp).into(),
            _ => 0,
        };
        self.draft.function.constant(ty, bits)
    }

    fn finish(self) -> Function {
        let Draft { mut function, lost_params, .. } = self.draft;
        if self.pointer != Value::NONE {
            function.source.move_addresses(self.pointer, |address| {
                let Place { slot, offset } = self.slots.places.get(address.0 as usize).copied().flatten()?;
                Some(self.frame.offsets[slot]?.wrapping_add_signed(offset))
            });
        }
        function.remove_unreachable_blocks();
        for (value, &mark) in self.outline.marks.entries() {
            if !matches!(mark, Mark::Ordinary | Mark::Transfer) && !function.is_gone(value) {
                function.remove(value);
            }
        }
        lost_params.into_iter().for_each(|param| function.remove(param));
        function.sweep();
        function
    }
}
