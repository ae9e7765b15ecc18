//! Decides which slots of a coroutine must outlive a suspension.
//!
//! Moving too many is no safe choice: the ramp goes on after a suspension, and an exception goes on after the frame is
//! released, both with slots of their own. So a slot whose every access is seen moves only if it is live where the
//! coroutine resumes, and any other if a suspension lies within its lifetime.

use hardie_ir::{Block, Error, Flags, Function, IdVec, Module, Opcode, Value, reverse_postorder};

use super::outline::{Mark, Outline};

/// How many blocks all searches together may visit. Past that, the slots in doubt move to the frame.
const SEARCH_STEPS: usize = 1 << 24;

/// A constant distance into a slot.
#[derive(Clone, Copy)]
pub struct Place {
    pub slot: Value,
    pub offset: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Event {
    Start,
    End,
    Read,
    /// A store of the whole slot.
    Overwrite,
    /// A store of a part of it.
    Update,
    /// Its address goes where it is not followed.
    Escape,
}

pub struct Slots {
    pub places: IdVec<Value, Option<Place>>,
    /// The slots that move to the frame, without the promise.
    pub moved: Vec<Value>,
    /// The slots that hold something before the frame exists.
    pub early: IdVec<Value, bool>,
}

/// The blocks that `pending` lead to, themselves included, without entering `barrier`.
fn reachable(function: &Function, mut pending: Vec<Block>, barrier: Block) -> IdVec<Block, bool> {
    let mut reached = IdVec::filled(function.block_count(), false);
    while let Some(block) = pending.pop() {
        if block != barrier && !std::mem::replace(&mut reached[block], true) {
            pending.extend(function.successors(block).iter().map(|edge| edge.block));
        }
    }
    reached
}

impl Slots {
    /// `resumed` are the blocks that run after a suspension.
    pub fn new(
        module: &Module,
        function: &Function,
        outline: &Outline,
        resumed: &IdVec<Block, bool>,
    ) -> Result<Self, Error> {
        let (places, events) = survey(module, function, outline);
        let ends = function.values().filter(|&value| outline.mark(value) == Mark::End);
        let ends = ends.map(|end| function.successors(function.block_of(end))[0].block).collect();
        let ended = reachable(function, ends, Block::NONE);
        let frameless = reachable(function, vec![Block::ENTRY], outline.begun);
        let begun = reachable(function, vec![outline.begun], Block::NONE);
        if outline.suspensions.iter().any(|suspension| frameless[suspension.resume]) {
            return Err(Error::new("a coroutine may suspend before `llvm.coro.begin`"));
        }
        let mut search = Search::new(function, outline);
        let mut slots = Self { places, moved: Vec::new(), early: IdVec::filled(function.value_count(), false) };
        for slot in function.slots() {
            let events = &events[slot];
            let accesses = events.iter().filter(|(_, event)| !matches!(event, Event::Start | Event::End));
            let is_used_in = |blocks: &dyn Fn(Block) -> bool| accesses.clone().any(|&(block, _)| blocks(block));
            let is_promise = outline.promise == Some(slot);
            let moves = match events.iter().any(|&(_, event)| event == Event::Escape) {
                _ if is_promise => true,
                _ if function.flags(slot).contains(Flags::OUTSIDE_FRAME) => false,
                true if is_used_in(&|block| ended[block]) && !is_used_in(&|block| resumed[block]) => false,
                true => search.exists_at_resumption(events),
                false => search.is_live_at_resumption(events, resumed),
            };
            if moves && is_used_in(&|block| frameless[block] && begun[block]) {
                return Err(Error::unsupported(
                    "a coroutine's local in code that runs both with and without its frame",
                ));
            }
            slots.early[slot] = is_used_in(&|block| frameless[block]);
            slots.moved.extend((moves && !is_promise).then_some(slot));
        }
        for value in function.values().filter(|&value| function.opcode(value) == Opcode::DynamicAlloca) {
            if search.exists_at_resumption(&[(function.block_of(value), Event::Start)]) {
                return Err(Error::unsupported("a dynamic `alloca` before a suspension"));
            }
        }
        Ok(slots)
    }
}

type Events = IdVec<Value, Vec<(Block, Event)>>;

/// The place of each address in a slot, and what happens to each slot, block by block and in order.
fn survey(module: &Module, function: &Function, outline: &Outline) -> (IdVec<Value, Option<Place>>, Events) {
    let mut places = IdVec::filled(function.value_count(), None);
    let mut events: Events = IdVec::filled(function.value_count(), Vec::new());
    function.slots().for_each(|slot| places[slot] = Some(Place { slot, offset: 0 }));
    let order = reverse_postorder(function);
    for value in order.iter().flat_map(|&block| function.body(block)) {
        if function.opcode(value) == Opcode::Offset {
            let added = function.stored(value).displacement();
            let base: Option<Place> = places[function.operand(value, 0)];
            places[value] = base.map(|base| Place { offset: base.offset.wrapping_add(added), ..base });
        }
    }
    for &block in &order {
        for value in function.instructions(block).filter(|&value| outline.mark(value) != Mark::Token) {
            for (index, operand) in function.operands(value).enumerate() {
                let Some(Place { slot, offset }) = places[operand] else { continue };
                let covers = |ty| offset == 0 && module.context.store_size(ty) >= function.stored(slot).bits();
                let event = match (function.opcode(value), index) {
                    (Opcode::Offset, _) => continue,
                    (Opcode::LifetimeStart, _) => Event::Start,
                    (Opcode::LifetimeEnd, _) => Event::End,
                    (Opcode::Load, _) | (Opcode::Memcpy | Opcode::Memmove, 1) => Event::Read,
                    (Opcode::Store, 0) if covers(function.ty(function.operand(value, 1))) => Event::Overwrite,
                    (Opcode::Store | Opcode::Memcpy | Opcode::Memmove | Opcode::Memset, 0) => Event::Update,
                    _ => Event::Escape,
                };
                events[slot].push((block, event));
            }
        }
    }
    (places, events)
}

/// Looks for a path between a slot's events and a block where the coroutine resumes.
struct Search<'a> {
    function: &'a Function,
    is_resumption: IdVec<Block, bool>,
    /// The last search that visited each block, or that may not pass it.
    stamps: IdVec<Block, u32>,
    stamp: u32,
    pending: Vec<Block>,
    steps_left: usize,
}

