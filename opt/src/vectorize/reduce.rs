//! Reductions: one associative operation over all lanes.
//!
//! The order of the lanes does not matter, so a narrow term is not extended lane by lane. Neighbours are summed as it
//! widens, which the target may do along with a product or a distance.

use Opcode::*;
use hardie_ir::{Builder, Flags, Idiom, Node, Opcode, Type, Value, mask};

use super::graph::{Form, Graph, Term};
use super::range::Range;
use super::widen::Widener;

/// An associative and commutative operation on a scalar type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    pub opcode: Opcode,
    pub flags: Flags,
}

impl Operation {
    /// One on integers.
    pub fn plain(opcode: Opcode) -> Self {
        Self { opcode, flags: Flags::empty() }
    }

    /// The operation that `node` is, if its flags let it be done in any order.
    pub fn of(node: &Node) -> Option<Self> {
        let flags = match node.opcode {
            Add | Mul | And | Or | Xor | UMin | UMax | SMin | SMax => Flags::empty(),
            FAdd | FMul if node.flags.contains(Flags::REASSOCIATE) => Flags::REASSOCIATE,
            MinNum | MaxNum => node.flags & (Flags::NO_NANS | Flags::NO_SIGNED_ZEROS),
            _ => return None,
        };
        Some(Self { opcode: node.opcode, flags })
    }

    /// The bits of the `lane` that changes nothing.
    pub fn identity(self, lane: Type) -> u64 {
        let float = |number: f64| if lane == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits() };
        let ones = mask(lane.bits());
        match self.opcode {
            Mul => 1,
            And | UMin => ones,
            SMin => ones >> 1,
            SMax | FAdd => ones ^ ones >> 1,
            FMul => float(1.0),
            MinNum | MaxNum if !self.flags.contains(Flags::NO_NANS) => ones >> 1,
            MinNum => float(f64::INFINITY),
            MaxNum => float(f64::NEG_INFINITY),
            _ => 0,
        }
    }

    pub fn apply(self, code: &mut Builder, left: Value, right: Value) -> Value {
        code.push(Node::new(self.opcode, &[left, right]).with_flags(self.flags), code.ty(left))
    }

    /// Combines the two halves of `vector` until it has at most `lanes` lanes.
    pub fn shorten(self, code: &mut Builder, mut vector: Value, lanes: u32) -> Value {
        while code.ty(vector).lanes() > lanes {
            let half = code.ty(vector).lanes() / 2;
            let halves = [code.pick(vector, 0..half), code.pick(vector, half..2 * half)];
            vector = self.apply(code, halves[0], halves[1]);
        }
        vector
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    Lanes(Term),
    /// Unsigned lanes, of which each pair is summed in one of twice the width.
    Pairs(Term),
    Idiom(Idiom, [Term; 2]),
    /// Floats to multiply and add in one step.
    Product([Term; 2]),
}

/// How vectors of partial results lead to a scalar. Parts with the same finish and type can share such a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finish {
    pub operation: Operation,
    /// How lanes become wider ones.
    extension: Opcode,
    is_subtracted: bool,
}

/// What one term gives to a reduction.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    source: Source,
    /// The lanes of the partial results.
    lane: Type,
    pub finish: Finish,
}

impl Part {
    /// `term` has the type of the result, and is narrowed. A subtracted term belongs to a sum of integers.
    pub fn new(graph: &mut Graph, operation: Operation, term: Term, is_subtracted: bool) -> Self {
        let lane = graph[term].ty.element();
        let finish = Finish { operation, extension: ZExt, is_subtracted };
        let whole = Self { source: Source::Lanes(term), lane, finish };
        let (narrow, extension) = graph.extended(term).unwrap_or((term, SExt));
        let narrowly = |source, lane, opcode, extension| {
            let operation = Operation { opcode, ..operation };
            Self { source, lane, finish: Finish { operation, extension, is_subtracted } }
        };
        let inner = graph[narrow].ty.element();
        match operation.opcode {
            _ if inner == Type::I1 && operation.opcode != Add && lane == Type::I1 => {
                let ones = graph.resize(narrow, graph.mask_bits(narrow), SExt);
                narrowly(Source::Lanes(ones), graph[ones].ty.element(), operation.opcode, SExt)
            }
            FAdd if let Some(factors) = graph.split(term, FMul).filter(|_| graph.may_contract(term)) => {
                Self { source: Source::Product(factors), ..whole }
            }
            Add => whole.sum(graph, narrow, extension).unwrap_or(whole),
            _ if narrow == term || inner == Type::I1 => whole,
            SMin if extension == ZExt => narrowly(Source::Lanes(narrow), inner, UMin, ZExt),
            SMax if extension == ZExt => narrowly(Source::Lanes(narrow), inner, UMax, ZExt),
            Mul => whole,
            opcode => narrowly(Source::Lanes(narrow), inner, opcode, extension),
        }
    }

