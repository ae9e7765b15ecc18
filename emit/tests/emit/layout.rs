//! Layout and relaxation keep what a function does, and give the shapes that they promise.

use std::collections::HashSet;

use hardie_emit::{Host, Image};
use hardie_ir::{Global, GlobalData, GlobalKind, Linkage};
use hardie_mir::{Block, Condition, Inst, Op, Reg, Width};
use iced_x86::{ConditionCode, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};
use quickcheck::{Arbitrary, Gen};

use crate::assembler::assert_agrees;
use crate::harness::{SUBJECT, Subject, decode, one_byte};

/// How many marks a run is followed for.
const RUN_LENGTH: usize = 60;

/// Shows in a run that `block` ran.
fn mark(block: usize) -> Inst {
    Inst::new(Op::MovImm, Width::Long, &[Reg::RAX]).with(block as i64)
}

fn branch(condition: Condition) -> Inst {
    Inst::bare(Op::Branch).when(condition)
}

fn add_label(subject: &mut Subject) -> Global {
    let name = format!("label{}", subject.module.globals.len());
    let data = GlobalData::new(name, GlobalKind::Label { function: SUBJECT });
    let label = subject.module.globals.add(GlobalData { linkage: Linkage::Private, ..data });
    let GlobalKind::Function(info) = &mut subject.module.globals[SUBJECT].kind else { unreachable!() };
    info.labels.push(label);
    label
}

/// Any graph at all: irreducible, in no order, with empty cycles and unreachable blocks.
fn random_function(random: &mut Gen, optimize: bool) -> Subject {
    let mut below = |limit: usize| usize::arbitrary(random) % 10007 % limit;
    let mut subject = Subject::new(optimize);
    let count = 2 + below(40);
    let mut is_labelled = vec![false; count];
    for block in 0..count {
        let mut successors: Vec<u32> = Vec::new();
        while successors.len() < 3.min(count - 1) {
            let target = 1 + if below(3) == 0 { below(count - 1) } else { (block + below(3)) % (count - 1) } as u32;
            successors.extend((!successors.contains(&target)).then_some(target));
        }
        let conditions =
            [Condition::Equal, Condition::Parity, Condition::NotEqualOrParity, Condition::EqualAndNoParity];
        let (terminator, successors) = match below(16) {
            0 => (Inst::bare(Op::Return), &[][..]),
            1 => (Inst::bare(Op::Unreachable), &[][..]),
            2 => (Inst::new(Op::JumpIndirect, Width::Quad, &[Reg::RCX]), &successors[..]),
            3..=9 if successors.len() > 1 => (branch(conditions[below(4)]), &successors[..2]),
            _ => (Inst::bare(Op::Jump), &successors[..1]),
        };
        let mut insts = Vec::new();
        if terminator.op == Op::JumpIndirect {
            successors.iter().for_each(|&target| is_labelled[target as usize] = true);
        }
        if terminator.op == Op::JumpIndirect || below(3) > 0 {
            insts.push(mark(block));
            insts.resize(1 + [0, 0, 1, 30, 115][below(5)] + below(2) * below(9), one_byte());
        }
        insts.push(terminator);
        let added = subject.add_block(&insts, successors, [0.01, 0.5, 1.0, 8.0][below(4)]);
        subject.function.blocks[added].cold = below(10) == 0;
    }
    for block in subject.function.blocks.ids().filter(|block| is_labelled[block.0 as usize]) {
        subject.function.blocks[block].label = Some(add_label(&mut subject));
    }
    add_label(&mut subject);
    subject
}

/// The zero and parity flags, and a choice among labels. They change at each mark.
fn state(seed: u64, marks: usize) -> (bool, bool, usize) {
    let bits =
        (seed + marks as u64 * 977).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(seed | 1) >> 40;
    (bits & 1 != 0, bits & 2 != 0, bits as usize >> 2)
}

