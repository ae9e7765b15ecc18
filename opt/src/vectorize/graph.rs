//! What one lane computes, as a graph of pure terms. Both vectorizers build one, improve it, and widen it.
//!
//! Equal terms exist once, and a term's operands have lower numbers. Rewriting adds terms and removes none: only what the
//! roots reach counts. Integer terms have no flags, so they are poison no more often than what they stand for.

use std::ops::Index;

use Opcode::*;
use hardie_ir::{
    Flags, Function, IdVec, Idiom, IntPredicate, KnownBits, Location, Node, Opcode, Shape, Type, Value, VectorUnit,
    define_id, mask,
};
use hashbrown::HashMap;
use smallvec::SmallVec;

use super::range::Range;

define_id! {
    /// A node of the graph.
    Term, "term"
}

pub type Terms = SmallVec<[Term; 4]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Constant(u64),
    /// The same scalar in every lane.
    Uniform(Value),
    /// For each field, what lies so many bytes into the lane's record in a stream. An operand is a mask.
    Load(usize, SmallVec<[i32; 4]>),
    /// The one place of a stream that stands still.
    UniformLoad(usize),
    /// One of the loop's counters, truncated.
    Counter(usize),
    /// What the iteration before left in one of the loop's other phis.
    Carried(usize),
    /// Its operands are its fields.
    Record,
    /// The fields of its second operand whose bits are set, and the others of its first.
    Blend(u64),
    /// The node's own operands are blank.
    Apply(Node),
    Idiom(Idiom),
}

#[derive(Clone, Debug)]
pub struct TermData {
    pub form: Form,
    pub operands: Terms,
    /// A scalar, or a vector if each lane has several fields.
    pub ty: Type,
    pub range: Range,
    /// Whether lanes may differ.
    pub varies: bool,
    /// A bit for each `Carried` term that it depends on.
    pub carried: u64,
    pub location: Location,
}

pub struct Graph {
    pub unit: VectorUnit,
    terms: IdVec<Term, TermData>,
    known: HashMap<(Form, Terms, Type), Term>,
    /// For each stream, the bytes of a record if whole records are loaded, and else 0.
    pub record_sizes: Vec<u32>,
    /// The source location of new terms.
    pub location: Location,
}

impl Index<Term> for Graph {
    type Output = TermData;

    fn index(&self, term: Term) -> &TermData {
        &self.terms[term]
    }
}

/// Questions.
impl Graph {
    pub fn new(unit: VectorUnit) -> Self {
        Self {
            unit,
            terms: IdVec::default(),
            known: HashMap::new(),
            record_sizes: Vec::new(),
            location: Location::NONE,
        }
    }

    pub fn table<T: Clone>(&self, entry: T) -> IdVec<Term, T> {
        IdVec::filled(self.terms.len(), entry)
    }

    /// What `roots` reach, operands first.
    pub fn live(&self, roots: impl IntoIterator<Item = Term>) -> Vec<Term> {
        let mut is_live = self.table(false);
        roots.into_iter().for_each(|root| is_live[root] = true);
        for (term, data) in self.terms.entries().rev() {
            if is_live[term] {
                data.operands.iter().for_each(|&operand| is_live[operand] = true);
            }
        }
        self.terms.ids().filter(|&term| is_live[term]).collect()
    }

    pub fn bits(&self, term: Term) -> u32 {
        self[term].ty.element().bits()
    }

    pub fn node(&self, term: Term) -> Option<Node> {
        if let Form::Apply(node) = self[term].form { Some(node) } else { None }
    }

    pub fn opcode(&self, term: Term) -> Option<Opcode> {
        self.node(term).map(|node| node.opcode)
    }

    /// The operands of `term`, if it applies `opcode`.
    pub fn split<const N: usize>(&self, term: Term, opcode: Opcode) -> Option<[Term; N]> {
        self[term].operands[..].try_into().ok().filter(|_| self.opcode(term) == Some(opcode))
    }

    pub fn as_bits(&self, term: Term) -> Option<u64> {
        if let Form::Constant(bits) = self[term].form { Some(bits) } else { None }
    }

    /// The signed or unsigned numbers that an integer can be.
    pub fn numbers(&self, term: Term, signed: bool) -> Range {
        self[term].range.read(self.bits(term), signed)
    }

    /// How many bits hold an integer, as a signed or an unsigned number.
    pub fn size(&self, term: Term, signed: bool) -> u32 {
        self[term].range.size(self.bits(term), signed)
    }

    /// What `term` extends, and how.
    pub fn extended(&self, term: Term) -> Option<(Term, Opcode)> {
        let opcode = self.opcode(term).filter(|opcode| matches!(opcode, ZExt | SExt))?;
        Some((self[term].operands[0], opcode))
    }

