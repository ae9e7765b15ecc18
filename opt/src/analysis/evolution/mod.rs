//! Scalar evolution: integers and addresses as polynomials in the iteration numbers of the loops around them.
//!
//! ```text
//! for (int i = 0; i < n; i++) a[2 * i + 1]     the address is   a + 4 + 8·k,   and k goes up to sext(n) - 1
//! ```
//!
//! An [`Expr`] is a constant plus a sum of atoms with constant coefficients, in wrapping arithmetic of at most 64 bits.
//! An atom is an opaque value, the iteration number of a loop, or a product, extension, quotient, minimum or maximum.
//! Expressions are interned in a normal form, so `==` is a useful test, and a recurrence `{start, +, step}` is simply
//! `start + step·k`: see [`Evolution::affine`].
//!
//! **What an answer means.** [`Evolution::of`] gives an expression that equals the value *whenever the value is not
//! poison*. That is how wrap flags are used: `sext (add nsw a, b)` is `sext a + sext b`. So a value may be replaced by
//! the [expansion](Expander) of its expression, but not by another value that has the same one. And an expansion that is
//! moved to where the value was never computed may be poison: freeze it before branching on it.
//!
//! **Staleness.** Everything is computed on demand and remembered. Adding instructions and replacing values by equal ones
//! is harmless. Changes to the graph are not followed, so ask and expand for all loops first, and edit the graph after.
//!
//! Expressions have a limited size, and every search a limited depth. Past those, a value is opaque.

mod algebra;
mod bits;
mod count;
mod expand;
mod range;
#[cfg(test)]
mod tests;
mod values;

use hardie_ir::{Block, Global, IdVec, IntPredicate, Loop, Opcode, Type, Value, define_id, mask, sign_extend};
use hashbrown::HashMap;
use smallvec::SmallVec;

pub use self::expand::Expander;
pub use super::nest::{Nest, Outline};
use super::region::Region;

/// Few functions need more, and growing the tables would hash them all again.
const USUAL_CORES: usize = 56;

define_id! {
    /// An atom, or a sum of atoms without a constant.
    Core, "core"
}

/// An integer of at most 64 bits, or an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    /// `NONE` in a constant.
    core: Core,
    ty: Type,
    offset: u64,
}

impl Expr {
    /// The integer `number`, truncated to `ty`.
    pub fn int(ty: Type, number: i64) -> Self {
        Self { core: Core::NONE, ty, offset: number as u64 & mask(ty.bits()) }
    }

    /// An integer type, or `ptr`.
    pub fn ty(self) -> Type {
        self.ty
    }

    /// The constant, zero-extended.
    pub fn as_bits(self) -> Option<u64> {
        (self.core == Core::NONE).then_some(self.offset)
    }

    /// The constant, sign-extended.
    pub fn as_signed(self) -> Option<i64> {
        self.as_bits().map(|_| self.offset())
    }

    /// This plus a constant.
    pub fn plus(self, number: i64) -> Self {
        Self { offset: self.offset.wrapping_add(number as u64) & mask(self.ty.bits()), ..self }
    }

    /// Its constant term.
    pub fn offset(self) -> i64 {
        sign_extend(self.offset, self.ty.bits())
    }

    /// All but its constant term.
    pub fn without_offset(self) -> Self {
        Self { offset: 0, ..self }
    }

    /// `other - self`, if that is a constant.
    pub fn distance_to(self, other: Expr) -> Option<i64> {
        (self.without_offset() == other.without_offset()).then(|| other.plus(self.offset().wrapping_neg()).offset())
    }
}

/// `start + step·k` in iteration `k` of a loop, from 0. Neither part changes in that loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Affine {
    /// An integer or an address.
    pub start: Expr,
    /// An integer of the same width; in bytes for an address. It is zero for what is invariant.
    pub step: Expr,
}

/// `left predicate right`, between integers of one type. As an assumption, it can be tested before the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the summary names the fields")]
pub struct Relation {
    pub predicate: IntPredicate,
    pub left: Expr,
    pub right: Expr,
}

/// Atoms with their coefficients, by ascending number. An address has one atom that is a pointer, with coefficient 1.
type Terms = SmallVec<[(Core, u64); 4]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Form {
    Sum(Terms),
    Value(Value),
    Global(Global),
    /// How often the loop has gone round since it was entered, truncated.
    Iteration(Loop),
    /// The sum of all earlier iteration numbers: `k·(k - 1) / 2`.
    Triangle(Loop),
    /// Two or more atoms that are not products, by ascending number.
    Product(SmallVec<[Core; 4]>),
    /// `Trunc`, `ZExt`, `SExt`, `PtrToInt`, `Freeze`, `Ctlz` or `Ctpop`.
    Unary(Opcode, Expr),
    /// `UDiv`, `UMin`, `UMax`, `SMin` or `SMax`. A divisor of zero counts as one.
    Binary(Opcode, Expr, Expr),
}

struct CoreData {
    form: Form,
    ty: Type,
    /// The deepest block that defines a part of it, or heads a loop in which it counts.
    home: Block,
    /// Its nodes, as a tree.
    size: u32,
    /// For an opaque value, what its known bits allow.
    region: Option<Region>,
}

