//! What a loop needs of its counters, and what that costs now.

use hardie_ir::{Block, Function, IdVec, Opcode, Predecessor, Target, Type, Value};
use smallvec::SmallVec;

use super::{INDEXED, INSTRUCTION};
use crate::analysis::evolution::{Affine, Evolution, Expr};
use crate::analysis::nest::{Outline, target};

/// A loop with more uses is left alone.
const MAX_USES: usize = 40;
/// Invariant values are counted up to this many.
const MAX_INVARIANTS: usize = 24;
/// Copies are counted for this many counters.
const MAX_COUNTERS: usize = 4;

/// Where an affine value is needed.
pub enum Site {
    /// Loads and stores, each at its own distance from the use's start.
    Addresses(SmallVec<[(Value, i64); 2]>),
    /// All the other users of this value.
    Value(Value),
    /// A phi after an exit; and the value, if it can be computed without a counter.
    After { phi: Value, known: Option<Expr> },
    /// Operand `index` of the compare with an invariant that decides an exit; and the exit's count.
    Test { exit: Predecessor, index: usize, count: Option<Expr> },
}

pub struct Use {
    pub site: Site,
    pub affine: Affine,
    /// The cost of an instruction there.
    pub weight: u32,
}

pub struct Needs {
    /// The phis and instructions that are affine, each after its operands.
    pub members: Vec<Value>,
    pub uses: Vec<Use>,
    /// What the members cost now, and the registers that they hold.
    pub cost: u32,
    pub registers: u32,
    /// The registers that the rest of the loop leaves.
    pub spare_registers: u32,
}

struct Member {
    value: Value,
    affine: Affine,
    /// How many of its uses have no site yet, and how many are addresses.
    open: u32,
    addresses: u32,
    /// Whether it has to be computed in the loop, and not just as a part of addresses.
    is_needed: bool,
}

#[derive(Default)]
pub struct Finder {
    /// For each value, its position in `members`, if that has it there.
    positions: IdVec<Value, u32>,
    members: Vec<Member>,
}

fn weight(evolution: &Evolution, outline: &Outline, block: Block) -> u32 {
    if evolution.nest.always_passes(outline, block) { INSTRUCTION } else { INSTRUCTION / 3 }
}

fn is_arithmetic(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, Add | Sub | Mul | Shl | Or | Xor | Trunc | ZExt | SExt | Offset | Index | PtrToInt)
}

/// Whether a value takes an integer register where it is live.
fn takes_register(function: &Function, value: Value) -> bool {
    let opcode = function.opcode(value);
    Evolution::describes(function.ty(value))
        && opcode != Opcode::Slot
        && (!opcode.is_constant() || opcode == Opcode::Global)
}

impl Finder {
    fn position(&self, value: Value) -> Option<usize> {
        let position = *self.positions.get(value.0 as usize)? as usize;
        self.members.get(position).is_some_and(|member| member.value == value).then_some(position)
    }

    pub fn find(
        &mut self,
        function: &mut Function,
        target: &Target,
        evolution: &mut Evolution,
        outline: &Outline,
    ) -> Option<Needs> {
        self.find_members(function, evolution, outline);
        if self.members.is_empty() {
            return None;
        }
        let mut uses = Vec::new();
        self.find_addresses(function, target, evolution, outline, &mut uses);
        self.find_exits(function, evolution, outline, &mut uses);
        for member in self.members.iter_mut().filter(|member| member.open > 0) {
            member.is_needed = true;
            let weight = weight(evolution, outline, function.block_of(member.value));
            uses.push(Use { site: Site::Value(member.value), affine: member.affine, weight });
        }
        if uses.len() > MAX_USES {
            return None;
        }
        let (cost, registers) = self.present_cost(function, target, evolution, outline);
        let members = self.members.iter().map(|member| member.value).collect();
        Some(Needs {
            members,
            uses,
            cost,
            registers,
            spare_registers: self.spare_registers(function, target, evolution, outline),
        })
    }

