//! Expressions that give the value of a variable, and how one is made for a value that is no longer computed.

use gimli::{DwOp, constants as dwarf};

use super::Source;
use crate::{Block, Function, Global, IdVec, IntPredicate, Node, Opcode, Type, Value, define_id};

define_id! {
    /// An expression over values. [`Term::NONE`] is unknown.
    Term, "term"
}

/// How many removed instructions deep a value is computed again.
const DEEPEST_SALVAGE: u32 = 4;

/// One node of an expression. Operations are on 64 bits, and the bits above the width of a value may be anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TermData {
    /// Not known.
    Lost,
    /// A value of the function. It is no use, so it keeps nothing alive.
    Value(Value),
    /// These bits.
    Bits(u64),
    /// The address of a global, plus an offset.
    Global(Global, i64),
    /// What memory holds at an address.
    Memory(Term),
    /// This many low bits, sign-extended or else zero-extended.
    Extend(Term, u8, bool),
    /// A binary operation of DWARF.
    Apply(DwOp, Term, Term),
    /// Two ways to the same value, of which either may be there. Only machine code has these.
    Either(Term, Term),
}

/// The nodes of a function's expressions.
pub type Terms = IdVec<Term, TermData>;

impl TermData {
    /// The same over other operands. It is lost if one of them is none.
    pub fn map(self, mut map: impl FnMut(Term) -> Term) -> TermData {
        let mapped = match self {
            Self::Memory(address) => map(address).some().map(Self::Memory),
            Self::Extend(term, bits, signed) => map(term).some().map(|term| Self::Extend(term, bits, signed)),
            Self::Apply(operation, left, right) => {
                map(left).some().and_then(|left| Some(Self::Apply(operation, left, map(right).some()?)))
            }
            Self::Either(first, second) => Some(Self::Either(map(first), map(second))),
            leaf => Some(leaf),
        };
        mapped.unwrap_or(Self::Lost)
    }
}

impl Terms {
    /// Whoever follows operands stops at this depth, and takes what lies deeper as lost.
    pub const DEEPEST: u32 = 10;

    /// The node of `term`, which may be none.
    #[inline]
    pub fn data(&self, term: Term) -> TermData {
        self.get(term.0 as usize).copied().unwrap_or(TermData::Lost)
    }

    /// Adds a node, unless it is lost.
    #[inline]
    pub fn known(&mut self, data: TermData) -> Term {
        if data == TermData::Lost { Term::NONE } else { self.add(data) }
    }

    /// `term` combined with a constant.
    pub fn apply_bits(&mut self, operation: DwOp, term: Term, bits: u64) -> Term {
        let is_identity = match operation {
            dwarf::DW_OP_plus | dwarf::DW_OP_shr => bits == 0,
            dwarf::DW_OP_mul | dwarf::DW_OP_div => bits == 1,
            _ => false,
        };
        if term == Term::NONE || is_identity {
            return term;
        }
        let right = self.add(TermData::Bits(bits));
        self.add(TermData::Apply(operation, term, right))
    }

    /// `term` without the constants that are added to it, and their sum.
    pub fn split_offset(&self, term: Term) -> (TermData, i64) {
        let (mut base, mut offset) = (self.data(term), 0i64);
        for _ in 0..Self::DEEPEST {
            let TermData::Apply(dwarf::DW_OP_plus, left, right) = base else { break };
            let TermData::Bits(bits) = self.data(right) else { break };
            (base, offset) = (self.data(left), offset.wrapping_add(bits as i64));
        }
        (base, offset)
    }
}

/// A phi that goes from `start` by `step` in each iteration of its loop.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Counter {
    pub phi: Value,
    pub start: Value,
    pub step: i64,
}

/// A counter that has been removed, and another of its loop that tells how many iterations have run.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Recount {
    pub gone: Counter,
    pub basis: Counter,
}

