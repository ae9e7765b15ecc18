//! Inline assembly. Each operand stays one value, and travels in a legal type that holds its bits.

use hardie_ir::{Error, Opcode, Signature, Type, Value};

use super::Legalizer;
use super::parts::Parts;
use super::rules::REGISTER;

impl Legalizer<'_> {
    pub fn rewrite_assembly(&mut self, call: Value) -> Result<Value, Error> {
        let (context, ty) = (self.rules.context, self.ty(call));
        let operands: Parts = self.code.operands(call).collect();
        let inputs =
            operands[1..].iter().map(|&input| self.operand_type(self.ty(input))).collect::<Result<Vec<_>, _>>()?;
        let arguments: Parts = operands[1..].iter().zip(&inputs).map(|(&input, &to)| self.recast(input, to)).collect();
        let result = if ty.is_aggregate() {
            let fields = (0..self.part_count(ty)).map(|index| self.operand_type(self.part_type(ty, index)));
            context.struct_of(&fields.collect::<Result<Vec<_>, _>>()?)
        } else {
            self.operand_type(ty)?
        };
        let Signature { attributes, memory, .. } = *context.signature(self.code.stored(call).signature());
        let signature = context.intern_signature(&Signature { attributes, memory, ..Signature::new(result, &inputs) });
        let node = self.code.call_node(Opcode::Call, signature, operands[0], &arguments);
        let statement = self.code.push(node, result);
        if !ty.is_aggregate() {
            return Ok(self.recast(statement, ty));
        }
        let fields = self.scatter(statement);
        Ok(self.join_with(ty, |this, index, field| this.recast(fields[index as usize], field)))
    }

    fn operand_type(&self, ty: Type) -> Result<Type, Error> {
        let refuse = || {
            let ty = self.rules.context.show(ty);
            Err(Error::unsupported(format_args!("an operand of inline assembly of type `{ty}`")))
        };
        match ty {
            _ if ty.is_aggregate() => refuse(),
            _ if self.rules.holds(ty) => Ok(ty),
            _ if ty.bits() <= 64 => Ok(Type::int(ty.bits().next_power_of_two().max(8))),
            _ if ty.bits() <= 128 => Ok(REGISTER),
            _ => refuse(),
        }
    }

    fn recast(&mut self, value: Value, ty: Type) -> Value {
        if self.ty(value) == ty { value } else { self.reinterpret(value, ty) }
    }
}
