//! Joins terms that do the same to different data into one term, whose lanes have a field for each.
//!
//! In a loop, this treats `x += dx; y += dy; z += dz` as one addition on whole records, which then need not be taken apart.
//! In straight-line code it is all that there is to do.

use Opcode::*;
use hardie_ir::{Opcode, Type};
use hashbrown::HashMap;

use super::graph::{Form, Graph, Term, Terms};

/// The most bundles that are tried for one root.
const MAX_BUNDLES: usize = 96;
/// How many levels of operands decide which ones belong together.
const LOOKAHEAD: u32 = 2;

/// What differs between the two vectorizers.
pub trait Leaves {
    /// Whether one load gives these places of a stream.
    fn can_load(&self, graph: &Graph, stream: usize, offsets: &[i32], size: u32) -> bool;
    /// A term for `members` that does not look into them, if that is allowed.
    fn gather(&mut self, graph: &mut Graph, members: &[Term]) -> Option<Term>;
}

struct Bundler<'a> {
    graph: &'a mut Graph,
    leaves: &'a mut dyn Leaves,
    done: HashMap<Terms, Option<Term>>,
}

impl Graph {
    /// One term for `members`, which have the same scalar type.
    pub fn bundle(&mut self, members: &[Term], leaves: &mut dyn Leaves) -> Option<Term> {
        Bundler { graph: self, leaves, done: HashMap::new() }.bundle(members)
    }

    /// A small record of integers as one integer.
    pub fn merged(&mut self, record: Term) -> Option<Term> {
        let (ty, fields) = (self[record].ty, self[record].operands.clone());
        (self[record].form == Form::Record && self[record].varies && matches!(ty.bits(), 16 | 32)).then_some(())?;
        self.location = self[record].location;
        let place = |(field, index): (Term, u32)| {
            let mut wide = self.resize(field, ty.bits(), ZExt);
            if self.as_bits(field).is_none() {
                // One field's poison must not reach its neighbour.
                let frozen = self.apply(Freeze, &[wide]);
                wide = self.field(frozen, 0, ty.element().bits(), ZExt);
            }
            self.apply_int(Shl, wide, index * ty.element().bits())
        };
        let placed: Terms = fields.into_iter().zip(0..).map(place).collect();
        placed.into_iter().reduce(|all, next| self.apply(Or, &[all, next]))
    }

    /// The record of `members`, as they are.
    pub fn record(&mut self, members: &[Term]) -> Term {
        let ty = self[members[0]].ty.vector(members.len() as u32);
        match self[members[0]].form.clone() {
            form @ Form::Constant(_) if members.iter().all(|&member| member == members[0]) => self.push(form, &[], ty),
            _ => self.push(Form::Record, members, ty),
        }
    }
}

