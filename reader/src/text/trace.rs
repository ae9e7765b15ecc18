//! Ties the values and blocks of a body to its text, so that a fault can be told in the input's own words.

use std::ops::Range;

use bstr::ByteSlice;
use hardie_ir::{Block, Culprit, Error, Fault, Value};

use super::cursor::{Cursor, in_name};

/// All lists ascend, but for the names of values.
#[derive(Default)]
pub struct Trace {
    /// Each instruction, with the first value that was made for it.
    pub instructions: Vec<(Value, Range<usize>)>,
    pub values: Vec<(Value, String)>,
    pub blocks: Vec<(Block, String, usize)>,
}

impl Trace {
    /// `body` is at the function's opening brace.
    pub fn explain(&self, fault: &Fault, body: Cursor) -> Error {
        let mut names = Vec::new();
        let message = fault.message(|part| {
            names.push(self.name(part));
            self.name(part)
        });
        let span = match fault.culprit() {
            Culprit::Block(block) => self.block(block).map(|block| body.moved_to(block.2).span()),
            Culprit::Value(value) => {
                let instruction = self.instructions.iter().rfind(|instruction| instruction.0 <= value);
                instruction.map(|(_, span)| narrowed(body.input, span.clone(), names.first()))
            }
        };
        Error::new(message).at(span.unwrap_or_else(|| body.span()))
    }

    /// The block of the text that `block` is, or is a later part of.
    fn block(&self, block: Block) -> Option<&(Block, String, usize)> {
        self.blocks.iter().rfind(|known| known.0 <= block)
    }

    fn name(&self, part: Culprit) -> String {
        let name = match part {
            Culprit::Block(block) => self.block(block).map(|block| &block.1),
            Culprit::Value(value) => self.values.iter().find(|known| known.0 == value).map(|known| &known.1),
        };
        name.map_or("an operand".into(), |name| format!("%{name}"))
    }
}

/// The last mention of `name` in `instruction`, or else all of it.
fn narrowed(input: &[u8], instruction: Range<usize>, name: Option<&String>) -> Range<usize> {
    let mention = name.and_then(|name| {
        let places = input[instruction.clone()].rfind_iter(name).map(|offset| instruction.start + offset);
        places.map(|start| start..start + name.len()).find(|span| !input.get(span.end).copied().is_some_and(in_name))
    });
    mention.unwrap_or(instruction)
}