    fn find_members(&mut self, function: &mut Function, evolution: &mut Evolution, outline: &Outline) {
        self.members.clear();
        self.positions.resize(function.value_count(), u32::MAX);
        let bodies = evolution.nest.own_blocks(outline.of).flat_map(|block| function.body(block));
        for value in function.phis(outline.header).chain(bodies) {
            let is_phi = function.opcode(value) == Opcode::Phi;
            if !is_phi && self.members.is_empty() {
                return;
            }
            if (is_phi
                || (is_arithmetic(function.opcode(value))
                    && function.operands(value).any(|operand| self.position(operand).is_some())))
                && let Some(affine) =
                    evolution.affine_of(function, value, outline.of).filter(|affine| affine.step.as_bits() != Some(0))
            {
                self.positions[value] = self.members.len() as u32;
                self.members.push(Member {
                    value,
                    affine,
                    open: function.use_count(value),
                    addresses: 0,
                    is_needed: is_phi,
                });
            }
        }
        for position in 0..self.members.len() {
            for operand in function.operands(self.members[position].value) {
                if let Some(used) = self.position(operand) {
                    self.members[used].open -= 1;
                }
            }
        }
    }

    fn find_addresses(
        &mut self,
        function: &Function,
        target: &Target,
        evolution: &Evolution,
        outline: &Outline,
        uses: &mut Vec<Use>,
    ) {
        for access in evolution.nest.own_blocks(outline.of).flat_map(|block| function.body(block)) {
            let is_access = matches!(function.opcode(access), Opcode::Load | Opcode::Store | Opcode::Prefetch);
            let Some(position) = is_access.then(|| self.position(function.operand(access, 0))).flatten() else {
                continue;
            };
            let member = &mut self.members[position];
            (member.open, member.addresses) = (member.open - 1, member.addresses + 1);
            let weight = weight(evolution, outline, function.block_of(access));
            let near = uses.iter_mut().take(MAX_USES).filter(|other| other.affine.step == member.affine.step).find_map(
                |other| {
                    let distance = other.affine.start.distance_to(member.affine.start)?;
                    target.is_displacement(distance).then_some((other, distance))
                },
            );
            match near {
                Some((Use { site: Site::Addresses(accesses), weight: own, .. }, distance)) => {
                    accesses.push((access, distance));
                    *own = weight.max(*own);
                }
                _ => uses.push(Use { site: Site::Addresses([(access, 0)][..].into()), affine: member.affine, weight }),
            }
        }
    }

    fn find_exits(&mut self, function: &Function, evolution: &mut Evolution, outline: &Outline, uses: &mut Vec<Use>) {
        let nest = evolution.nest;
        for (number, &exit) in outline.exits.iter().enumerate() {
            let branch = function.terminator(exit.block);
            if function.opcode(branch) == Opcode::Branch
                && nest.loops.innermost(exit.block) == Some(outline.of)
                && let compare = function.operand(branch, 0)
                && function.opcode(compare) == Opcode::ICmp
                && function.use_count(compare) == 1
                && let Some(index) =
                    (0..2).find(|&index| !nest.defines(function, outline.of, function.operand(compare, 1 - index)))
                && let Some(position) = self.position(function.operand(compare, index))
            {
                let (member, count) = (&mut self.members[position], evolution.exit_count(function, outline.of, number));
                (member.open, member.is_needed) = (member.open - 1, true);
                let weight = weight(evolution, outline, exit.block);
                uses.push(Use { site: Site::Test { exit, index, count }, affine: member.affine, weight });
            }
            for phi in function.phis(target(function, exit)).filter(|_| outline.is_closed) {
                let Some(position) = self.position(function.operand(phi, 0)) else { continue };
                let member = &mut self.members[position];
                (member.open, member.is_needed) = (member.open - 1, true);
                let (expr, count) =
                    (evolution.of(function, member.value), evolution.exit_count(function, outline.of, number));
                let known = count.and_then(|count| evolution.at_iteration(expr, outline.of, count));
                uses.push(Use { site: Site::After { phi, known }, affine: member.affine, weight: 1 });
            }
        }
    }

