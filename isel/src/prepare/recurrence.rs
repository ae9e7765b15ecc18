//! Finds the selects of innermost loops that are faster as branches.
//!
//! A `cmov` waits for its condition, and a predicted branch does not. That matters where the condition depends on what the
//! select chose one iteration earlier. The path from the select back to its condition is then the time of an iteration; a
//! branch shortens it to the path back to the arms, and adds mispredictions.
//!
//! | Loop | Choice | Why |
//! |---|---|---|
//! | Sifting a heap | branch | Each step leaps to a new cache line, and a guess starts that load early |
//! | The place of a minimum | branch | It seldom changes |
//! | Merging, binary search | `cmov` | The loads mostly hit the cache, which is quicker than guessing wrong half of the time |
//! | A search with slow keys | branch | Waiting for a second load or a call takes longer than that |
//! | The same with a fixed count | `cmov` | The processor sees the loop's end, and overlaps it with what follows |
//! | Partitioning, the value of a minimum | `cmov` | No load waits for the choice |
//!
//! A loop is walked three times for each of at most `MOST_CONDITIONS` conditions.

use hardie_ir::{Block, Dominators, Function, IdVec, Loop, Loops, Opcode, Type, Value};
use smallvec::SmallVec;

const MOST_CONDITIONS: usize = 8;
/// Of one condition.
const MOST_SELECTS: usize = 8;
/// How many operands are searched for the load behind a condition.
const MOST_SEARCHED: usize = 24;

const INSTRUCTIONS_PER_CYCLE: u32 = 4;
const MISPREDICTION_CYCLES: u32 = 16;
/// What a load takes longer if its address leaps about.
const CACHE_MISS_CYCLES: u32 = 16;
/// A running best is taken to change once in so many iterations.
const RARELY: u32 = 8;

/// The selects of one block that share a condition, in their order.
pub(super) type Group = SmallVec<[Value; MOST_SELECTS]>;

/// Selects that should share a branch, and the weights of its edges.
pub(super) struct Choice {
    pub selects: Group,
    pub weights: [u32; 2],
}

/// The longest way from a group's selects to a value.
#[derive(Clone, Copy, Default)]
struct Path {
    cycles: u32,
    loads: u32,
    /// Whether it multiplies the chosen value, so that each step is longer than the last.
    leaps: bool,
}

impl Path {
    fn join(self, other: Path) -> Path {
        Path {
            cycles: self.cycles.max(other.cycles),
            loads: self.loads.max(other.loads),
            leaps: self.leaps || other.leaps,
        }
    }
}

pub(super) fn find_slow_selects(function: &Function) -> Vec<Choice> {
    // However blocks are numbered, a cycle has an edge that does not ascend.
    let descends = |block: Block| function.successors(block).iter().any(|edge| edge.block.0 <= block.0);
    let has_candidate = |block| function.body(block).any(|value| is_candidate(function, value));
    if !function.blocks().any(descends) || !function.blocks().any(has_candidate) {
        return Vec::new();
    }
    let loops = Loops::new(function, &Dominators::new(function));
    let mut model = Model { function, loops: &loops, paths: IdVec::default() };
    let mut choices = Vec::new();
    for own in loops.all() {
        if loops.blocks(own).iter().all(|&block| loops.innermost(block) == Some(own)) {
            let groups = groups(function, loops.blocks(own));
            choices.extend(groups.into_iter().filter_map(|selects| model.choose(own, selects)));
        }
    }
    choices
}

/// Selects of `i1` are logic, and those with a vector of conditions are blends.
fn is_choice(function: &Function, value: Value) -> bool {
    function.opcode(value) == Opcode::Select
        && function.ty(value) != Type::I1
        && function.ty(function.operand(value, 0)) == Type::I1
}

fn is_candidate(function: &Function, value: Value) -> bool {
    is_choice(function, value) && waits_for_memory(function, function.operand(value, 0))
}

fn waits_for_memory(function: &Function, condition: Value) -> bool {
    let mut found = SmallVec::<[Value; MOST_SEARCHED]>::from_slice(&[condition]);
    for position in 0..MOST_SEARCHED {
        let Some(&value) = found.get(position) else { break };
        match function.opcode(value) {
            opcode if opcode.may_read() => return true,
            opcode if opcode.is_pure() || opcode == Opcode::Phi => {
                found.extend(function.operands(value).take(MOST_SEARCHED - found.len()));
            }
            _ => {}
        }
    }
    false
}

