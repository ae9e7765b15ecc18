//! Finds the narrow integers whose registers are zero above their width, so that extending them costs nothing.
//!
//! This describes the code that the selector emits, which must keep it true. It may be false of poison.

use hardie_ir::{Block, Flags, Function, IdVec, KnownBits, Opcode, Type, Value};

/// How often the function is walked before its phis are given up.
const MOST_ROUNDS: usize = 4;

#[derive(Default)]
pub(crate) struct Extensions {
    /// Empty when not optimizing.
    dirty: IdVec<Value, bool>,
    /// The loads of 32 bits that extend their sign, since that is the only extension that they need.
    signed: IdVec<Value, bool>,
}

/// Whether `value` is clean, given which of its operands are.
fn is_clean(function: &Function, value: Value, known: impl Fn(Value) -> bool) -> bool {
    use Opcode::*;
    let (ty, operand) = (function.ty(value), |index| function.operand(value, index));
    // An immediate is sign-extended.
    let as_mask = |index| {
        function.as_signed(operand(index)).map_or_else(|| known(operand(index)), |bits| bits >= 0 || ty == Type::I1)
    };
    match function.opcode(value) {
        _ if ty.bits() >= 64 => true,
        Const | Poison | Load | ZExt | LShr | UDiv | URem => true,
        Bitcast => function.ty(operand(0)).element() == Type::I1,
        Add | Sub | Mul | And | Or | Xor | Shl | AShr | SExt | SDiv | SRem | Select | UMin | UMax | SMin | SMax
        | Abs | Fshl | Fshr | Bswap | Ctlz | Cttz | Ctpop | UMulHigh | SMulHigh | FpToSi
            if ty == Type::I32 =>
        {
            true
        }
        And => as_mask(0) || as_mask(1),
        Or | Xor => as_mask(0) && as_mask(1),
        UMin | UMax | SMin | SMax | Phi => function.operands(value).all(known),
        Select => known(operand(1)) && known(operand(2)),
        Trunc => {
            let fits = || KnownBits::of(function, operand(0)).max(function.ty(operand(0)).bits()) >> ty.bits() == 0;
            ty == Type::I1 || (known(operand(0)) && (function.flags(value).contains(Flags::NUW) || fits()))
        }
        _ => false,
    }
}

impl Extensions {
    pub fn forget(&mut self) {
        self.dirty.clear();
        self.signed.clear();
    }

    /// Starts from all being clean. `order` is a reverse postorder.
    pub fn compute(&mut self, function: &Function, order: &[Block]) {
        self.find_signed_loads(function);
        for round in 0..=MOST_ROUNDS {
            let mut has_phis = false;
            for value in order.iter().flat_map(|&block| function.instructions(block)) {
                if function.ty(value).is_int() && function.ty(value).bits() < 64 && !self.dirty[value] {
                    let is_phi = function.opcode(value) == Opcode::Phi;
                    self.dirty[value] = (is_phi && round == MOST_ROUNDS) || !self.follows(function, value);
                    has_phis |= is_phi && !self.dirty[value];
                }
            }
            let mut phis = order.iter().flat_map(|&block| function.phis(block));
            if !has_phis || phis.all(|phi| self.dirty[phi] || !function.ty(phi).is_int() || self.follows(function, phi))
            {
                return;
            }
        }
    }

    fn find_signed_loads(&mut self, function: &Function) {
        // For now this marks what is zero-extended.
        self.dirty.reset(function.value_count(), false);
        self.signed.reset(function.value_count(), false);
        for value in function.values_with([Opcode::SExt, Opcode::ZExt]) {
            let marks = if function.opcode(value) == Opcode::SExt { &mut self.signed } else { &mut self.dirty };
            let source = function.operand(value, 0);
            marks[source] = function.opcode(source) == Opcode::Load && function.ty(source) == Type::I32;
        }
        for (signed, dirty) in self.signed.iter_mut().zip(self.dirty.iter_mut()) {
            *signed &= !*dirty;
            *dirty = *signed;
        }
    }

    /// Whether `value` is a load whose register holds it sign-extended to 64 bits.
    #[inline]
    pub fn is_sign_extended(&self, value: Value) -> bool {
        !self.signed.is_empty() && self.signed[value]
    }

    fn follows(&self, function: &Function, value: Value) -> bool {
        is_clean(function, value, |operand| self.is_zero_extended(function, operand))
    }

    /// Whether the register of the integer `value` holds it zero-extended to 64 bits.
    #[inline]
    pub fn is_zero_extended(&self, function: &Function, value: Value) -> bool {
        match self.dirty.is_empty() || !function.opcode(value).is_instruction() {
            true => is_clean(function, value, |_| false),
            false => !self.dirty[value],
        }
    }
}