    /// Whether a scalar instruction can be a term.
    pub fn takes(unit: VectorUnit, function: &Function, instruction: Value) -> bool {
        let node = function.node(instruction);
        let is_lane_wise = match node.opcode {
            // Nothing that may trap, since it may come to run for lanes that skipped it.
            UDiv | SDiv | URem | SRem => function.as_signed(node.operands()[1]).is_some_and(|divisor| divisor > 1),
            ICmp | FCmp | Select | Freeze | UnaryMath | Offset | Index => true,
            opcode => matches!(opcode.shape(), Shape::Int(_) | Shape::Float(_) | Shape::Cast),
        };
        let has_lanes = |&value: &Value| function.ty(value) == Type::I1 || unit.has_lanes(function.ty(value));
        is_lane_wise && node.operands().iter().chain([&instruction]).all(has_lanes)
    }
}

/// Making terms.
impl Graph {
    /// The term just as it is given.
    pub fn push(&mut self, form: Form, operands: &[Term], ty: Type) -> Term {
        let key = (form, Terms::from_slice(operands), ty);
        if let Some(&known) = self.known.get(&key) {
            return known;
        }
        let (form, bits) = (key.0.clone(), ty.element().bits());
        let range = self.range_of(&form, operands, bits).filter(|_| ty.element().is_int());
        let is_scalar = matches!(form, Form::Constant(_) | Form::Uniform(_) | Form::UniformLoad(_) | Form::Apply(_));
        let is_alike = is_scalar || matches!(form, Form::Record | Form::Blend(_));
        let own = if let Form::Carried(index) = form { 1 << index } else { 0 };
        let term = self.terms.add(TermData {
            range: range.map_or(Range::all(bits, false), |range| range.tightest(bits)),
            varies: !is_alike || operands.iter().any(|&operand| self[operand].varies),
            carried: operands.iter().fold(own, |all, &operand| all | self[operand].carried),
            location: self.location,
            operands: Terms::from_slice(operands),
            form,
            ty,
        });
        self.known.insert(key, term);
        term
    }

    fn range_of(&self, form: &Form, operands: &[Term], bits: u32) -> Option<Range> {
        let either = |terms: &[Term]| terms.iter().map(|&term| self[term].range).reduce(Range::union);
        let opcode = match form {
            &Form::Constant(number) => return Some(Range::exactly(number.into())),
            Form::Record | Form::Blend(_) => return either(operands),
            Form::Apply(node) => node.opcode,
            _ => return None,
        };
        match (opcode, operands) {
            (Select, [_, arms @ ..]) => either(arms),
            (ZExt | SExt, &[source]) => Some(self.numbers(source, opcode == SExt)),
            (Trunc, &[source]) => Some(self[source].range),
            (Ctpop | Ctlz | Cttz, _) => Some(Range { low: 0, high: bits.into() }),
            (Abs, &[source]) => {
                let Range { low, high } = self.numbers(source, true);
                Some(Range { low: 0, high: high.max(-low) })
            }
            (Mul, &[left, right]) if left == right && self.size(left, true) <= 32 => {
                let Range { low, high } = self.numbers(left, true);
                Some(Range { low: 0, high: high.max(-low).pow(2) })
            }
            (_, &[left, right]) => Range::of_binary(opcode, [self[left].range, self[right].range], bits),
            _ => None,
        }
    }

    /// Notes that `term` also lies in `range`.
    pub fn refine(&mut self, term: Term, range: Range) {
        self.terms[term].range = self[term].range.tighter(range.tightest(self.bits(term)));
    }

    pub fn int(&mut self, ty: Type, number: i128) -> Term {
        self.push(Form::Constant(number as u64 & mask(ty.element().bits())), &[], ty)
    }

    /// A scalar that all lanes share.
    pub fn uniform(&mut self, function: &Function, value: Value) -> Term {
        let ty = function.ty(value);
        if let Some(bits) = function.as_bits(value) {
            return self.push(Form::Constant(bits), &[], ty);
        }
        let term = self.push(Form::Uniform(value), &[], ty);
        match function.opcode(value) {
            SExt => self.refine(term, Range::all(function.ty(function.operand(value, 0)).bits(), true)),
            _ => self.refine(term, Range { low: 0, high: KnownBits::of(function, value).max(ty.bits()).into() }),
        }
        term
    }

    /// The form of an instruction that the graph [takes](Self::takes).
    pub fn form_of(function: &Function, instruction: Value) -> Form {
        let mut node = function.node(instruction);
        let is_float = node.opcode.allowed_flags() == Flags::FAST;
        node.operands_mut().fill(Value::NONE);
        Form::Apply(node.with_flags(if is_float { node.flags } else { Flags::empty() }))
    }