/// The marks that the blocks pass, and whether they then return.
fn run_blocks(subject: &Subject, seed: u64) -> (Vec<u32>, bool) {
    let function = &subject.function;
    let (mut block, mut marks) = (Block(0), Vec::new());
    for _ in 0..RUN_LENGTH * function.blocks.len() {
        let insts = function.insts_of(block);
        marks.extend((insts.len() > 1).then_some(block.0));
        let (zero, parity, choice) = state(seed, marks.len());
        let (last, successors) = (insts[insts.len() - 1], function.successors(block));
        block = match (last.op, last.condition) {
            _ if marks.len() == RUN_LENGTH => break,
            (Op::Return | Op::Unreachable, _) => return (marks, last.op == Op::Return),
            (Op::Branch, Condition::Equal) => successors[usize::from(!zero)],
            (Op::Branch, Condition::Parity) => successors[usize::from(!parity)],
            (Op::Branch, Condition::NotEqualOrParity) => successors[usize::from(zero && !parity)],
            (Op::Branch, _) => successors[usize::from(!zero || parity)],
            _ => successors[choice % successors.len()],
        };
    }
    (marks, false)
}

/// Follows the bytes for `length` marks, and on to a return if that is expected.
fn run_bytes(
    subject: &Subject,
    bytes: &[u8],
    address: impl Fn(Global) -> u64,
    seed: u64,
    end: (usize, bool),
) -> Vec<u32> {
    let (mut next, mut marks) = (0, Vec::new());
    for _ in 0..1_000_000 {
        if marks.len() == end.0 && !end.1 {
            return marks;
        }
        let instruction = Decoder::with_ip(64, &bytes[next as usize..], next, DecoderOptions::NONE).decode();
        let (zero, parity, choice) = state(seed, marks.len());
        next = instruction.next_ip();
        match instruction.flow_control() {
            FlowControl::Next => {
                marks.extend((instruction.mnemonic() == Mnemonic::Mov).then(|| instruction.immediate32()))
            }
            FlowControl::Return => return marks,
            FlowControl::IndirectBranch => {
                let successors = subject.function.successors(Block(marks[marks.len() - 1]));
                next = address(subject.function.blocks[successors[choice % successors.len()]].label.unwrap());
            }
            FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                let is_taken = match instruction.condition_code() {
                    ConditionCode::e => zero,
                    ConditionCode::ne => !zero,
                    ConditionCode::p => parity,
                    ConditionCode::np => !parity,
                    _ => true,
                };
                next = if is_taken { instruction.near_branch_target() } else { next };
            }
            _ => panic!("ran into {:?}", instruction.code()),
        }
    }
    panic!("the code loops without a mark");
}

#[test]
fn any_graph_keeps_its_paths_and_distinct_labels() {
    let mut random = Gen::from_size_and_seed(100, 1);
    for case in 0..1500 {
        let subject = random_function(&mut random, case % 4 != 0);
        let functions = [(SUBJECT, subject.code())];
        let image = Image::new(&subject.module, &subject.live(), &functions, &subject.options).unwrap();
        let mut memory = vec![0; image.size];
        let linked = image.link(&mut memory, Host { base: 0, thread_module: 0, resolve: &mut |_| None }).unwrap();
        let bytes = &memory[..functions[0].1.instructions().len()];

        let addresses: HashSet<u64> = linked.symbols.iter().map(|symbol| symbol.address).collect();
        let labels = &subject.module.globals[SUBJECT].function().unwrap().labels;
        assert_eq!(addresses.len(), 1 + labels.len(), "case {case}");
        assert!(addresses.iter().all(|&address| address < bytes.len() as u64), "case {case}");

        let address = |label| linked.symbols.iter().find(|symbol| symbol.global == label).unwrap().address;
        for seed in 1..6 {
            let (marks, returns) = run_blocks(&subject, seed);
            assert_eq!(run_bytes(&subject, bytes, address, seed, (marks.len(), returns)), marks, "case {case}");
        }
    }
}

/// Without padding there is one shortest solution, which both must find.
#[test]
fn jumps_are_as_short_as_the_assembler_makes_them() {
    let mut random = Gen::from_size_and_seed(100, 2);
    (0..40).for_each(|_| assert_agrees(&random_function(&mut random, false)));
}

/// Each jump reaches only while the next is short, and the last does not reach.
#[test]
fn a_long_chain_of_growing_jumps_settles() {
    let mut subject = Subject::new(false);
    let count = 3000;
    for block in 0..count {
        let mut insts = vec![mark(block as usize)];
        insts.resize(if block == count - 1 { 200 } else { 120 }, one_byte());
        insts.push(branch(Condition::Equal));
        subject.add_block(&insts, &[block + 2, block + 1], 1.0);
    }
    for block in count..count + 2 {
        subject.add_block(&[mark(block as usize), Inst::bare(Op::Return)], &[], 1.0);
    }
    let decoded = decode(subject.code().instructions());
    let starts: Vec<u64> = decoded.iter().filter(|it| it.mnemonic() == Mnemonic::Mov).map(Instruction::ip).collect();
    let targets: Vec<u64> =
        decoded.iter().filter(|it| it.is_jcc_short_or_near()).map(|it| it.near_branch_target()).collect();
    assert_eq!(targets, starts[2..]);
}

