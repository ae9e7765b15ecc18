//! Work on a `va_list` of the System V ABI: `{ i32 gp_offset, i32 fp_offset, ptr overflow_area, ptr save_area }`.

use hardie_ir::{Align, Convention, Error, IntPredicate, Node, Opcode, Type, Value};

use super::{Body, describe};
use crate::Result;

const LIST_SIZE: u64 = 24;
const OVERFLOW_AREA: i64 = 8;
const SAVE_AREA: i64 = 16;
const WORD: Align = Align::of(8);

/// The registers of one class in the save area.
struct Registers {
    /// Where the list holds the offset of the next one.
    cursor: i64,
    /// The bytes that an argument takes.
    step: i64,
    end: i64,
}

impl Body<'_> {
    /// In such a function, a list is only a pointer to the next argument.
    fn is_win64(&self) -> bool {
        self.context().signature(self.function.signature).convention == Convention::Win64
    }

    pub(super) fn copy_va_list(&mut self, destination: Value, source: Value) -> Value {
        let size = self.function.constant(Type::I64, if self.is_win64() { WORD.bytes() } else { LIST_SIZE });
        self.push(Node::bulk(Opcode::Memcpy, [destination, source, size], WORD, WORD), Type::VOID)
    }

    /// The `va_arg` instruction. It picks between the two areas without a branch.
    pub fn next_argument(&mut self, list: Value, ty: Type) -> Result<Value> {
        self.expect_type("the list", list, Type::PTR)?;
        let size = WORD.round_up(self.context().size(ty)) as i64;
        let registers = match ty {
            _ if self.is_win64() && size == 8 => {
                let code = &mut self.build();
                let place = code.load(Type::PTR, list, WORD);
                let next = code.offset(place, size);
                code.store(list, next, WORD);
                return Ok(code.load(ty, place, WORD));
            }
            Type::F80 if !self.is_win64() => None,
            _ if ty.is_aggregate() || size > 16 || self.is_win64() => {
                return Err(Error::unsupported(format_args!("`va_arg` of {}", describe(self.context(), ty))));
            }
            _ if ty.is_float() || ty.is_vector() => Some(Registers { cursor: 4, step: 16, end: 176 }),
            _ => Some(Registers { cursor: 0, step: size, end: 48 }),
        };
        let code = &mut self.build();
        let overflow_field = code.offset(list, OVERFLOW_AREA);
        let overflow = code.load(Type::PTR, overflow_field, WORD);
        let mut place = overflow;
        if size > 8 {
            let (bumped, mask) = (code.offset(overflow, 15), code.int(Type::I64, -16));
            place = code.apply(Opcode::PtrMask, &[bumped, mask]);
        }
        let mut next_overflow = code.offset(place, size);
        if let Some(Registers { cursor, step, end }) = registers {
            let (cursor, save_field) = (code.offset(list, cursor), code.offset(list, SAVE_AREA));
            let (used, save_area) =
                (code.load(Type::I32, cursor, Align::of(4)), code.load(Type::PTR, save_field, WORD));
            let fits = code.icmp_int(IntPredicate::Ule, used, end - step);
            let advanced = code.apply_int(Opcode::Add, used, step);
            let next_used = code.select(fits, advanced, used);
            code.store(cursor, next_used, Align::of(4));
            let offset = code.cast(Opcode::ZExt, used, Type::I64);
            let saved = code.push(Node::index(save_area, offset, 1), Type::PTR);
            (place, next_overflow) = (code.select(fits, saved, place), code.select(fits, overflow, next_overflow));
        }
        code.store(overflow_field, next_overflow, WORD);
        Ok(code.load(ty, place, WORD))
    }
}
