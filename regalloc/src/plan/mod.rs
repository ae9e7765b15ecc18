//! Prepares a function for regalloc2, which knows no frequencies, cannot make a constant again, and ties a whole value to
//! any register that one of its operands must be in.
//!
//! `hoist` moves constants out of loops. `liveness` finds the *tight* instructions, where more values are alive than there
//! are registers, and `variables` joins the values that phis connect. `choose` says which variables are out of their
//! registers at each tight instruction, and `place` puts their spills and reloads where they run least often. `reserve` sets
//! registers aside for the longest lives, `pins` keeps the others clear of fixed registers, and `edits` writes the new
//! function, again in SSA form.
//!
//! None of this is needed for correctness: regalloc2 spills whatever still does not fit. So each step gives up when its
//! work would outgrow the function.

mod choose;
mod edits;
mod flow;
mod hoist;
mod liveness;
mod pins;
mod place;
mod reserve;
mod variables;

use hardie_mir::{Function, Inst, RegSet};

use crate::graph::Graph;

/// How a value gets into the register that a call or a return wants it in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Passing {
    /// regalloc2 sees to it.
    Pinned,
    /// regalloc2 leaves it anywhere, and it is moved at the last moment.
    Loose,
    /// regalloc2 never sees it: the recipe with this index makes it at the last moment.
    Made(u32),
}

/// How the bindings of all sites are passed.
#[derive(Default)]
pub(crate) struct Passings {
    /// Empty if all are pinned.
    bindings: Vec<Passing>,
    /// Instructions that make a value from nothing, or from its spill slot.
    pub recipes: Vec<Inst>,
}

impl Passings {
    #[inline]
    pub fn of(&self, binding: usize) -> Passing {
        self.bindings.get(binding).copied().unwrap_or(Passing::Pinned)
    }

    pub fn clear(&mut self) {
        self.bindings.clear();
        self.recipes.clear();
    }
}

#[derive(Default)]
pub(crate) struct Planner {
    hoister: hoist::Hoister,
    liveness: liveness::Liveness,
    variables: variables::Variables,
    choice: choose::Choice,
    placer: place::Placer,
    reserver: reserve::Reserver,
    pins: pins::Pins,
    edits: edits::Edits,
}

impl Planner {
    /// Gives those of `registers` that are left for regalloc2.
    pub fn plan(
        &mut self,
        function: &mut Function,
        graph: &Graph,
        registers: RegSet,
        passings: &mut Passings,
    ) -> RegSet {
        self.hoister.hoist(function, graph);
        passings.bindings.resize(function.bindings.len(), Passing::Pinned);
        registers.minus(self.run(function, graph, registers, passings).unwrap_or_default())
    }

    /// Gives the reserved registers, unless it gives up.
    fn run(
        &mut self,
        function: &mut Function,
        graph: &Graph,
        registers: RegSet,
        passings: &mut Passings,
    ) -> Option<RegSet> {
        self.start(function, graph, registers, passings)?;
        let is_scarce =
            self.liveness.is_ever_full && !self.liveness.has_greedy_site && reserve::may_have_long_lives(function);
        self.liveness.spare_saved_registers(function);
        if self.liveness.has_excess {
            self.spill(function, graph, passings, None);
        }
        let mut reserved = RegSet::default();
        if is_scarce {
            if self.liveness.has_excess {
                self.restart(function, graph, registers, passings)?;
            }
            reserved = self.reserve(function, registers);
            if let Some(homeless) = self.reserver.homeless(&self.liveness, &self.variables) {
                self.spill(function, graph, passings, Some(&homeless));
                self.restart(function, graph, registers, passings)?;
                reserved = self.reserve(function, registers);
            }
        }
        if !reserved.is_empty() {
            self.reserver.apply(function, &self.liveness, &self.variables, &mut self.edits);
        }
        self.pins.loosen(function, &self.liveness, &mut self.edits, passings);
        self.edits.apply(function, passings);
        Some(reserved)
    }

    /// Analyses the function for one round of edits, unless that would take too long.
    fn start(&mut self, function: &Function, graph: &Graph, registers: RegSet, passings: &mut Passings) -> Option<()> {
        self.liveness.compute(function, graph, registers).then(|| self.edits.start(function, passings))
    }

    /// Makes the edits so far, and starts another round.
    fn restart(
        &mut self,
        function: &mut Function,
        graph: &Graph,
        registers: RegSet,
        passings: &mut Passings,
    ) -> Option<()> {
        pins::make_constants_late(&self.liveness, &self.edits, passings);
        self.edits.apply(function, passings);
        self.start(function, graph, registers, passings)
    }

    fn reserve(&mut self, function: &Function, registers: RegSet) -> RegSet {
        self.variables.coalesce(function, &self.liveness, &self.edits, true);
        self.reserver.reserve(function, &self.liveness, &self.variables, registers)
    }

    /// Spills what is in excess, or else the values marked `homeless` around all calls.
    fn spill(&mut self, function: &mut Function, graph: &Graph, passings: &mut Passings, homeless: Option<&[bool]>) {
        self.variables.coalesce(function, &self.liveness, &self.edits, false);
        let context = Context { graph, liveness: &self.liveness, variables: &self.variables };
        self.choice.choose(function, context, &self.edits, homeless);
        self.placer.place_all(function, context, &mut self.choice, &mut self.edits, passings);
    }
}

/// What spilling knows of a function.
#[derive(Clone, Copy)]
struct Context<'a> {
    graph: &'a Graph,
    liveness: &'a liveness::Liveness,
    variables: &'a variables::Variables,
}
