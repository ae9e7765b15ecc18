//! Picks better forms for neighbouring instructions, walking backwards so that it knows which registers and flags are read
//! later.
//!
//! ```text
//! mov a, b; add c, b   =>  lea (a,c), b        sub b, a; cmp $0, a; je        =>  sub b, a; je
//! mov $0, a            =>  xor a, a            mov (p), a; add b, a; mov a, (p)  =>  add b, (p)
//! add $1, a            =>  inc a               cmp a, b; setl c; movzbl c, d  =>  xor d, d; cmp a, b; setl d
//! ```
//!
//! Flags may live from a branch into its successors, which have no other predecessor and come after it.

use hardie_ir::IdVec;
use hardie_mir::{
    Address, Base, Block, Condition, FlagUse, Function, Inst, Op, Reference, Reg, RegSet, Span, Vectors, Width,
};

use super::{Context, Liveness};
use crate::operands::{self, Effects, redirected};

/// How far back the instruction may be whose flags serve a test.
const MOST_FLAG_DISTANCE: usize = 4;

/// A move is made on both sides of a branch if at least this share of the runs need it.
const LEAST_LIFTED_SHARE: f32 = 0.3;

/// Which flags are read before they are next written.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Needed {
    #[default]
    Nothing,
    /// What any arithmetic sets from its result alone.
    ZeroOrSign,
    All,
}

impl Needed {
    #[inline]
    fn before(self, inst: &Inst) -> Needed {
        use Condition::{Equal, NoSign, NotEqual, Sign};
        match inst.op.row().flags {
            FlagUse::Keeps => self,
            FlagUse::Writes => Needed::Nothing,
            FlagUse::Reads if self < Needed::All && matches!(inst.condition, Equal | NotEqual | Sign | NoSign) => {
                Needed::ZeroOrSign
            }
            FlagUse::Reads | FlagUse::Updates => Needed::All,
        }
    }
}

#[derive(Default)]
pub(super) struct Tidier {
    /// The moves that wait for the blocks that they go to, the nearest last.
    lifted: Vec<(Block, Inst)>,
    needed: Needed,
    needed_on_entry: IdVec<Block, Needed>,
    /// The registers that nothing reads before they are next written.
    dead: RegSet,
    vectors: Vectors,
}

/// How many instructions at the end of a list go, and up to three that take their place.
type Replacement = (usize, [Option<Inst>; 3]);

fn by(count: usize, inst: Inst) -> Option<Replacement> {
    Some((count, [Some(inst), None, None]))
}

const NOTHING: Option<Replacement> = Some((1, [None; 3]));

impl Tidier {
    pub fn tidy(&mut self, function: &mut Function, known: Option<(Context, &Liveness)>) {
        self.vectors = function.vectors;
        self.needed_on_entry.reset(function.blocks.len(), Needed::Nothing);
        // The instructions from here on are finished. Nothing grows, so they never reach those that are still to be read.
        let mut done = function.insts.len();
        for block in function.blocks.ids().rev() {
            let (mut unread, end) = (function.blocks[block].insts.range(), done);
            let later = function.successors(block).iter().map(|&next| self.needed_on_entry[next]);
            self.needed = later.max().unwrap_or_default();
            self.dead =
                known.map_or(RegSet::default(), |(all, live)| all.registers.minus(live.on_exit(function, block)));
            if let Some((_, lifted)) = self.lifted.pop_if(|(target, _)| *target == block) {
                function.insts.copy_within(unread.end - 2..unread.end, unread.end - 1);
                function.insts[unread.end - 2] = lifted;
                unread.end += 1;
                self.dead = self.dead.without(lifted.regs[0]);
            }
            let plain = self.tidy_block(function, unread, &mut done, known.map(|(context, _)| context));
            if let (Some(only), Some((context, live)), 2) = (plain, known, end - done) {
                done += usize::from(self.try_lifting(function, block, only, context, live));
            }
            self.needed_on_entry[block] = self.needed;
            function.blocks[block].insts = Span::new(done, end);
        }
        crate::drop_first(function, done);
    }

