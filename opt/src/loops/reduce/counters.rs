//! Lets debug information compute a counter that is gone from one that stays.

use hardie_ir::debug::{Counter, Recount};
use hardie_ir::{Function, Opcode, Type};

use crate::analysis::nest::Outline;

/// The phis of a loop that go up or down by a constant. Without debug information there is no need for any.
pub fn find(function: &Function, outline: &Outline) -> Vec<Counter> {
    let counter = |phi| {
        let next = function.node(outline.next(function, phi));
        let step = match next.opcode {
            Opcode::Add => function.as_signed(next.operands()[1])?,
            Opcode::Offset => next.displacement(),
            _ => return None,
        };
        (next.operands()[0] == phi && step != 0).then(|| Counter { phi, start: outline.initial(function, phi), step })
    };
    function.phis(outline.header).filter(|_| function.source.is_present()).filter_map(counter).collect()
}

/// Pairs each of the `old` counters that has been removed with one that is there now, and cannot wrap before it.
pub fn pair(function: &Function, outline: &Outline, old: Vec<Counter>, out: &mut Vec<Recount>) {
    let mut present = find(function, outline);
    // A start that is a constant needs no register.
    present.sort_by_key(|counter| !function.opcode(counter.start).is_constant());
    for gone in old.into_iter().filter(|counter| function.opcode(counter.phi) == Opcode::Removed) {
        let serves = |counter: &&Counter| match function.ty(counter.phi) {
            Type::I64 | Type::PTR => true,
            ty => counter.step.unsigned_abs() == 1 && ty.bits() >= function.ty(gone.phi).bits(),
        };
        out.extend(present.iter().find(serves).map(|&basis| Recount { gone, basis }));
    }
}
