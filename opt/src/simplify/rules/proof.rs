//! Proves every rule at small widths, by running its compiled code on every input.
//!
//! Each value here is concrete, so the rule's guards get the fullest knowledge that any analysis could give: all bits
//! of a number, and any claim at all about poison. The result must be defined wherever the pattern is, and equal to it
//! unless that is poison.

use std::collections::HashMap;

use hardie_ir::{Flags, IntPredicate, Node, Opcode, Shape, Type, Value, mask};
use hardie_rules::{Operation, Predicate, Term, TypeTest};

use super::{Rewriter, rewrite};
use crate::fold::integer::{breaks_promise, evaluate};

const WIDTHS: &[u32] = &[1, 2, 3, 4];
const BYTE_SWAP_WIDTHS: &[u32] = &[16];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Number(u64),
    Poison,
    Undefined,
}

#[derive(Clone, Copy, Debug)]
struct Concrete {
    node: Node,
    width: u32,
    outcome: Outcome,
}

/// A value of a pattern whose widths have been chosen. Operands come before their users.
#[derive(Clone)]
enum Part<'a> {
    Variable,
    Constant,
    Literal(i64),
    Operation(&'a Operation, Vec<Value>),
}

#[derive(Clone, Default)]
struct Instance<'a> {
    parts: Vec<(Part<'a>, u32)>,
    named: HashMap<&'a str, Value>,
}

impl<'a> Instance<'a> {
    /// Every way to add `term` with this width.
    fn extend(mut self, term: &'a Term, width: u32, widths: &[u32]) -> Vec<(Self, Value)> {
        let (name, part, test) = match term {
            Term::Value(name, test) => (name.as_str(), Part::Variable, test),
            Term::Constant(name, test) => (name.as_str(), Part::Constant, test),
            Term::Literal(number) => ("_", Part::Literal(*number), &None),
            Term::Operation(operation) => return self.extend_operation(operation, width, widths),
            Term::Computed(_) => unreachable!("a pattern computes nothing"),
        };
        let value = self.named.get(name).copied().filter(|_| name != "_").unwrap_or_else(|| self.add(part, width));
        self.named.insert(name, value);
        if admits(test, width) && self.parts[value.0 as usize].1 == width { vec![(self, value)] } else { Vec::new() }
    }

    fn extend_operation(self, operation: &'a Operation, width: u32, widths: &[u32]) -> Vec<(Self, Value)> {
        let is_source = |&source: &u32| match (operation.opcode, operation.opcode.shape()) {
            (Opcode::Trunc, _) => source > width,
            (Opcode::ZExt | Opcode::SExt, _) => source < width,
            (Opcode::ICmp, _) | (_, Shape::Overflow) => width == 1,
            _ => source == width,
        };
        let mut results = Vec::new();
        for source in widths.iter().copied().filter(is_source).filter(|_| admits(&operation.ty, width)) {
            let mut partial = vec![(self.clone(), Vec::new())];
            for (position, operand) in operation.operands.iter().enumerate() {
                let own = if operation.opcode == Opcode::Select && position == 0 { 1 } else { source };
                let grow = |(instance, operands): (Self, Vec<Value>)| {
                    let with = move |(instance, value)| (instance, [&operands[..], &[value]].concat());
                    instance.extend(operand, own, widths).into_iter().map(with)
                };
                partial = partial.into_iter().flat_map(grow).collect();
            }
            for (mut instance, operands) in partial {
                let value = instance.add(Part::Operation(operation, operands), width);
                results.push((instance, value));
            }
        }
        results
    }

    fn add(&mut self, part: Part<'a>, width: u32) -> Value {
        self.parts.push((part, width));
        Value(self.parts.len() as u32 - 1)
    }
}

fn admits(test: &Option<TypeTest>, width: u32) -> bool {
    !matches!(test, Some(TypeTest::Exactly(ty)) if *ty != Type::int(width))
}

