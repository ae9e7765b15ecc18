//! Chooses entries into loops at random.
//!
//! Each thread counts down a geometric number of entries, which it draws from a table of quantiles. That takes no call.
//! A call, however rare, would keep the values around it out of most registers.

use hardie_ir::IntPredicate::{Eq, Sge, Ugt, Ule};
use hardie_ir::Opcode::{Add, And, Mul, Or, PtrToInt, Shl, Sub, UDiv, UMulHigh, Xor};
use hardie_ir::{Align, Builder, Flags, Global, Node, Opcode, Type, Value};

use crate::instrument::support::{Code, Support, fetch_add};

const WORD: Align = Align::of(8);
const QUANTILE_BITS: i64 = 10;
const QUANTILES: i64 = 1 << QUANTILE_BITS;
/// Enough for the last quantile at the highest rate.
const GAP_BITS: i64 = 34;
/// The constants of the generator wyrand.
const STEP: i64 = 0xa076_1d64_78bd_642f_u64 as i64;
const SALT: i64 = 0xe703_7ed1_a0b4_28db_u64 as i64;

#[derive(Clone, Copy)]
pub struct Sampler {
    /// Goes down by 2 at each entry, and is -1 at the next sample. It starts at 0, so a thread's first entry makes it -2.
    countdown: Global,
    /// The state of the random numbers.
    random: Global,
    /// The chance of an entry to be chosen, as a fraction of 2^64.
    chance: Global,
    quantiles: Global,
}

impl Sampler {
    pub fn add(support: &mut Support) -> Self {
        Self {
            countdown: support.thread_variable("countdown", 8),
            random: support.variable("random", 8),
            chance: support.variable("chance", 8),
            quantiles: support.variable("quantiles", 8 * QUANTILES as u64),
        }
    }

    /// Prepares for choosing 1 entry in `rate`. Fractions are integers, which leaves the floating-point flags alone.
    pub fn start(self, code: &Code, rate: Value) {
        let word = |base: Value, index: Value| code.at(base, code.apply(Shl, index, 3));
        let (chance, powers) = (code.apply(UDiv, -1i64, rate), code.buffer(8 * GAP_BITS as u64));
        code.store(self.chance, chance);
        // The address of the stack differs from run to run.
        code.store(self.random, code.cast(PtrToInt, powers, Type::I64));
        // The chances to pass over 2^k entries, the least first.
        let power = code.local(code.apply(Sub, -1i64, chance));
        code.count(GAP_BITS, |bit| {
            let current = code.load(Type::I64, power);
            code.store(word(powers, code.apply(Sub, GAP_BITS - 1, bit)), current);
            code.update(power, UMulHigh, current);
        });
        // Each quantile is found bit by bit: the most entries that are passed over with more than its chance.
        code.count(QUANTILES, |index| {
            let least = code.apply(Shl, code.apply(Or, code.apply(Shl, index, 1), 1), 63 - QUANTILE_BITS);
            let (so_far, gap) = (code.local(-1i64), code.local(0i64));
            code.count(GAP_BITS, |bit| {
                let further =
                    code.apply(UMulHigh, code.load(Type::I64, so_far), code.load(Type::I64, word(powers, bit)));
                code.update(gap, Shl, 1);
                code.when(code.is(further, Ugt, least), || {
                    code.store(so_far, further);
                    code.update(gap, Or, 1);
                });
            });
            code.store(code.at(self.quantiles, code.apply(Shl, index, 3)), code.apply(Or, code.update(gap, Shl, 1), 1));
        });
    }

    /// Gives whether the countdown goes on. Nothing else needs its value, so this is one instruction before the branch.
    pub fn count_down(self, builder: &mut Builder) -> Value {
        let address = self.countdown_address(builder);
        let before = builder.load(Type::I64, address, WORD);
        let after = builder.apply_int(Add, before, -2);
        builder.store(address, after, WORD);
        builder.icmp_int(Sge, after, 0)
    }

    /// Draws a new countdown after one has run out, and gives whether this entry is chosen.
    pub fn restart(self, builder: &mut Builder) -> Value {
        let [random, chance, quantiles] = [self.random, self.chance, self.quantiles].map(|own| builder.global(own, 0));
        let step = builder.int(Type::I64, STEP);
        let state = fetch_add(builder, random, step);
        let salted = builder.apply_int(Xor, state, SALT);
        let halves = [Mul, UMulHigh].map(|opcode| builder.apply(opcode, &[state, salted]));
        let uniform = builder.apply(Xor, &halves);
        let index = builder.apply_int(And, uniform, QUANTILES - 1);
        let quantile = builder.push(Node::index(quantiles, index, 8), Type::PTR);
        let (gap, address) = (builder.load(Type::I64, quantile, WORD), self.countdown_address(builder));
        let left = builder.push(Node::load(address, WORD.into()).with_flags(Flags::VOLATILE), Type::I64);
        builder.store(address, gap, WORD);
        // A thread's first entry comes here without having been drawn.
        let (was_drawn, chance) = (builder.icmp_int(Eq, left, -1), builder.load(Type::I64, chance, WORD));
        let is_lucky = builder.icmp(Ule, uniform, chance);
        builder.apply(Or, &[was_drawn, is_lucky])
    }

    fn countdown_address(self, builder: &mut Builder) -> Value {
        let variable = builder.global(self.countdown, 0);
        builder.apply(Opcode::ThreadLocal, &[variable])
    }
}
