//! The syntax of `call`, `invoke` and `landingpad`.

use hardie_ir::assembly::Assembly;
use hardie_ir::{Flags, Type, Value};

use super::body::BodyParser;
use super::parser::Parameters;
use crate::Result;
use crate::translate::assembly::{assembly_text, refuse_unwinding};
use crate::translate::attributes::FunctionAttributes;
use crate::translate::module::apply_attributes;
use crate::translate::symbol::Symbol;
use crate::translate::{Call, Callee, Intrinsic, Kind, require};

impl BodyParser<'_, '_> {
    pub fn tail_call(&mut self, tail: Flags) -> Result<Value> {
        self.parser.expect_word("call")?;
        self.call(tail, false)
    }

    pub fn call(&mut self, tail: Flags, is_invoke: bool) -> Result<Value> {
        let callee = self.call_site(tail)?;
        if is_invoke {
            let normal = self.parser.expect_word("to").and_then(|()| self.target())?;
            let unwind = self.parser.expect_word("unwind").and_then(|()| self.target())?;
            self.lists.call.targets = Some([normal, unwind]);
        }
        self.body.call(callee, &self.lists.call)
    }

    pub fn call_and_branch(&mut self) -> Result<Value> {
        let callee = self.call_site(Flags::empty())?;
        let mut labels = vec![self.parser.expect_word("to").and_then(|()| self.target())?];
        self.parser.expect(b'[')?;
        while !self.parser.eat(b']') {
            if labels.len() > 1 {
                self.parser.expect(b',')?;
            }
            labels.push(self.target()?);
        }
        self.body.call_and_branch(callee, &self.lists.call, &labels)
    }

    fn assembly(&mut self) -> Result<Callee> {
        let parser = &mut self.parser;
        parser.expect_word("asm")?;
        let [has_side_effects, uses_stack, intel] =
            ["sideeffect", "alignstack", "inteldialect"].map(|word| parser.eat_word(word));
        if parser.is_at("unwind") {
            return Err(refuse_unwinding().at(parser.span()));
        }
        let template = assembly_text(&parser.string()?);
        parser.expect(b',')?;
        let constraints = assembly_text(&parser.string()?);
        let assembly = Assembly { template, constraints, has_side_effects, uses_stack, intel };
        Ok(Callee::Assembly(parser.context.intern_assembly(&assembly)))
    }

    /// Reads all of a call up to the blocks that it leads to.
    #[inline]
    fn call_site(&mut self, tail: Flags) -> Result<Callee> {
        let (parser, call) = (&mut self.parser, &mut self.lists.call);
        (call.tail, call.fast_math, call.targets) = (tail, parser.fast_math_flags(), None);
        call.signature.convention = parser.convention()?;
        let ty = if parser.rest().starts_with(b"void @") {
            parser.at += "void ".len();
            call.signature.result = Type::VOID.into();
            None
        } else {
            let attributes = parser.param_attributes()?;
            parser.address_space()?;
            let ty = parser.ty()?;
            // A callee that is refused says more than its result's type does.
            Some((ty, attributes, (ty.kind == Kind::Function).then(|| std::mem::take(&mut parser.parameters))))
        };
        let callee = self.callee()?;
        let mut declared = None;
        if let Some((ty, attributes, parameters)) = ty {
            self.lists.call.signature.result = attributes.param(self.parser.context, ty.result()?)?;
            declared = parameters;
        }
        self.arguments(callee, declared)?;

        let mut attributes = FunctionAttributes::default();
        self.parser.function_attributes(&mut attributes)?;
        attributes.check()?;
        apply_attributes(&mut self.lists.call.signature, &attributes);
        if self.parser.eat(b'[') {
            self.parser.list(b']', |parser| {
                let tag = parser.string()?;
                if callee.ignores_bundles() { parser.skip_parentheses() } else { Err(Call::refuse_bundle(&tag)) }
            })?;
        }
        Ok(callee)
    }

    fn callee(&mut self) -> Result<Callee> {
        let start = self.parser.cursor;
        match start.peek() {
            b'@' => match self.parser.symbol()? {
                Symbol::Intrinsic(Intrinsic::Unsupported) => {
                    Err(Intrinsic::refuse(start.moved_to(start.at).name()?.text()).at(start.span()))
                }
                Symbol::Intrinsic(intrinsic) => Ok(Callee::Intrinsic(intrinsic)),
                symbol => Ok(Callee::Value(self.body.global(symbol.global()?, 0))),
            },
            b'a' if start.is_at("asm") => self.assembly(),
            _ => self.value(Type::PTR).map(Callee::Value),
        }
    }

    /// `declared` is there if the call spells its function type.
    fn arguments(&mut self, callee: Callee, declared: Option<Parameters>) -> Result<()> {
        let call = &mut self.lists.call;
        call.arguments.clear();
        call.signature.params.clear();
        call.signature.variadic = None;
        if matches!(callee, Callee::Intrinsic(Intrinsic::ScopeStart)) {
            self.parser.expect(b'(').and_then(|()| self.parser.expect_word("metadata"))?;
            self.body.declare_scopes(self.parser.node()?);
            return self.parser.expect(b')');
        } else if let Callee::Intrinsic(Intrinsic::Record(kind)) = callee {
            return self.record_call(kind);
        } else if let Some(count) = callee.arguments_before_type() {
            return self.arguments_and_type(count);
        } else if callee.ignores_arguments() {
            return self.parser.skip_parentheses();
        }
        self.parser.expect(b'(')?;
        let mut has_more = self.parser.peek() != b')';
        while has_more {
            // A `musttail` call passes on the variadic arguments, whether or not it says so.
            if self.parser.peek() == b'.' && self.lists.call.tail == Flags::MUST_TAIL {
                (0..3).try_for_each(|_| self.parser.expect(b'.'))?;
                break;
            }
            let (ty, attributes) = (self.parser.value_type()?, self.parser.param_attributes()?);
            let value = self.value(ty)?;
            self.lists.call.arguments.push(value);
            self.lists.call.signature.params.push(attributes.param(self.parser.context, ty)?);
            has_more = self.parser.eat(b',');
        }
        self.parser.expect(b')')?;
        if let Some(Parameters { types, variadic }) = declared {
            let signature = &mut self.lists.call.signature;
            let fixed = signature.params.iter().take(if variadic { types.len() } else { usize::MAX });
            require(
                fixed.map(|param| param.ty).eq(types.iter().copied()),
                "the arguments do not fit the function's type",
            )?;
            signature.variadic = variadic.then_some(types.len() as u32);
        }
        Ok(())
    }

    #[cold]
    fn arguments_and_type(&mut self, count: usize) -> Result<()> {
        self.parser.expect(b'(')?;
        for _ in 0..count {
            let (ty, _) = (self.parser.value_type()?, self.parser.param_attributes()?);
            let value = self.value(ty)?;
            self.lists.call.arguments.push(value);
            self.parser.expect(b',')?;
        }
        let ty = self.parser.expect_word("metadata").and_then(|()| self.parser.metadata_operand())?;
        let key = self.parser.scope.type_key(&ty)?;
        self.lists.call.arguments.push(self.body.function.constant(Type::I64, key.0));
        self.parser.expect(b')')
    }

    pub fn landing_pad(&mut self) -> Result<Value> {
        let (ty, cleanup) = (self.parser.value_type()?, self.parser.eat_word("cleanup"));
        self.lists.values.clear();
        while self.parser.eat_word("catch") || self.parser.eat_word("filter") {
            let clause = self.typed_value()?;
            self.lists.values.push(clause);
        }
        self.body.landing_pad(ty, cleanup, &self.lists.values)
    }
}
