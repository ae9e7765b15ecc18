//! Expressions that compute a value.

use hardie::{Type, Value};

use super::{Generator, Typed};
use crate::names::Ty;
use crate::source::{Result, Span};
use crate::syntax::{Expression, Kind, Literal};

impl Generator<'_, '_> {
    /// Generates `expression`. `hint` is the type that its user wants, which literals adopt if they can.
    pub(super) fn expression(&mut self, expression: &Expression, hint: Option<&Ty>) -> Result<Typed> {
        let span = expression.span;
        if !matches!(expression.kind, Kind::Block(_)) {
            self.locate(span);
        }
        let (ty, value) = match &expression.kind {
            Kind::Literal(literal) => self.literal(literal, hint, span)?,
            Kind::Name(_) | Kind::Field(..) | Kind::Index(..) => {
                let place = self.place(expression)?;
                let value = self.read(&place);
                (place.ty, value)
            }
            Kind::Unary(operator, operand) => self.unary(operator, operand, hint)?,
            Kind::Binary(operator @ ("&&" | "||"), left, right) => (Ty::Bool, self.logical(operator, left, right)?),
            Kind::Binary(operator, left, right) => {
                let (ty, operands) = self.pair(left, right, hint)?;
                self.operate(operator, &ty, operands, span)?
            }
            Kind::Cast(operand, ty) => {
                let ty = self.unit.names.resolve(ty)?;
                (ty.clone(), self.cast(operand, &ty, span)?)
            }
            Kind::List(elements) => self.list(elements, hint, span)?,
            Kind::Repeat(element, count) => self.repeat(element, count, hint, span)?,
            Kind::Assign(operator, target, source) => return self.assign(*operator, target, source),
            Kind::Call(name, arguments) => return self.call(name, arguments, span),
            Kind::Block(block) => return self.block(block, hint),
            Kind::If(condition, then, otherwise) => {
                return self.conditional(condition, then, otherwise.as_deref(), hint);
            }
            Kind::Match(subject, arms) => return self.match_arms(subject, arms, hint),
            Kind::While(condition, body) => return self.while_loop(condition, body),
            Kind::For { name, start, end, body } => return self.for_loop(name, start, end.as_deref(), body),
            Kind::Break => return self.leave_iteration(true, span),
            Kind::Continue => return self.leave_iteration(false, span),
            Kind::Return(result) => return self.give_back(result.as_deref(), span),
            Kind::Become(name, arguments) => return self.tail_call(name, arguments, span),
        };
        Ok(Typed::new(ty, value))
    }

    /// Generates an expression that must have the type `ty`, unless it never ends.
    pub(super) fn expect(&mut self, expression: &Expression, ty: &Ty) -> Result<Typed> {
        let found = self.expression(expression, Some(ty))?;
        self.agree(&found, ty, expression).map(|()| found)
    }

    pub(super) fn agree(&self, found: &Typed, ty: &Ty, mut expression: &Expression) -> Result<()> {
        if found.ty == *ty || found.ty == Ty::Never {
            return Ok(());
        }
        while let Kind::Block(block) = &expression.kind
            && let Some(last) = &block.result
        {
            expression = last;
        }
        expression.span.error(format!("expected `{}`, found `{}`", self.spell(ty), self.spell(&found.ty)))
    }

    pub(super) fn value_of(&mut self, expression: &Expression, ty: &Ty) -> Result<Value> {
        Ok(self.expect(expression, ty)?.value.unwrap_or_else(|| self.b.zero(self.layout(ty))))
    }

    pub(super) fn any_value(&mut self, expression: &Expression, hint: Option<&Ty>) -> Result<(Ty, Value)> {
        match self.expression(expression, hint)? {
            Typed { ty, value: Some(value) } => Ok((ty, value)),
            _ => expression.span.error("this gives no value"),
        }
    }

    pub(super) fn literal(&self, literal: &Literal, hint: Option<&Ty>, span: Span) -> Result<(Ty, Value)> {
        let typed = |ty: Ty, number: hardie::Operand| Ok((ty.clone(), self.b.constant(self.layout(&ty), number)));
        match *literal {
            Literal::Int(number) => match hint.filter(|ty| ty.is_integer()).unwrap_or(&Ty::Int) {
                ty if ty.range().is_some_and(|range| range.contains(&number)) => typed(ty.clone(), number.into()),
                ty => span.error(format!("{number} does not fit `{}`", self.spell(ty))),
            },
            Literal::Float(number) => typed(if hint == Some(&Ty::F32) { Ty::F32 } else { Ty::Float }, number.into()),
            Literal::Byte(byte) => typed(Ty::Byte, byte.into()),
            Literal::Bool(truth) => typed(Ty::Bool, truth.into()),
            Literal::Text(ref text) => Ok((Ty::Str, self.slice(self.b.string(text), self.int(text.len())))),
        }
    }

    fn unary(&mut self, operator: &str, operand: &Expression, hint: Option<&Ty>) -> Result<(Ty, Value)> {
        match (operator, self.any_value(operand, hint)?) {
            ("-", (ty, value)) if ty.is_number() => Ok((ty, self.b.neg(value))),
            ("!", (ty, value)) if ty.is_integer() || ty == Ty::Bool => Ok((ty, self.b.not(value))),
            (_, (ty, _)) => operand.span.error(format!("`{operator}` does not apply to `{}`", self.spell(&ty))),
        }
    }

