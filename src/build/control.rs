//! Blocks, branches, switches, computed jumps and phis.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use hardie_ir::{self as ir, Case, Error, GlobalData, GlobalKind, IntPredicate, Linkage, Node, Opcode};

use super::body::{Body, Fallback};
use super::{Block, Builder, Checked, Global, Operand, Type, Value, Variable, require};

/// A longer range is tested with compares, not listed value by value.
const LONGEST_LISTED_RANGE: u128 = 64;
/// How much more often an ordinary block runs than a cold one.
const WARM_WEIGHT: u32 = 2000;

/// The targets of a [`Builder::switch`].
///
/// ```
/// # use hardie::{Module, Signature, Switch, Type};
/// # let module = Module::new("example");
/// # let b = module.define(module.function("f", &Signature::new(&[Type::U8], Type::VOID)));
/// let [space, digit, other] = [b.block(), b.block(), b.block()];
/// let mut targets = Switch::new(other);
/// targets.case(b' ', space).range(b'0'..=b'9', digit);
/// assert_eq!([targets.target(b'7'), targets.target(b'x')], [digit, other]);
/// b.switch(b.param(0), &targets);
/// ```
#[derive(Clone, Debug)]
pub struct Switch {
    default: Block,
    cases: Vec<(RangeInclusive<i128>, Block)>,
}

impl Switch {
    /// A switch on which every value leads to `default`.
    pub fn new(default: Block) -> Switch {
        Switch { default, cases: Vec::new() }
    }

    /// Leads `value` to `target`.
    pub fn case(&mut self, value: impl Into<i128>, target: Block) -> &mut Switch {
        let value = value.into();
        self.range(value..=value, target)
    }

    /// Leads all of `values` to `target`. Cases must not overlap.
    pub fn range<T: Into<i128>>(&mut self, values: RangeInclusive<T>, target: Block) -> &mut Switch {
        let (first, last) = values.into_inner();
        self.cases.push((first.into()..=last.into(), target));
        self
    }

    /// Where the values without a case lead.
    pub fn default(&self) -> Block {
        self.default
    }

    /// The cases, in the order in which they were added.
    pub fn cases(&self) -> &[(RangeInclusive<i128>, Block)] {
        &self.cases
    }

    /// Where `value` leads.
    pub fn target(&self, value: impl Into<i128>) -> Block {
        let value = value.into();
        self.cases.iter().find(|case| case.0.contains(&value)).map_or(self.default, |case| case.1)
    }
}

/// What is completed only when all edges are known.
#[derive(Default)]
pub(super) struct Joins {
    phis: Vec<ir::Value>,
    /// A phi, the head of a predecessor's chain, and the operand.
    incoming: Vec<(ir::Value, ir::Block, ir::Value)>,
    labels: Vec<(ir::Block, ir::Global)>,
    /// The one block that jumps to all labels, and its operand.
    dispatch: Option<(ir::Block, Variable, ir::Value)>,
}

impl Fallback for Global {
    const FAILED: Global = Global::FAILED;
}

/// Blocks and terminators.
impl Builder {
    /// A new, empty block.
    #[track_caller]
    pub fn block(&self) -> Block {
        self.new_block("block", false)
    }

    /// A new block that seldom runs, such as one that reports an error. It is laid out away from the others.
    #[track_caller]
    pub fn cold_block(&self) -> Block {
        self.new_block("cold_block", true)
    }

    #[track_caller]
    fn new_block(&self, name: &'static str, is_cold: bool) -> Block {
        self.attempt(name, |body| {
            let block = body.add_block(is_cold);
            Ok(body.block_handle(block))
        })
    }

    /// Makes the end of `block` the place for further instructions.
    #[track_caller]
    pub fn switch_to(&self, block: Block) {
        self.attempt("switch_to", |body| body.resume_chain(body.own_block(block)?))
    }

    /// The block that is being built, or that has just got its terminator.
    #[track_caller]
    pub fn current_block(&self) -> Block {
        self.attempt("current_block", |body| Ok(body.block_handle(body.last_block())))
    }

    /// Goes to `target`.
    #[track_caller]
    pub fn jump(&self, target: Block) {
        self.attempt("jump", |body| body.target(target).map(|target| _ = body.code().jump(target)))
    }

    /// Goes to `if_true` or `if_false`.
    #[track_caller]
    pub fn branch(&self, condition: Value, if_true: Block, if_false: Block) {
        self.attempt("branch", |body| {
            let (condition, targets) =
                (body.operand(condition, Type::BOOL)?, [body.target(if_true)?, body.target(if_false)?]);
            body.branch(condition, targets);
            Ok(())
        })
    }

