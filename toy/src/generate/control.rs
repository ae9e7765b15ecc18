//! Blocks, branches and loops.

use std::collections::BTreeMap;

use hardie::{Block, Promise, Switch, Value, Variable};

use super::{Generator, Typed};
use crate::names::{Item, Ty};
use crate::source::{Result, Span};
use crate::syntax::{self, Arm, Expression, Name, Pattern, Statement};

/// Where the branches of an `if` or a `match` meet, with their value.
struct Join {
    block: Block,
    /// `Never` until a branch ends.
    ty: Ty,
    variable: Option<Variable>,
}

impl Generator<'_, '_> {
    pub(super) fn block(&mut self, block: &syntax::Block, hint: Option<&Ty>) -> Result<Typed> {
        self.scoped(|own| {
            let mut diverges = false;
            for statement in &block.statements {
                match statement {
                    Statement::Let(binding) => {
                        let (ty, value) = own.initial_value(binding)?;
                        own.locate(binding.name.span);
                        own.declare(&binding.name, ty, value, binding.is_mutable);
                    }
                    Statement::Expression(expression) => diverges |= own.expression(expression, None)?.ty == Ty::Never,
                }
            }
            let ending = if diverges { Typed::NEVER } else { Typed::UNIT };
            block.result.as_ref().map_or(Ok(ending), |result| own.expression(result, hint))
        })
    }

    fn join(&self) -> Join {
        Join { block: self.b.block(), ty: Ty::Never, variable: None }
    }

    fn branch_into(&mut self, join: &mut Join, branch: &Expression, hint: Option<&Ty>) -> Result<()> {
        let known = Some(&join.ty).filter(|ty| **ty != Ty::Never);
        let found = self.expression(branch, known.or(hint))?;
        match known {
            Some(ty) => self.agree(&found, ty, branch)?,
            None => join.ty = found.ty,
        }
        match (join.variable, found.value) {
            (Some(variable), Some(value)) => self.b.set(variable, value),
            (None, Some(value)) => join.variable = Some(self.b.variable(value)),
            _ => {}
        }
        self.b.jump(join.block);
        Ok(())
    }

    fn continue_after(&self, join: Join) -> Typed {
        self.b.switch_to(join.block);
        Typed { ty: join.ty, value: join.variable.map(|variable| self.b.get(variable)) }
    }

    /// Goes on in a new block if `condition` holds, and else in `otherwise`.
    fn proceed_if(&self, condition: Value, otherwise: Block) {
        let next = self.b.block();
        self.b.branch(condition, next, otherwise);
        self.b.switch_to(next);
    }

    pub(super) fn conditional(
        &mut self,
        condition: &Expression,
        then: &Expression,
        otherwise: Option<&Expression>,
        hint: Option<&Ty>,
    ) -> Result<Typed> {
        let (condition, mut join) = (self.value_of(condition, &Ty::Bool)?, self.join());
        if let Some(otherwise) = otherwise {
            let second = self.b.block();
            self.proceed_if(condition, second);
            self.branch_into(&mut join, then, hint)?;
            self.b.switch_to(second);
            self.branch_into(&mut join, otherwise, hint)?;
        } else {
            join.ty = Ty::Unit;
            self.proceed_if(condition, join.block);
            self.branch_into(&mut join, then, None)?;
        }
        Ok(self.continue_after(join))
    }

    pub(super) fn logical(&mut self, operator: &str, left: &Expression, right: &Expression) -> Result<Value> {
        let (b, first) = (self.b, self.value_of(left, &Ty::Bool)?);
        let (result, [second, end]) = (b.variable(first), [b.block(), b.block()]);
        if operator == "&&" {
            b.branch(first, second, end)
        } else {
            b.branch(first, end, second)
        }
        b.switch_to(second);
        b.set(result, self.value_of(right, &Ty::Bool)?);
        b.jump(end);
        b.switch_to(end);
        Ok(b.get(result))
    }

    pub(super) fn match_arms(&mut self, subject: &Expression, arms: &[Arm], hint: Option<&Ty>) -> Result<Typed> {
        let (b, (ty, value)) = (self.b, self.any_value(subject, None)?);
        let (tested, values) = match (&ty, ty.range()) {
            (_, Some(range)) => (value, range),
            (&Ty::Record(index), _) if self.unit.names.records[index].is_enum => {
                (b.field(value, 0), 0..=self.unit.names.records[index].members.len() as i128 - 1)
            }
            _ => return subject.span.error(format!("expected an enum or an integer, found `{}`", self.spell(&ty))),
        };
        let (mut targets, mut covered, mut blocks) = (Switch::new(b.block()), BTreeMap::new(), Vec::new());
        for arm in arms {
            let range = self.pattern_range(arm, &ty)?;
            let is_taken = |(first, last)| covered.range(..=last).next_back().is_some_and(|(_, &end)| end >= first);
            if blocks.last() == Some(&targets.default()) || range.is_some_and(is_taken) {
                return arm.span.error("an earlier arm matches this already");
            }
            blocks.push(range.map_or(targets.default(), |(first, last)| {
                let block = b.block();
                covered.insert(first, last);
                targets.range(first..=last, block);
                block
            }));
        }
        b.switch(tested, &targets);
        if blocks.last() != Some(&targets.default()) {
            let missing = covered
                .iter()
                .fold(*values.start(), |next, (&first, &last)| if first == next { last + 1 } else { next });
            if values.contains(&missing) {
                return subject.span.error(format!("no arm matches `{}`", self.spell_case(&ty, missing)));
            }
            b.switch_to(targets.default());
            b.unreachable();
        }
        let mut join = self.join();
        for (arm, block) in arms.iter().zip(blocks) {
            b.switch_to(block);
            self.scoped(|own| {
                own.bind_payload(&arm.pattern, value);
                own.branch_into(&mut join, &arm.body, hint)
            })?;
        }
        Ok(self.continue_after(join))
    }

