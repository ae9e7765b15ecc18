//! The numbers that an operation can give, from those that its operands can be.
//!
//! A range speaks of a value unless that is poison. It may rest on flags, which value numbering can drop, so it is
//! used at once and never kept with the value.

use hardie_ir::{Flags, Function, IntPredicate, Node, Opcode, Value, mask};

use super::region::Region;

/// Whether ranges can describe `value`.
#[inline]
pub fn has_range(function: &Function, value: Value) -> bool {
    let ty = function.ty(value);
    ty.is_scalar() && !ty.is_float() && ty.bits() <= 64
}

/// The range of a value that [has one](has_range). `range` gives those of its operands; a phi's are not asked for.
#[inline]
pub fn of_value(function: &Function, value: Value, range: impl Fn(Value) -> Region) -> Region {
    let (node, width) = (function.stored(value), function.ty(value).bits());
    match node.opcode {
        Opcode::Const => Region::exactly(node.bits(), width),
        Opcode::Load => match function.facts(value).range {
            Some((low, high)) => Region::between(low, high.wrapping_sub(1), width),
            None => Region::all(width),
        },
        opcode if is_followed(opcode) && has_range(function, function.operand(value, 0)) => {
            image(node, width, |index| range(function.operand(value, index)))
        }
        _ => Region::all(width),
    }
}

/// The range that its own operation and constant operands give a value.
pub fn at_a_glance(function: &Function, value: Value) -> Region {
    of_value(function, value, |operand| {
        let width = function.ty(operand).bits();
        function.as_bits(operand).map_or(Region::all(width), |number| Region::exactly(number, width))
    })
}

/// Whether the range of this operation depends on those of its operands.
#[inline]
pub fn is_followed(opcode: Opcode) -> bool {
    use Opcode::*;
    (Add..=AShr).contains(&opcode)
        || matches!(opcode, UMin | UMax | SMin | SMax | USubSat | Abs | Ctlz | Cttz | Ctpop | ICmp | Select)
        || matches!(opcode, Trunc | ZExt | SExt)
        || (UAddOverflow..=SMulOverflow).contains(&opcode)
}

/// The least and the greatest of some numbers that do not wrap.
type Span = (i128, i128);

fn span(region: Region, is_signed: bool) -> Span {
    let bias = u64::from(is_signed) << (region.width() - 1);
    let (least, greatest) = region.shifted(bias).bounds();
    (i128::from(least) - i128::from(bias), i128::from(greatest) - i128::from(bias))
}

/// The numbers of a span, wrapped.
fn wrapped((least, greatest): Span, width: u32) -> Region {
    match greatest.checked_sub(least) {
        Some(..0) => Region::empty(width),
        Some(length) if length <= mask(width).into() => Region::between(least as u64, greatest as u64, width),
        _ => Region::all(width),
    }
}

/// The true results of a sum, difference or product.
fn unwrapped(opcode: Opcode, (a, b): Span, (c, d): Span) -> Span {
    match opcode {
        Opcode::Add | Opcode::UAddOverflow | Opcode::SAddOverflow => (a + c, b + d),
        Opcode::Sub | Opcode::USubOverflow | Opcode::SSubOverflow => (a - d, b - c),
        _ => {
            let corners = [a.saturating_mul(c), a.saturating_mul(d), b.saturating_mul(c), b.saturating_mul(d)];
            let extremes = |(least, greatest): Span, &corner: &i128| (least.min(corner), greatest.max(corner));
            corners.iter().fold((i128::MAX, i128::MIN), extremes)
        }
    }
}

/// Whether the sum, difference or product of any two numbers from these regions overflows, if all agree.
pub fn overflows(opcode: Opcode, left: Region, right: Region, is_signed: bool) -> Option<bool> {
    let (least, greatest) = unwrapped(opcode, span(left, is_signed), span(right, is_signed));
    let (bottom, top) = span(Region::all(left.width()), is_signed);
    if bottom <= least && greatest <= top { Some(false) } else { (greatest < bottom || top < least).then_some(true) }
}

fn arithmetic(opcode: Opcode, flags: Flags, left: Region, right: Region) -> Region {
    let width = left.width();
    let seen_as = |is_signed: bool, flag: Flags| {
        let (least, greatest) = unwrapped(opcode, span(left, is_signed), span(right, is_signed));
        let (bottom, top) = span(Region::all(width), is_signed);
        match flags.contains(flag) {
            true => wrapped((least.max(bottom), greatest.min(top)), width),
            // A saturated product is no true bound.
            false if greatest == i128::MAX => Region::all(width),
            false => wrapped((least, greatest), width),
        }
    };
    seen_as(false, Flags::NUW).narrowed(seen_as(true, Flags::NSW))
}