    /// Goes to the target of the integer `value`.
    #[track_caller]
    pub fn switch(&self, value: Value, targets: &Switch) {
        self.attempt("switch", |body| body.switch(value, targets))
    }

    /// Tells the optimizer that this place is never reached. If it is, anything may happen.
    #[track_caller]
    pub fn unreachable(&self) {
        self.attempt("unreachable", |body| Ok(_ = body.code().unreachable()))
    }

    /// Ends the program with `SIGILL`.
    #[track_caller]
    pub fn trap(&self) {
        self.attempt("trap", |body| {
            body.apply(Opcode::Trap, &[], Type::VOID);
            Ok(_ = body.code().unreachable())
        })
    }

    /// Stops in the debugger, with `SIGTRAP`. This is no terminator.
    #[track_caller]
    pub fn breakpoint(&self) {
        self.attempt("breakpoint", |body| Ok(_ = body.apply(Opcode::DebugTrap, &[], Type::VOID)))
    }

    /// A name for the address of `block`, for [`address`](Self::address) or a table in [`Data`](super::Data).
    #[track_caller]
    pub fn label(&self, block: Block) -> Global {
        self.attempt("label", |body| {
            let (block, mut state) = (body.target(block)?, body.module.write());
            let data = GlobalData::new("", GlobalKind::Label { function: body.global });
            let label = state.add(GlobalData { linkage: Linkage::Private, ..data });
            state.info(body.global)?.labels.push(label);
            body.joins.labels.push((block, label));
            Ok(body.module.handle(label))
        })
    }

    /// Goes to `address`, which must be that of a [label](Self::label) of this function.
    #[track_caller]
    pub fn jump_indirect(&self, address: Value) {
        self.attempt("jump_indirect", |body| body.jump_indirect(address))
    }

    /// A value of the current block that depends on where it was entered from. [Variables](Self::variable) make their
    /// own phis, and are the easier way.
    #[track_caller]
    pub fn phi(&self, ty: Type) -> Value {
        self.attempt("phi", |body| {
            ty.check_storable()?;
            require!(!ty.is_aggregate(), "a phi cannot have the type `{ty}`; use a variable");
            let block = body.here();
            let phi = body.function.add_phi(body.blocks[block].head, ty.held());
            body.function.set_location(phi, body.location);
            body.joins.phis.push(phi);
            Ok(body.value(phi, ty))
        })
    }

    /// Says that `phi` is `value` when its block is entered from `predecessor`.
    #[track_caller]
    pub fn incoming(&self, phi: Value, predecessor: Block, value: impl Into<Operand>) {
        let value = value.into();
        self.attempt("incoming", |body| {
            require!(body.function.opcode(body.own(phi)?) == Opcode::Phi, "the value is not a phi");
            let entry = (phi.id, body.own_block(predecessor)?, body.operand(value, phi.ty)?);
            body.joins.incoming.push(entry);
            Ok(())
        })
    }
}

/// The first and last value of a case, and its target.
type Range = (i128, i128, ir::Block);

impl Body {
    pub fn target(&self, block: Block) -> Checked<ir::Block> {
        let block = self.own_block(block)?;
        require!(block != ir::Block::ENTRY, "nothing can lead back to the entry block");
        Ok(block)
    }

    fn branch(&mut self, condition: ir::Value, [if_true, if_false]: [ir::Block; 2]) {
        self.code().branch(condition, if_true, if_false);
        self.weigh_edges();
    }

    fn weigh_edges(&mut self) {
        let block = self.last_block();
        let is_cold = |body: &Self, index: usize| body.blocks[body.function.successors(block)[index].block].is_cold;
        let count = self.function.successors(block).len();
        if (0..count).any(|index| is_cold(self, index)) {
            for index in 0..count {
                self.function.set_weight(block, index, if is_cold(self, index) { 1 } else { WARM_WEIGHT });
            }
        }
    }

    fn switch(&mut self, value: Value, targets: &Switch) -> Checked<()> {
        let (id, default) = (self.own(value)?, self.target(targets.default)?);
        let is_listed = |&(first, last, _): &Range| value.ty.size() <= 8 && last.abs_diff(first) < LONGEST_LISTED_RANGE;
        let (listed, long): (Vec<_>, Vec<_>) = self.sorted_cases(value.ty, targets)?.into_iter().partition(is_listed);
        self.here();
        let mut successors = vec![if long.is_empty() { default } else { self.add_link() }];
        let (mut positions, mut cases) = (HashMap::new(), Vec::new());
        for (first, last, target) in listed {
            let successor = *positions.entry(target).or_insert_with(|| {
                successors.push(target);
                successors.len() as u32 - 1
            });
            let mask = ir::mask(value.ty.held().bits());
            cases.extend((first..=last).map(|number| Case { value: number as u64 & mask, successor }));
        }
        if cases.is_empty() {
            self.code().jump(successors[0]);
        } else {
            self.code().switch(id, cases, &successors);
            self.weigh_edges();
        }
        self.search(value, successors[0], &long, default)
    }

