//! Finds the loops, and gives each a block that its entries pass and one that its iterations pass.

use hardie_ir::{Block, Dominators, Function, Loop, Loops, Opcode, Predecessor};

use crate::instrument::{Printable, SourcePlace, Subject, duplicate, funnel};

/// How many of a loop's first blocks may belong to the test at its top, or be searched for a source line.
const MOST_FIRST_BLOCKS: usize = 32;

/// One loop.
pub struct Site {
    pub header: Block,
    /// The only way in. It jumps to the header.
    pub preheader: Block,
    /// The block that each iteration begins with: the header, or the one after a test at the top.
    pub body: Block,
    /// What the report calls it.
    pub label: String,
}

/// The program's own loops, by header. With `joins_latches`, each is left with one way round.
pub fn find(function: &mut Function, subject: Subject, joins_latches: bool) -> Vec<Site> {
    let dominators = Dominators::new(function);
    let loops = Loops::new(function, &dominators);
    let mut own: Vec<Loop> = loops.all().filter(|&of| subject.original.has_block(loops.header(of))).collect();
    own.sort_unstable_by_key(|&of| loops.header(of));
    // Edges keep their names while others are moved, so all are found first.
    let survey = |(index, &of): (usize, &Loop)| {
        let edges = function.predecessors(loops.header(of)).iter().copied();
        let (latches, entries): (Vec<_>, Vec<_>) = edges.partition(|edge| loops.contains(of, edge.block));
        let test = test_at_top(function, &dominators, &loops, of, &latches);
        (loops.header(of), entries, latches, test, label(function, subject, loops.blocks(of), test, index))
    };
    let surveyed: Vec<_> = own.iter().enumerate().map(survey).collect();
    let join = |(header, entries, latches, test, label): (Block, Vec<_>, Vec<_>, _, _)| {
        let is_pad = function.body(header).next().is_some_and(|first| function.opcode(first) == Opcode::LandingPad);
        let preheader = funnel(function, header, &entries);
        if is_pad || (joins_latches && latches.len() > 1) {
            funnel(function, header, &latches);
        }
        if is_pad {
            hoist_landing_pad(function, header);
        }
        (Site { header, preheader, body: header, label }, test)
    };
    let joined: Vec<(Site, Option<Predecessor>)> = surveyed.into_iter().map(join).collect();
    let finish = |(site, test): (Site, Option<Predecessor>)| Site {
        body: test.map_or(site.header, |edge| function.split_edge(edge.block, edge.index as usize)),
        ..site
    };
    joined.into_iter().map(finish).collect()
}

/// The edge by which a loop that begins with a test goes on. The test is the header's branch, or that on the phi in
/// which a front end gathers a condition with `&&` or `||`.
fn test_at_top(
    function: &Function,
    dominators: &Dominators,
    loops: &Loops,
    of: Loop,
    latches: &[Predecessor],
) -> Option<Predecessor> {
    let stays = |block: Block| function.successors(block).iter().map(|edge| loops.contains(of, edge.block));
    let test = *loops.blocks(of).iter().take(MOST_FIRST_BLOCKS).find(|&&block| !stays(block).all(|stays| stays))?;
    let branch = Some(function.terminator(test)).filter(|&last| function.opcode(last) == Opcode::Branch)?;
    let condition = function.operand(branch, 0);
    let is_gathered = function.opcode(condition) == Opcode::Phi && function.block_of(condition) == test;
    let precedes_all = latches.iter().all(|latch| latch.block != test && dominators.dominates(test, latch.block));
    let index = stays(test).position(|stays| stays)? as u32;
    ((test == loops.header(of) || is_gathered) && precedes_all).then_some(Predecessor { block: test, index })
}

/// Moves the landing pad of `header` into each of its predecessors, which unwind edges now lead to.
fn hoist_landing_pad(function: &mut Function, header: Block) {
    let pad = function.body(header).next().expect("the header has a landing pad");
    let phi = function.add_phi(header, function.ty(pad));
    for index in 0..function.predecessors(header).len() {
        let copy = duplicate(function, pad);
        function.append(function.predecessors(header)[index].block, copy);
        function.set_operand(phi, index, copy);
    }
    function.replace(pad, phi);
}

fn label(function: &Function, subject: Subject, blocks: &[Block], test: Option<Predecessor>, index: usize) -> String {
    let module = subject.module;
    let first = blocks.iter().take(MOST_FIRST_BLOCKS).flat_map(|&block| function.instructions(block));
    let mut candidates = test.map(|edge| function.terminator(edge.block)).into_iter().chain(first);
    match candidates.find_map(|instruction| SourcePlace::of(module, function, instruction)) {
        Some(place) => format!("{place}: {}", Printable(place.function)),
        None => {
            let name = Printable(&module.globals[subject.global].name);
            format!("{}: {name}, loop {}", Printable(&module.name), index + 1)
        }
    }
}
