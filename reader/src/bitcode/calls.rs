//! The records of `call`, `invoke` and `landingpad`.

use hardie_ir::{Flags, Type, Value};

use super::body::BodyDecoder;
use super::constants::Slot;
use super::instructions::fast_math;
use super::metadata::View;
use super::stream::{Fields, Record, sound};
use crate::Result;
use crate::translate::attributes::convention;
use crate::translate::module::apply_attributes;
use crate::translate::symbol::Symbol;
use crate::translate::{Call, Callee, Intrinsic};

const CONVENTION_MASK: u64 = 1023;

impl BodyDecoder<'_> {
    pub fn call(&mut self, mut fields: Fields) -> Result<Value> {
        let [attributes, traits] = fields.take_array()?;
        let has = |bit: u32| traits >> bit & 1 != 0;
        let call = &mut self.lists.call;
        call.tail = match (has(14), has(16), has(0)) {
            (true, ..) => Flags::MUST_TAIL,
            (_, true, _) => Flags::NO_TAIL,
            (.., true) => Flags::TAIL,
            _ => Flags::empty(),
        };
        (call.fast_math, call.targets) = (fast_math(if has(17) { fields.take()? } else { 0 }), None);
        let callee = self.call_site(attributes, traits >> 1 & CONVENTION_MASK, fields)?;
        self.body.call(callee, &self.lists.call)
    }

    pub fn invoke(&mut self, mut fields: Fields) -> Result<Value> {
        let [attributes, traits, normal, unwind] = fields.take_array()?;
        let (targets, call) = ([self.label(normal)?, self.label(unwind)?], &mut self.lists.call);
        (call.tail, call.fast_math, call.targets) = (Flags::empty(), Flags::empty(), Some(targets));
        let callee = self.call_site(attributes, traits & CONVENTION_MASK, fields)?;
        self.body.call(callee, &self.lists.call)
    }

    pub fn call_and_branch(&mut self, mut fields: Fields) -> Result<Value> {
        let [attributes, traits, next, count] = fields.take_array()?;
        let mut labels = vec![self.label(next)?];
        for _ in 0..count {
            labels.push(self.label(fields.take()?)?);
        }
        (self.lists.call.tail, self.lists.call.targets) = (Flags::empty(), None);
        let callee = self.call_site(attributes, traits >> 1 & CONVENTION_MASK, fields)?;
        self.body.call_and_branch(callee, &self.lists.call, &labels)
    }

    /// `fields` start at the function's type.
    fn call_site(&mut self, attributes: u64, convention_number: u64, mut fields: Fields) -> Result<Callee> {
        let (scope, context) = (self.scope, self.body.context());
        let (attributes, ty) = (scope.attributes.get(attributes)?, scope.types.function(fields.take()?)?);
        let callee = self.callee(&mut fields)?;
        attributes.function.check()?;
        if !self.lists.bundles.is_empty() {
            self.check_bundles(callee)?;
        }
        let call = &mut self.lists.call;
        call.arguments.clear();
        call.signature.params.clear();
        call.signature.convention = convention(convention_number)?;
        call.signature.result = attributes.param(context, 0, scope.types.get(ty.result)?.result()?)?;
        call.signature.variadic = ty.variadic.then_some(ty.parameters.len() as u32);
        apply_attributes(&mut call.signature, &attributes.function);
        if matches!(callee, Callee::Intrinsic(Intrinsic::ScopeStart)) {
            // The id of a node is written relative to the next value's, as if it were one.
            self.body.declare_scopes(self.next_id.wrapping_sub(fields.take()? as u32) as usize);
        } else if let (Callee::Intrinsic(Intrinsic::Record(kind)), true) = (callee, self.body.has_debug_info()) {
            self.record_call(kind, fields)?;
        } else if let Some(count) = callee.arguments_before_type() {
            self.arguments_and_type(&[Type::PTR, Type::I32][..count], fields)?;
        } else if !callee.ignores_arguments() {
            let mut fixed = ty.parameters.iter();
            while fixed.len() > 0 || !fields.is_empty() {
                let argument = match fixed.next() {
                    Some(&parameter) => self.relative(fields.take()?, scope.types.value(parameter)?)?,
                    None => sound(ty.variadic, "a call has too many arguments")
                        .and_then(|()| self.typed_value(&mut fields))?,
                };
                let call = &mut self.lists.call;
                call.arguments.push(argument);
                call.signature.params.push(attributes.param(context, call.arguments.len(), self.body.ty(argument))?);
            }
        }
        Ok(callee)
    }

    #[cold]
    fn arguments_and_type(&mut self, types: &[Type], mut fields: Fields) -> Result<()> {
        for &ty in types {
            let argument = self.relative(fields.take()?, ty)?;
            self.lists.call.arguments.push(argument);
        }
        self.read_own()?;
        let (view, id) = (View::new(self.scope, self.own.as_ref()), self.next_id.wrapping_sub(fields.take()? as u32));
        let key = view.type_key(&view.operand(id as usize, &mut Record::default())?, self.global)?;
        self.lists.call.arguments.push(self.body.function.constant(Type::I64, key.0));
        Ok(())
    }

    #[inline]
    fn callee(&mut self, fields: &mut Fields) -> Result<Callee> {
        let operand = self.operand(fields)?;
        match self.slot(operand.id) {
            Some(Slot::Symbol(Symbol::Intrinsic(Intrinsic::Unsupported))) => {
                let refused = self.scope.refused_intrinsics.iter().find(|refused| refused.0 == operand.id as usize);
                Err(Intrinsic::refuse(refused.map_or(&[], |refused| refused.1)))
            }
            Some(&Slot::Symbol(Symbol::Intrinsic(intrinsic))) => Ok(Callee::Intrinsic(intrinsic)),
            Some(&Slot::Record(_, at)) => {
                let own = &self.lists.constants;
                let table = if own.get(operand.id).is_some() { own } else { &self.scope.constants };
                match table.assembly(&self.scope.stream, at)? {
                    Some(assembly) => Ok(Callee::Assembly(self.body.context().intern_assembly(&assembly))),
                    None => self.make(operand).map(Callee::Value),
                }
            }
            _ => self.make(operand).map(Callee::Value),
        }
    }

    /// The name of a tag is looked up only to refuse it.
    fn check_bundles(&mut self, callee: Callee) -> Result<()> {
        let tag = self.lists.bundles[0];
        self.lists.bundles.clear();
        if callee.ignores_bundles() {
            return Ok(());
        }
        let (mut record, mut tags) = (Record::default(), self.scope.bundle_tags.unwrap_or_default().enter());
        for _ in 0..=tag {
            sound(tags.next_record(&self.scope.stream, &mut record)?, "the tag of a bundle is missing")?;
        }
        Err(Call::refuse_bundle(&record.text(0)))
    }

    pub fn landing_pad(&mut self, mut fields: Fields) -> Result<Value> {
        let [ty, cleanup, count] = fields.take_array()?;
        self.lists.values.clear();
        for _ in 0..count {
            // The type of a clause tells its kind as well.
            let clause = fields.skip(1).and_then(|()| self.typed_value(&mut fields))?;
            self.lists.values.push(clause);
        }
        self.body.landing_pad(self.scope.types.value(ty)?, cleanup != 0, &self.lists.values)
    }
}