    /// Puts the `unread` instructions before `done`. Gives the one before the terminator, as it was before it was shortened.
    #[inline]
    fn tidy_block(
        &mut self,
        function: &mut Function,
        mut unread: std::ops::Range<usize>,
        done: &mut usize,
        context: Option<Context>,
    ) -> Option<Inst> {
        let (end, mut plain) = (*done, None);
        while !unread.is_empty() {
            let inst = &function.insts[unread.end - 1];
            if self.may_improve(inst)
                && let Some((count, new)) = self.improve(&function.insts[unread.clone()], context)
            {
                unread.end -= count;
                for inst in new.into_iter().flatten() {
                    function.insts[unread.end] = inst;
                    unread.end += 1;
                }
                continue;
            }
            if let Some(context) = context {
                let Effects { reads, writes } = Effects::of(function, inst);
                self.dead = self.dead.union(writes).minus(reads).intersection(context.registers);
            }
            if end - *done == 1 {
                plain = Some(*inst);
            }
            let needed = self.needed.before(inst);
            (unread.end, *done) = (unread.end - 1, *done - 1);
            function.insts[*done] = function.insts[unread.end];
            let (inst, later) = function.insts[*done..].split_first_mut().expect("it was just placed");
            self.shorten(inst, later.first());
            self.needed = needed;
        }
        plain
    }

    /// Says whether the move in a `block` that holds `only` that and a jump will be made before the branch that leads there.
    fn try_lifting(
        &mut self,
        function: &Function,
        block: Block,
        only: Inst,
        context: Context,
        live: &Liveness,
    ) -> bool {
        let (&[source], &[_]) = (context.graph.predecessors(block), function.successors(block)) else { return false };
        let is_move = operands::is_copy(&only, self.vectors) || operands::number(&only).is_some();
        let (&[first, second], [.., setter, branch]) = (function.successors(source), function.insts_of(source)) else {
            return false;
        };
        if !is_move || branch.op != Op::Branch || self.lifted.last().is_some_and(|&(other, _)| other >= source) {
            return false;
        }
        let (own, around) = (Effects::of(function, &only), Effects::of(function, setter));
        let [frequency, whole] = [block, source].map(|each| function.blocks[each].frequency);
        let elsewhere = live.on_entry(if first == block { second } else { first });
        // A preserved register might call for the frame any earlier.
        let is_free = own.writes.intersection(elsewhere.union(around.reads).union(around.writes)).is_empty()
            && own.reads.intersection(around.writes).is_empty()
            // Liveness knows nothing of the stack pointer.
            && own.writes.minus(context.registers).is_empty()
            && !setter.op.has_site()
            && (whole > 1.0 || own.writes.intersection(function.frame.preserved).is_empty());
        let is_lifted = is_free && frequency >= LEAST_LIFTED_SHARE * whole && !function.blocks[block].cold;
        self.lifted.extend(is_lifted.then_some((source, only)));
        is_lifted
    }

    /// A quick test that most instructions fail.
    #[inline]
    fn may_improve(&self, inst: &Inst) -> bool {
        use Op::*;
        let [first, second, ..] = inst.regs;
        self.is_dead(first)
            || (first == second && first != Reg::NONE)
            || (inst.op == Store && self.is_dead(second))
            || matches!(
                inst.op,
                Cmp | CmpImm | TestImm | Add | AddImm | ShlImm | MovZxByte | UndefinedInt | UndefinedVector
            )
    }

    fn is_dead(&self, register: Reg) -> bool {
        register.is_physical() && self.dead.contains(register)
    }

