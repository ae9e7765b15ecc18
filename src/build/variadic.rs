//! The callee's side of a variadic call. A list is C's `va_list`: `{ gp_offset, fp_offset, overflow_area, save_area }`.

use hardie_ir::{self as ir, Align, IntPredicate, Node, Opcode};

use super::abi::{self, Pieces, WORD};
use super::body::Body;
use super::{Access, Builder, Checked, Type, Value, require};

const OVERFLOW_AREA: i64 = 8;
const SAVE_AREA: i64 = 16;
const CURSOR: Align = Align::of(4);
/// For integer and for vector registers: where the list has the next one's offset, their size, and where they end.
const FILES: [(i64, i64, i64); 2] = [(0, 8, 48), (4, 16, 176)];

fn list_type() -> Type {
    Type::structure(&[Type::U32, Type::U32, Type::PTR, Type::PTR])
}

/// Variadic functions.
impl Builder {
    /// The address of a new `va_list` of this function's further arguments. It can be passed to `vprintf`.
    #[track_caller]
    pub fn va_start(&self) -> Value {
        self.attempt("va_start", |body| {
            require!(body.signature().is_variadic(), "the function is not variadic");
            let list = body.slot(list_type())?;
            body.apply(Opcode::VaStart, &[list], Type::VOID);
            Ok(body.value(list, Type::PTR))
        })
    }

    /// The address of a copy of `list`, which then advances on its own.
    #[track_caller]
    pub fn va_copy(&self, list: Value) -> Value {
        self.attempt("va_copy", |body| {
            let (list, copy) = (body.operand(list, Type::PTR)?, body.slot(list_type())?);
            let contents = body.load(list_type(), list, Access::new())?;
            body.store(copy, contents, Access::new()).map(|()| body.value(copy, Type::PTR))
        })
    }

    /// The next argument in `list`, which the caller gave as a `ty`.
    #[track_caller]
    pub fn va_arg(&self, list: Value, ty: Type) -> Value {
        self.attempt("va_arg", |body| {
            let list = body.operand(list, Type::PTR)?;
            let passed = body.next_argument(list, abi::promoted(ty))?;
            body.convert(passed, ty)
        })
    }
}

impl Body {
    fn next_argument(&mut self, list: ir::Value, ty: Type) -> Checked<Value> {
        let pieces = abi::pieces(ty, false)?;
        let code = &mut self.code();
        let field = code.offset(list, OVERFLOW_AREA);
        let overflow = code.load(ir::Type::PTR, field, WORD);
        let mut place = overflow;
        if ty.alignment() > WORD {
            let align = ty.align() as i64;
            let operands = [code.offset(overflow, align - 1), code.int(ir::Type::I64, -align)];
            place = code.apply(Opcode::PtrMask, &operands);
        }
        let mut rest = code.offset(place, WORD.round_up(ty.size()) as i64);
        if let Some(pieces) = pieces {
            let fits;
            (place, fits) = self.gather(list, ty, &pieces, place)?;
            rest = self.code().select(fits, overflow, rest);
        }
        self.code().store(field, rest, WORD);
        self.load(ty, place, Access::new())
    }

    /// Copies an argument to a slot: from the saved registers if enough are left, and else from `stacked`. Gives the
    /// slot and which it was.
    fn gather(
        &mut self,
        list: ir::Value,
        ty: Type,
        pieces: &Pieces,
        stacked: ir::Value,
    ) -> Checked<(ir::Value, ir::Value)> {
        let code = &mut self.code();
        let (mut fits, field) = (code.int(ir::Type::I1, 1), code.offset(list, SAVE_AREA));
        let saved = code.load(ir::Type::PTR, field, WORD);
        let counts = abi::register_counts(pieces);
        let cursors = [0, 1].map(|file| {
            let ((cursor, step, end), count) = (FILES[file], counts[file] as i64);
            let cursor = code.offset(list, cursor);
            let used = code.load(ir::Type::I32, cursor, CURSOR);
            let after = code.apply_int(Opcode::Add, used, step * count);
            let has_room = code.icmp_int(IntPredicate::Ule, after, end);
            fits = code.apply(Opcode::And, &[fits, has_room]);
            (cursor, used, after)
        });
        let mut next = cursors.map(|(cursor, used, after)| {
            let kept = code.select(fits, after, used);
            code.store(cursor, kept, CURSOR);
            let offset = code.cast(Opcode::ZExt, used, ir::Type::I64);
            code.push(Node::index(saved, offset, 1), ir::Type::PTR)
        });
        let slot = self.assemble(ty, pieces, |code, (piece, offset)| {
            let file = abi::register_file(piece);
            let on_stack = code.offset(stacked, offset as i64);
            let source = code.select(fits, next[file], on_stack);
            next[file] = code.offset(next[file], FILES[file].1);
            code.load(piece, source, WORD)
        })?;
        Ok((slot, fits))
    }
}
