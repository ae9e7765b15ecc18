//! What the phis of a loop that are no counters do: reduce, choose, or pass a value on to the next iteration.

use Opcode::*;
use hardie_ir::{Flags, FloatPredicate, Opcode, Type};

use crate::vectorize::graph::{Graph, Term};
use crate::vectorize::reduce::Operation;

/// How many terms the search from a phi's next value back to the phi visits.
const MAX_STEPS: u32 = 128;

/// The next value of a phi is the phi, combined with each of these terms. The flag says that one is subtracted.
pub struct Reduction {
    pub operation: Operation,
    pub terms: Vec<(Term, bool)>,
}

struct Search<'a> {
    graph: &'a mut Graph,
    phi: Term,
    operation: Option<Operation>,
    steps: u32,
}

impl Graph {
    fn depends_on(&self, term: Term, phi: Term) -> bool {
        self[term].carried & self[phi].carried != 0
    }

    pub(super) fn reduction(&mut self, phi: Term, next: Term) -> Option<Reduction> {
        let mut search = Search { graph: self, phi, operation: None, steps: 0 };
        let terms = search.terms(next)?;
        Some(Reduction { operation: search.operation?, terms })
    }

    /// If `next` is either `phi` or one other term: when it is that term, and the term.
    pub(super) fn choice(&mut self, phi: Term, next: Term) -> Option<[Term; 2]> {
        let [condition, yes, no] =
            self.split::<3>(next, Select).filter(|&[condition, ..]| !self.depends_on(condition, phi))?;
        let (chosen, rest) = if self.depends_on(yes, phi) { (no, yes) } else { (yes, no) };
        (!self.depends_on(chosen, phi)).then_some(())?;
        let otherwise = match rest == phi {
            true => self.int(Type::I1, 0),
            false => self.choice(phi, rest).filter(|&[_, same]| same == chosen)?[0],
        };
        let surely = self.int(Type::I1, 1);
        let arms = if chosen == yes { [surely, otherwise] } else { [otherwise, surely] };
        Some([self.apply(Select, &[condition, arms[0], arms[1]]), chosen])
    }
}

impl Search<'_> {
    fn terms(&mut self, term: Term) -> Option<Vec<(Term, bool)>> {
        if term == self.phi {
            return Some(Vec::new());
        }
        self.steps += 1;
        let (mut node, operands) = (self.graph.node(term)?, self.graph[term].operands.clone());
        (self.steps <= MAX_STEPS && self.graph.bits(term) >= self.graph.bits(self.phi)).then_some(())?;
        self.graph.location = self.graph[term].location;
        let is_carried = |operand: Term| self.graph.depends_on(operand, self.phi);
        let (chain, mut other) = match (node.opcode, &operands[..]) {
            (Trunc | ZExt | SExt, &[inner]) => return self.terms(inner),
            (Select, &[condition, yes, no]) if is_carried(condition) => {
                (node.opcode, node.flags) = self.float_extreme(term)?;
                if is_carried(yes) { (yes, no) } else { (no, yes) }
            }
            (Select, &[condition, yes, no]) => return self.conditional(condition, [yes, no]),
            (FMulAdd, &[left, right, sum]) => {
                node.opcode = FAdd;
                (sum, self.graph.product(left, right))
            }
            (_, &[left, right]) if is_carried(left) => (left, right),
            (opcode, &[left, right]) if opcode.commutes() || matches!(opcode, MinNum | MaxNum) => (right, left),
            _ => return None,
        };
        let is_subtracted = node.opcode == Sub;
        match node.opcode {
            Sub => node.opcode = Add,
            FSub => (node.opcode, other) = (FAdd, self.graph.apply(FNeg, &[other])),
            _ => {}
        }
        let operation = Operation::of(&node).filter(|&own| *self.operation.get_or_insert(own) == own)?;
        (!self.graph.depends_on(other, self.phi)).then_some(())?;
        if self.graph[term].ty != self.graph[self.phi].ty {
            other = self.in_own_type(operation.opcode, chain, other)?;
        }
        let mut terms = self.terms(chain)?;
        terms.push((other, is_subtracted));
        Some(terms)
    }

    /// C combines a narrow variable with `other` in a wider type.
    fn in_own_type(&mut self, opcode: Opcode, chain: Term, other: Term) -> Option<Term> {
        let bits = self.graph.bits(self.phi);
        if matches!(opcode, UMin | UMax | SMin | SMax) {
            let signed = matches!(opcode, SMin | SMax);
            [chain, other].iter().all(|&side| self.graph.size(side, signed) <= bits).then_some(())?;
        }
        Some(self.graph.resize(other, bits, ZExt))
    }

    /// A select between two floats by their compare, where neither NaN nor the sign of zero matters.
    fn float_extreme(&self, select: Term) -> Option<(Opcode, Flags)> {
        use FloatPredicate::*;
        let [condition, yes, no] = self.graph.split(select, Select)?;
        let (compared, test) = (self.graph.split::<2>(condition, FCmp)?, self.graph.node(condition)?);
        let predicate = match compared {
            _ if compared == [yes, no] => test.float_predicate(),
            _ => (compared == [no, yes]).then(|| test.float_predicate().swapped())?,
        };
        let needed = Flags::NO_NANS | Flags::NO_SIGNED_ZEROS;
        (test.flags | self.graph.node(select)?.flags).contains(needed).then_some(())?;
        match predicate {
            Olt | Ole | Ult | Ule => Some((MinNum, needed)),
            Ogt | Oge | Ugt | Uge => Some((MaxNum, needed)),
            _ => None,
        }
    }

    /// What only one arm adds is added under the condition.
    fn conditional(&mut self, condition: Term, arms: [Term; 2]) -> Option<Vec<(Term, bool)>> {
        let (yes, no) = (self.terms(arms[0])?, self.terms(arms[1])?);
        let (ty, shared) =
            (self.graph[self.phi].ty, yes.iter().zip(&no).take_while(|(own, other)| own == other).count());
        let identity = self.graph.int(ty, self.operation?.identity(ty).into());
        let mut terms = yes[..shared].to_vec();
        for (own, holds) in [(&yes, true), (&no, false)] {
            for &(term, is_subtracted) in &own[shared..] {
                let arms = if holds { [term, identity] } else { [identity, term] };
                terms.push((self.graph.apply(Select, &[condition, arms[0], arms[1]]), is_subtracted));
            }
        }
        Some(terms)
    }
}
