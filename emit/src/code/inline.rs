//! Inline assembly in a function's code. Each statement first takes room, and gets its bytes once jumps are settled.

use std::fmt::Formatter;

use hardie_ir::{Align, Error};
use hardie_mir::{Base, Inst};

use super::{Code, Encoder};
use crate::Job;
use crate::assembler::{Change, Finished, GLOBAL_PREFIX, Parser, Placement, Program, Stretch, resolve_changes};
use crate::plan::Needs;
use crate::relax::Position;
use crate::relocation::Relocation;

/// The statements of the function that is being encoded.
pub struct Inline {
    parser: Result<Parser, Error>,
    /// Where each starts, and how many changes of the frame come before it.
    starts: Vec<(Position, usize)>,
}

impl Encoder {
    pub(super) fn add_statement(&mut self, job: Job, inst: &Inst) {
        let statement = &job.function.statements[job.function.statement_index(inst)];
        if statement.fragments.is_empty() {
            return;
        }
        let spell = |out: &mut Formatter, base| match base {
            Base::Global(global, _) => write!(out, "{GLOBAL_PREFIX}{}", global.0),
            _ => unreachable!("the frame is not laid out"),
        };
        let text = job.function.statement_text(job.global, inst, &spell).to_string();
        let start = (self.here(), self.frame_changes.len());
        let inline =
            self.inline.get_or_insert_with(|| Box::new(Inline { parser: Ok(Parser::new(true)), starts: Vec::new() }));
        inline.starts.push(start);
        let Ok(parser) = &mut inline.parser else { return };
        let stretches = match parser.statement(&text, statement.intel) {
            Ok(stretches) => stretches,
            Err(error) => return inline.parser = Err(error),
        };
        for stretch in stretches {
            match stretch {
                Stretch::Bytes(length) => self.length += length,
                Stretch::Padding(align, most) => self.relaxation.add_alignment(self.length, align, most),
            }
        }
        self.fixed.resize(self.fixed.len().max(self.length), 0);
    }

    /// Writes the statements over their room in the finished instructions, and adds their changes to the frame's.
    pub(super) fn finish_statements(&mut self, inline: Inline, align: &mut Align) -> Result<Program, Error> {
        let starts: Vec<u32> = inline.starts.iter().map(|start| self.relaxation.offset(start.0)).collect();
        let Finished { mut program, ends, changes } = inline.parser?.finish(&starts)?;
        let bytes = program.take_inline_bytes();
        for range in starts.iter().zip(ends).map(|(&start, end)| start as usize..end as usize) {
            self.bytes[range.clone()].copy_from_slice(&bytes[range]);
        }
        *align = program.inline_align().max(*align);

        let compiled = self.frame_changes.drain(..).enumerate();
        let compiled = compiled
            .map(|(index, (place, change))| ((index, true), self.relaxation.offset(place), Change::Plain(change)));
        let written = changes
            .into_iter()
            .map(|(statement, offset, change)| ((inline.starts[statement].1, false), offset, change));
        let mut all: Vec<_> = compiled.chain(written).collect();
        all.sort_by_key(|change| change.0);
        let resolved = resolve_changes(all.into_iter().map(|(_, offset, change)| (offset, change)))?;
        self.frame_changes.extend(resolved.into_iter().map(|(offset, change)| (Position::settled(offset), change)));
        Ok(program)
    }
}

impl Code {
    /// A piece of a section that assembly has written.
    pub(crate) fn of_piece(bytes: Vec<u8>, align: Align, placement: Placement) -> Code {
        let mut bounds = [(bytes.len() as u32, 0); 5];
        bounds[0] = (0, 0);
        let needs = Needs { align, placement: Some(Box::new(placement)), ..Needs::default() };
        Code {
            bytes: bytes.into(),
            relocations: [].into(),
            bounds,
            labels: [].into(),
            needs,
            description: None,
            assembly: None,
        }
    }

    pub(crate) fn instructions_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.bounds[1].0 as usize]
    }

    /// Adds to the relocations of the instructions.
    pub(crate) fn add_relocations(&mut self, added: &[Relocation]) {
        let mut all = self.relocations.to_vec();
        let end = self.bounds[1].1 as usize;
        all.splice(end..end, added.iter().copied());
        // Linkers look for the two fields of a thread-local sequence side by side.
        all[..end + added.len()].sort_by_key(|relocation| relocation.offset);
        self.relocations = all.into();
        self.bounds[1..].iter_mut().for_each(|bound| bound.1 += added.len() as u32);
    }
}
