//! The intrinsics of the target, each by its [`Recipe`].

use hardie_ir::{Intrinsic, Type, Value};
use hardie_mir::{Class, Condition, Inst, Op, Reg, RegSet, Width};
use smallvec::SmallVec;

use super::Lowering;
use super::operand::Arg;
use crate::recipe::Recipe;

impl Lowering<'_> {
    pub(super) fn select_intrinsic(&mut self, value: Value) -> Reg {
        let intrinsic = Intrinsic::of(self.function.stored(value)).expect("the opcode is that of an intrinsic");
        let arguments: SmallVec<[Value; 5]> = self.function.operands(value).collect();
        let width = self.intrinsic_width(value, &arguments);
        match Recipe::of(intrinsic) {
            Recipe::Row(op) => self.apply_row(intrinsic, op, width, &arguments, &[0, 1, 2][..arguments.len()]),
            Recipe::Reordered(op, order) => self.apply_row(intrinsic, op, width, &arguments, order),
            Recipe::Flag(op, condition, order) => {
                self.apply_row(intrinsic, op, width, &arguments, order);
                self.condition_as_word(condition)
            }
            Recipe::Shift(by_constant, by_register) => match self.function.as_bits(arguments[1]) {
                Some(count) => self.op(by_constant, width, &[arguments[0].into(), (count.min(64) as i64).into()]),
                None => {
                    let count = self.in_low_lane(arguments[1]);
                    self.op(by_register, width, &[arguments[0].into(), count.into()])
                }
            },
            Recipe::Blend(op) => self.blend_by_signs(op, width, [0, 1, 2].map(|index| arguments[index].into())),
            Recipe::Pair(op) => self.select_pair(value, op, &arguments),
            Recipe::Carry(plain, carrying) => self.select_carry(value, [plain, carrying], &arguments),
            Recipe::Random(op) => {
                let number = self.module.context.aggregate(self.function.ty(value)).field(0);
                let fields =
                    [self.op(op, Width::holding(number.bits()), &[]), self.condition_as_word(Condition::Below)];
                self.define_fields(value, fields)
            }
            Recipe::Clear(op) => {
                let site = self.site(&[], &[], RegSet::VECTORS);
                self.emit(Inst::bare(op).with(site));
                Reg::NONE
            }
            Recipe::Halves(_) | Recipe::Gather | Recipe::TruthTable => self.not_legal(value),
        }
    }

    /// 256 bits if anything has them; else the width of the last integer, be it an argument or the result.
    fn intrinsic_width(&self, value: Value, arguments: &[Value]) -> Width {
        let types = || [&value].into_iter().chain(arguments).map(|&value| self.function.ty(value));
        match types().any(|ty| ty.bits() > 128) {
            true => Width::Ymm,
            false => Width::holding(types().rfind(|ty| ty.is_int()).unwrap_or(Type::I64).bits()),
        }
    }

    fn apply_row(&mut self, intrinsic: Intrinsic, op: Op, width: Width, arguments: &[Value], order: &[u8]) -> Reg {
        // Under AVX a load is folded whatever its alignment, which only a VEX form can bear.
        let has_vex = op.vex().row().encoding.is_some_and(|encoding| encoding.vex);
        let input = |&position: &u8| match (arguments[usize::from(position)], intrinsic.params()[usize::from(position)])
        {
            (argument, param) if param.is_immediate => Arg::from(self.constant_bits(argument) as u8 as i64),
            (argument, param) if param.ty.is_vector() && !has_vex => self.reg(argument).into(),
            (argument, _) => argument.into(),
        };
        let inputs: SmallVec<[Arg; 5]> = order.iter().map(input).collect();
        self.op(op, width, &inputs)
    }

    fn condition_as_word(&mut self, condition: Condition) -> Reg {
        let bit = self.condition_as_value(condition);
        self.op(Op::MovZxByte, Width::Long, &[bit.into()])
    }

    fn define_fields(&mut self, value: Value, fields: [Reg; 2]) -> Reg {
        fields.into_iter().zip(0..).for_each(|(reg, index)| self.define(value, index, reg));
        Reg::NONE
    }

    fn select_pair(&mut self, value: Value, op: Op, arguments: &[Value]) -> Reg {
        let results = op.row().operands().len() - arguments.len();
        let mut regs: SmallVec<[Reg; 3]> = (0..results).map(|_| self.new_reg(Class::Int)).collect();
        regs.extend(arguments.iter().map(|&argument| self.reg(argument)));
        self.emit(Inst::new(op, Width::Quad, &regs));
        let high = self.op(Op::ShlImm, Width::Quad, &[regs[1].into(), 32.into()]);
        let whole = self.op(Op::Or, Width::Quad, &[high.into(), regs[0].into()]);
        if results == 2 { whole } else { self.define_fields(value, [whole, regs[2]]) }
    }

    fn select_carry(&mut self, value: Value, [plain, carrying]: [Op; 2], arguments: &[Value]) -> Reg {
        let (width, has_carry) = (self.exact_width(arguments[1]), !self.function.is_zero(arguments[0]));
        // Folding an address may change the flags, so this operand comes first.
        let right = self.reg_or_memory(arguments[2], Class::Int, width.bytes());
        if has_carry {
            self.op(Op::AddImm, Width::Byte, &[arguments[0].into(), (-1).into()]);
        }
        let result = self.op(if has_carry { carrying } else { plain }, width, &[arguments[1].into(), right]);
        let carry = self.condition_as_value(Condition::Below);
        self.define_fields(value, [carry, result])
    }
}
