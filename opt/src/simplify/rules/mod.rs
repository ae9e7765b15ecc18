//! The compiled peephole rules of `opt/rules`, and the vocabulary that they use.

#[cfg(test)]
mod proof;

use hardie_ir::{Flags, IntPredicate, Node, Opcode, Type, Value, mask, sign_extend};

use crate::fold;

/// What the rules ask and do. The simplifier answers from its analyses, and the proof from concrete values.
pub trait Rewriter {
    fn opcode(&self, value: Value) -> Opcode;
    fn node(&self, value: Value) -> Node;
    fn ty(&self, value: Value) -> Type;
    /// The unsigned value of an integer of at most 64 bits.
    fn constant(&self, value: Value) -> Option<i128>;
    fn is_literal(&self, value: Value, number: i64) -> bool;
    fn has_one_use(&self, value: Value) -> bool;
    /// Whether the rule at this position may fire.
    fn admits(&self, rule: usize) -> bool;

    fn clear(&self, value: Value, bits: i128) -> bool;
    fn set(&self, value: Value, bits: i128) -> bool;
    fn not_poison(&self, value: Value) -> bool;

    fn number(&mut self, ty: Type, number: i128) -> Value;
    fn build(&mut self, node: Node, ty: Type) -> Value;
}

include!(concat!(env!("OUT_DIR"), "/rules.rs"));

/// Whether constants of this type fit the arithmetic of rules.
fn is_narrow(ty: Type) -> bool {
    ty.is_int() && ty.bits() <= 64
}

fn width(ty: Type) -> i128 {
    ty.bits().into()
}

fn ones(ty: Type) -> i128 {
    mask(ty.bits()).into()
}

fn sign(ty: Type) -> i128 {
    1 << (ty.bits() - 1)
}

fn signed(number: i128, ty: Type) -> i128 {
    sign_extend(number as u64, ty.bits()).into()
}

fn holds(predicate: IntPredicate, left: i128, right: i128, ty: Type) -> bool {
    fold::integer::compare(predicate, left, right, ty.bits())
}

fn is_power_of_two(number: i128) -> bool {
    number.count_ones() == 1
}

fn log2(number: i128) -> i128 {
    number.checked_ilog2().unwrap_or(0).into()
}

/// The result stays positive, and exact for a number below 2^64 and an amount below 64.
fn shift_left(number: i128, amount: i128) -> i128 {
    number << amount.min(64) & i128::MAX
}

fn shift_right(number: i128, amount: i128) -> i128 {
    number >> amount.min(127)
}