    /// A replacement for the last instructions of `insts`, which is then looked at again.
    #[inline]
    fn improve(&self, insts: &[Inst], context: Option<Context>) -> Option<Replacement> {
        let (inst, earlier) = insts.split_last()?;
        let is_spill = |inst: &Inst| matches!((inst.address.base, context), (Base::Slot(slot), Some(context)) if slot >= context.first_spill);
        let (is_copy, flags_are_free) = (operands::is_copy(inst, self.vectors), self.needed == Needed::Nothing);
        let is_move =
            || is_copy || operands::is_constant(inst) || (operands::is_transfer(inst, self.vectors) && is_spill(inst));
        if operands::is_undefined(inst)
            || (is_copy && inst.regs[0] == inst.regs[1])
            || (self.is_dead(inst.regs[0]) && is_move())
        {
            return NOTHING;
        }
        match (inst.op, earlier) {
            (Op::CmpImm, _) if inst.immediate == 0 && self.has_flags_of(inst, earlier) => NOTHING,
            (Op::Cmp | Op::CmpImm | Op::TestImm, [.., load]) if is_spill(load) => by(2, self.fold_reload(load, inst)?),
            (Op::Store, [.., load, update]) if self.is_dead(inst.regs[1]) => {
                by(3, update_in_place(load, update, inst, is_spill(inst))?)
            }
            (Op::Add | Op::AddImm | Op::ShlImm, [.., copy]) if flags_are_free => by(2, as_lea(copy, inst)?),
            (Op::MovZxByte, [.., compare, set]) => self.clear_first(compare, set, inst),
            _ => None,
        }
    }

    /// Whether the `earlier` instructions leave the flags that are needed as `test`, a compare with zero, would.
    fn has_flags_of(&self, test: &Inst, earlier: &[Inst]) -> bool {
        use Op::*;
        let is_in_the_way = |inst: &&Inst| {
            let mut writes_it = false;
            operands::visit(inst, |register, access, _| writes_it |= access.writes() && register == test.regs[0]);
            writes_it || inst.op.has_site() || inst.op.row().flags != FlagUse::Keeps
        };
        let Some(setter) = earlier.iter().rev().take(MOST_FLAG_DISTANCE).find(is_in_the_way) else { return false };
        let sets = match setter.op {
            // A linker that knows the offset makes this a `lea`, which sets no flags.
            _ if matches!(setter.address.base, Base::Global(_, Reference::GotThreadOffset)) => return false,
            And | AndImm | Or | OrImm | Xor | XorImm | Andn => Needed::All,
            ShlImm | ShrImm | SarImm if setter.immediate != 0 => Needed::ZeroOrSign,
            Add | AddImm | Sub | SubImm | Neg | Blsr | Blsi => Needed::ZeroOrSign,
            _ => return false,
        };
        self.needed <= sets && setter.width == test.width && setter.regs[0] == test.regs[0]
    }

    /// A compare that reads a spill slot itself.
    fn fold_reload(&self, load: &Inst, compare: &Inst) -> Option<Inst> {
        let [loaded, other, ..] = compare.regs;
        let is_only_use = load.regs[0] == loaded && other != loaded && other != Reg::MEMORY && self.is_dead(loaded);
        let op = if compare.op == Op::Cmp { Op::CmpMemory } else { compare.op };
        (load.op == Op::Mov && load.width == Width::Quad && is_only_use)
            .then(|| Inst { op, ..redirected(*compare, Reg::MEMORY).at(load.address) })
    }

    /// `setcc` would wait for its register's old value, and the extension would then wait for that.
    fn clear_first(&self, compare: &Inst, set: &Inst, extension: &Inst) -> Option<Replacement> {
        let [result, bit, ..] = extension.regs;
        let mut is_read = false;
        operands::visit(compare, |register, _, _| is_read |= register == result);
        let applies = set.op == Op::Set
            && set.regs[0] == bit
            && (bit == result || self.is_dead(bit))
            && matches!(compare.op, Op::Cmp | Op::CmpImm | Op::CmpMemory | Op::Test | Op::TestImm)
            && !is_read;
        let clear = Inst::new(Op::MovImm, Width::Long, &[result]);
        applies.then(|| {
            (
                3,
                [clear, *compare, Inst { width: Width::Long, ..redirected(*set, result).replacing(extension) }]
                    .map(Some),
            )
        })
    }

