//! Finding some values among all of a function's.
//!
//! Whether the next value is wanted cannot be predicted, and a wrong guess costs as much as testing ten values. So these
//! scans take no branch on what they find. Their tests should not either: `&` and `|` are better than `&&` and `||`.

use crate::opcode::LIST;
use crate::{Function, Node, Opcode, Value};

/// How many values are tested before those that pass go to the heap.
const CHUNK: usize = 128;

/// Moves the items that pass `test` to the front, in order, and gives their number.
#[inline]
pub(crate) fn pack<T: Copy>(items: &mut [T], mut test: impl FnMut(T) -> bool) -> usize {
    let mut count = 0;
    for position in 0..items.len() {
        let item = items[position];
        items[count] = item;
        count += usize::from(test(item));
    }
    count
}

impl Node {
    /// Its inline operands as stored, and `filler` for each that it lacks.
    #[inline]
    pub fn padded_operands(&self, filler: Value) -> [Value; 3] {
        let count = self.opcode.arity();
        let count = std::hint::select_unpredictable(count == LIST, 0, count);
        std::array::from_fn(|index| std::hint::select_unpredictable((index as u8) < count, self.words[index], filler))
    }
}

impl Function {
    /// Whether `test` holds for the opcode of an inline operand as stored. It may also be asked of `value` itself.
    #[inline]
    pub fn has_inline_operand(&self, value: Value, test: impl Fn(Opcode) -> bool) -> bool {
        let [first, second, third] = self.stored(value).padded_operands(value);
        test(self.opcode(first)) | test(self.opcode(second)) | test(self.opcode(third))
    }

    /// The values that pass `test`, which sees them all in order, with their nodes as stored.
    #[inline]
    pub fn values_where(&self, mut test: impl FnMut(Value, &Node) -> bool) -> Vec<Value> {
        let (mut found, mut buffer, mut next) = (Vec::new(), [Value(0); CHUNK], 0);
        for chunk in self.values.chunks(CHUNK) {
            let mut count = 0;
            for data in chunk {
                buffer[count % CHUNK] = Value(next);
                count += usize::from(test(Value(next), &data.node));
                next += 1;
            }
            found.extend_from_slice(&buffer[..count]);
        }
        found
    }

    /// The values that have one of these opcodes. The iterator does not borrow the function.
    #[inline]
    pub fn values_with<const N: usize>(&self, opcodes: [Opcode; N]) -> std::vec::IntoIter<Value> {
        let is_wanted = |_, node: &Node| opcodes.iter().fold(false, |found, &opcode| found | (node.opcode == opcode));
        if self.may_have(&opcodes) { self.values_where(is_wanted) } else { Vec::new() }.into_iter()
    }

    /// All instructions with an operand that `is_wanted`, and some others.
    #[inline]
    pub fn possible_users(&self, is_wanted: impl Fn(Value) -> bool) -> Vec<Value> {
        self.values_where(|value, node| {
            let may_be = |found, operand| found | is_wanted(operand) | (self.opcode(operand) == Opcode::Forward);
            node.opcode.is_instruction() & node.padded_operands(value).into_iter().fold(node.has_list(), may_be)
        })
    }
}
