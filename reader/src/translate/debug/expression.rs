//! Turns a `DIExpression` into a term, by running it on a stack of terms.

use gimli::{DwOp, constants as dwarf};
use hardie_ir::debug::{Fragment, Term, TermData, Terms, names};
use smallvec::SmallVec;

/// The value of a variable, or with `is_address` its address, and the fragment that this is about. An operation that
/// terms cannot express gives no term.
pub fn evaluate(
    terms: &mut Terms,
    numbers: &[u64],
    is_address: bool,
    argument: impl Fn(usize) -> Option<TermData>,
) -> (Term, Option<Fragment>) {
    let mut operations: SmallVec<[&[u64]; 8]> = SmallVec::new();
    let mut rest = numbers;
    while let Some((operation, after)) =
        rest.first().and_then(|&first| rest.split_at_checked(1 + names::operand_count(first)))
    {
        operations.push(operation);
        rest = after;
    }
    let mut fragment = None;
    if let Some(&&[names::FRAGMENT, offset, size]) = operations.last() {
        let (Ok(offset), Ok(size)) = (offset.try_into(), size.try_into()) else { return (Term::NONE, None) };
        fragment = Some(Fragment { offset, size });
        operations.pop();
    }
    let term = if rest.is_empty() { run(terms, &operations, is_address, argument) } else { None };
    (term.unwrap_or(Term::NONE), fragment)
}

fn run(
    terms: &mut Terms,
    mut operations: &[&[u64]],
    is_address: bool,
    argument: impl Fn(usize) -> Option<TermData>,
) -> Option<Term> {
    let is = |operation: Option<&&[u64]>, wanted: DwOp| operation.is_some_and(|own| own[0] == wanted.0.into());
    let mut stack: SmallVec<[Term; 4]> = SmallVec::new();
    let is_plain = matches!(operations, [] | [[names::ARGUMENT, _]]);
    let is_value = is(operations.last(), dwarf::DW_OP_stack_value);
    // After a value, a last `deref` says that the variable is in memory, as any other operation does by itself.
    if is_value || (!is_address && is(operations.last(), dwarf::DW_OP_deref)) {
        operations.split_off_last();
    }
    if !operations.iter().any(|operation| operation[0] == names::ARGUMENT) {
        stack.extend(argument(0).and_then(|data| terms.known(data).some()));
    }
    for operation in operations {
        let data = match **operation {
            [names::ARGUMENT, index] => argument(index as usize)?,
            [names::CONVERT, bits, encoding] => extend(stack.pop()?, bits, encoding == dwarf::DW_ATE_signed.0.into())?,
            [code @ (names::EXTRACT_SIGNED | names::EXTRACT_UNSIGNED), offset, bits] if is_value => {
                extend(terms.apply_bits(dwarf::DW_OP_shr, stack.pop()?, offset), bits, code == names::EXTRACT_SIGNED)?
            }
            _ => step(terms, DwOp(operation[0].try_into().ok()?), operation.get(1).copied(), &mut stack)?,
        };
        stack.push(terms.known(data).some()?);
    }
    let top = stack.pop()?;
    match (is_address, is_value || is_plain) {
        (true, _) => (!is_value).then_some(top),
        (false, true) => Some(top),
        (false, false) => Some(terms.add(TermData::Memory(top))),
    }
}

fn extend(term: Term, bits: u64, signed: bool) -> Option<TermData> {
    (1..=64).contains(&bits).then_some(TermData::Extend(term, bits as u8, signed))
}

/// Pops the operands of one of DWARF's own operations, and gives its result.
#[allow(non_upper_case_globals, reason = "DWARF's names")]
fn step(terms: &mut Terms, operation: DwOp, number: Option<u64>, stack: &mut SmallVec<[Term; 4]>) -> Option<TermData> {
    use dwarf::*;
    let mut constant = |bits| terms.add(TermData::Bits(bits));
    Some(match operation {
        DW_OP_constu | DW_OP_consts => TermData::Bits(number?),
        DwOp(code) if (DW_OP_lit0.0..=DW_OP_lit31.0).contains(&code) => TermData::Bits((code - DW_OP_lit0.0).into()),
        DW_OP_plus_uconst => TermData::Apply(DW_OP_plus, stack.pop()?, constant(number?)),
        DW_OP_deref => TermData::Memory(stack.pop()?),
        DW_OP_not => TermData::Apply(DW_OP_xor, stack.pop()?, constant(u64::MAX)),
        DW_OP_neg => TermData::Apply(DW_OP_minus, constant(0), stack.pop()?),
        DW_OP_plus | DW_OP_minus | DW_OP_mul | DW_OP_div | DW_OP_mod | DW_OP_and | DW_OP_or | DW_OP_xor | DW_OP_shl
        | DW_OP_shr | DW_OP_shra | DW_OP_eq | DW_OP_ne | DW_OP_lt | DW_OP_le | DW_OP_gt | DW_OP_ge => {
            let (right, left) = (stack.pop()?, stack.pop()?);
            TermData::Apply(operation, left, right)
        }
        _ => return None,
    })
}
