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

use std::ops::Range;

use hardie_ir::{Block, Global, Id, IdVec, IntPredicate, Loop, Opcode, Type, Value, define_id, mask, sign_extend};
use hashbrown::HashTable;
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

/// An atom with its coefficient.
type Term = (Core, u64);
type Terms = SmallVec<[Term; 4]>;

/// A run of `Evolution::listed`, by ascending atom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct List(u32, u32);

impl List {
    fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    /// An address has one atom that is a pointer, with coefficient 1.
    Sum(List),
    Value(Value),
    Global(Global),
    /// How often the loop has gone round since it was entered, truncated.
    Iteration(Loop),
    /// The sum of all earlier iteration numbers: `k·(k - 1) / 2`.
    Triangle(Loop),
    /// Two or more atoms that are not products, each with coefficient 1.
    Product(List),
    /// `Trunc`, `ZExt`, `SExt`, `PtrToInt`, `Freeze`, `Ctlz` or `Ctpop`.
    Unary(Opcode, Expr),
    /// `UDiv`, `UMin`, `UMax`, `SMin` or `SMax`. A divisor of zero counts as one.
    Binary(Opcode, Expr, Expr),
}

struct CoreData {
    form: Form,
    ty: Type,
    hash: u64,
    /// Those of a sum, or else just itself.
    terms: List,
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
    listed: Vec<Term>,
    interned: HashTable<Core>,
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
            listed: Vec::with_capacity(4 * USUAL_CORES),
            interned: HashTable::with_capacity(USUAL_CORES),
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
        let parts = |list: List, each: u32| self.list(list).iter().map(|&(atom, _)| of(atom) + each).sum::<u32>();
        let own = match self.cores[core].form {
            Form::Value(_) | Form::Global(_) | Form::Iteration(_) | Form::Triangle(_) => 0,
            Form::Sum(terms) => parts(terms, 1).max(2) - 1,
            Form::Product(factors) => parts(factors, 2) - 2,
            Form::Unary(opcode, operand) => {
                self.cost(operand)
                    + match opcode {
                        Opcode::Ctlz | Opcode::Ctpop => 8,
                        _ => u32::from(matches!(opcode, Opcode::SExt | Opcode::ZExt)),
                    }
            }
            Form::Binary(Opcode::UDiv, left, right) => {
                self.cost(left) + right.as_bits().map_or(20, |divisor| if divisor.is_power_of_two() { 1 } else { 6 })
            }
            Form::Binary(_, left, right) => self.cost(left) + self.cost(right) + 3,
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

    fn list(&self, list: List) -> &[Term] {
        &self.listed[list.range()]
    }

    /// The list of a sum or a product must be the last one, and goes if the form is known already.
    fn intern(&mut self, form: Form, ty: Type) -> Expr {
        self.intern_at(form, ty, Block::ENTRY)
    }

    /// `home` is that of an opaque value.
    #[inline]
    fn intern_at(&mut self, form: Form, ty: Type, home: Block) -> Expr {
        let hash = self.hash(form, ty);
        let is_same = |&other: &Core| {
            self.cores[other].ty == ty
                && match (self.cores[other].form, form) {
                    (Form::Sum(old), Form::Sum(new)) | (Form::Product(old), Form::Product(new)) => {
                        self.list(old) == self.list(new)
                    }
                    (old, new) => old == new,
                }
        };
        let Some(&core) = self.interned.find(hash, is_same) else { return self.add_core(form, ty, hash, home) };
        if let Form::Sum(list) | Form::Product(list) = form {
            self.listed.truncate(list.range().start);
        }
        Expr { core, ty, offset: 0 }
    }

    #[inline]
    fn hash(&self, form: Form, ty: Type) -> u64 {
        let mix = |hash: u64, word: u64| (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let with = |hash: u64, expr: Expr| mix(hash, expr.offset.rotate_left(32) ^ u64::from(expr.core.0));
        let seed = u64::from(ty.bits());
        let hash = match form {
            Form::Sum(list) | Form::Product(list) => {
                self.list(list).iter().fold(seed, |hash, &(core, offset)| with(hash, Expr { core, ty, offset }))
            }
            Form::Value(Value(number)) | Form::Global(Global(number)) => mix(seed, number.into()),
            Form::Iteration(of) | Form::Triangle(of) => mix(!seed, of.0.into()),
            Form::Unary(opcode, operand) => with(seed << 8 | opcode as u64, operand),
            Form::Binary(opcode, left, right) => with(with(seed << 8 | opcode as u64, left), right),
        };
        hash ^ hash >> 32
    }

    fn add_core(&mut self, form: Form, ty: Type, hash: u64, mut home: Block) -> Expr {
        let mut size = 1u32;
        let mut add_part = |part: Core| {
            let Some(part) = self.cores.get(part.index()) else { return };
            size = size.saturating_add(part.size);
            home = std::cmp::max_by_key(home, part.home, |&home| self.block_depth(home));
        };
        match form {
            Form::Sum(list) | Form::Product(list) => self.list(list).iter().for_each(|&(atom, _)| add_part(atom)),
            Form::Unary(_, operand) => add_part(operand.core),
            Form::Binary(_, left, right) => [left.core, right.core].into_iter().for_each(add_part),
            Form::Iteration(of) | Form::Triangle(of) => home = self.nest.loops.header(of),
            Form::Value(_) | Form::Global(_) => {}
        }
        let core = Core::new(self.cores.len());
        let terms = if let Form::Sum(terms) = form { terms } else { self.add_list([(core, 1)]) };
        self.cores.push(CoreData { form, ty, hash, terms, home, size, region: None });
        self.interned.insert_unique(hash, core, |&other| self.cores[other].hash);
        Expr { core, ty, offset: 0 }
    }

    fn add_list(&mut self, terms: impl IntoIterator<Item = Term>) -> List {
        let start = self.listed.len();
        self.listed.extend(terms);
        List(start as u32, self.listed.len() as u32)
    }
}
