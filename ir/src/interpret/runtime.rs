//! The math library, and the helpers of libgcc and libatomic. Nearly all are an operation of the IR under another name.
//!
//! A wide argument has the same limbs whether it is passed whole or in halves, so legalized calls work too.

use super::execute::bare;
use super::limb::{self, Limb, Limbs, State};
use super::{Interpreter, Outcome, float, undefined};
use crate::{Align, FloatPredicate, MathFunction, Node, Opcode, RmwOperation, Type, Value};

/// libgcc's names for types.
const MODES: [(&str, Type); 9] = [
    ("si", Type::I32),
    ("di", Type::I64),
    ("ti", Type::I128),
    ("hf", Type::HALF),
    ("bf", Type::BFLOAT),
    ("sf", Type::F32),
    ("df", Type::F64),
    ("xf", Type::F80),
    ("tf", Type::F128),
];

const INTEGER_ARITHMETIC: [(&str, Opcode); 8] = [
    ("mul", Opcode::Mul),
    ("div", Opcode::SDiv),
    ("mod", Opcode::SRem),
    ("udiv", Opcode::UDiv),
    ("umod", Opcode::URem),
    ("ashl", Opcode::Shl),
    ("ashr", Opcode::AShr),
    ("lshr", Opcode::LShr),
];

const FLOAT_ARITHMETIC: [(&str, Opcode); 4] =
    [("add", Opcode::FAdd), ("sub", Opcode::FSub), ("mul", Opcode::FMul), ("div", Opcode::FDiv)];

const CONVERSIONS: [(&str, Opcode); 6] = [
    ("extend", Opcode::FpExt),
    ("trunc", Opcode::FpTrunc),
    ("fix", Opcode::FpToSi),
    ("fixuns", Opcode::FpToUi),
    ("float", Opcode::SiToFp),
    ("floatun", Opcode::UiToFp),
];

/// The suffixes of the math library.
const PRECISIONS: [(&str, Type); 4] = [("", Type::F64), ("f", Type::F32), ("l", Type::F80), ("f128", Type::F128)];

/// A function as a node, with the types of its first operand and its result.
type Operation = (Node, Type, Type);

/// Splits a mode off the end of `name`.
fn split_mode(name: &str) -> Option<(&str, Type)> {
    MODES.iter().find_map(|&(mode, ty)| Some((name.strip_suffix(mode)?, ty)))
}

fn math_node(function: MathFunction) -> Node {
    Node::math(function, &[Value::NONE; 2][..1 + usize::from(function.is_binary())])
}

fn helper(stem: &str, ty: Type) -> Option<Operation> {
    let arithmetic: &[_] = if ty.is_int() { &INTEGER_ARITHMETIC } else { &FLOAT_ARITHMETIC };
    if let Some(&(_, opcode)) = arithmetic.iter().find(|entry| entry.0 == stem) {
        return Some((bare(opcode), ty, ty));
    }
    if stem == "powi" {
        return Some((math_node(MathFunction::PowI), ty, ty));
    }
    let (stem, source) = split_mode(stem)?;
    CONVERSIONS.iter().find(|entry| entry.0 == stem).map(|&(_, opcode)| (bare(opcode), source, ty))
}

fn math_operation(stem: &str, ty: Type) -> Option<Operation> {
    let node = match stem {
        "sqrt" => bare(Opcode::Sqrt),
        "fabs" => bare(Opcode::FAbs),
        "fmod" => bare(Opcode::FRem),
        "fma" => bare(Opcode::Fma),
        "fmin" => bare(Opcode::MinNum),
        "fmax" => bare(Opcode::MaxNum),
        "copysign" => bare(Opcode::CopySign),
        "scalbn" => math_node(MathFunction::LdExp),
        _ => {
            let function = MathFunction::from_name(stem.as_bytes())?;
            return Some((math_node(function), ty, if function.gives_integer() { Type::I64 } else { ty }));
        }
    };
    Some((node, ty, ty))
}

fn host_function(stem: &str) -> Option<fn(f64, f64) -> f64> {
    Some(match stem {
        "cbrt" => |x, _| x.cbrt(),
        "expm1" => |x, _| x.exp_m1(),
        "log1p" => |x, _| x.ln_1p(),
        "hypot" => f64::hypot,
        _ => return None,
    })
}

/// The first three operands of type `ty`; a narrower one, such as a shift's amount, is last.
fn split(arguments: &[Limb], ty: Type) -> [&[Limb]; 3] {
    let mut operands = arguments.chunks(limb::per_lane(ty));
    [(); 3].map(|()| operands.next().unwrap_or_default())
}