    /// The same part of a sum of extensions of `narrow`, with less work.
    fn sum(mut self, graph: &mut Graph, narrow: Term, extension: Opcode) -> Option<Self> {
        let (bits, total, ty) = (graph.bits(narrow), self.lane.bits(), graph[narrow].ty);
        if bits == 1 {
            let width = graph.mask_bits(narrow).min(total);
            let ones = graph.resize(narrow, width, if width == total { SExt } else { ZExt });
            self.finish.is_subtracted ^= (extension == SExt) != (width == total);
            return if width == total {
                Some(Self { source: Source::Lanes(ones), ..self })
            } else {
                self.sum(graph, ones, ZExt)
            };
        }
        let numbers = graph.numbers(narrow, extension == SExt);
        let factors = match (&graph[narrow].form, &graph[narrow].operands[..]) {
            (Form::Idiom(Idiom::Distance), &[left, right]) if bits == 8 && total > 8 && numbers.low >= 0 => {
                return Some(Self {
                    source: Source::Idiom(Idiom::SumDistances, [left, right]),
                    lane: Type::I64,
                    ..self
                });
            }
            _ if bits == 8 && total > 8 && numbers.low >= 0 => {
                let source = Source::Idiom(Idiom::SumDistances, [narrow, graph.int(ty, 0)]);
                return Some(Self { source, lane: Type::I64, ..self });
            }
            _ if total < 32 => return None,
            (Form::Idiom(Idiom::ShortProduct), &[left, right]) if graph.come_narrow(&[left, right]) => [left, right],
            (Form::Apply(node), &[left, right]) if node.opcode == Mul && bits == 16 => {
                let product = Range::of_binary(Mul, [left, right].map(|side| graph.numbers(side, true)), 64)?;
                let is_exact = product.is_within(Range::all(16, extension == SExt));
                if is_exact { [left, right] } else { return self.by_pairs(narrow, bits, extension) }
            }
            _ if bits <= 16 && numbers.is_within(Range::all(16, true)) => {
                [graph.resize(narrow, 16, extension), graph.int(ty, 1)]
            }
            _ => return self.by_pairs(narrow, bits, extension),
        };
        let pairs = Range { low: 2 * numbers.low, high: 2 * numbers.high };
        let signed = pairs.is_within(Range::all(32, true));
        (total == 32 || signed || pairs.is_within(Range::all(32, false))).then_some(())?;
        self.finish.extension = if signed { SExt } else { ZExt };
        let factors = factors.map(|factor| graph.resize(factor, 16, ZExt));
        Some(Self { source: Source::Idiom(Idiom::SumProducts, factors), ..self })
    }

    fn by_pairs(self, narrow: Term, bits: u32, extension: Opcode) -> Option<Self> {
        (extension == ZExt && bits < self.lane.bits()).then_some(Self { source: Source::Pairs(narrow), ..self })
    }

    /// The terms that it reads.
    pub fn terms(&self) -> [Term; 2] {
        match self.source {
            Source::Lanes(term) | Source::Pairs(term) => [term; 2],
            Source::Idiom(_, terms) | Source::Product(terms) => terms,
        }
    }

    /// Combines the lanes at hand with the partial results that `earlier` gives for a type, if it gives any.
    pub fn accumulate(
        &self,
        widener: &mut Widener,
        earlier: impl FnOnce(&mut Widener, Type) -> Option<Value>,
    ) -> Value {
        let (operands, unit) = (self.terms().map(|term| widener.vector(term)), widener.graph.unit);
        let (code, operation) = (&mut widener.code, self.finish.operation);
        let ty = code.ty(operands[0]);
        let mut own = match self.source {
            Source::Lanes(_) => operands[0],
            Source::Idiom(idiom, _) => unit.idiom(code, idiom, operands),
            Source::Pairs(_) => {
                let bits = ty.element().bits();
                let both = code.cast(Bitcast, operands[0], Type::int(2 * bits).vector(ty.lanes() / 2));
                let halves = [code.apply_int(And, both, mask(bits) as i64), code.apply_int(LShr, both, bits.into())];
                code.apply(Add, &halves)
            }
            Source::Product(_) => {
                let (node, operands) = match earlier(widener, ty) {
                    Some(sum) => (FMulAdd, &[operands[0], operands[1], sum][..]),
                    None => (FMul, &operands[..]),
                };
                return widener.code.push(Node::new(node, operands).with_flags(operation.flags), ty);
            }
        };
        if self.lane.is_int() {
            own = code.resize(own, code.ty(own).with_element(self.lane), self.finish.extension);
            own = operation.shorten(code, own, unit.register_bits(self.lane) / self.lane.bits());
        }
        let ty = code.ty(own);
        earlier(widener, ty).map_or(own, |sum| operation.apply(&mut widener.code, sum, own))
    }
}

impl Finish {
    /// Combines all lanes of `partial` with the scalar `start`, if there is one, to a `ty` by `outer`.
    pub fn apply(self, code: &mut Builder, partial: Value, outer: Operation, start: Option<Value>, ty: Type) -> Value {
        let single = self.operation.shorten(code, partial, 1);
        let scalar = code.extract(single, 0);
        let scalar = code.resize(scalar, ty, self.extension);
        if self.is_subtracted {
            let start = start.unwrap_or_else(|| code.zero(ty));
            return code.apply(Sub, &[start, scalar]);
        }
        start.map_or(scalar, |start| outer.apply(code, start, scalar))
    }
}

impl Graph {
    /// The width of the lanes in which a condition is held.
    fn mask_bits(&self, mut condition: Term) -> u32 {
        while self.bits(condition) == 1 {
            let Some(&operand) = self[condition].operands.iter().find(|&&operand| self[operand].varies) else {
                return 8;
            };
            condition = operand;
        }
        self.bits(condition)
    }

    /// Whether `terms` can be had in 16 bits without packing them.
    fn come_narrow(&self, terms: &[Term]) -> bool {
        terms.iter().all(|&term| !self[term].varies || self.extended(term).is_some())
    }

    /// A product of floats that may be fused with the addition that takes it.
    pub fn product(&mut self, left: Term, right: Term) -> Term {
        let node = Node::new(FMul, &[Value::NONE; 2]).with_flags(Flags::CONTRACT);
        self.push(Form::Apply(node), &[left, right], self[left].ty)
    }

    fn may_contract(&self, product: Term) -> bool {
        self.node(product).is_some_and(|node| node.flags.contains(Flags::CONTRACT))
    }
}
