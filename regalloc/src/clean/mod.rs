//! Improves allocated code, before it has a frame.
//!
//! `mirrors` drops the moves that change nothing, and `recolor` renames registers so that more of them do. Both only
//! change how values travel between the other instructions, which is what [`crate::check`] proves. `tidy` then picks better
//! forms for neighbouring instructions.

mod liveness;
mod mirrors;
mod recolor;
mod tidy;
mod webs;

use hardie_mir::{Class, Function, RegSet, Slot, Span};

use crate::graph::Graph;
use crate::operands;
use crate::wrap::Wrapping;
pub(crate) use liveness::Liveness;

/// What the clean-up may assume.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub graph: &'a Graph,
    /// The registers that were allocated.
    pub registers: RegSet,
    /// This slot and the later ones hold spills, and nothing has their addresses.
    pub first_spill: Slot,
}

#[derive(Default)]
pub(crate) struct Cleaner {
    mirrors: mirrors::Mirrors,
    liveness: Liveness,
    webs: webs::Webs,
    colors: recolor::Colors,
    tidier: tidy::Tidier,
    wrapping: Wrapping,
}

impl Cleaner {
    pub fn remove_moves(&mut self, function: &mut Function, context: Context) {
        self.mirrors.simplify(function, context);
        self.liveness.compute(function, context.graph);
        if self.wrapping.compute(function, context.graph, RegSet::default(), 0) {
            self.cut_webs_at_prologues(function, context);
        }
        for class in [Class::Int, Class::Vector] {
            let copies = |inst| operands::is_copy(inst, function.vectors) && inst.regs[0].class() == class;
            if class == Class::Int || function.insts.iter().any(copies) {
                let registers = context.registers.of_class(class);
                self.webs.find(function, &self.liveness, registers);
                self.colors.improve(function, &self.webs, registers, &self.wrapping);
                self.webs.rename(function, registers, |web| self.colors.register(web, class));
            }
        }
    }

    /// Copies each preserved register to itself where a prologue could be. What lies before can then be given another.
    fn cut_webs_at_prologues(&mut self, function: &mut Function, context: Context) {
        let (preserved, mut added) = (function.frame.preserved.intersection(context.registers), 0);
        for block in function.blocks.ids() {
            let old = function.blocks[block].insts;
            let start = old.start as usize + added;
            if self.wrapping.starts_frame(context.graph, block) {
                let alive = self.liveness.on_entry(block).intersection(preserved);
                let vectors = function.vectors;
                function
                    .insts
                    .splice(start..start, alive.iter().map(|register| operands::copy(register, register, vectors)));
                added += alive.len() as usize;
            }
            function.blocks[block].insts = Span::new(start, old.end as usize + added);
        }
    }

    /// Without a `context`, every register counts as alive.
    pub fn tidy(&mut self, function: &mut Function, context: Option<Context>) {
        if let Some(context) = context {
            self.liveness.compute(function, context.graph);
        }
        self.tidier.tidy(function, context.map(|context| (context, &self.liveness)));
    }
}
