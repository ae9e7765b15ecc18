//! GNU `as` makes the same instructions and relocations of our text as we make ourselves, and none shorter.

use hardie_mir::{Address, Base, Condition, Inst, Literal, Op, Reference, Reg, Width};
use iced_x86::{Formatter, GasFormatter};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol, RelocationTarget};

use crate::forms;
use crate::harness::{CALLEE, Subject, THREAD_LOCAL, VARIABLE, decode, one_byte};

/// A line for each instruction and relocation of `.text`. Instructions are compared as text, with their offsets, since
/// two registers can be encoded in either order and padding in many ways.
fn listing(object: &[u8]) -> Vec<String> {
    let file = ElfFile64::<Endianness>::parse(object).unwrap();
    let text = file.section_by_name(".text").unwrap();
    let mut formatter = GasFormatter::new();
    let mut lines = Vec::new();
    for instruction in decode(text.data().unwrap()) {
        if instruction.mnemonic() != iced_x86::Mnemonic::Nop {
            let mut line = format!("{:#x}: ", instruction.ip());
            formatter.format(&instruction, &mut line);
            lines.push(line);
        }
    }
    let mut relocations: Vec<_> = text.relocations().collect();
    relocations.sort_by_key(|(offset, _)| *offset);
    for (offset, relocation) in relocations {
        let RelocationTarget::Symbol(index) = relocation.target() else { panic!("a relocation has no symbol") };
        let symbol = file.symbol_by_index(index).unwrap();
        let target = match symbol.section_index() {
            Some(section) => {
                format!("{}+{}", file.section_by_index(section).unwrap().name().unwrap(), symbol.address())
            }
            None => symbol.name().unwrap().into(),
        };
        lines.push(format!("{offset:#x}: {:?} {target} {}", relocation.flags(), relocation.addend()));
    }
    lines
}

pub fn assert_agrees(subject: &Subject) {
    let (ours, theirs) = (listing(&subject.object()), listing(&subject.assembled()));
    for (index, (our_line, their_line)) in ours.iter().zip(&theirs).enumerate() {
        assert_eq!(our_line, their_line, "after `{}`", ours[index.saturating_sub(1)]);
    }
    assert_eq!(ours.len(), theirs.len());
}

#[test]
fn every_row() {
    let insts: Vec<Inst> = forms::encodable().flat_map(forms::instances).collect();
    assert_agrees(&Subject::straight(&insts));
}

#[test]
fn every_row_with_symbols() {
    let constant = Base::Constant(hardie_mir::Constant(1));
    let mut addresses = vec![Address::at(Base::Global(VARIABLE, Reference::Direct), -20), Address::at(constant, 8)];
    for reference in [Reference::ThreadOffset, Reference::ModuleOffset] {
        let start = Address::at(Base::Global(THREAD_LOCAL, reference), 4);
        addresses.extend([Reg::RAX, Reg::gpr(12), Reg::gpr(13)].map(|index| Address { index, ..start }));
    }
    let mut insts = Vec::new();
    for (op, width) in forms::encodable().flat_map(|op| forms::widths(op).into_iter().map(move |width| (op, width))) {
        let instance = |(variant, &address)| forms::in_memory(op, width, address, variant + op as usize);
        insts.extend(addresses.iter().enumerate().filter_map(instance));
    }
    let mut subject = Subject::straight(&insts);
    subject.function.constants.extend([Literal::new(1, 16), Literal { bits: 7, upper: u128::MAX, bytes: 32 }]);
    assert_agrees(&subject);
}

#[test]
fn pseudo_instructions() {
    let at = |global, reference| Address::at(Base::Global(global, reference), 0);
    let call = |operand| Inst::new(Op::Call, Width::Quad, &[operand]);
    let load = Inst::new(Op::Mov, Width::Quad, &[Reg::R9, Reg::MEMORY]);
    let repeat = Inst::bare(Op::BranchToMark).when(Condition::Above);
    let mut insts = vec![
        Inst::new(Op::ZeroVector, Width::Quad, &[Reg::xmm(9)]),
        Inst::new(Op::ZeroVectorVex, Width::Quad, &[Reg::xmm(9)]),
        Inst::new(Op::OnesVectorYmm, Width::Quad, &[Reg::xmm(3)]),
        call(Reg::NONE).at(at(CALLEE, Reference::Direct)),
        call(Reg::MEMORY).at(at(CALLEE, Reference::Got)),
        call(Reg::MEMORY).at(Address::at(Base::Reg(Reg::gpr(12)), 8)),
        call(Reg::R11),
        load.at(at(VARIABLE, Reference::Got)),
        Inst::new(Op::Cmp, Width::Quad, &[Reg::RAX, Reg::MEMORY]).at(at(VARIABLE, Reference::Got)),
        load.at(at(THREAD_LOCAL, Reference::GotThreadOffset)),
        load.at(at(THREAD_LOCAL, Reference::InThread)),
        Inst::bare(Op::TlsAddress).at(at(THREAD_LOCAL, Reference::Direct)),
        Inst::bare(Op::TlsModule).at(at(THREAD_LOCAL, Reference::Direct)),
    ];
    for length in [126, 127] {
        insts.push(Inst::bare(Op::Mark));
        insts.extend(std::iter::repeat_n(one_byte(), length).chain([repeat]));
    }
    let mut subject = Subject::straight(&insts);
    for through_got in [false, true] {
        subject.module.runtime_calls_use_got = through_got;
        assert_agrees(&subject);
    }
}