/// Makes terms for the values of a function.
pub(super) struct Salvager<'a, F> {
    pub function: &'a Function,
    pub terms: &'a mut Terms,
    /// The term that named the value.
    pub term: Term,
    /// Whether a value that is there is also computed from its operands, in case only those can be found.
    pub doubles: bool,
    /// Sorted by the counters that are gone.
    pub recounts: &'a [Recount],
    /// The leaf for a value that is still there, or `None` to have it computed from its operands.
    pub leaf: F,
}

impl<F: FnMut(Value) -> Option<TermData>> Salvager<'_, F> {
    #[inline]
    pub fn value(&mut self, value: Value) -> TermData {
        let Some(successor) = self.function.successor_of(value, self.term) else { return TermData::Lost };
        let opcode = self.function.opcode(successor);
        let is_own_leaf = !self.doubles && !opcode.is_constant() && !matches!(opcode, Opcode::Removed | Opcode::Offset);
        is_own_leaf.then(|| (self.leaf)(successor)).flatten().unwrap_or_else(|| self.expand(successor, DEEPEST_SALVAGE))
    }

    fn expand(&mut self, value: Value, depth: u32) -> TermData {
        let function = self.function;
        let Some(value) = function.successor_of(value, self.term) else { return TermData::Lost };
        let node = function.last_node(value);
        match node.opcode {
            Opcode::Const => TermData::Bits(node.bits()),
            Opcode::Global => TermData::Global(node.global(), node.displacement()),
            Opcode::Zero if !function.ty(value).is_aggregate() && function.ty(value).bits() <= 64 => TermData::Bits(0),
            opcode if opcode.is_constant() => TermData::Lost,
            Opcode::Phi if let Ok(found) = self.recounts.binary_search_by_key(&value, |own| own.gone.phi) => {
                self.recount(self.recounts[found], depth).unwrap_or(TermData::Lost)
            }
            opcode => {
                // A place in a slot is best known as such, whether or not it is computed.
                let is_in_slot = opcode == Opcode::Offset
                    && function.opcode(function.address_root(value, DEEPEST_SALVAGE).0) == Opcode::Slot;
                let leaf = if function.is_gone(value) || (is_in_slot && depth > 0) { None } else { (self.leaf)(value) };
                let is_cheap =
                    matches!(opcode, Opcode::Offset | Opcode::ZExt | Opcode::SExt | Opcode::Add | Opcode::Index);
                let is_wanted = leaf.is_none() || (self.doubles && is_cheap && depth + 2 > DEEPEST_SALVAGE);
                let depth = depth.checked_sub(1).filter(|_| is_wanted);
                match (leaf, depth.and_then(|depth| self.recompute(node, function.ty(value), depth))) {
                    (Some(leaf), Some(other)) => TermData::Either(self.terms.add(leaf), self.terms.known(other)),
                    (leaf, other) => leaf.or(other).unwrap_or(TermData::Lost),
                }
            }
        }
    }

    fn recount(&mut self, Recount { gone, basis }: Recount, depth: u32) -> Option<TermData> {
        let depth = depth.checked_sub(1)?;
        let mut travelled = self.operand(basis.phi, None, depth)?;
        if !self.function.is_zero(self.function.resolve(basis.start)) {
            let start = self.operand(basis.start, None, depth)?;
            travelled = self.terms.add(TermData::Apply(dwarf::DW_OP_minus, travelled, start));
        }
        let iterations = self.terms.apply_bits(dwarf::DW_OP_div, travelled, basis.step as u64);
        let moved = self.terms.apply_bits(dwarf::DW_OP_mul, iterations, gone.step as u64);
        Some(TermData::Apply(dwarf::DW_OP_plus, moved, self.operand(gone.start, None, depth)?))
    }

    fn recompute(&mut self, node: Node, ty: Type, depth: u32) -> Option<TermData> {
        let fits = |ty: Type| !ty.is_aggregate() && ty.bits() <= 64;
        let operands = if node.has_list() { &[] } else { node.operands() };
        let source = self.function.ty(*operands.first()?);
        if !fits(ty) || !fits(source) || ((ty.is_vector() || source.is_vector()) && node.opcode != Opcode::Bitcast) {
            return None;
        }
        let data = match node.opcode {
            Opcode::Trunc | Opcode::PtrToInt | Opcode::IntToPtr | Opcode::Freeze | Opcode::Expect => {
                self.expand(operands[0], depth)
            }
            Opcode::Bitcast if source.element() != Type::I1 && ty.element() != Type::I1 => {
                self.expand(operands[0], depth)
            }
            Opcode::ZExt | Opcode::SExt => TermData::Extend(
                self.operand(operands[0], None, depth)?,
                source.bits() as u8,
                node.opcode == Opcode::SExt,
            ),
            Opcode::Offset => {
                let base = self.operand(operands[0], None, depth)?;
                TermData::Apply(dwarf::DW_OP_plus, base, self.terms.add(TermData::Bits(node.bits())))
            }
            Opcode::Index => {
                let (base, index) = (self.operand(operands[0], None, depth)?, self.operand(operands[1], None, depth)?);
                let scaled = self.terms.apply_bits(dwarf::DW_OP_mul, index, node.immediate().into());
                TermData::Apply(dwarf::DW_OP_plus, base, scaled)
            }
            _ => {
                let (operation, signed) = operation_of(&node, source.bits())?;
                let left = self.operand(operands[0], signed, depth)?;
                TermData::Apply(operation, left, self.operand(operands[1], signed, depth)?)
            }
        };
        // A debugger shows a whole byte of a truth value.
        let is_clean = ty != Type::I1 || node.opcode == Opcode::ICmp;
        Some(if is_clean { data } else { TermData::Extend(self.terms.known(data).some()?, 1, false) })
    }

    /// `signed` says how it must be extended, if its upper bits matter.
    fn operand(&mut self, value: Value, signed: Option<bool>, depth: u32) -> Option<Term> {
        let (data, bits) = (self.expand(value, depth), self.function.ty(value).bits());
        let term = self.terms.known(data).some()?;
        Some(match signed {
            Some(signed) if bits < 64 => self.terms.add(TermData::Extend(term, bits as u8, signed)),
            _ => term,
        })
    }
}