impl Bundler<'_> {
    fn bundle(&mut self, members: &[Term]) -> Option<Term> {
        if let Some(&known) = self.done.get(members) {
            return known;
        }
        self.graph.location = self.graph[members[0]].location;
        let may_descend = self.done.len() < MAX_BUNDLES;
        self.done.insert(members.into(), None);
        let ty = self.graph[members[0]].ty.vector(members.len() as u32);
        let is_repeated = members.iter().all(|&member| member == members[0]);
        let found = match self.loads(members, ty) {
            None if may_descend && !is_repeated => self.operation(members, ty),
            found => found,
        };
        let found = found.or_else(|| self.leaves.gather(self.graph, members));
        self.done.insert(members.into(), found);
        found
    }

    fn loads(&mut self, members: &[Term], ty: Type) -> Option<Term> {
        let &Form::Load(stream, _) = &self.graph[members[0]].form else { return None };
        let offset = |&member: &Term| match &self.graph[member].form {
            Form::Load(own, offsets) if *own == stream && self.graph[member].operands.is_empty() => Some(offsets[0]),
            _ => None,
        };
        let offsets: smallvec::SmallVec<[i32; 4]> = members.iter().map(offset).collect::<Option<_>>()?;
        let is_whole = self.leaves.can_load(self.graph, stream, &offsets, ty.element().bits() / 8);
        is_whole.then(|| self.graph.push(Form::Load(stream, offsets), &[], ty))
    }

    fn operation(&mut self, members: &[Term], ty: Type) -> Option<Term> {
        let graph = &*self.graph;
        members.iter().any(|&member| graph[member].varies).then_some(())?;
        let shape = |member: Term| Some((graph.node(member)?, graph[graph[member].operands[0]].ty));
        let count =
            |&&model: &&Term| members.iter().filter(|&&own| shape(own).is_some() && shape(own) == shape(model)).count();
        let model = *members.iter().rev().max_by_key(count)?;
        // A scalar may stay beside its vector, and two freezes of poison need not agree.
        let (node, model_shape) = (graph.node(model).filter(|node| node.opcode != Freeze)?, shape(model));
        let opposite =
            [(Add, Sub), (Sub, Add), (FAdd, FSub), (FSub, FAdd)].into_iter().find(|pair| pair.0 == node.opcode);
        let mut other = node;
        other.opcode = opposite.map_or(node.opcode, |pair| pair.1);
        let (mut rows, mut others) = (Vec::with_capacity(members.len()), 0);
        for (field, &member) in members.iter().enumerate() {
            let own = self.graph.node(member).map(|own| (own, self.graph[self.graph[member].operands[0]].ty));
            let is_other = other != node && own.is_some_and(|own| own.0 == other);
            others |= u64::from(is_other) << field;
            rows.push(match own == model_shape || is_other {
                true => self.graph[member].operands.clone(),
                false => [member, self.neutral(model)?].into_iter().collect(),
            });
        }
        for field in 1..rows.len() {
            let opcode = if others >> field & 1 == 0 { node.opcode } else { other.opcode };
            let fit = |[first, second]: [usize; 2]| {
                self.likeness(rows[field - 1][0], rows[field][first], LOOKAHEAD)
                    + self.likeness(rows[field - 1][1], rows[field][second], LOOKAHEAD)
            };
            if (opcode.commutes() || matches!(opcode, FMulAdd | Fma)) && fit([1, 0]) > fit([0, 1]) {
                rows[field].swap(0, 1);
            }
        }
        let column = |index: usize| self.bundle(&rows.iter().map(|row| row[index]).collect::<Terms>());
        let operands: Terms = (0..rows[0].len()).map(column).collect::<Option<_>>()?;
        self.graph.location = self.graph[model].location;
        let result = self.graph.push(Form::Apply(node), &operands, ty);
        if others == 0 {
            return Some(result);
        }
        let second = self.graph.push(Form::Apply(other), &operands, ty);
        Some(self.graph.push(Form::Blend(others), &[result, second], ty))
    }

    /// If `model` applies a constant, the constant with which it would do nothing. Folding has removed such operations.
    fn neutral(&mut self, model: Term) -> Option<Term> {
        let number = match self.graph.opcode(model)? {
            Add | Or | Xor | Shl | LShr | AShr => 0,
            Mul => 1,
            And => -1,
            _ => return None,
        };
        self.graph.as_bits(self.graph[model].operands[1])?;
        Some(self.graph.int(self.graph[model].ty, number))
    }

    /// How well `next` follows `term` in a bundle.
    fn likeness(&self, term: Term, next: Term, depth: u32) -> u32 {
        let (own, other) = (&self.graph[term], &self.graph[next]);
        match (&own.form, &other.form) {
            _ if term == next => 3,
            (Form::Load(first, here), Form::Load(second, there)) if first == second => {
                2 + 2 * u32::from(here[0].abs_diff(there[0]) == own.ty.bits() / 8)
            }
            (Form::Constant(_), Form::Constant(_)) => 2,
            (Form::Apply(first), Form::Apply(second)) if first.opcode == second.opcode => {
                let pairs = own.operands.iter().zip(&other.operands).filter(|_| depth > 0);
                1 + pairs.map(|(&first, &second)| self.likeness(first, second, depth - 1)).sum::<u32>()
            }
            _ => u32::from(!own.varies && !other.varies),
        }
    }
}