struct Prover {
    rule: usize,
    values: Vec<Concrete>,
    fired: usize,
}

impl Prover {
    fn get(&self, value: Value) -> Concrete {
        self.values[value.0 as usize]
    }

    fn push(&mut self, node: Node, width: u32, outcome: Outcome) -> Value {
        self.values.push(Concrete { node, width, outcome });
        Value(self.values.len() as u32 - 1)
    }

    fn leaf(&mut self, opcode: Opcode, width: u32, outcome: Outcome) -> Value {
        self.push(Node::new(opcode, &[]), width, outcome)
    }

    /// Tries every choice for the remaining `parts`.
    fn explore(&mut self, parts: &[(Part, u32)]) -> Result<(), String> {
        let Some((&(ref part, width), rest)) = parts.split_first() else { return self.check() };
        let mark = self.values.len();
        let count = match part {
            Part::Variable => (1 << width) + 1,
            Part::Constant => 1 << width,
            Part::Literal(_) => 1,
            Part::Operation(operation, _) => {
                let predicates = if matches!(operation.predicate, Some(Predicate::Named { .. })) { 10 } else { 1 };
                predicates * if operation.name.is_some() { 2 } else { 1 }
            }
        };
        for choice in 0..count {
            match part {
                Part::Variable if choice >> width != 0 => self.leaf(Opcode::Param, width, Outcome::Poison),
                Part::Variable => self.leaf(Opcode::Param, width, Outcome::Number(choice)),
                Part::Constant => self.number(Type::int(width), choice.into()),
                Part::Literal(number) => self.number(Type::int(width), (*number).into()),
                Part::Operation(operation, operands) => self.build(node(operation, operands, choice), Type::int(width)),
            };
            self.explore(rest)?;
            self.values.truncate(mark);
        }
        Ok(())
    }

    fn check(&mut self) -> Result<(), String> {
        let (root, count) = (Value(self.values.len() as u32 - 1), self.values.len());
        let Some(result) = rewrite(self, root) else { return Ok(()) };
        self.fired += 1;
        let traps = |values: &[Concrete]| values.iter().any(|value| value.outcome == Outcome::Undefined);
        let (before, after) = (self.get(root), self.get(result));
        let refines =
            !traps(&self.values[count..]) && (before.outcome == Outcome::Poison || before.outcome == after.outcome);
        if before.width == after.width && (traps(&self.values[..count]) || refines) {
            return Ok(());
        }
        let shown: Vec<_> = self.values.iter().map(|value| (value.node.opcode, value.width, value.outcome)).collect();
        Err(format!("{:?} became {:?} in {shown:?}", before.outcome, after.outcome))
    }

    fn run(&self, node: Node, width: u32) -> Outcome {
        let operands: Vec<Concrete> = node.operands().iter().map(|&operand| self.get(operand)).collect();
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let is_well_typed = match node.opcode {
            Opcode::Trunc => first.width > width,
            Opcode::ZExt | Opcode::SExt => first.width < width,
            Opcode::Select => [first.width, operands[1].width, last.width] == [1, width, width],
            Opcode::ICmp => first.width == last.width && width == 1,
            opcode => {
                operands.iter().all(|operand| operand.width == first.width)
                    && (opcode.shape() == Shape::Overflow || width == first.width)
            }
        };
        assert!(is_well_typed, "rule {} builds an ill-typed {:?}", self.rule, node.opcode);
        let is_division = !node.opcode.is_speculatable();
        let mut numbers = [0; 3];
        for (number, operand) in numbers.iter_mut().zip(&operands) {
            *number = if let Outcome::Number(own) = operand.outcome { own } else { 0 };
        }
        match (node.opcode, first.outcome) {
            (Opcode::Select, Outcome::Number(condition)) => return operands[2 - condition as usize].outcome,
            (Opcode::Freeze, Outcome::Poison) => return Outcome::Number(0),
            // A poison dividend may be the least number, as a poison divisor may be zero.
            (_, Outcome::Poison) if is_division => numbers[0] = 1 << (width - 1),
            _ => {}
        }
        let Some(result) = evaluate(&node, numbers.map(i128::from), first.width) else { return Outcome::Undefined };
        let result = result as u64 & mask(width);
        let is_poison = operands.iter().any(|operand| !matches!(operand.outcome, Outcome::Number(_)));
        if is_poison || breaks_promise(node, numbers, first.width, result, width) {
            Outcome::Poison
        } else {
            Outcome::Number(result)
        }
    }
}