/// DWARF's operation for `node`, and how operands of `bits` bits must be extended for it. Its division and its compares
/// are signed.
fn operation_of(node: &Node, bits: u32) -> Option<(DwOp, Option<bool>)> {
    Some(match node.opcode {
        Opcode::Add => (dwarf::DW_OP_plus, None),
        Opcode::Sub => (dwarf::DW_OP_minus, None),
        Opcode::Mul => (dwarf::DW_OP_mul, None),
        Opcode::And | Opcode::PtrMask => (dwarf::DW_OP_and, None),
        Opcode::Or => (dwarf::DW_OP_or, None),
        Opcode::Xor => (dwarf::DW_OP_xor, None),
        Opcode::Shl => (dwarf::DW_OP_shl, Some(false)),
        Opcode::LShr => (dwarf::DW_OP_shr, Some(false)),
        Opcode::AShr => (dwarf::DW_OP_shra, Some(true)),
        Opcode::SDiv => (dwarf::DW_OP_div, Some(true)),
        Opcode::UDiv if bits < 64 => (dwarf::DW_OP_div, Some(false)),
        Opcode::URem if bits < 64 => (dwarf::DW_OP_mod, Some(false)),
        Opcode::ICmp => {
            let predicate = node.int_predicate();
            let operation = match predicate.unsigned() {
                IntPredicate::Eq => dwarf::DW_OP_eq,
                IntPredicate::Ne => dwarf::DW_OP_ne,
                _ if bits == 64 && !predicate.is_signed() => return None,
                IntPredicate::Ugt => dwarf::DW_OP_gt,
                IntPredicate::Uge => dwarf::DW_OP_ge,
                IntPredicate::Ult => dwarf::DW_OP_lt,
                _ => dwarf::DW_OP_le,
            };
            (operation, Some(predicate.is_signed()))
        }
        _ => return None,
    })
}