    fn sorted_cases(&self, ty: Type, targets: &Switch) -> Checked<Vec<Range>> {
        require!(ty.is_int(), "a value has the type `{ty}`, but an integer is expected");
        let mut ranges = Vec::with_capacity(targets.cases.len());
        for (values, target) in &targets.cases {
            let (first, last) = (*values.start(), *values.end());
            require!(first <= last, "the range {values:?} is empty");
            for end in [first, last] {
                require!(ty.holds(end), "the case {end} does not fit `{ty}`");
            }
            ranges.push((first, last, self.target(*target)?));
        }
        ranges.sort_unstable();
        match ranges.windows(2).find(|pair| pair[0].1 >= pair[1].0) {
            Some(pair) => Err(format!("there are two cases for {}", pair[1].0)),
            None => Ok(ranges),
        }
    }

    /// Fills `block` with a binary search among the sorted `ranges`.
    fn search(&mut self, value: Value, block: ir::Block, ranges: &[Range], default: ir::Block) -> Checked<()> {
        let Some(&(first, last, target)) = ranges.get(ranges.len() / 2) else { return Ok(()) };
        self.enter(block);
        let start = self.operand(first, value.ty)?;
        if ranges.len() == 1 {
            let end = self.operand(last, value.ty)?;
            let code = &mut self.code();
            let [distance, length] = [value.id, end].map(|point| code.apply(Opcode::Sub, &[point, start]));
            let is_inside = code.icmp(IntPredicate::Ule, distance, length);
            self.branch(is_inside, [target, default]);
            return Ok(());
        }
        let below = if value.ty.is_signed() { IntPredicate::Slt } else { IntPredicate::Ult };
        let (is_below, halves) = (self.code().icmp(below, value.id, start), [self.add_link(), self.add_link()]);
        self.branch(is_below, halves);
        let (lower, upper) = ranges.split_at(ranges.len() / 2);
        self.search(value, halves[0], lower, default)?;
        self.search(value, halves[1], upper, default)
    }

    fn jump_indirect(&mut self, address: Value) -> Checked<()> {
        self.operand(address, Type::PTR)?;
        if let Some((dispatch, variable, _)) = self.joins.dispatch {
            self.set(variable, address.into())?;
            return Ok(_ = self.code().jump(dispatch));
        }
        let (variable, dispatch) = (self.add_variable(address, false)?, self.add_block(false));
        self.code().jump(dispatch);
        let origin = self.last_block();
        self.enter(dispatch);
        self.joins.dispatch = Some((dispatch, variable, self.get(variable)?.id));
        self.enter(origin);
        Ok(())
    }

    pub fn finish_dispatch(&mut self) {
        let Some((block, _, address)) = self.joins.dispatch else { return };
        let labels = self.joins.labels.iter().map(|&(_, label)| self.function.global(label, 0));
        let operands: Vec<ir::Value> = [address].into_iter().chain(labels).collect();
        let targets: Vec<ir::Block> = self.joins.labels.iter().map(|label| label.0).collect();
        let node = match targets.is_empty() {
            true => Node::new(Opcode::Unreachable, &[]),
            false => self.function.list_node(Opcode::IndirectBranch, &operands),
        };
        ir::Builder::new(&mut self.function, block).terminate(node, ir::Type::VOID, &targets);
    }

    pub fn finish_phis(&mut self) -> Result<(), Error> {
        let Joins { phis, mut incoming, .. } = std::mem::take(&mut self.joins);
        incoming.sort_unstable();
        incoming.dedup();
        if let Some(pair) = incoming.windows(2).find(|pair| (pair[0].0, pair[0].1) == (pair[1].0, pair[1].1)) {
            return Err(self.blame_maker(pair[0].0, "it has two incoming values for one predecessor"));
        }
        for phi in phis {
            let Some(block) = self.function.block_of(phi).some() else { continue };
            for index in 0..self.function.predecessors(block).len() {
                let head = self.blocks[self.function.predecessors(block)[index].block].head;
                let Ok(found) = incoming.binary_search_by_key(&(phi, head), |entry| (entry.0, entry.1)) else {
                    let made = self.blocks[head].made_by.location;
                    return Err(
                        self.blame_maker(phi, &format!("it has no incoming value for the block made at {made}"))
                    );
                };
                self.function.set_operand(phi, index, incoming[found].2);
            }
        }
        Ok(())
    }
}
