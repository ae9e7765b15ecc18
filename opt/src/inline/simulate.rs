//! Guesses what would be left of a callee under the arguments of one call.
//!
//! One walk in reverse postorder follows constants through arithmetic, phis and constant tables, and takes only the
//! edges that can run. It stops as soon as the cost passes its limit.

use hardie_ir::{Block, Function, Global, IdVec, Linkage, Opcode, Value};
use smallvec::SmallVec;

use super::cost::instruction_cost;
use crate::analysis::touches::root_of;
use crate::analysis::values::is_non_null;
use crate::fold;
use crate::unit::Unit;

/// What it is worth that an indirect call becomes direct, and so may be inlined in turn.
const DIRECT_CALL_BONUS: u32 = 15;

/// What is known of a value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Known {
    Nothing,
    Number(u64),
    Address(Global, i64),
    NonNull,
    /// A fixed place in the caller's slot that this argument points to.
    Local(u32),
}

impl Known {
    fn of_constant(function: &Function, value: Value) -> Option<Self> {
        let address = || function.as_global(value).map(|(global, offset)| Self::Address(global, offset));
        function.as_bits(value).map(Self::Number).or_else(address)
    }

    fn number(self) -> Option<u64> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }
}

/// Tables that are reused from one call to the next.
#[derive(Default)]
pub struct Simulator {
    known: IdVec<Value, Known>,
    /// For each block that can run, the successor that it takes, if that is known.
    exits: IdVec<Block, Exit>,
    /// For each argument in a slot, what its accesses would cost in memory; `None` once it must stay there.
    savings: SmallVec<[Option<u32>; 8]>,
    cost: u32,
    bonus: u32,
    /// Holds what is read from constant tables.
    scratch: Option<Function>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Unreached,
    Any,
    Only(u32),
}

/// Whether `argument` points into a slot, which inlining may turn into registers.
pub fn is_local(function: &Function, argument: Value) -> bool {
    function.opcode(root_of(function, argument)) == Opcode::Slot
}

impl Simulator {
    /// The cost of `body` at `call`, if the arguments bring it within `limit`.
    pub fn run(&mut self, function: &Function, unit: &Unit, call: Value, body: &Function, limit: u32) -> Option<u32> {
        let describe = |((argument, &param), index)| match Known::of_constant(function, argument) {
            _ if body.use_count(param) == 0 => Known::Nothing,
            Some(constant) => constant,
            None if is_local(function, argument) => Known::Local(index),
            None if function.ty(argument) == hardie_ir::Type::PTR && is_non_null(function, unit, argument) => {
                Known::NonNull
            }
            None => Known::Nothing,
        };
        let arguments: SmallVec<[Known; 8]> =
            function.operands(call).skip(1).zip(body.params()).zip(0..).map(describe).collect();
        if arguments.iter().all(|&known| known == Known::Nothing) {
            return None;
        }
        self.known.reset(body.value_count(), Known::Nothing);
        body.params().iter().zip(&arguments).for_each(|(&param, &known)| self.known[param] = known);
        (self.savings, self.cost, self.bonus) = (SmallVec::from_elem(Some(0), arguments.len()), 0, 0);
        self.exits.reset(body.block_count(), Exit::Unreached);
        self.exits[Block::ENTRY] = Exit::Any;
        for block in body.block_ids() {
            if self.exits[block] != Exit::Unreached {
                self.visit(unit, body, block, limit + DIRECT_CALL_BONUS)?;
            }
        }
        Some(self.cost.saturating_sub(self.bonus)).filter(|&cost| cost <= limit)
    }

    fn visit(&mut self, unit: &Unit, body: &Function, block: Block, limit: u32) -> Option<()> {
        for phi in body.phis(block) {
            self.known[phi] = self.merge(body, block, phi);
        }
        for instruction in body.body(block) {
            match self.evaluate(unit, body, instruction) {
                Some(known) => self.known[instruction] = known,
                None => self.charge(body, instruction),
            }
            (self.cost <= limit).then_some(())?;
        }
        let (terminator, mut successors) = (body.terminator(block), body.successors(block));
        let operand = body.operands(terminator).next().and_then(|operand| self.knowledge(body, operand).number());
        match operand.and_then(|number| fold::taken_successor(body, terminator, number)) {
            Some(index) => (self.exits[block], successors) = (Exit::Only(index as u32), &successors[index..=index]),
            None => self.charge(body, terminator),
        }
        for edge in successors.iter().filter(|edge| edge.block > block) {
            self.exits[edge.block] = Exit::Any;
        }
        Some(())
    }

