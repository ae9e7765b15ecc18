//! A function's exception table, in the format that the personality routines of C, C++ and Rust read.
//!
//! ```text
//! header, call sites (start, length, landing pad, first action), actions, types (last to first), filters
//! ```
//!
//! A call that is missing from the table ends the program when it throws, so calls without a landing pad are listed too.

use gimli::constants::{DW_EH_PE_omit, DW_EH_PE_uleb128};
use gimli::leb128::write::Leb128;
use hardie_ir::Global;
use hardie_mir::{Block, Clause, Function};
use hashbrown::HashMap;

use crate::frame::INDIRECT;
use crate::leb128::{put_signed, put_unsigned};
use crate::relocation::{Kind, Relocation, Target};

/// Neighbouring calls that unwind alike, between two places of type `P`.
#[derive(Clone, Copy)]
pub struct CallSite<P> {
    pub start: P,
    pub end: P,
    /// The landing pad, and the index of its handler.
    pub landing: Option<(Block, u32)>,
}

/// Notes the next call of a function.
pub fn add_call<P>(sites: &mut Vec<CallSite<P>>, call: CallSite<P>) {
    match sites.last_mut() {
        Some(last) if last.landing == call.landing => last.end = call.end,
        _ => sites.push(call),
    }
}

/// The parts of the table that do not depend on the code.
#[derive(Default)]
pub struct Actions {
    /// For each handler, one more than the offset of its first action, or 0 if it only cleans up.
    pub first: Vec<u32>,
    /// Linked lists of a selector and the distance to the next action.
    pub actions: Vec<u8>,
    /// Lists of type numbers that end in 0.
    pub filters: Vec<u8>,
}

impl Actions {
    pub fn new(function: &Function) -> Actions {
        let mut table = Actions::default();
        let mut known = HashMap::new();
        for handler in &function.handlers {
            let mut first = 0;
            let cleanup = (handler.cleanup && !handler.clauses.is_empty()).then_some(None);
            for clause in handler.clauses.iter().map(Some).chain(cleanup).rev() {
                let key = clause.map(|clause| match clause {
                    Clause::Catch(ty) => Ok(*ty),
                    Clause::Filter(types) => Err(types),
                });
                first = *known.entry((key, first)).or_insert_with(|| table.add_action(clause, first));
            }
            table.first.push(first);
        }
        table
    }

    /// Adds an action for `clause`, or for a clean-up, that goes on to `next`. Actions are numbered as in `first`.
    fn add_action(&mut self, clause: Option<&Clause>, next: u32) -> u32 {
        let selector = match clause {
            None => 0,
            Some(Clause::Catch(ty)) => i64::from(*ty) + 1,
            Some(Clause::Filter(types)) => {
                let selector = -1 - self.filters.len() as i64;
                types.iter().for_each(|&ty| put_unsigned(&mut self.filters, u64::from(ty) + 1));
                self.filters.push(0);
                selector
            }
        };
        let action = self.actions.len() as u32 + 1;
        put_signed(&mut self.actions, selector);
        let distance = if next == 0 { 0 } else { i64::from(next - 1) - self.actions.len() as i64 };
        put_signed(&mut self.actions, distance);
        action
    }

    /// Whether the table needs the base that types and filters are found from.
    pub fn has_types(&self) -> bool {
        !self.actions.is_empty()
    }
}

/// Appends the table to `out`, and its relocations, counted from the table's start, to `relocations`.
pub fn write(
    function: &Function,
    sites: impl Iterator<Item = CallSite<u32>>,
    block_offset: impl Fn(Block) -> u32,
    out: &mut Vec<u8>,
    relocations: &mut Vec<Relocation>,
) {
    let table = Actions::new(function);
    let mut calls = Vec::with_capacity(sites.size_hint().0 * 8);
    for CallSite { start, end, landing } in sites {
        let (pad, action) = landing.map_or((0, 0), |(pad, handler)| (block_offset(pad), table.first[handler as usize]));
        [start, end - start, pad, action].into_iter().for_each(|number| put_unsigned(&mut calls, number.into()));
    }
    let calls_length = Leb128::unsigned(calls.len() as u64);
    let types: &[Option<Global>] = if table.has_types() { &function.caught_types } else { &[] };

    let start = out.len();
    out.push(DW_EH_PE_omit.0);
    if table.has_types() {
        out.push(INDIRECT.0);
        put_unsigned(out, (1 + calls_length.len() + calls.len() + table.actions.len() + 4 * types.len()) as u64);
    } else {
        out.push(DW_EH_PE_omit.0);
    }
    out.push(DW_EH_PE_uleb128.0);
    out.extend_from_slice(calls_length.bytes());
    out.extend_from_slice(&calls);
    out.extend_from_slice(&table.actions);
    for ty in types.iter().rev() {
        let offset = (out.len() - start) as u32;
        let pointer = |ty| Relocation { offset, kind: Kind::Relative(4), target: Target::Pointer(ty), addend: 0 };
        relocations.extend(ty.map(pointer));
        out.extend_from_slice(&[0; 4]);
    }
    out.extend_from_slice(&table.filters);
}
