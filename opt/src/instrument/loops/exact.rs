//! Counts every entry and iteration, with as few atomic additions as the loop allows.

use hardie_ir::{Align, Attributes, Builder, Dominators, Function, Loops, Opcode, Predecessor, Type, Value};

use super::runtime::{ENTRIES, ITERATIONS, Records};
use super::sites::Site;
use crate::Level;
use crate::evolution::{Evolution, Expander, Expr, Nest};
use crate::instrument::support::fetch_add;
use crate::instrument::{Subject, at_start};

const WORD: Align = Align::of(8);

/// When a loop's iterations are added to its record.
enum Method {
    /// All at once, before the loop.
    Before(Expr),
    /// From a local counter, on these edges out of the loop.
    OnExit(Vec<Predecessor>),
    /// One by one, since a call may never come back.
    EachTime,
}

pub fn count(function: &mut Function, subject: Subject, level: Level, sites: &[Site], records: Records) {
    let attributes = subject.module.context.signature(function.signature).attributes;
    if level != Level::O0 && !attributes.contains(Attributes::OPT_NONE) {
        subject.promote_slots(function);
    }
    let dominators = Dominators::new(function);
    let loops = Loops::new(function, &dominators);
    let nest = Nest::new(function, dominators.into(), loops);
    let (mut evolution, mut expander) = (Evolution::new(&nest), Expander::freezing());
    let methods: Vec<Method> = sites.iter().map(|site| choose(function, &mut evolution, site)).collect();
    let one = function.int(Type::I64, 1);
    for (index, (site, method)) in sites.iter().zip(&methods).enumerate() {
        let [entries, iterations] = [ENTRIES, ITERATIONS].map(|field| records.field(function, index, field));
        fetch_add(&mut Builder::new(function, site.preheader), entries, one);
        if let &Method::Before(count) = method {
            let count = expander.expand(function, &mut evolution, count, site.preheader);
            fetch_add(&mut Builder::new(function, site.preheader), iterations, count);
        }
    }
    // The graph changes from here on, which scalar evolution would not follow.
    for (index, (site, method)) in sites.iter().zip(&methods).enumerate() {
        let iterations = records.field(function, index, ITERATIONS);
        match method {
            Method::Before(_) => {}
            Method::OnExit(exits) => count_locally(function, site, exits, iterations),
            Method::EachTime => _ = at_start(function, site.body, |builder| fetch_add(builder, iterations, one)),
        }
    }
}

fn choose(function: &Function, evolution: &mut Evolution, site: &Site) -> Method {
    let nest = evolution.nest;
    let outline = nest.loops.innermost(site.header).and_then(|of| nest.outline(of));
    let Some(outline) = outline.filter(|outline| !outline.exits.is_empty() && nest.runs_through(function, outline.of))
    else {
        return Method::EachTime;
    };
    // With a test at the top and a second exit, the count does not tell whether the last round passed the test.
    let has_test = site.body != site.header;
    match (!has_test || outline.exits.len() == 1).then(|| evolution.backedges(function, outline.of)).flatten() {
        Some(backedges) => Method::Before(backedges.plus((!has_test).into())),
        None => Method::OnExit(outline.exits.to_vec()),
    }
}

fn count_locally(function: &mut Function, site: &Site, exits: &[Predecessor], iterations: Value) {
    let (counter, zero) = (function.add_slot(8, WORD), function.int(Type::I64, 0));
    Builder::new(function, site.preheader).store(counter, zero, WORD);
    let builder = &mut Builder::new(function, site.body);
    let before = builder.load(Type::I64, counter, WORD);
    let after = builder.apply_int(Opcode::Add, before, 1);
    builder.store(counter, after, WORD);
    for exit in exits {
        let way_out = function.split_edge(exit.block, exit.index as usize);
        let builder = &mut Builder::new(function, way_out);
        let count = builder.load(Type::I64, counter, WORD);
        fetch_add(builder, iterations, count);
    }
}
