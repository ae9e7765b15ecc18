//! Copies one callee into its caller.
//!
//! The caller's block is being rebuilt from the top, so the callee's entry simply continues it, and whatever follows the
//! call goes to a new block. No instruction moves twice, however many calls a block has.

use hardie_ir::{
    Attributes, Block, Builder, Flags, Function, Id, IdVec, Location, Node, Opcode, ParamFlags, Type, Value,
};

use super::Inlinable;
use super::unwind::Handler;
use crate::edit::forget_types;
use crate::scopes;
use crate::unit::Unit;

/// Tables that are reused from one call to the next.
#[derive(Default)]
pub struct Splicer {
    /// The caller's value for each of the callee's.
    values: IdVec<Value, Value>,
    /// The caller's block for each of the callee's.
    blocks: IdVec<Block, Block>,
    /// Each landing pad of an inlined `Invoke`, with the block that holds the rest of its instructions. Sorted.
    pads: Vec<(Block, Block)>,
    /// The callee's slots that have no lifetime markers, and the copies of `byval` arguments.
    unmarked_slots: Vec<Value>,
    /// The numbers that the caller has left for alias scopes, once a callee has needed any.
    free_scopes: Option<u64>,
    pub copied_calls: Vec<Value>,
    /// For each of those, how many of its operands were known in the callee.
    pub known_operands: Vec<u32>,
    /// The new blocks in which no argument is known.
    pub settled_blocks: Vec<Block>,
}

impl Splicer {
    /// Splits the landing pads that a callee's `Resume` will have to enter past their first instruction.
    pub fn prepare_pads(&mut self, function: &mut Function, sites: &[(Value, &Inlinable)]) {
        for &(call, callee) in sites {
            if function.opcode(call) == Opcode::Invoke && callee.has_landing_pads {
                self.pads.push((function.successors(function.block_of(call))[1].block, Block::NONE));
            }
        }
        self.pads.sort_unstable();
        self.pads.dedup();
        for (pad, rest) in &mut self.pads {
            *rest = Handler::split_pad(function, *pad);
        }
    }

    /// Replaces `call`, which comes next in `block`, and returns the block that goes on after it.
    pub fn splice(
        &mut self,
        function: &mut Function,
        unit: &Unit,
        block: Block,
        call: Value,
        callee: &Inlinable,
    ) -> Block {
        let (body, location) = (&callee.body, function.location(call));
        let is_invoke = function.opcode(call) == Opcode::Invoke;
        let is_straight = !is_invoke && body.block_count() == 1 && returns(body).next().is_some();
        let mut builder = Builder::new(function, block);
        builder.location = location;
        let keeps_tail_calls = self.bind_leaves(&mut builder, unit, call, body);
        let stack = callee.has_dynamic_allocas.then(|| builder.push(Node::new(Opcode::StackSave, &[]), Type::PTR));
        let next = if is_straight { block } else { builder.add_block() };
        let handler = is_invoke.then(|| Handler::new(function, block, &self.pads));
        // The block after the call takes over the terminator. It holds an `Invoke` only until its edges are copied.
        if !is_straight {
            function.move_terminator(block, next);
        }
        let first_call = self.copied_calls.len();
        let renumbering = (callee.scopes != 0).then(|| self.renumber_scopes(function, unit, callee));
        let first_copy = function.value_count();
        self.copy_body(function, block, body, location);
        if body.block_count() > 1 {
            self.note_settled_blocks(function, body);
        }
        if let Some(renumbering) = renumbering {
            for copy in (first_copy..function.value_count()).map(Value::new) {
                scopes::renumber(function, &unit.module.context, copy, &renumbering);
            }
        }
        if unit.module.context.signature(function.stored(call).signature()).attributes.contains(Attributes::UNTYPED) {
            for copy in (first_copy..function.value_count()).map(Value::new) {
                let is_typed = || unit.module.context.split_scopes(function.facts(copy).alias_type).0.is_some();
                if !matches!(function.opcode(copy), Opcode::Load | Opcode::Store) || is_typed() {
                    forget_types(function, unit, copy);
                }
            }
        }
        let mut exits: Vec<_> =
            returns(body).map(|exit| (self.blocks[exit], self.result(function, body, exit))).collect();
        for &copy in &self.copied_calls[first_call..] {
            let kept = if keeps_tail_calls { Flags::TAIL | Flags::NO_TAIL } else { Flags::NO_TAIL };
            function.set_flags(copy, function.flags(copy) & kept);
        }
        let mut join = next;
        if let Some(handler) = handler {
            handler.adopt(function, unit, &self.blocks, &mut self.copied_calls[first_call..], &mut exits);
            join = function.split_edge(next, 0);
        }
        let result = if is_straight { exits[0].1 } else { join_exits(function, &exits, join, function.ty(call)) };
        match result {
            Some(result) => function.replace(call, result),
            None => function.remove(call),
        }
        if is_invoke {
            function.take_terminator(next);
            function.remove_block(next);
        }
        let mut builder = Builder::new(function, join);
        builder.location = location;
        for slot in self.unmarked_slots.drain(..) {
            builder.push(Node::new(Opcode::LifetimeEnd, &[slot]), Type::VOID);
        }
        if let Some(stack) = stack {
            builder.push(Node::new(Opcode::StackRestore, &[stack]), Type::VOID);
        }
        join
    }

    /// Each inlined body gets alias scopes of its own, or none if the caller has no more numbers.
    fn renumber_scopes(&mut self, function: &Function, unit: &Unit, callee: &Inlinable) -> impl Fn(u64) -> u64 + use<> {
        let free = self.free_scopes.get_or_insert_with(|| !scopes::named(function, &unit.module.context));
        scopes::allocate(callee.scopes, free)
    }

