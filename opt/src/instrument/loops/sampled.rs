//! Counts a random few of the entries into each loop, in a copy of it.
//!
//! ```text
//! while (...) body   =>   if (--countdown > 0 || !choose()) while (...) body
//!                         else { entries += 1; while (...) { iterations += 1; body } }
//! ```
//!
//! A loop that consists mostly of inner loops is not copied, so all copies together are at most twice the function.
//! Such a loop, and one inside a copy, tests a flag in each iteration instead. Every entry has the same chance.

use hardie_ir::{
    Align, Attributes, Block, Builder, Dominators, Function, IdVec, IntPredicate, Loop, Loops, Module, Type, Value,
};

use super::runtime::{ENTRIES, ITERATIONS, Records};
use super::sampler::Sampler;
use super::sites::Site;
use crate::instrument::support::{branch_likely, fetch_add};
use crate::instrument::{RegionCopier, at_start, is_call};

pub fn count(function: &mut Function, module: &Module, sites: &[Site], records: Records, sampler: Sampler) {
    let loops = Loops::new(function, &Dominators::new(function));
    let mut site_at: IdVec<Block, Option<usize>> = IdVec::filled(function.block_count(), None);
    sites.iter().enumerate().for_each(|(index, site)| site_at[site.header] = Some(index));
    let (probes, mut copier) = (Probes { records, sampler }, RegionCopier::default());
    let mut copies = vec![None; sites.len()];
    for of in worth_copying(function, module, &loops) {
        let (Some(index), blocks) = (site_at[loops.header(of)], loops.blocks(of)) else { continue };
        copies[index] = Some(copier.copy(function, sites[index].preheader, blocks));
        at_start(function, copier.block(sites[index].body), |builder| probes.add_one(builder, index, ITERATIONS));
        for inner in blocks[1..].iter().filter_map(|&block| site_at[block]) {
            probes.in_place(function, inner, copier.block(sites[inner].preheader), copier.block(sites[inner].body));
        }
    }
    for (index, (site, copy)) in sites.iter().zip(copies).enumerate() {
        match copy {
            Some(start) => probes.on_chosen_entry(function, index, site.preheader, |_, _| start),
            None => probes.in_place(function, index, site.preheader, site.body),
        }
    }
    copier.finish(function);
}

/// The loops that may be copied, and of which at least half lies in no inner loop.
fn worth_copying(function: &Function, module: &Module, loops: &Loops) -> Vec<Loop> {
    let mut own: IdVec<Loop, usize> = IdVec::filled(loops.all().len(), 0);
    for (block, of) in loops.order().iter().filter_map(|&block| Some((block, loops.innermost(block)?))) {
        own[of] += function.instructions(block).count();
    }
    let mut whole = own.clone();
    // Inner loops come first.
    for (of, parent) in loops.all().filter_map(|of| Some((of, loops.parent(of)?))) {
        whole[parent] += whole[of];
    }
    let is_copyable = |&of: &Loop| {
        let mut instructions = loops.blocks(of).iter().flat_map(|&block| function.instructions(block));
        2 * own[of] >= whole[of] && !instructions.any(|value| is_unique(function, module, value))
    };
    loops.all().filter(is_copyable).collect()
}

fn is_unique(function: &Function, module: &Module, value: Value) -> bool {
    is_call(function, value)
        && module.call_attributes(function, value).intersects(Attributes::NO_DUPLICATE | Attributes::RETURNS_TWICE)
}

struct Probes {
    records: Records,
    sampler: Sampler,
}

impl Probes {
    fn add_one(&self, builder: &mut Builder, index: usize, field: i64) {
        let (counter, one) = (self.records.field(builder, index, field), builder.int(Type::I64, 1));
        fetch_add(builder, counter, one);
    }

    /// Leads the chosen entries from `preheader` through a new block, which counts them. `finish` gets that and the
    /// block that the others go to, and says where the chosen ones go.
    fn on_chosen_entry(
        &self,
        function: &mut Function,
        index: usize,
        preheader: Block,
        finish: impl FnOnce(&mut Builder, Block) -> Block,
    ) {
        let (plain, builder) = &mut reopen(function, preheader, |function| function.split_edge(preheader, 0));
        let (run_out, chosen) = (builder.add_block(), builder.add_block());
        let goes_on = self.sampler.count_down(builder);
        branch_likely(builder, goes_on, *plain, run_out);
        builder.block = run_out;
        let is_chosen = self.sampler.restart(builder);
        builder.branch(is_chosen, chosen, *plain);
        builder.block = chosen;
        self.add_one(builder, index, ENTRIES);
        let next = finish(builder, *plain);
        builder.jump(next);
    }

    /// Counts in the loop itself.
    fn in_place(&self, function: &mut Function, index: usize, preheader: Block, body: Block) {
        let flag = function.add_slot(1, Align::ONE);
        let [no, yes] = [0, 1].map(|number| function.int(Type::I8, number));
        Builder::new(function, preheader).store(flag, no, Align::ONE);
        self.on_chosen_entry(function, index, preheader, |builder, plain| {
            builder.store(flag, yes, Align::ONE);
            plain
        });
        let first = function.body(body).next().unwrap_or(function.terminator(body));
        let (rest, builder) = &mut reopen(function, body, |function| function.split_block(first));
        let (counting, loaded) = (builder.add_block(), builder.load(Type::I8, flag, Align::ONE));
        let is_plain = builder.icmp(IntPredicate::Eq, loaded, no);
        branch_likely(builder, is_plain, *rest, counting);
        builder.block = counting;
        self.add_one(builder, index, ITERATIONS);
        builder.jump(*rest);
    }
}

/// Lets `split` make `block` jump to a new one. Gives that, and a builder in place of the jump.
fn reopen(function: &mut Function, block: Block, split: impl FnOnce(&mut Function) -> Block) -> (Block, Builder<'_>) {
    let next = split(function);
    let location = function.location(function.terminator(block));
    function.remove_terminator(block);
    let mut builder = Builder::new(function, block);
    builder.location = location;
    (next, builder)
}