    fn present_cost(
        &mut self,
        function: &Function,
        target: &Target,
        evolution: &Evolution,
        outline: &Outline,
    ) -> (u32, u32) {
        let (mut cost, mut registers) = (0, SmallVec::<[Value; 8]>::new());
        for position in (0..self.members.len()).rev() {
            let Member { value, addresses, is_needed, .. } = self.members[position];
            let (node, weight) = (function.stored(value), weight(evolution, outline, function.block_of(value)));
            let is_next = function.phis(outline.header).take(MAX_USES).any(|phi| outline.next(function, phi) == value);
            if addresses == 0 && !is_needed && !is_next {
                continue;
            }
            let folds = !is_needed && !is_next;
            cost += match node.opcode {
                Opcode::Phi | Opcode::Trunc | Opcode::PtrToInt => 0,
                Opcode::Offset if folds => 0,
                Opcode::Index if !target.is_scale(node.immediate().into()) => {
                    weight * (1 + u32::from(!folds)) + INDEXED * addresses
                }
                Opcode::Index if folds => INDEXED * addresses,
                Opcode::Mul => weight * 3 / 2,
                _ => weight,
            };
            if node.opcode == Opcode::Phi {
                registers.push(value);
                continue;
            }
            for operand in function.operands(value) {
                match self.position(operand) {
                    Some(used) if node.opcode == Opcode::Offset && folds => self.members[used].addresses += addresses,
                    Some(used) => self.members[used].is_needed = true,
                    None if takes_register(function, operand)
                        && registers.len() < MAX_INVARIANTS
                        && !registers.contains(&operand) =>
                    {
                        registers.push(operand)
                    }
                    None => {}
                }
            }
        }
        (cost + self.copies(function, evolution, outline) * INSTRUCTION / 2, registers.len() as u32)
    }

    /// How many counters are still used after their next value is computed, and so need a copy.
    fn copies(&self, function: &Function, evolution: &Evolution, outline: &Outline) -> u32 {
        let counters = function.phis(outline.header).filter(|&phi| self.position(phi).is_some()).take(MAX_COUNTERS);
        let overlaps = |&phi: &Value| {
            let next = outline.next(function, phi);
            let all = evolution.nest.own_blocks(outline.of).flat_map(|block| function.body(block));
            all.skip_while(|&value| value != next)
                .skip(1)
                .any(|value| function.operands(value).any(|operand| operand == phi))
        };
        counters.filter(overlaps).count() as u32
    }

    fn spare_registers(&self, function: &Function, target: &Target, evolution: &Evolution, outline: &Outline) -> u32 {
        let nest = evolution.nest;
        if !outline.is_innermost {
            return 0;
        }
        let (mut held, mut has_calls) = (SmallVec::<[Value; 16]>::new(), false);
        held.extend(
            function.phis(outline.header).filter(|&phi| self.position(phi).is_none() && takes_register(function, phi)),
        );
        for value in nest.instructions(function, outline.of).filter(|&value| self.position(value).is_none()) {
            let is_call = matches!(function.opcode(value), Opcode::Call | Opcode::Invoke);
            has_calls |= is_call && nest.always_passes(outline, function.block_of(value));
            for operand in function.operands(value).filter(|_| function.opcode(value) != Opcode::Phi) {
                let is_held = takes_register(function, operand)
                    && !function.opcode(operand).is_constant()
                    && function.ty(operand) != Type::I1;
                if is_held
                    && !nest.defines(function, outline.of, operand)
                    && held.len() < MAX_INVARIANTS
                    && !held.contains(&operand)
                {
                    held.push(operand);
                }
            }
        }
        // Short-lived values need a few too.
        target.integer_registers(has_calls).saturating_sub(held.len() as u32 + if has_calls { 0 } else { 3 })
    }
}