/// The code of blocks given as their terminator, successors and frequency: numbers for marks, and the jumps between.
/// Those of frequency 0 are cold.
fn shape(blocks: &[(Op, &[u32], f32)]) -> String {
    let mut subject = Subject::new(true);
    for (index, &(op, successors, frequency)) in blocks.iter().enumerate() {
        let operands = vec![Reg::RCX; op.row().operands().len()];
        let terminator = Inst::new(op, Width::Quad, &operands).when(Condition::Equal);
        let filler = if op == Op::Branch && frequency > 4.0 { 0 } else { 9 };
        let insts = [vec![mark(index)], vec![one_byte(); filler], vec![terminator]].concat();
        let block = subject.add_block(&insts, successors, frequency);
        subject.function.blocks[block].cold = frequency == 0.0;
    }
    let decoded = decode(subject.code().instructions());
    let mark_at = |address| decoded.iter().find(|it| it.ip() == address).unwrap().immediate32();
    let words = decoded.iter().filter_map(|instruction| match instruction.mnemonic() {
        Mnemonic::Cdq => None,
        Mnemonic::Mov => Some(instruction.immediate32().to_string()),
        Mnemonic::Nop => instruction.next_ip().is_multiple_of(16).then(|| "align".into()),
        Mnemonic::Jmp if instruction.is_jmp_near_indirect() => Some("dispatch".into()),
        Mnemonic::Jmp => Some(format!("goto:{}", mark_at(instruction.near_branch_target()))),
        Mnemonic::Je | Mnemonic::Jne => Some(format!("if:{}", mark_at(instruction.near_branch_target()))),
        other => Some(format!("{other:?}").to_lowercase()),
    });
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_loop_is_aligned_and_tests_at_its_bottom() {
    let blocks: [(Op, &[u32], f32); 4] =
        [(Op::Jump, &[1], 1.0), (Op::Branch, &[2, 3], 8.0), (Op::Jump, &[1], 7.0), (Op::Return, &[], 1.0)];
    assert_eq!(shape(&blocks), "0 1 if:3 align 2 1 if:2 3 ret");
}

#[test]
fn hot_edges_fall_through_and_cold_blocks_go_last() {
    let diamond = |left: f32| {
        shape(&[
            (Op::Branch, &[1, 2], 1.0),
            (Op::Jump, &[3], left),
            (Op::Jump, &[3], 1.0 - left),
            (Op::Return, &[], 1.0),
        ])
    };
    assert_eq!(diamond(0.5), "0 if:2 1 goto:3 2 3 ret");
    assert_eq!(diamond(0.1), "0 if:1 2 3 ret 1 goto:3");
    assert_eq!(diamond(1.0), "0 if:2 1 3 ret 2 goto:3");
}

#[test]
fn each_handler_of_an_interpreter_dispatches_itself() {
    let blocks: [(Op, &[u32], f32); 5] = [
        (Op::Jump, &[1], 1.0),
        (Op::JumpIndirect, &[2, 3, 4], 9.0),
        (Op::Jump, &[1], 4.0),
        (Op::Jump, &[1], 4.0),
        (Op::Return, &[], 1.0),
    ];
    let shape = shape(&blocks);
    assert!(shape.contains("2 1 dispatch") && shape.contains("3 1 dispatch"), "{shape}");
}

#[test]
fn a_function_never_ends_in_a_call_or_is_empty() {
    let call = Inst::new(Op::Call, Width::Quad, &[Reg::RAX]);
    for (insts, expected) in
        [(&[][..], &b"\xcc"[..]), (&[call], b"\xff\xd0\xcc"), (&[Inst::bare(Op::Ud2)], b"\x0f\x0b")]
    {
        let mut subject = Subject::new(true);
        subject.add_block(&[insts, &[Inst::bare(Op::Unreachable)]].concat(), &[], 1.0);
        assert_eq!(subject.code().instructions(), expected);
    }
}