    /// Maps the callee's parameters and slots, and says whether its tail calls still touch no slot of the caller.
    fn bind_leaves(&mut self, builder: &mut Builder, unit: &Unit, call: Value, body: &Function) -> bool {
        self.values.reset(body.value_count(), Value::NONE);
        if body.slots().next().is_some() {
            for marker in body.values_with([Opcode::LifetimeStart]) {
                self.bind_slot(builder, body, body.operand(marker, 0));
            }
        }
        for slot in body.slots() {
            if self.values[slot] == Value::NONE {
                self.bind_slot(builder, body, slot);
                self.start_lifetime(builder, self.values[slot]);
            }
        }
        let mut keeps_tail_calls = builder.opcode(call) == Opcode::Call && builder.flags(call).contains(Flags::TAIL);
        let params = &unit.module.context.signature(body.signature).params;
        for (index, (param, &value)) in params.iter().zip(body.params()).enumerate() {
            self.values[value] = builder.operand(call, index + 1);
            if param.flags.contains(ParamFlags::BY_VALUE) {
                let copy = builder.add_slot(param.bytes.into(), param.align);
                self.start_lifetime(builder, copy);
                let operands = [copy, self.values[value], builder.constant(Type::I64, param.bytes.into())];
                builder.push(Node::bulk(Opcode::Memcpy, operands, param.align, hardie_ir::Align::ONE), Type::VOID);
                (self.values[value], keeps_tail_calls) = (copy, false);
            }
        }
        keeps_tail_calls
    }

    fn bind_slot(&mut self, function: &mut Function, body: &Function, slot: Value) {
        if body.opcode(slot) == Opcode::Slot && self.values[slot] == Value::NONE {
            self.values[slot] = function.import_slot(body, slot);
        }
    }

    fn start_lifetime(&mut self, builder: &mut Builder, slot: Value) {
        builder.push(Node::new(Opcode::LifetimeStart, &[slot]), Type::VOID);
        self.unmarked_slots.push(slot);
    }

    fn map(&mut self, function: &mut Function, body: &Function, value: Value) -> Value {
        if self.values[value] == Value::NONE {
            self.values[value] = function.import_constant(body, value);
        }
        self.values[value]
    }

    fn result(&mut self, function: &mut Function, body: &Function, exit: Block) -> Option<Value> {
        body.operands(body.terminator(exit)).next().map(|result| self.map(function, body, result))
    }

    /// Copies everything but the returns, whose blocks stay open.
    fn copy_body(&mut self, function: &mut Function, entry: Block, body: &Function, call: Location) {
        let inlining = function.inline_locations(body, call);
        self.blocks.clear();
        self.blocks.push(entry);
        self.blocks.extend((1..body.block_count()).map(|_| function.add_block()));
        // Edges come first, so that each phi is made at its full size.
        function.import_edges(body, &self.blocks);
        for original in body.block_ids() {
            let block = self.blocks[original];
            for instruction in body.instructions(original) {
                let opcode = body.opcode(instruction);
                let copy = match opcode {
                    Opcode::Return => continue,
                    Opcode::Phi => function.add_phi(block, body.ty(instruction)),
                    _ => function.import(body, instruction, |function, operand| self.map(function, body, operand)),
                };
                if opcode.is_terminator() {
                    function.set_terminator(block, copy);
                } else if opcode != Opcode::Phi {
                    function.append(block, copy);
                }
                if matches!(opcode, Opcode::Call | Opcode::Invoke) {
                    self.copied_calls.push(copy);
                    self.known_operands.push(super::known_operands(body, instruction));
                }
                function.set_location(copy, inlining.locate(body.location(instruction)));
                self.values[instruction] = copy;
            }
        }
        for phi in body.block_ids().flat_map(|block| body.phis(block)) {
            for (position, operand) in body.operands(phi).enumerate() {
                let operand = self.map(function, body, operand);
                function.set_operand(self.values[phi], position, operand);
            }
        }
        function.inline_values(&inlining, body, &self.values);
    }

    fn note_settled_blocks(&mut self, function: &Function, body: &Function) {
        let is_known = |param: Value| super::is_known(function, self.values[param]);
        let knows_any = body.params().iter().any(|&param| is_known(param));
        let is_news = |operand| body.opcode(operand) == Opcode::Param && is_known(operand);
        let is_settled = |&block: &Block| !knows_any || !body.body(block).any(|own| body.operands(own).any(is_news));
        self.settled_blocks.extend(body.block_ids().skip(1).filter(is_settled).map(|block| self.blocks[block]));
    }
}

fn returns(body: &Function) -> impl Iterator<Item = Block> {
    body.block_ids().filter(|&block| body.opcode(body.terminator(block)) == Opcode::Return)
}

/// Ends each open block with a jump to `join`, and returns the result there.
fn join_exits(function: &mut Function, exits: &[(Block, Option<Value>)], join: Block, ty: Type) -> Option<Value> {
    for &(exit, _) in exits {
        Builder::new(function, exit).jump(join);
    }
    match exits {
        _ if ty == Type::VOID => None,
        [] => Some(function.poison(ty)),
        [(_, result)] => *result,
        _ => {
            let phi = function.add_phi(join, ty);
            for &(exit, result) in exits {
                function.set_operand(phi, function.successors(exit)[0].index as usize, result?);
            }
            Some(phi)
        }
    }
}
