//! From instructions to expressions.

use hardie_ir::{Block, Flags, Function, IdVec, KnownBits, Loop, Opcode, Type, Value, mask};
use smallvec::SmallVec;

use super::algebra::numeric;
use super::{Affine, Evolution, Expr, Form};

/// How many levels of operands, conditions and counts one question may pass.
pub(super) const MAX_DEPTH: u32 = 40;
/// The largest expression that a value gets.
const MAX_SIZE: u32 = 32;
/// How many additions may be looked at on the way from a phi's next value back to the phi.
const MAX_LINKS: u32 = 24;

/// A value in its own width, or extended to 64 bits.
#[derive(Clone, Copy, PartialEq, Eq)]
enum View {
    Plain,
    Signed,
    Unsigned,
}

impl View {
    /// The flag under which arithmetic commutes with it.
    fn flag(self) -> Flags {
        [Flags::empty(), Flags::NSW, Flags::NUW][self as usize]
    }
}

#[derive(Default)]
pub(super) struct Views {
    /// For each value, its position in `known` plus one.
    positions: IdVec<Value, u32>,
    known: Vec<[Option<Expr>; 3]>,
    /// The values that have been given a view, in order.
    pub trail: Vec<Value>,
}

impl Views {
    fn get(&self, value: Value, view: View) -> Option<Expr> {
        self.known[self.positions.get(value.0 as usize)?.checked_sub(1)? as usize][view as usize]
    }

    fn set(&mut self, function: &Function, value: Value, view: View, expr: Expr) {
        if value.0 as usize >= self.positions.len() {
            self.positions.resize(function.value_count(), 0);
        }
        if self.positions[value] == 0 {
            self.known.push([None; 3]);
            self.positions[value] = self.known.len() as u32;
        }
        self.known[self.positions[value] as usize - 1][view as usize] = Some(expr);
        self.trail.push(value);
    }

    pub fn forget(&mut self, value: Value) {
        self.known[self.positions[value] as usize - 1] = [None; 3];
    }
}

/// What an iteration adds to a phi.
struct Increment {
    /// Values with their factors.
    addends: SmallVec<[(Value, i64); 2]>,
    constant: i64,
    /// The flags that all the additions have.
    flags: Flags,
}

impl Increment {
    fn find(function: &Function, phi: Value, value: Value, fuel: &mut u32) -> Option<Self> {
        if value == phi {
            return Some(Self { addends: SmallVec::new(), constant: 0, flags: Flags::all() });
        }
        *fuel = fuel.checked_sub(1)?;
        let node = function.node(value);
        let mut through = |index: usize| Self::find(function, phi, node.operands()[index], fuel);
        let (mut increment, addend) = match node.opcode {
            Opcode::Offset => (through(0)?, None),
            Opcode::Index => (through(0)?, Some((1, node.immediate().into()))),
            Opcode::Sub => (through(0)?, Some((1, -1))),
            Opcode::Or if node.flags.contains(Flags::DISJOINT) => (through(0)?, Some((1, 1))),
            Opcode::Add => match through(0) {
                Some(increment) => (increment, Some((1, 1))),
                None => (through(1)?, Some((0, 1))),
            },
            _ => return None,
        };
        match addend {
            Some((index, factor)) => increment.addends.push((node.operands()[index], factor)),
            None => increment.constant = increment.constant.wrapping_add(node.displacement()),
        }
        increment.flags &= wrap_flags(function, value);
        Some(increment)
    }
}

/// `NSW` and `NUW`, as far as an addition keeps them. An address that stays in its object does not wrap either way round.
fn wrap_flags(function: &Function, value: Value) -> Flags {
    let flags = function.flags(value);
    match function.opcode(value) {
        Opcode::Or if flags.contains(Flags::DISJOINT) => Flags::NSW | Flags::NUW,
        Opcode::Offset | Opcode::Index if flags.intersects(Flags::INBOUNDS | Flags::NSW) => Flags::INBOUNDS,
        Opcode::Add | Opcode::Sub | Opcode::Mul | Opcode::Shl | Opcode::Trunc => flags,
        _ => Flags::empty(),
    }
}