/// The evolution of one function's values.
pub struct Evolution<'a> {
    /// The loops that it speaks of.
    pub nest: &'a Nest,
    cores: IdVec<Core, CoreData>,
    interned: HashMap<(Form, Type), Core>,
    views: values::Views,
    counts: IdVec<Loop, count::Progress>,
    /// How deep the present question has led.
    depth: u32,
}

impl<'a> Evolution<'a> {
    /// Computes nothing yet.
    pub fn new(nest: &'a Nest) -> Self {
        Self {
            nest,
            cores: Vec::with_capacity(USUAL_CORES).into(),
            interned: HashMap::with_capacity(USUAL_CORES),
            views: values::Views::default(),
            counts: nest.loops.all().map(|_| count::Progress::Unasked).collect(),
            depth: 0,
        }
    }

    /// Whether values of this type have expressions.
    pub fn describes(ty: Type) -> bool {
        ty == Type::PTR || (ty.is_int() && ty.bits() <= 64)
    }

    /// Whether `expr` can be computed before the loop.
    pub fn is_invariant(&self, expr: Expr, of: Loop) -> bool {
        expr.core == Core::NONE || self.is_invariant_core(expr.core, of)
    }

    /// How many parts `expr` has: 0 for a constant, 1 for a value that is at hand.
    pub fn size(&self, expr: Expr) -> u32 {
        expr.core.some().map_or(0, |core| self.cores[core].size)
    }

    /// Roughly how many cycles its expansion takes.
    pub fn cost(&self, expr: Expr) -> u32 {
        let Some(core) = expr.core.some() else { return 0 };
        let of = |core: Core| self.cost(self.whole(core));
        let own = match &self.cores[core].form {
            Form::Value(_) | Form::Global(_) | Form::Iteration(_) | Form::Triangle(_) => 0,
            Form::Sum(terms) => terms.iter().map(|&(atom, _)| of(atom) + 1).sum::<u32>().max(2) - 1,
            Form::Product(factors) => factors.iter().map(|&factor| of(factor) + 2).sum::<u32>() - 2,
            &Form::Unary(opcode, operand) => {
                self.cost(operand)
                    + match opcode {
                        Opcode::Ctlz | Opcode::Ctpop => 8,
                        _ => u32::from(matches!(opcode, Opcode::SExt | Opcode::ZExt)),
                    }
            }
            &Form::Binary(Opcode::UDiv, left, right) => {
                self.cost(left) + right.as_bits().map_or(20, |divisor| if divisor.is_power_of_two() { 1 } else { 6 })
            }
            &Form::Binary(_, left, right) => self.cost(left) + self.cost(right) + 3,
        };
        own + u32::from(expr.offset != 0)
    }

    fn is_invariant_core(&self, core: Core, of: Loop) -> bool {
        let (home, header) = (self.cores[core].home, self.nest.loops.header(of));
        home != header && self.nest.knows(home) && self.nest.dominators.dominates(home, header)
    }

    fn block_depth(&self, block: Block) -> u32 {
        if self.nest.knows(block) { self.nest.dominators.depth(block) } else { u32::MAX }
    }

    fn home(&self, expr: Expr) -> Block {
        expr.core.some().map_or(Block::ENTRY, |core| self.cores[core].home)
    }

    fn whole(&self, core: Core) -> Expr {
        Expr { core, ty: self.cores[core].ty, offset: 0 }
    }

    /// The form of an expression that has no constant term.
    fn form(&self, expr: Expr) -> Option<&Form> {
        expr.core.some().filter(|_| expr.offset == 0).map(|core| &self.cores[core].form)
    }

    fn intern(&mut self, form: Form, ty: Type) -> Expr {
        let parts: SmallVec<[Core; 4]> = match &form {
            Form::Sum(terms) => terms.iter().map(|&(atom, _)| atom).collect(),
            Form::Product(factors) => factors.clone(),
            Form::Unary(_, operand) => operand.core.some().into_iter().collect(),
            Form::Binary(_, left, right) => left.core.some().into_iter().chain(right.core.some()).collect(),
            &Form::Iteration(of) | &Form::Triangle(of) => {
                return self.intern_at(form, ty, self.nest.loops.header(of), 1);
            }
            Form::Value(_) | Form::Global(_) => SmallVec::new(),
        };
        let home = parts.iter().map(|&part| self.cores[part].home).max_by_key(|&home| self.block_depth(home));
        let size = parts.iter().fold(1u32, |size, &part| size.saturating_add(self.cores[part].size));
        self.intern_at(form, ty, home.unwrap_or(Block::ENTRY), size)
    }

    fn intern_at(&mut self, form: Form, ty: Type, home: Block, size: u32) -> Expr {
        let add =
            |(form, _): &(Form, Type)| self.cores.add(CoreData { form: form.clone(), ty, home, size, region: None });
        Expr { core: *self.interned.entry((form, ty)).or_insert_with_key(add), ty, offset: 0 }
    }
}