    /// Gives `inst` a form with fewer bytes.
    #[inline]
    fn shorten(&self, inst: &mut Inst, next: Option<&Inst>) {
        let result = inst.regs[0];
        let form = |op, width, regs: &[Reg]| {
            let regs = Inst::new(op, width, regs).regs;
            Inst { op, width, regs, address: Address::NONE, immediate: 0, ..*inst }
        };
        *inst = match (inst.op, inst.immediate) {
            (Op::MovImm, 0) if self.needed == Needed::Nothing => form(Op::Xor, Width::Long, &[result; 3]),
            (Op::ShlImm, 1) if self.needed == Needed::Nothing => form(Op::Add, inst.width, &[result; 3]),
            (Op::CmpImm, 0) if result != Reg::MEMORY => form(Op::Test, inst.width, &[result; 2]),
            (Op::AddImm | Op::AddMemoryImm, step @ (1 | -1)) if self.needed <= Needed::ZeroOrSign => {
                let ops = if step == 1 { [Op::Inc, Op::IncMemory] } else { [Op::Dec, Op::DecMemory] };
                Inst { op: ops[usize::from(inst.op == Op::AddMemoryImm)], immediate: 0, ..*inst }
            }
            (Op::Lea, _) if inst.address.displacement == 0 && matches!(inst.address.base, Base::Reg(_)) => {
                match inst.address.registers() {
                    (base, Reg::NONE, _) => form(Op::Mov, inst.width, &[result, base]),
                    (base, other, 1) | (other, base, 1) if base == result && self.needed == Needed::Nothing => {
                        form(Op::Add, inst.width, &[result, result, other])
                    }
                    _ => return,
                }
            }
            (Op::Mov, _)
                if inst.width == Width::Quad
                    && inst.regs[1] != Reg::MEMORY
                    && next.is_some_and(|next| narrows(next, result)) =>
            {
                Inst { width: Width::Long, ..*inst }
            }
            _ => return,
        };
    }
}

/// Whether `inst` overwrites `register` from its low half alone.
fn narrows(inst: &Inst, register: Reg) -> bool {
    inst.width == Width::Long
        && inst.op.row().has_widths()
        && inst.regs[..2] == [register; 2]
        && inst.op.row().operands()[1].place == hardie_mir::Place::Tied
        && inst.address == Address::NONE
}

/// One instruction for arithmetic between a load and a store to the same place.
fn update_in_place(load: &Inst, update: &Inst, store: &Inst, is_spill: bool) -> Option<Inst> {
    let (value, other) = (store.regs[1], update.regs[2]);
    let op = match update.op {
        Op::Add => Op::AddMemory,
        Op::Sub => Op::SubMemory,
        Op::AddImm => Op::AddMemoryImm,
        _ => return None,
    };
    let is_round_trip =
        load.op == Op::Mov && load.address == store.address && load.regs[0] == value && update.regs[0] == value;
    // A narrower update would not clear the upper half of a spill slot.
    let width = if is_spill { Width::Quad } else { store.width };
    let is_whole = [load, update, store].iter().all(|inst| inst.width == width);
    let keeps_address = store.address.base != Base::Reg(value) && store.address.index != value;
    let regs = [Reg::MEMORY, other, Reg::NONE, Reg::NONE, Reg::NONE, Reg::NONE];
    (is_round_trip && is_whole && keeps_address && other != value && other != Reg::MEMORY).then(|| Inst {
        op,
        regs,
        ..update.at(store.address)
    })
}

/// One `lea` for a copy and the arithmetic on it.
fn as_lea(copy: &Inst, arithmetic: &Inst) -> Option<Inst> {
    let [destination, source, ..] = copy.regs;
    let is_copy = copy.op == Op::Mov && copy.width == Width::Quad && source != Reg::MEMORY && source != destination;
    if !is_copy || destination != arithmetic.regs[0] || arithmetic.width < Width::Long || source == Reg::RSP {
        return None;
    }
    let from_source = Address::at(Base::Reg(source), 0);
    let address = match (arithmetic.op, arithmetic.regs[2], arithmetic.immediate) {
        (Op::AddImm, _, immediate) => from_source.plus(immediate as i32),
        (Op::Add, Reg::MEMORY, _) => return None,
        (Op::Add, other, _) => Address { index: if other == destination { source } else { other }, ..from_source },
        (_, _, shift @ 1..=3) => Address { index: source, scale: 1 << shift, ..Address::NONE },
        _ => return None,
    };
    let regs = Inst::new(Op::Lea, arithmetic.width, &[destination, Reg::MEMORY]).regs;
    Some(Inst { op: Op::Lea, regs, address, immediate: 0, ..*arithmetic })
}