    /// The term, or something simpler.
    pub fn fold(&mut self, form: Form, operands: &[Term], ty: Type) -> Term {
        let Form::Apply(node) = form else { return self.push(form, operands, ty) };
        let simpler = match (node.opcode, operands) {
            (ZExt | SExt, &[source]) => self.fold_extension(node.opcode, source, ty),
            (Trunc, &[source]) => self.fold_truncation(source, ty),
            (Select, &[condition, yes, no]) => self.fold_select(condition, yes, no),
            (Add | Sub | Or | Shl | LShr | AShr, &[left, right]) if self.as_bits(right) == Some(0) => Some(left),
            (Shl, &[left, right])
                if let (Some(number), Some(count @ ..64)) = (self.as_bits(left), self.as_bits(right)) =>
            {
                Some(self.int(ty, (number << count).into()))
            }
            (And, &[left, right]) => {
                let kept = self.as_bits(right).map(u64::trailing_ones);
                kept.is_some_and(|kept| kept >= self.size(left, false)).then_some(left)
            }
            _ => None,
        };
        simpler.unwrap_or_else(|| self.push(form, operands, ty))
    }

    /// An operation whose result has the type of its last operand.
    pub fn apply(&mut self, opcode: Opcode, operands: &[Term]) -> Term {
        let node = Node::new(opcode, &[Value::NONE; 3][..operands.len()]);
        self.fold(Form::Apply(node), operands, self[operands[operands.len() - 1]].ty)
    }

    pub fn apply_int(&mut self, opcode: Opcode, left: Term, right: impl Into<i128>) -> Term {
        let right = self.int(self[left].ty, right.into());
        self.apply(opcode, &[left, right])
    }

    pub fn compare(&mut self, predicate: IntPredicate, left: Term, right: Term) -> Term {
        let node = Node::icmp(predicate, Value::NONE, Value::NONE);
        self.push(Form::Apply(node), &[left, right], self[left].ty.with_element(Type::I1))
    }

    /// Brings an integer to `bits` bits by `Trunc`, by `extension`, or by nothing.
    pub fn resize(&mut self, term: Term, bits: u32, extension: Opcode) -> Term {
        let opcode = match self.bits(term).cmp(&bits) {
            std::cmp::Ordering::Less => extension,
            std::cmp::Ordering::Equal => return term,
            std::cmp::Ordering::Greater => Trunc,
        };
        self.fold(Form::Apply(Node::new(opcode, &[Value::NONE])), &[term], self[term].ty.with_element(Type::int(bits)))
    }

    fn fold_extension(&mut self, opcode: Opcode, source: Term, ty: Type) -> Option<Term> {
        let (from, to, signed) = (self.bits(source), ty.element().bits(), opcode == SExt);
        if self.as_bits(source).is_some() {
            return Some(self.int(ty, self.numbers(source, signed).low));
        } else if signed && self.size(source, false) < from {
            return Some(self.resize(source, to, ZExt));
        }
        match (self.extended(source), self.split(source, Trunc)) {
            (Some((inner, own)), _) if own == opcode || own == ZExt => Some(self.resize(inner, to, own)),
            (_, Some([wide])) if self.size(wide, signed) <= from => Some(self.resize(wide, to, opcode)),
            (_, Some([wide])) if self.bits(wide) >= to && from > 1 => {
                let wide = self.resize(wide, to, opcode);
                Some(self.field(wide, 0, from, opcode))
            }
            _ => None,
        }
    }

    /// The extension of `size` bits of `whole` from bit `start` on.
    pub fn field(&mut self, whole: Term, start: u32, size: u32, extension: Opcode) -> Term {
        let bits = self.bits(whole);
        if extension == SExt {
            let raised = self.apply_int(Shl, whole, bits - start - size);
            return self.apply_int(AShr, raised, bits - size);
        }
        let lowered = self.apply_int(LShr, whole, start);
        self.apply_int(And, lowered, mask(size))
    }

    fn fold_truncation(&mut self, source: Term, ty: Type) -> Option<Term> {
        if let Some(bits) = self.as_bits(source) {
            return Some(self.int(ty, bits.into()));
        }
        let (inner, extension) = self.extended(source).or_else(|| Some((self.split::<1>(source, Trunc)?[0], ZExt)))?;
        Some(self.resize(inner, ty.element().bits(), extension))
    }

    fn fold_select(&mut self, condition: Term, yes: Term, no: Term) -> Option<Term> {
        let under = |arm: Term, side: usize| match self.split::<3>(arm, Select) {
            Some(inner) if inner[0] == condition => inner[side],
            _ => arm,
        };
        if let Some(truth) = self.as_bits(condition) {
            return Some(if truth != 0 { yes } else { no });
        } else if let Some([inverse, one]) = self.split(condition, Xor)
            && self.as_bits(one) == Some(1)
        {
            return Some(self.apply(Select, &[inverse, no, yes]));
        } else if (under(yes, 1), under(no, 2)) != (yes, no) {
            return Some(self.apply(Select, &[condition, under(yes, 1), under(no, 2)]));
        }
        match (self.bits(yes), self.as_bits(yes), self.as_bits(no)) {
            _ if yes == no => Some(yes),
            (1, Some(1), Some(0)) => Some(condition),
            (1, Some(0), Some(1)) => Some(self.apply_int(Xor, condition, 1)),
            _ => None,
        }
    }
}
