//! Orders the pieces of split vectors depth first.
//!
//! Splitting does each operation on all registers of a vector before the next one, which keeps them all alive. Here each
//! result is finished before the next is begun. Nothing moves across an instruction with an effect.

use hardie_ir::{Block, Function, IdVec, Opcode, Value};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Elsewhere,
    Unused,
    Used,
}

/// Reorders `blocks`, wherever a run without effects has a vector from `first_new` on.
pub fn finish_each_result(function: &mut Function, blocks: &[Block], first_new: usize) {
    let mut states = IdVec::filled(function.value_count(), State::Elsewhere);
    let (mut body, mut pending) = (Vec::new(), Vec::new());
    for &block in blocks {
        function.take_body(block, &mut body);
        let moves = |&value: &Value| match function.opcode(value) {
            Opcode::Load => function.stored(value).is_plain_access(),
            opcode => opcode.is_speculatable(),
        };
        let runs: Vec<&[Value]> = body.chunk_by(|first, second| moves(first) && moves(second)).collect();
        for run in runs {
            if !run.iter().any(|&value| value.0 as usize >= first_new && function.ty(value).is_vector()) {
                run.iter().for_each(|&value| function.append(block, value));
                continue;
            }
            for &value in run {
                states[value] = State::Unused;
                for operand in function.operands(value) {
                    if states[operand] == State::Unused {
                        states[operand] = State::Used;
                    }
                }
            }
            pending.extend(run.iter().rev().filter(|&&value| states[value] == State::Unused));
            while let Some(&value) = pending.last() {
                // A load comes last, where its user can fold it.
                let waiting = function.operands(value).filter(|&operand| states[operand] != State::Elsewhere);
                match waiting.min_by_key(|&operand| function.opcode(operand) == Opcode::Load) {
                    Some(operand) => pending.push(operand),
                    None => {
                        states[value] = State::Elsewhere;
                        function.append(block, value);
                        pending.pop();
                    }
                }
            }
        }
    }
}
