//! Recognizes vectors whose lanes are all alike.

use hardie_ir::{Function, Opcode, Value};

/// A broadcast is seen through this many shuffles: its own, and those that cut it to size.
const MOST_SHUFFLES: usize = 3;

/// The bits of every lane of a constant vector, apart from those that may be anything.
pub(crate) fn constant(function: &Function, vector: Value) -> Option<u64> {
    if function.opcode(vector) == Opcode::Zero {
        return Some(0);
    }
    let is_given = |lane: &&Value| !matches!(function.opcode(**lane), Opcode::Poison | Opcode::Undef);
    let mut lanes = function.elements(vector).iter().filter(is_given);
    let first = *lanes.next()?;
    function.as_bits(first).filter(|_| lanes.all(|&lane| lane == first))
}

/// The scalar that a shuffle puts in every lane of `vector`.
pub(crate) fn scalar(function: &Function, mut vector: Value) -> Option<Value> {
    for _ in 0..MOST_SHUFFLES {
        (function.opcode(vector) == Opcode::Shuffle).then_some(())?;
        let (source, mask) = (function.operand(vector, 0), function.operand(vector, 2));
        if function.opcode(source) == Opcode::InsertElement {
            let lane = function.as_bits(function.operand(source, 2))?;
            return (constant(function, mask) == Some(lane)).then(|| function.operand(source, 1));
        }
        function.choices(vector).flatten().all(|lane| lane < function.ty(source).lanes()).then_some(())?;
        vector = source;
    }
    None
}

/// Whether a shuffle takes consecutive lanes from `first` on.
pub(crate) fn is_run(function: &Function, shuffle: Value, first: u32) -> bool {
    function.choices(shuffle).zip(first..).all(|(choice, lane)| choice == Some(lane))
}