    /// Two operands of one type. A literal on the left takes that of the right.
    pub(super) fn pair(
        &mut self,
        left: &Expression,
        right: &Expression,
        hint: Option<&Ty>,
    ) -> Result<(Ty, [Value; 2])> {
        if let Kind::Literal(_) = left.kind {
            let (ty, second) = self.any_value(right, hint)?;
            return self.value_of(left, &ty).map(|first| (ty, [first, second]));
        }
        let (ty, first) = self.any_value(left, hint)?;
        self.value_of(right, &ty).map(|second| (ty, [first, second]))
    }

    pub(super) fn operate(
        &mut self,
        operator: &str,
        ty: &Ty,
        [left, right]: [Value; 2],
        span: Span,
    ) -> Result<(Ty, Value)> {
        let b = self.b;
        let has_bits = ty.is_integer() || *ty == Ty::Bool;
        let is_ordered = ty.is_number() || *ty == Ty::Bool;
        let value = match operator {
            "+" if *ty == Ty::Str => self.concatenate(left, right, span),
            "==" | "!=" | "<" | "<=" | ">" | ">=" if *ty == Ty::Str => {
                let order = self.call_c("strcmp", &[b.field(left, 0), b.field(right, 0)]);
                return self.operate(operator, &Ty::I32, [order, b.zero(Type::I32)], span);
            }
            "==" if is_ordered => b.eq(left, right),
            "!=" if is_ordered => b.ne(left, right),
            "<" if is_ordered => b.lt(left, right),
            "<=" if is_ordered => b.le(left, right),
            ">" if is_ordered => b.gt(left, right),
            ">=" if is_ordered => b.ge(left, right),
            "+" if ty.is_number() => b.add(left, right),
            "-" if ty.is_number() => b.sub(left, right),
            "*" if ty.is_number() => b.mul(left, right),
            "/" | "%" if ty.is_number() => {
                self.check_division(ty, left, right, span);
                if operator == "/" { b.div(left, right) } else { b.rem(left, right) }
            }
            "&" if has_bits => b.and(left, right),
            "|" if has_bits => b.or(left, right),
            "^" if has_bits => b.xor(left, right),
            "<<" if ty.is_integer() => b.shl(left, right),
            ">>" if ty.is_integer() => b.shr(left, right),
            _ => return span.error(format!("`{operator}` does not apply to `{}`", self.spell(ty))),
        };
        Ok((if value.ty() == Type::BOOL { Ty::Bool } else { ty.clone() }, value))
    }

    fn check_division(&mut self, ty: &Ty, dividend: Value, divisor: Value, span: Span) {
        let (b, Some(range)) = (self.b, ty.range()) else { return };
        self.check(b.ne(divisor, 0), span, "division by zero", &[]);
        if *range.start() < 0 {
            self.check(b.or(b.ne(divisor, -1), b.ne(dividend, *range.start())), span, "the quotient is too large", &[]);
        }
    }

    fn cast(&mut self, operand: &Expression, ty: &Ty, span: Span) -> Result<Value> {
        let (from, value) = self.any_value(operand, None)?;
        let is_scalar = from.is_number() || from == Ty::Bool;
        match ty {
            _ if from == *ty => Ok(value),
            _ if is_scalar && ty.is_number() => Ok(self.b.convert(value, self.layout(ty))),
            Ty::Str if is_scalar => Ok(self.format(&from, value, span)),
            _ => span.error(format!("`{}` cannot be converted to `{}`", self.spell(&from), self.spell(ty))),
        }
    }

    fn list(&mut self, elements: &[Expression], hint: Option<&Ty>, span: Span) -> Result<(Ty, Value)> {
        let (ty, mut values) = match (elements.first(), element_hint(hint)) {
            (Some(first), hint) => self.any_value(first, hint).map(|(ty, value)| (ty, vec![value]))?,
            (None, Some(ty)) => (ty.clone(), Vec::new()),
            (None, None) => return span.error("the type of this empty array is unknown"),
        };
        for element in elements.iter().skip(1) {
            values.push(self.value_of(element, &ty)?);
        }
        let (layout, count) = (self.layout(&ty), self.int(values.len()));
        let memory = self.allocate(layout, count, span);
        for (index, value) in values.into_iter().enumerate() {
            self.store(self.b.element_address(layout, memory, index), value);
        }
        Ok((ty.array(span)?, self.slice(memory, count)))
    }

    fn repeat(
        &mut self,
        element: &Expression,
        count: &Expression,
        hint: Option<&Ty>,
        span: Span,
    ) -> Result<(Ty, Value)> {
        let ((ty, value), count) = (self.any_value(element, element_hint(hint))?, self.value_of(count, &Ty::Int)?);
        let memory = self.allocate(value.ty(), count, span);
        self.count(self.int(0), count, |own, index| own.store(own.b.element_address(value.ty(), memory, index), value));
        Ok((ty.array(span)?, self.slice(memory, count)))
    }
}

fn element_hint(hint: Option<&Ty>) -> Option<&Ty> {
    if let Ty::Array(element) = hint? { Some(element) } else { None }
}