fn image(node: &Node, width: u32, operand: impl Fn(usize) -> Region) -> Region {
    use Opcode::*;
    let first = operand(0);
    // These reach every number from an unknown one, so the other operand need not be searched.
    if matches!(node.opcode, Add | Sub | Xor) && node.flags.is_empty() && first == Region::all(width) {
        return first;
    }
    let second = if node.operands().len() > 1 { operand(1) } else { first };
    if first.is_empty() || (second.is_empty() && node.opcode != Select) {
        return Region::empty(width);
    }
    let is_signed = matches!(node.opcode, SDiv | SRem | AShr | SMin | SMax | Abs | SExt);
    let ((a, b), (c, d)) = (span(first, is_signed), span(second, is_signed));
    let ones_up_to = |number: i128| i128::from(u64::MAX.checked_shr((number as u64).leading_zeros()).unwrap_or(0));
    let truth = |holds: Option<bool>| holds.map_or(Region::all(1), |holds| Region::exactly(holds.into(), 1));
    let amount = second.only().filter(|&amount| amount < width.into());
    let bounds = match node.opcode {
        Add if node.flags.is_empty()
            && let Some(addend) = second.only() =>
        {
            return first.shifted(addend);
        }
        Add | Sub | Mul => return arithmetic(node.opcode, node.flags, first, second),
        Shl if let Some(amount) = amount.filter(|&amount| amount + 1 < width.into()) => {
            return arithmetic(Mul, node.flags, first, Region::exactly(1 << amount, width));
        }
        ICmp => return truth(first.decides(node.int_predicate(), second)),
        UAddOverflow | USubOverflow | UMulOverflow => return truth(overflows(node.opcode, first, second, false)),
        SAddOverflow | SSubOverflow | SMulOverflow => return truth(overflows(node.opcode, first, second, true)),
        Select => return first.only().map_or_else(|| second.hull(operand(2)), |holds| operand(2 - holds as usize)),
        Trunc => return wrapped((a, b), width).narrowed(wrapped(span(first, true), width)),
        ZExt if node.flags.contains(Flags::NON_NEGATIVE) => (a, b.min((mask(first.width()) >> 1).into())),
        ZExt | SExt => (a, b),
        UDiv => (a / d.max(1), b / c.max(1)),
        SDiv if c > 0 => ((a / c).min(a / d), (b / c).max(b / d)),
        URem => (0, b.min(d - 1)),
        SRem if c > 0 => (a.min(0).max(1 - d), b.max(0).min(d - 1)),
        LShr | AShr if let Some(amount) = amount => (a >> amount, b >> amount),
        LShr | AShr => (a.min(0), b.max(0)),
        And | Or | Xor if a == b && c == d => {
            let bits = if node.opcode == And {
                a & c
            } else if node.opcode == Or {
                a | c
            } else {
                a ^ c
            };
            (bits, bits)
        }
        And => (0, b.min(d)),
        Or => (a.max(c), ones_up_to(b | d)),
        Xor => (0, ones_up_to(b | d)),
        UMin | SMin => (a.min(c), b.min(d)),
        UMax | SMax => (a.max(c), b.max(d)),
        USubSat => ((a - d).max(0), (b - c).max(0)),
        Abs => (0, (-a).max(b)),
        Ctlz | Cttz if node.flags.contains(Flags::NON_ZERO) || a > 0 => (0, i128::from(width) - 1),
        Ctlz | Cttz | Ctpop => (0, width.into()),
        _ => return Region::all(width),
    };
    wrapped(bounds, width)
}

/// The numbers that `subject` can be when `condition` has this outcome.
pub fn under_condition(function: &Function, subject: Value, condition: Value, holds: bool) -> Option<Region> {
    if subject == condition {
        return Some(Region::exactly(holds.into(), 1));
    }
    let node = Some(function.node(condition)).filter(|node| node.opcode == Opcode::ICmp)?;
    let region = match function.as_bits(node.operands()[1]) {
        Some(bound) if node.operands()[0] == subject => {
            Region::allowed(node.int_predicate(), Region::exactly(bound, function.ty(subject).bits()))
        }
        _ => Region::of_test(function, condition).filter(|&(tested, _)| tested == subject)?.1,
    };
    Some(if holds { region } else { region.complement() })
}

/// Whether no number of the region is negative.
pub fn is_non_negative(region: Region) -> bool {
    region.decides(IntPredicate::Sge, Region::exactly(0, region.width())) == Some(true)
}

#[cfg(test)]
mod tests {
    use hardie_ir::Shape;

    use super::*;
    use crate::fold::integer::{breaks_promise, evaluate};

    const WIDTH: u32 = 3;

    #[test]
    fn an_image_holds_every_result() {
        let regions = || (0..64).map(|code| Region::between(code & 7, code >> 3, WIDTH));
        let members = |region: Region| (0..8).filter(move |&number| region.contains(number));
        for &opcode in Opcode::ALL.iter().filter(|&&opcode| is_followed(opcode) && opcode != Opcode::Select) {
            let (arity, width) = match (opcode, opcode.shape()) {
                (Opcode::Trunc, _) => (1, WIDTH - 1),
                (_, Shape::Cast) => (1, WIDTH + 1),
                (_, Shape::Int(arity)) => (arity.into(), WIDTH),
                _ => (2, 1),
            };
            for flags in (0..=255).filter_map(Flags::from_bits).filter(|&flags| opcode.allowed_flags().contains(flags))
            {
                let node = Node::new(opcode, &[Value(0), Value(1)][..arity]).with_flags(flags);
                for ranges in regions().flat_map(|left| regions().map(move |right| [left, right])) {
                    let image = image(&node, width, |index| ranges[index]);
                    for numbers in members(ranges[0]).flat_map(|a| members(ranges[1]).map(move |b| [a, b, 0])) {
                        let Some(result) = evaluate(&node, numbers.map(i128::from), WIDTH) else { continue };
                        let result = result as u64 & mask(width);
                        let is_right = image.contains(result) || breaks_promise(node, numbers, WIDTH, result, width);
                        assert!(is_right, "{opcode:?} {flags:?} of {numbers:?} is not in {image:?}");
                    }
                }
            }
        }
    }
}