fn groups(function: &Function, blocks: &[Block]) -> SmallVec<[Group; MOST_CONDITIONS]> {
    let mut groups = SmallVec::<[Group; MOST_CONDITIONS]>::new();
    let key = |select| (function.block_of(select), function.operand(select, 0));
    for select in blocks.iter().flat_map(|&block| function.body(block)).filter(|&value| is_choice(function, value)) {
        match groups.iter().position(|group| key(group[0]) == key(select)) {
            Some(known) if groups[known].len() < MOST_SELECTS => groups[known].push(select),
            None if groups.len() < MOST_CONDITIONS && is_candidate(function, select) => {
                groups.push(Group::from_slice(&[select]));
            }
            _ => {}
        }
    }
    groups
}

fn latency(opcode: Opcode) -> u32 {
    use Opcode::*;
    match opcode {
        Phi | Freeze | Trunc | ZExt | PtrToInt | IntToPtr | Offset | Index => 0,
        Mul | UMulHigh | SMulHigh | Ctlz | Cttz | Ctpop | FCmp => 3,
        FAdd | FSub | FMul | Fma | FMulAdd => 4,
        Load => 5,
        UDiv | SDiv | URem | SRem | FDiv | Sqrt | Call | Invoke => 15,
        _ => 1,
    }
}

struct Model<'a> {
    function: &'a Function,
    loops: &'a Loops,
    /// `None` for what does not depend on the group in hand.
    paths: IdVec<Value, Option<Path>>,
}

impl<'a> Model<'a> {
    fn instructions(&self, own: Loop) -> impl Iterator<Item = Value> + use<'a> {
        let function = self.function;
        self.loops.blocks(own).iter().flat_map(|&block| function.instructions(block))
    }

    fn choose(&mut self, own: Loop, selects: Group) -> Option<Choice> {
        if self.paths.is_empty() {
            self.paths.reset(self.function.value_count(), None);
        }
        // The first round takes the paths to the latches, and the second from the header back to the selects.
        for value in self.instructions(own).chain(self.instructions(own)) {
            self.paths[value] = if selects.contains(&value) { Some(Path::default()) } else { self.extend(value) };
        }
        let weights = self.weights_if_faster(own, &selects);
        self.instructions(own).for_each(|value| self.paths[value] = None);
        Some(Choice { selects, weights: weights? })
    }

    fn longest(&self, values: impl Iterator<Item = Value>) -> Option<Path> {
        values.filter_map(|value| self.paths[value]).reduce(Path::join)
    }

    /// The path to `value`, from those to its operands.
    fn extend(&self, value: Value) -> Option<Path> {
        use Opcode::*;
        let (path, opcode) = (self.longest(self.function.operands(value))?, self.function.opcode(value));
        let leaps = match opcode {
            Shl | Mul => true,
            LShr | AShr | UDiv | SDiv | ICmp | FCmp => false,
            _ => path.leaps,
        };
        let cycles = path.cycles.saturating_add(latency(opcode));
        Some(Path { cycles, loads: path.loads + u32::from(opcode.may_read()), leaps })
    }

    fn weights_if_faster(&self, own: Loop, selects: &[Value]) -> Option<[u32; 2]> {
        let condition = self.paths[self.function.operand(selects[0], 0)]?;
        let sides = [1, 2].map(|side| self.longest(selects.iter().map(|&select| self.function.operand(select, side))));
        let arms = sides.into_iter().flatten().reduce(Path::join).unwrap_or_default();
        let awaited_loads = condition.loads.checked_sub(arms.loads).filter(|&loads| loads > 0)?;
        // Where one side keeps the old choice and the other starts afresh, the loop looks for the best of something.
        let (weights, period) = match sides {
            [None, Some(_)] => ([1, RARELY - 1], RARELY),
            [Some(_), None] => ([RARELY - 1, 1], RARELY),
            _ if self.decides_exit(own) => ([1, 1], 2),
            _ => return None,
        };
        let misses = if arms.leaps { awaited_loads.saturating_mul(CACHE_MISS_CYCLES) } else { 0 };
        let with_move = condition.cycles.saturating_add(misses).saturating_add(latency(Opcode::Select));
        let issuing = self.instructions(own).count() as u32 / INSTRUCTIONS_PER_CYCLE;
        let with_branch = arms.cycles.max(issuing).saturating_add(MISPREDICTION_CYCLES / period);
        (with_branch < with_move).then_some(weights)
    }

    /// Whether the group has a say in when the loop ends, failures aside.
    fn decides_exit(&self, own: Loop) -> bool {
        let function = self.function;
        let is_exit = |target| {
            !self.loops.contains(own, target) && function.opcode(function.terminator(target)) != Opcode::Unreachable
        };
        self.loops.blocks(own).iter().any(|&block| {
            self.paths[function.terminator(block)].is_some()
                && function.successors(block).iter().any(|edge| is_exit(edge.block))
        })
    }
}