impl Function {
    /// What stands for `value` now, unless it has been forgotten or legalization has changed its layout.
    #[inline]
    fn successor_of(&self, original: Value, term: Term) -> Option<Value> {
        let mut value = original;
        while self.source.forgotten.get(value.0 as usize).is_none_or(|&count| term.0 >= count) {
            if self.opcode(value) != Opcode::Forward {
                let (old, new) = (self.ty(original), self.ty(value));
                return (old == new || (old.is_int() && new.is_int() && old.bits() < new.bits())).then_some(value);
            }
            value = self.stored(value).words[0];
        }
        None
    }

    /// The address that `address` is derived from within `steps`, and its distance from that if it is constant. Removed
    /// instructions count too.
    pub(super) fn address_root(&self, mut address: Value, steps: u32) -> (Value, Option<i64>) {
        let mut offset = Some(0i64);
        for _ in 0..steps {
            let node = self.last_node(address);
            offset = match node.opcode {
                Opcode::Offset => offset.map(|offset| offset.wrapping_add(node.displacement())),
                Opcode::Index => None,
                _ => break,
            };
            address = self.resolve(node.operands()[0]);
        }
        (address, offset)
    }

    /// Says that the source may go on past `block` without its instructions having run, or with copies having run later,
    /// so that the variables which hold their values lose them.
    fn forget_values(&mut self, block: Block) {
        let count = self.source.terms.len();
        if count > 0 && std::mem::replace(&mut self.source.last_forgotten, (block, count)) != (block, count) {
            let data = &self.blocks[block];
            let values = data.phis.iter().chain(&data.body).copied().chain(data.terminator.some());
            self.source.forget(values.filter(|&value| self.values[value].node.opcode != Opcode::Forward), count);
        }
    }

    /// Notes that an edge into `block` is about to lead elsewhere.
    pub(crate) fn note_bypass(&mut self, block: Block) {
        if !self.source.region_entries.contains(&block) {
            self.forget_values(block);
        }
    }

    /// Notes that `old` is about to be replaced. A slot that shares another's memory no longer holds only its own variable.
    #[inline]
    pub(crate) fn note_replacement(&mut self, old: Value) {
        if self.source.is_present() && self.opcode(old) == Opcode::Slot {
            self.source.forget([old].into_iter(), self.source.terms.len());
        }
    }

    /// Whether [`Self::settle_terms`] must run before chains of replacements are shortened.
    pub(crate) fn has_forgotten_values(&self) -> bool {
        !self.source.forgotten.is_empty()
    }

    /// Brings the terms up to date, so that they name only values which are still there.
    pub fn settle_terms(&mut self) {
        self.settle_with(&[]);
    }

    /// Has the variables that hold removed counters computed from others.
    pub fn recount(&mut self, mut recounts: Vec<Recount>) {
        if !recounts.is_empty() {
            recounts.sort_unstable_by_key(|recount| recount.gone.phi);
            self.settle_with(&recounts);
        }
    }

    fn settle_with(&mut self, recounts: &[Recount]) {
        let mut terms = std::mem::take(&mut self.source.terms);
        for term in terms.ids() {
            if let TermData::Value(value) = terms[term] {
                let leaf = |value| Some(TermData::Value(value));
                terms[term] =
                    Salvager { function: self, terms: &mut terms, term, doubles: false, recounts, leaf }.value(value);
            }
        }
        self.source.terms = terms;
        self.source.forgotten.clear();
        (self.source.last_forgotten.0, self.source.region_entries) = (Block::NONE, [Block::NONE; 3]);
    }
}

impl Source {
    /// Makes the first `count` terms lose `values`.
    pub(super) fn forget(&mut self, values: impl Iterator<Item = Value>, count: usize) {
        for index in values.map(|value| value.0 as usize) {
            self.forgotten.resize(self.forgotten.len().max(index + 1), 0);
            self.forgotten[index] = count as u32;
        }
    }
}