/// A named operation may be reused, so it is tried with every flag as well.
fn node(operation: &Operation, operands: &[Value], mut choice: u64) -> Node {
    let mut flags = operation.flags;
    if operation.name.is_some() {
        flags |= if choice % 2 == 1 { operation.opcode.allowed_flags() } else { Flags::empty() };
        choice /= 2;
    }
    match operation.predicate {
        Some(Predicate::Int(predicate)) => Node::icmp(predicate, operands[0], operands[1]),
        Some(_) => Node::icmp(IntPredicate::ALL[choice as usize], operands[0], operands[1]),
        None => Node::new(operation.opcode, operands),
    }
    .with_flags(flags)
}

impl Rewriter for Prover {
    fn opcode(&self, value: Value) -> Opcode {
        self.get(value).node.opcode
    }

    fn node(&self, value: Value) -> Node {
        self.get(value).node
    }

    fn ty(&self, value: Value) -> Type {
        Type::int(self.get(value).width)
    }

    fn constant(&self, value: Value) -> Option<i128> {
        if let Outcome::Number(number) = self.get(value).outcome { Some(number.into()) } else { None }
    }

    fn is_literal(&self, value: Value, number: i64) -> bool {
        self.get(value).outcome == Outcome::Number(number as u64 & mask(self.get(value).width))
    }

    fn has_one_use(&self, _value: Value) -> bool {
        true
    }

    fn admits(&self, rule: usize) -> bool {
        rule == self.rule
    }

    fn clear(&self, value: Value, bits: i128) -> bool {
        self.constant(value).is_none_or(|number| number & bits == 0)
    }

    fn set(&self, value: Value, bits: i128) -> bool {
        self.constant(value).is_none_or(|number| !number & bits == 0)
    }

    fn not_poison(&self, value: Value) -> bool {
        self.get(value).outcome != Outcome::Poison
    }

    fn number(&mut self, ty: Type, number: i128) -> Value {
        self.leaf(Opcode::Const, ty.bits(), Outcome::Number(number as u64 & mask(ty.bits())))
    }

    fn build(&mut self, node: Node, ty: Type) -> Value {
        self.push(node, ty.bits(), self.run(node, ty.bits()))
    }
}

#[test]
fn every_rule_holds_at_small_widths() {
    let rules = hardie_rules::read_directory(concat!(env!("CARGO_MANIFEST_DIR"), "/rules")).unwrap();
    let mut faults = Vec::new();
    for (index, rule) in rules.iter().enumerate() {
        let swaps_bytes = matches!(&rule.pattern, Term::Operation(root) if root.opcode == Opcode::Bswap);
        let widths = if swaps_bytes { BYTE_SWAP_WIDTHS } else { WIDTHS };
        let mut prover = Prover { rule: index, values: Vec::new(), fired: 0 };
        let mut instances = widths.iter().flat_map(|&width| Instance::default().extend(&rule.pattern, width, widths));
        let verdict = instances.try_for_each(|(instance, _)| {
            prover.values.clear();
            prover.explore(&instance.parts)
        });
        let fault = verdict.err().or_else(|| (prover.fired == 0).then(|| "it never fires".into()));
        faults.extend(fault.map(|fault| format!("{}: `{}`: {fault}", rule.place, rule.name)));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