impl<'a> Search<'a> {
    fn new(function: &'a Function, outline: &Outline) -> Self {
        let mut is_resumption = IdVec::filled(function.block_count(), false);
        for block in outline.suspensions.iter().flat_map(|suspension| [suspension.resume, suspension.destroy]) {
            is_resumption[block] = true;
        }
        let stamps = IdVec::filled(function.block_count(), 0);
        Self { function, is_resumption, stamps, stamp: 0, pending: Vec::new(), steps_left: SEARCH_STEPS }
    }

    /// Reads that only the ramp makes do not count.
    fn is_live_at_resumption(&mut self, events: &[(Block, Event)], resumed: &IdVec<Block, bool>) -> bool {
        let function = self.function;
        let first = |events: &[(Block, Event)]| {
            let first = events.iter().find(|(_, event)| *event != Event::Update);
            first.map(|&(block, event)| event == Event::Read && resumed[block])
        };
        self.run(events, first, |block, next| {
            next.extend(function.predecessors(block).iter().map(|edge| edge.block).filter(|&block| resumed[block]));
        })
    }

    /// Without markers, a lifetime begins with any use and never ends.
    fn exists_at_resumption(&mut self, events: &[(Block, Event)]) -> bool {
        let (function, is_marked) = (self.function, events.iter().any(|&(_, event)| event == Event::Start));
        let last = |events: &[(Block, Event)]| match is_marked {
            true => events
                .iter()
                .rfind(|(_, event)| matches!(event, Event::Start | Event::End))
                .map(|last| last.1 == Event::Start),
            false => Some(true),
        };
        self.run(events, last, |block, next| next.extend(function.successors(block).iter().map(|edge| edge.block)))
    }

    /// `verdict` says of one block's events whether paths start there, stop there, or pass through.
    fn run(
        &mut self,
        events: &[(Block, Event)],
        verdict: impl Fn(&[(Block, Event)]) -> Option<bool>,
        neighbors: impl Fn(Block, &mut Vec<Block>),
    ) -> bool {
        self.stamp += 1;
        self.pending.clear();
        for own in events.chunk_by(|first, second| first.0 == second.0) {
            let (block, Some(starts)) = (own[0].0, verdict(own)) else { continue };
            self.stamps[block] = self.stamp;
            if starts {
                neighbors(block, &mut self.pending);
            }
        }
        while let Some(block) = self.pending.pop() {
            if self.is_resumption[block] || self.steps_left == 0 {
                return true;
            }
            self.steps_left -= 1;
            if std::mem::replace(&mut self.stamps[block], self.stamp) != self.stamp {
                neighbors(block, &mut self.pending);
            }
        }
        false
    }
}