    /// The first and the last tag or integer that an arm matches; `None` for `_`.
    fn pattern_range(&self, arm: &Arm, ty: &Ty) -> Result<Option<(i128, i128)>> {
        let fits = |number| ty.range().is_some_and(|range| range.contains(number));
        match &arm.pattern {
            Pattern::Any => return Ok(None),
            Pattern::Range(first, last) if fits(first) && fits(last) && first <= last => {
                return Ok(Some((*first, *last)));
            }
            Pattern::Variant(name, fields) => match self.unit.names.get(&name.text) {
                Some(&Item::Variant(record, variant)) if *ty == Ty::Record(record) => {
                    let count = self.unit.names.records[record].members[variant].1.len();
                    if fields.len() != count {
                        return arm.span.error(format!("`{}` holds {count} values, not {}", name.text, fields.len()));
                    }
                    return Ok(Some((variant as i128, variant as i128)));
                }
                _ => {}
            },
            Pattern::Range(..) => {}
        }
        arm.span.error(format!("this cannot match a `{}`", self.spell(ty)))
    }

    fn spell_case(&self, ty: &Ty, case: i128) -> String {
        match *ty {
            Ty::Record(index) => self.unit.names.records[index].members[case as usize].0.clone(),
            _ => case.to_string(),
        }
    }

    fn bind_payload(&mut self, pattern: &Pattern, subject: Value) {
        let Pattern::Variant(name, fields) = pattern else { return };
        let Some(&Item::Variant(record, variant)) = self.unit.names.get(&name.text) else { return };
        let (record, payload) =
            (self.unit.names.records[record].clone(), self.b.field(self.b.field(subject, 1), variant));
        for (index, (field, ty)) in
            fields.iter().zip(&record.members[variant].1).enumerate().filter(|own| own.1.0.text != "_")
        {
            self.declare(field, ty.clone(), self.b.field(payload, index), false);
        }
    }

    pub(super) fn while_loop(&mut self, condition: &Expression, body: &Expression) -> Result<Typed> {
        let [test, end] = [self.b.block(), self.b.block()];
        self.b.jump(test);
        self.b.switch_to(test);
        let condition = self.value_of(condition, &Ty::Bool)?;
        self.proceed_if(condition, end);
        self.loops.push([test, end]);
        self.expect(body, &Ty::Unit)?;
        self.loops.pop();
        self.b.jump(test);
        self.b.switch_to(end);
        Ok(Typed::UNIT)
    }

    pub(super) fn for_loop(
        &mut self,
        name: &Name,
        start: &Expression,
        end: Option<&Expression>,
        body: &Expression,
    ) -> Result<Typed> {
        let (ty, elements, [first, limit]) = match end {
            Some(end) => (Ty::Int, None, [self.value_of(start, &Ty::Int)?, self.value_of(end, &Ty::Int)?]),
            None => {
                let (ty, elements, length) = self.place(start).and_then(|place| self.sequence(&place, start.span))?;
                (ty, Some(elements), [self.int(0), length])
            }
        };
        let layout = self.layout(&ty);
        let iteration = |own: &mut Self, index| {
            let value =
                elements.map_or(index, |elements| own.load(layout, own.b.element_address(layout, elements, index)));
            own.declare(name, ty, value, false);
            own.expect(body, &Ty::Unit).inspect(|_| own.locate(name.span))
        };
        self.scoped(|own| own.count(first, limit, iteration)).map(|_| Typed::UNIT)
    }

    /// A loop over `first..limit`.
    pub(super) fn count<T>(&mut self, first: Value, limit: Value, body: impl FnOnce(&mut Self, Value) -> T) -> T {
        let b = self.b;
        let (counter, [test, step, end]) = (b.variable(first), [b.block(), b.block(), b.block()]);
        b.jump(test);
        b.switch_to(test);
        let index = b.get(counter);
        self.proceed_if(b.lt(index, limit), end);
        self.loops.push([step, end]);
        let result = body(self, index);
        self.loops.pop();
        b.jump(step);
        b.switch_to(step);
        b.set(counter, b.promise(b.add(index, 1), Promise::NoOverflow));
        b.jump(test);
        b.switch_to(end);
        result
    }

    pub(super) fn leave_iteration(&mut self, ends_loop: bool, span: Span) -> Result<Typed> {
        let Some(targets) = self.loops.last() else { return span.error("this is not inside a loop") };
        self.b.jump(targets[usize::from(ends_loop)]);
        Ok(Typed::NEVER)
    }

    pub(super) fn give_back(&mut self, result: Option<&Expression>, span: Span) -> Result<Typed> {
        let Some(function) = self.function else { return span.error("this is not inside a function") };
        let found = match result {
            Some(result) => self.expect(result, &function.result)?,
            None if function.result == Ty::Unit => Typed::UNIT,
            None => return span.error(format!("the function must return a `{}`", self.spell(&function.result))),
        };
        self.locate(span);
        match found {
            Typed { value: Some(value), .. } => self.b.ret(value),
            Typed { ty: Ty::Never, .. } => self.b.unreachable(),
            _ => self.b.ret_void(),
        }
        Ok(Typed::NEVER)
    }
}
