//! Gives every instruction a point of the source, and makes the rows of the line table.
//!
//! Spills, copies and the frame's own instructions have no location. They count with the instruction before them, at the
//! start of a block and in an epilogue with the one after them, and in a block of nothing else with the branch into it.

use hardie_ir::debug::Key;
use hardie_ir::{IdVec, Location};
use hardie_mir::{Block, Function, Op};

use super::{Event, Mark, Point, Row};
use crate::Job;

/// Fills in the locations of `marks`.
pub fn locate(job: Job, marks: &mut [Mark], end: Point) -> Vec<Row> {
    let (function, metadata) = (job.function, &job.module.context.metadata);
    let (source, own) = (&function.debug.source, metadata.get(function.debug.source.subprogram));
    let line = [Key::ScopeLine, Key::Line].map(|key| own.number(key) as u32).into_iter().find(|&line| line != 0);
    let (line, file) = (line.unwrap_or(0), own.node(Key::File));
    let mut last = Row { point: 0, line, file, column: 0, is_statement: true, ends_prologue: false };
    let (mut rows, mut scope, mut is_prologue) = (vec![last], (source.subprogram, file), true);
    let arrivals = arrivals(function);
    for (index, run) in marks.chunk_by_mut(|_, next| !matches!(next.event, Event::Block(_))).enumerate() {
        let Event::Block(block) = run[0].event else { continue };
        let is_own = fill(function, block, run, index == 0, arrivals[block]);
        let shared = run.iter().position(|mark| mark.event == Event::Shared).unwrap_or(run.len());
        run[shared..].iter_mut().for_each(|mark| mark.location = Location::NONE);
        let line_of = |location: Location| location.some().map_or(0, |location| source.locations[location].line);
        let (mut arrival, mut previous) = (Some(line_of(arrivals[block])), Location::NONE);
        for mark in run[1..].iter().filter(|mark| mark.location != Location::NONE && mark.point < end) {
            if std::mem::replace(&mut previous, mark.location) == mark.location {
                continue;
            }
            let data = &source.locations[mark.location];
            if scope.0 != data.scope {
                scope = (data.scope, metadata.get(data.scope).node(Key::File));
            }
            let is_new_line =
                (data.line, scope.1) != (last.line, last.file) || arrival.take().is_some_and(|line| line != data.line);
            let ends_prologue = is_prologue && data.line != 0;
            let is_statement = data.line != 0 && (ends_prologue || (is_own && is_new_line));
            let column = data.column.try_into().unwrap_or(0);
            if is_statement || (data.line, scope.1, column) != (last.line, last.file, last.column) {
                last = Row { point: mark.point, line: data.line, file: scope.1, column, is_statement, ends_prologue };
                rows.push(last);
                (is_prologue, arrival) = (is_prologue && !ends_prologue, None);
            }
        }
        if let Some(mark) = run.get(shared).filter(|_| last.line != 0) {
            last = Row { point: mark.point, line: 0, column: 0, is_statement: false, ends_prologue: false, ..last };
            rows.push(last);
        }
    }
    rows.shrink_to_fit();
    rows
}

/// For each block, the location of the last instruction on some way into it.
fn arrivals(function: &Function) -> IdVec<Block, Location> {
    let mut arrivals = IdVec::filled(function.blocks.len(), Location::NONE);
    for block in function.blocks.ids() {
        let last = function.insts_of(block).iter().rev().find_map(|inst| inst.origin.location.some());
        let last = last.unwrap_or(arrivals[block]);
        function.successors(block).iter().for_each(|&next| arrivals[next] = arrivals[next].some().unwrap_or(last));
    }
    arrivals
}

/// Fills in the marks of `block`, and says whether it has a location of its own.
fn fill(function: &Function, block: Block, run: &mut [Mark], is_entry: bool, arrival: Location) -> bool {
    // A copy of another block may follow this one's instructions, and the jumps are then that block's.
    let (mut next, mut current) = (function.blocks[block].insts.start as usize, Location::NONE);
    for mark in &mut run[1..] {
        mark.location = match mark.event {
            Event::Inst(index) => {
                next = index as usize + usize::from(!function.insts[index as usize].op.is_terminator());
                function.insts[index as usize].origin.location
            }
            Event::Jump => {
                let terminator = function.insts[next..].iter().find(|inst| inst.op.is_terminator());
                terminator.map_or(Location::NONE, |inst| inst.origin.location)
            }
            _ => Location::NONE,
        };
    }
    let returns = matches!(function.insts.get(next).map(|inst| inst.op), Some(Op::Return | Op::TailCall));
    if let Some((last, before)) = run.split_last_mut().filter(|_| returns) {
        let is_epilogue = |mark: &&mut Mark| match mark.event {
            Event::Inst(index) => {
                mark.location == Location::NONE
                    && matches!(function.insts[index as usize].op, Op::Pop | Op::AddImm | Op::Lea)
            }
            _ => false,
        };
        before.iter_mut().rev().take_while(is_epilogue).for_each(|mark| mark.location = last.location);
    }
    let first = run.iter().find_map(|mark| mark.location.some());
    if !is_entry {
        current = first.unwrap_or(arrival);
    }
    for mark in run {
        current = mark.location.some().unwrap_or(current);
        mark.location = current;
    }
    first.is_some()
}