    fn knowledge(&self, body: &Function, value: Value) -> Known {
        Known::of_constant(body, value).unwrap_or(self.known[value])
    }

    /// What all edges that can run agree on. Nothing is known yet of those that lead back.
    fn merge(&mut self, body: &Function, block: Block, phi: Value) -> Known {
        let edges = body.predecessors(block).iter().zip(body.operands(phi));
        let mut incoming = edges.filter_map(|(edge, operand)| match self.exits[edge.block] {
            _ if edge.block >= block => Some(Known::Nothing),
            exit => (exit == Exit::Any || exit == Exit::Only(edge.index)).then(|| self.knowledge(body, operand)),
        });
        let first = incoming.next().unwrap_or(Known::Nothing);
        if incoming.all(|known| known == first) {
            return first;
        }
        self.charge(body, phi);
        Known::Nothing
    }

    /// Counts an instruction that stays. A slot whose address it uses stays in memory.
    fn charge(&mut self, body: &Function, instruction: Value) {
        self.cost += instruction_cost(body, instruction);
        for operand in body.operands(instruction) {
            if let Known::Local(argument) = self.known[operand] {
                self.cost += self.savings[argument as usize].take().unwrap_or(0);
            }
        }
        if matches!(body.opcode(instruction), Opcode::Call | Opcode::Invoke)
            && matches!(self.known[body.operand(instruction, 0)], Known::Address(..))
        {
            self.bonus = DIRECT_CALL_BONUS;
        }
    }

    /// What is known of the result of an instruction that would go away.
    fn evaluate(&mut self, unit: &Unit, body: &Function, instruction: Value) -> Option<Known> {
        use Known::*;
        let mut operands = body.operands(instruction).map(|operand| self.knowledge(body, operand));
        let [first, second, third] = [(); 3].map(|()| operands.next().unwrap_or(Nothing));
        let node = body.stored(instruction);
        Some(match (node.opcode, first, second) {
            (_, Nothing, Nothing) if third == Nothing => return None,
            (Opcode::Offset, Address(global, start), _) => Address(global, start.wrapping_add(node.displacement())),
            (Opcode::Index, Address(global, start), Number(index)) => {
                Address(global, start.wrapping_add(index.wrapping_mul(node.immediate().into()) as i64))
            }
            (Opcode::Offset, Local(_), _) | (Opcode::Index, Local(_), Number(_)) => first,
            (Opcode::Load, Address(global, offset), _) => {
                let scratch = self.scratch.get_or_insert_with(|| Function::new(&unit.module.context, body.signature));
                let constant = fold::memory::load(scratch, unit.module, global, offset, body.ty(instruction))?;
                Known::of_constant(scratch, constant).unwrap_or(Nothing)
            }
            (Opcode::Store, _, Local(_)) => return None,
            (Opcode::Load | Opcode::Store, Local(argument), _) => self.save(argument, 1)?,
            (Opcode::Memcpy | Opcode::Memset, Local(argument), _) | (Opcode::Memcpy, _, Local(argument)) => {
                third.number()?;
                // Half of the moves remain.
                let cost = instruction_cost(body, instruction);
                self.save(argument, cost / 2)?;
                self.cost += cost - cost / 2;
                Nothing
            }
            (Opcode::ICmp, Address(global, _), _) if unit.module.globals[global].linkage == Linkage::ExternWeak => {
                return None;
            }
            (Opcode::ICmp, Local(_) | Address(..) | NonNull, Number(0)) => {
                Number(fold::compare(node.int_predicate(), 1, 0, 64).into())
            }
            (Opcode::Select, Number(condition), _) => {
                if condition == 0 {
                    third
                } else {
                    second
                }
            }
            (Opcode::And | Opcode::Mul, Number(0), _) | (Opcode::And | Opcode::Mul, _, Number(0)) => Number(0),
            (Opcode::Or, Number(1), _) | (Opcode::Or, _, Number(1)) if body.ty(instruction).bits() == 1 => Number(1),
            (Opcode::IsConstant, ..) => Number(first.number().is_some().into()),
            _ => Number(fold::evaluate(body, instruction, |operand| self.knowledge(body, operand).number())?),
        })
    }

    /// Notes an access that is free if the slot of `argument` becomes registers.
    fn save(&mut self, argument: u32, cost: u32) -> Option<Known> {
        *self.savings[argument as usize].as_mut()? += cost;
        Some(Known::Nothing)
    }
}