impl Evolution<'_> {
    /// An expression that equals `value` unless that is poison. Its type must be one that evolution
    /// [describes](Self::describes).
    pub fn of(&mut self, function: &Function, value: Value) -> Expr {
        self.view(function, value, View::Plain)
    }

    /// The same for the extension of `value` to 64 bits. An address becomes an integer.
    pub fn of_extended(&mut self, function: &Function, value: Value, signed: bool) -> Expr {
        let expr = self.view(function, value, if signed { View::Signed } else { View::Unsigned });
        self.integer(expr)
    }

    /// `value`, of any type, as a linear function of the loop's iteration.
    pub fn affine_of(&mut self, function: &Function, value: Value, of: Loop) -> Option<Affine> {
        let expr = Self::describes(function.ty(value)).then(|| self.of(function, value))?;
        self.affine(expr, of)
    }

    /// The value that `expr` is, if it is just an opaque one.
    pub fn as_value(&self, expr: Expr) -> Option<Value> {
        if let Form::Value(value) = *self.form(expr)? { Some(value) } else { None }
    }

    /// The global whose address `expr` is.
    pub fn as_global(&self, expr: Expr) -> Option<hardie_ir::Global> {
        if let Form::Global(global) = *self.form(expr)? { Some(global) } else { None }
    }

    /// Whether flags promise that `value`, which is affine with a constant step, moves by the signed meaning of that step
    /// and never passes from one end of the signed or unsigned numbers to the other, until it is poison for the first time.
    pub fn never_wraps(&mut self, function: &Function, mut value: Value, of: Loop, signed: bool) -> bool {
        let is_address = function.ty(value) == Type::PTR;
        let wanted =
            [Flags::NUW, Flags::NSW, Flags::INBOUNDS, Flags::all()][usize::from(signed) + 2 * usize::from(is_address)];
        for _ in 0..MAX_LINKS {
            if let Some((own, _, next)) = self.header_phi(function, value) {
                let increment = Increment::find(function, value, next, &mut { MAX_LINKS });
                // The sum of several addends could itself wrap, and then have the wrong sign.
                let is_small = |&(addend, factor): &(Value, i64)| {
                    let limit =
                        if function.ty(addend).bits() < 32 { 1 << (function.ty(addend).bits() / 4) } else { 1 << 24 };
                    let number = function.as_signed(addend).filter(|&number| wanted != Flags::NUW || number >= 0);
                    number.is_some_and(|number| number.unsigned_abs().saturating_mul(factor.unsigned_abs()) < limit)
                };
                return own == of
                    && increment.is_some_and(|increment| {
                        increment.flags.contains(wanted)
                            && increment.addends.iter().all(is_small)
                            && (increment.addends.len() < 2 || function.ty(value).bits() >= 8)
                    });
            }
            let is_shifted = match function.opcode(value) {
                Opcode::Offset => true,
                Opcode::Add | Opcode::Sub | Opcode::Index => {
                    !self.nest.defines(function, of, function.operand(value, 1))
                }
                _ => false,
            };
            if !is_shifted || !wrap_flags(function, value).contains(wanted) {
                return false;
            }
            value = function.operand(value, 0);
        }
        false
    }

    fn view(&mut self, function: &Function, value: Value, view: View) -> Expr {
        let ty = function.ty(value);
        let view = if ty.bits() == 64 { View::Plain } else { view };
        if let Some(bits) = function.as_bits(value).filter(|_| ty != Type::PTR) {
            let constant = Expr::int(ty, bits as i64);
            return if view == View::Plain { constant } else { self.extend_opaquely(constant, view == View::Signed) };
        }
        if let Some(known) = self.views.get(value, view) {
            return known;
        }
        if self.depth >= MAX_DEPTH {
            return self.opaque(function, value, view);
        }
        self.depth += 1;
        let mut expr = self.translate(function, value, view);
        if expr.is_none() && view != View::Plain {
            expr = Some(self.extend_value(function, value, view == View::Signed));
        }
        self.depth -= 1;
        let expr =
            expr.filter(|&expr| self.size(expr) <= MAX_SIZE).unwrap_or_else(|| self.opaque(function, value, view));
        self.views.set(function, value, view, expr);
        expr
    }

    fn opaque(&mut self, function: &Function, value: Value, view: View) -> Expr {
        let home = function.block_of(value).some().unwrap_or(Block::ENTRY);
        let plain = self.intern_at(Form::Value(value), function.ty(value), home);
        if view == View::Plain { plain } else { self.extend_opaquely(plain, view == View::Signed) }
    }

    /// Extends a value whose own flags do not help.
    fn extend_value(&mut self, function: &Function, value: Value, signed: bool) -> Expr {
        let plain = self.of(function, value);
        let block = function.block_of(value).some().unwrap_or(Block::ENTRY);
        self.extend(function, plain, signed, block)
    }

    fn translate(&mut self, function: &Function, value: Value, view: View) -> Option<Expr> {
        use Opcode::*;
        let (node, ty) = (function.node(value), function.ty(value));
        if node.opcode == Phi {
            return self.translate_phi(function, value, view);
        }
        if node.has_list() || !node.operands().iter().all(|&operand| Self::describes(function.ty(operand))) {
            return None;
        }
        let commutes = wrap_flags(function, value).contains(view.flag());
        let own = if view == View::Plain { ty } else { Type::I64 };
        let constant = node.operands().get(1).and_then(|&operand| function.as_bits(operand));
        let amount = constant.filter(|&amount| amount < ty.bits().into());
        let operand = |evolution: &mut Self, index: usize| evolution.view(function, node.operands()[index], view);
        Some(match node.opcode {
            Global => self.intern(Form::Global(node.global()), ty).plus(node.displacement()),
            Offset => operand(self, 0).plus(node.displacement()),
            Index | Add | Sub | Or if commutes && (node.opcode != Or || node.flags.contains(Flags::DISJOINT)) => {
                let factor = if node.opcode == Index { node.immediate().into() } else { 1 };
                let (left, right) = (operand(self, 0), operand(self, 1));
                self.add_scaled(left, right, if node.opcode == Sub { -1 } else { factor })
            }
            Mul if commutes => {
                let (left, right) = (operand(self, 0), operand(self, 1));
                (self.size(left) * self.size(right) <= MAX_SIZE).then(|| self.multiply(left, right))?
            }
            Shl if commutes => {
                let (factor, left) = (1u64 << amount?, operand(self, 0));
                self.scale(left, factor as i64)
            }
            Xor if constant == Some(mask(ty.bits())) && view != View::Unsigned => {
                let left = operand(self, 0);
                self.scale(left, -1).plus(-1)
            }
            LShr | UDiv if view != View::Signed => {
                let divisor = if node.opcode == LShr { 1 << amount? } else { constant.filter(|&bits| bits != 0)? };
                let left = operand(self, 0);
                self.divide(left, Expr::int(own, divisor as i64))
            }
            And if view != View::Signed => self.translate_mask(function, node.operands()[0], constant?, view)?,
            UMin | UMax | SMin | SMax if view == View::Plain => {
                let (left, right) = (operand(self, 0), operand(self, 1));
                self.extreme(node.opcode, left, right)
            }
            PtrToInt => self.of_extended(function, node.operands()[0], false),
            Trunc if commutes => {
                let wide = operand(self, 0);
                self.truncate(wide, own)
            }
            ZExt | SExt if node.opcode == ZExt || view != View::Unsigned => {
                let signed = node.opcode == SExt || node.flags.contains(Flags::NON_NEGATIVE);
                let wide = self.of_extended(function, node.operands()[0], signed);
                self.truncate(wide, own)
            }
            _ => return None,
        })
    }

    /// A mask that only clears low bits rounds down to a multiple.
    fn translate_mask(&mut self, function: &Function, value: Value, kept: u64, view: View) -> Option<Expr> {
        let cleared = kept.trailing_zeros();
        if kept == 0 || cleared == 0 {
            return None;
        }
        let unit = 1u64 << cleared;
        if kept | (unit - 1) | KnownBits::of(function, value).zeros != mask(function.ty(value).bits()) {
            return None;
        }
        let whole = self.view(function, value, view);
        let quotient = self.divide(whole, Expr::int(whole.ty, unit as i64));
        Some(self.scale(quotient, unit as i64))
    }

    /// The loop that a phi heads, with its first and its next value.
    fn header_phi(&self, function: &Function, phi: Value) -> Option<(Loop, Value, Value)> {
        let (block, loops) = (function.block_of(phi), &self.nest.loops);
        if function.opcode(phi) != Opcode::Phi || !self.nest.knows(block) {
            return None;
        }
        let of = self.nest.outline(loops.innermost(block)?).filter(|outline| outline.header == block)?.of;
        let &[first, second] = function.predecessors(block) else { return None };
        let is_inside = |source| self.nest.knows(source) && loops.contains(of, source);
        let entry = usize::from(is_inside(first.block));
        (is_inside(first.block) != is_inside(second.block))
            .then(|| (of, function.operand(phi, entry), function.operand(phi, 1 - entry)))
    }

    fn translate_phi(&mut self, function: &Function, phi: Value, view: View) -> Option<Expr> {
        let (of, initial, next) = self.header_phi(function, phi)?;
        // What leads back to the phi sees it as opaque, and so as changing in the loop.
        let itself = self.opaque(function, phi, view);
        self.views.set(function, phi, view, itself);
        let Some(increment) = Increment::find(function, phi, next, &mut { MAX_LINKS }) else {
            return self.translate_follower(function, of, initial, next, view);
        };
        if !increment.flags.contains(view.flag()) {
            return None;
        }
        let mut step = Expr::int(numeric(itself.ty), increment.constant);
        for (addend, factor) in increment.addends {
            let addend = self.view(function, addend, view);
            step = self.add_scaled(step, addend, factor);
        }
        let Affine { start: rate, step: growth } = self.affine(step, of)?;
        let start = self.view(function, initial, view);
        if !self.is_invariant(start, of) {
            return None;
        }
        let linear = self.recurrence(Affine { start, step: rate }, of);
        if growth.as_bits() == Some(0) {
            return Some(linear);
        }
        let triangle = self.intern(Form::Triangle(of), growth.ty);
        let quadratic = self.multiply(growth, triangle);
        Some(self.add(linear, quadratic))
    }

    /// A phi that is one iteration behind another counter.
    fn translate_follower(
        &mut self,
        function: &Function,
        of: Loop,
        initial: Value,
        next: Value,
        view: View,
    ) -> Option<Expr> {
        let leader = if matches!(function.opcode(next), Opcode::Add | Opcode::Offset) {
            function.operand(next, 0)
        } else {
            next
        };
        self.header_phi(function, leader).filter(|&(own, ..)| own == of)?;
        let ahead = self.view(function, next, view);
        let Affine { start: second, step } = self.affine(ahead, of)?;
        let start = self.view(function, initial, view);
        (self.add(start, step) == second).then(|| self.recurrence(Affine { start, step }, of))
    }
}