impl Interpreter<'_> {
    /// Runs a function that only computes, or an atomic helper; `None` if `name` is not one.
    pub(super) fn call_runtime(&mut self, name: &str, arguments: &[Limb]) -> Option<Outcome<Limbs>> {
        if let Some(name) = name.strip_prefix("__atomic_") {
            return self.call_atomic(name, arguments).or_else(|| self.call_sized_atomic(name, arguments));
        }
        if let Some(name) = name.strip_prefix("__") {
            let (stem, ty) = split_mode(name.trim_end_matches(['2', '3']))?;
            return self.compare(stem, ty, arguments).or_else(|| Some(self.operate(helper(stem, ty)?, arguments)));
        }
        PRECISIONS.iter().find_map(|&(suffix, ty)| {
            let stem = name.strip_suffix(suffix)?;
            if let Some(function) = host_function(stem) {
                let [first, second, _] = split(arguments, ty).map(|limbs| float::read(ty, limbs));
                let mut result = float::approximate(ty, function, first, second);
                limb::degrade(&mut result, if limb::all_known(arguments) { State::Plain } else { State::Doubtful });
                return Some(Ok(result));
            }
            Some(self.operate(math_operation(stem, ty)?, arguments))
        })
    }

    fn operate(&self, (node, source, ty): Operation, arguments: &[Limb]) -> Outcome<Limbs> {
        let mut operands = split(arguments, source);
        operands[node.operands().len()..].fill(&[]);
        let is_short = |limbs: &&[Limb]| limbs.is_empty();
        if operands[0].len() < limb::per_lane(source) || operands[..node.operands().len()].iter().any(is_short) {
            return undefined("a call of a library function has too few arguments");
        }
        let mut result = self.evaluator().lane(&node, source, ty, operands)?;
        // A conversion that is out of range gives a library function's caller some number.
        if result[0].is_poison() && !arguments.iter().any(|limb| limb.is_poison()) {
            result = limb::undef(&self.module.context, ty);
        }
        Ok(result)
    }

    /// libgcc's compares, whose result has the sign of the difference, or for NaNs the sign that makes the test fail.
    fn compare(&self, stem: &str, ty: Type, arguments: &[Limb]) -> Option<Outcome<Limbs>> {
        let [less, greater, unordered] = match stem {
            "eq" | "ne" | "lt" | "le" | "cmp" => [-1, 1, 1],
            "gt" | "ge" => [-1, 1, -1],
            "unord" => [0, 0, 1],
            _ => return None,
        };
        let test = |predicate| self.operate((Node::fcmp(predicate, Value::NONE, Value::NONE), ty, Type::I1), arguments);
        let cases = [(FloatPredicate::Olt, less), (FloatPredicate::Ogt, greater), (FloatPredicate::Uno, unordered)];
        let outcome = cases.into_iter().try_fold(Limb::known(0), |sum, (predicate, answer): (_, i32)| {
            let holds = test(predicate)?[0];
            Ok(Limb { bits: sum.bits + holds.bits * u64::from(answer as u32), ..holds })
        });
        Some(outcome.map(|limb| Limbs::from_slice(&[limb])))
    }

    /// libatomic's functions for any size, which take it first and pass values through memory.
    fn call_sized_atomic(&mut self, name: &str, arguments: &[Limb]) -> Option<Outcome<Limbs>> {
        let &[size, pointer, buffer, last, ..] = arguments else { return None };
        let (ty, align) = (Type::int(8 * size.bits.clamp(1, 1024) as u32), Align::ONE);
        Some(match name {
            "load" => self.memory.copy(buffer, pointer, size.bits).map(|()| Limbs::new()),
            "store" => self.memory.copy(pointer, buffer, size.bits).map(|()| Limbs::new()),
            "compare_exchange" => self
                .memory
                .load(last, ty, align)
                .and_then(|new| self.exchange_through(ty, align, [pointer, buffer], &new)),
            _ => return None,
        })
    }

    /// A compare-and-exchange that finds the expected value in `slot`, and leaves the old one there.
    fn exchange_through(&mut self, ty: Type, align: Align, [pointer, slot]: [Limb; 2], new: &[Limb]) -> Outcome<Limbs> {
        let expected = self.memory.load(slot, ty, Align::ONE)?;
        let (old, equal) = self.exchange_if_equal(ty, align, [&[pointer], &expected, new])?;
        self.memory.store(slot, ty, Align::ONE, &old)?;
        Ok(Limbs::from_slice(&[Limb::known(equal.into())]))
    }

    /// libatomic's functions for 16 bytes.
    fn call_atomic(&mut self, name: &str, arguments: &[Limb]) -> Option<Outcome<Limbs>> {
        let (ty, align) = (Type::I128, Align::of(16));
        let (&pointer, rest) = arguments.split_first()?;
        Some(match name.strip_suffix("_16")? {
            "load" => self.memory.load(pointer, ty, align),
            "store" | "exchange" => self.modify(RmwOperation::Xchg, pointer, ty, align, rest.get(..2)?),
            "compare_exchange" => self.exchange_through(ty, align, [pointer, *rest.first()?], rest.get(1..3)?),
            name => {
                let operation = RmwOperation::from_name(name.strip_prefix("fetch_")?.as_bytes())?;
                self.modify(operation, pointer, ty, align, rest.get(..2)?)
            }
        })
    }
}
