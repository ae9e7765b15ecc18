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
use hardie_mir::{Address, Base, Block, Condition, FlagUse, Function, Inst, Op, Reg, RegSet, Span, Vectors, Width};

use super::{Context, Liveness};
use crate::graph::Graph;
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
    /// The finished instructions, backwards.
    done: Vec<Inst>,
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
        self.done.clear();
        self.needed_on_entry.reset(function.blocks.len(), Needed::Nothing);
        for block in function.blocks.ids().rev() {
            let (first, end) = (function.blocks[block].insts.start as usize, self.done.len());
            let later = function.successors(block).iter().map(|&next| self.needed_on_entry[next]);
            self.needed = later.max().unwrap_or_default();
            self.dead =
                known.map_or(RegSet::default(), |(all, live)| all.registers.minus(live.on_exit(function, block)));
            if let Some(lifted) = self.lifted.pop_if(|(target, _)| *target == block).map(|(_, inst)| inst) {
                function.insts.insert(function.insts.len() - 2, lifted);
                self.dead = self.dead.without(lifted.regs[0]);
            }
            let mut plain = None;
            while let Some(&inst) = function.insts[first..].last() {
                if let Some((count, new)) = self.improve(&function.insts[first..], known.map(|(context, _)| context)) {
                    function.insts.truncate(function.insts.len() - count);
                    function.insts.extend(new.into_iter().flatten());
                    continue;
                }
                if let Some((context, _)) = known {
                    let Effects { reads, writes } = Effects::of(function, &inst);
                    self.dead = self.dead.union(writes).minus(reads).intersection(context.registers);
                }
                self.done.push(self.shorten(inst));
                self.needed = self.needed.before(&inst);
                plain = function.insts.pop();
            }
            if let (Some(only), Some((context, live)), 2) = (plain, known, self.done.len() - end) {
                self.try_lifting(function, block, only, context.graph, live);
            }
            self.needed_on_entry[block] = self.needed;
            function.blocks[block].insts = Span::new(end, self.done.len());
        }
        crate::turn_around(function, &self.done);
    }

    /// Empties a `block` that holds `only` a move and a jump, by making the move before the branch that leads there.
    fn try_lifting(&mut self, function: &Function, block: Block, only: Inst, graph: &Graph, live: &Liveness) {
        let (&[source], &[_]) = (graph.predecessors(block), function.successors(block)) else { return };
        let is_move = operands::is_copy(&only, self.vectors) || operands::number(&only).is_some();
        let (&[first, second], [.., setter, branch]) = (function.successors(source), function.insts_of(source)) else {
            return;
        };
        if !is_move || branch.op != Op::Branch || self.lifted.last().is_some_and(|&(other, _)| other >= source) {
            return;
        }
        let (own, around) = (Effects::of(function, &only), Effects::of(function, setter));
        let [frequency, whole] = [block, source].map(|each| function.blocks[each].frequency);
        let elsewhere = live.on_entry(if first == block { second } else { first });
        // A preserved register might call for the frame any earlier.
        let is_free = own.writes.intersection(elsewhere.union(around.reads).union(around.writes)).is_empty()
            && own.reads.intersection(around.writes).is_empty()
            && !setter.op.has_site()
            && (whole > 1.0 || own.writes.intersection(function.frame.preserved).is_empty());
        if is_free && frequency >= LEAST_LIFTED_SHARE * whole && !function.blocks[block].cold {
            self.lifted.push((source, only));
            self.done.pop();
        }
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
            (Op::Store, [.., load, update]) if is_spill(inst) && self.is_dead(inst.regs[1]) => {
                by(3, update_in_place(load, update, inst)?)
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

    /// A form of `inst` with fewer bytes.
    #[inline]
    fn shorten(&self, inst: Inst) -> Inst {
        let result = inst.regs[0];
        let form = |op, width, regs: &[Reg]| {
            let regs = Inst::new(op, width, regs).regs;
            Inst { op, width, regs, address: Address::NONE, immediate: 0, ..inst }
        };
        match (inst.op, inst.immediate) {
            (Op::MovImm, 0) if self.needed == Needed::Nothing => form(Op::Xor, Width::Long, &[result; 3]),
            (Op::ShlImm, 1) if self.needed == Needed::Nothing => form(Op::Add, inst.width, &[result; 3]),
            (Op::CmpImm, 0) if result != Reg::MEMORY => form(Op::Test, inst.width, &[result; 2]),
            (Op::AddImm | Op::AddMemoryImm, step @ (1 | -1)) if self.needed <= Needed::ZeroOrSign => {
                let ops = if step == 1 { [Op::Inc, Op::IncMemory] } else { [Op::Dec, Op::DecMemory] };
                Inst { op: ops[usize::from(inst.op == Op::AddMemoryImm)], immediate: 0, ..inst }
            }
            (Op::Lea, _) if inst.address.displacement == 0 && matches!(inst.address.base, Base::Reg(_)) => {
                match inst.address.registers() {
                    (base, Reg::NONE, _) => form(Op::Mov, inst.width, &[result, base]),
                    (base, other, 1) | (other, base, 1) if base == result && self.needed == Needed::Nothing => {
                        form(Op::Add, inst.width, &[result, result, other])
                    }
                    _ => inst,
                }
            }
            (Op::Mov, _) if inst.width == Width::Quad && inst.regs[1] != Reg::MEMORY && self.is_narrowed(result) => {
                Inst { width: Width::Long, ..inst }
            }
            _ => inst,
        }
    }

    /// Whether the next instruction overwrites `register` from its low half alone.
    fn is_narrowed(&self, register: Reg) -> bool {
        self.done.last().is_some_and(|next| {
            next.width == Width::Long
                && next.op.row().has_widths()
                && next.regs[..2] == [register; 2]
                && next.op.row().operands()[1].place == hardie_mir::Place::Tied
                && next.address == Address::NONE
        })
    }
}

/// One instruction for arithmetic between a reload and a store to the same spill slot.
fn update_in_place(load: &Inst, update: &Inst, store: &Inst) -> Option<Inst> {
    let (value, other) = (store.regs[1], update.regs[2]);
    let op = match update.op {
        Op::Add => Op::AddMemory,
        Op::Sub => Op::SubMemory,
        Op::AddImm => Op::AddMemoryImm,
        _ => return None,
    };
    let is_round_trip =
        load.op == Op::Mov && load.address == store.address && load.regs[0] == value && update.regs[0] == value;
    // A narrower update would not clear the upper half of the slot.
    let is_whole = [load, update, store].iter().all(|inst| inst.width == Width::Quad);
    let regs = [Reg::MEMORY, other, Reg::NONE, Reg::NONE, Reg::NONE, Reg::NONE];
    (is_round_trip && is_whole && other != value && other != Reg::MEMORY).then(|| Inst {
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
