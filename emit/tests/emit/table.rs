//! Every row of the table says what iced-x86 says of its bytes. The register allocator relies on these declarations, and
//! its own checker cannot see a mistake in them.

use std::collections::{BTreeMap, BTreeSet};

use hardie_ir::{Features, mask, x86};
use hardie_mir::{Address, Base, Class, FlagUse, Immediate, Inst, Op, Place, Reg, Role, print};
use iced_x86::{
    CpuidFeature, FormatMnemonicOptions, Formatter, GasFormatter, Instruction, InstructionInfo, InstructionInfoFactory,
    OpAccess, OpKind, Register, RflagsBits,
};

use crate::forms;
use crate::harness::{Subject, decode};

/// Calls `check` with each instance of each row, and what iced-x86 makes of its bytes.
fn for_each_instance(mut check: impl FnMut(&Inst, &Instruction, &InstructionInfo)) {
    let mut factory = InstructionInfoFactory::new();
    for op in forms::encodable() {
        let insts = forms::instances(op);
        let decoded = decode(Subject::straight(&insts).code().instructions());
        assert!(!insts.is_empty() && decoded.len() == insts.len() + 1, "the lengths of {op:?}");
        for (inst, decoded) in insts.iter().zip(&decoded) {
            check(inst, decoded, factory.info(decoded));
        }
    }
}

fn text(inst: &Inst) -> String {
    print::instruction(inst, &|_, _| Ok(())).to_string()
}

/// The whole register that `register` is a part of, if the allocator knows it.
fn whole(register: Register) -> Option<Reg> {
    let class = if register.is_gpr() { Class::Int } else { register.is_vector_register().then_some(Class::Vector)? };
    Some(Reg::physical(class, register.full_register().number() as u8))
}

/// The factor of each register in an address.
fn terms(registers: [(Option<Reg>, u32); 2]) -> BTreeMap<u8, u32> {
    let mut terms = BTreeMap::new();
    for (register, factor) in registers {
        register.into_iter().for_each(|register| *terms.entry(register.number()).or_default() += factor);
    }
    terms
}

fn address_registers(address: &Address) -> [(Option<Reg>, u32); 2] {
    let base = if let Base::Reg(base) = address.base { Some(base) } else { None };
    [(base, 1), ((address.index != Reg::NONE).then_some(address.index), address.scale.into())]
}

#[test]
fn mnemonics_agree() {
    let mut formatter = GasFormatter::new();
    formatter.options_mut().set_use_pseudo_ops(false);
    for_each_instance(|inst, decoded, _| {
        let spellings = [false, true].map(|with_suffix| {
            let mut spelling = String::new();
            formatter.options_mut().set_gas_show_mnemonic_size_suffix(with_suffix);
            formatter.format_mnemonic_options(decoded, &mut spelling, FormatMnemonicOptions::NONE);
            spelling + " "
        });
        let ours = text(inst) + " ";
        assert!(spellings.iter().any(|spelling| ours.starts_with(spelling)), "`{ours}` decodes as {spellings:?}");
    });
}

#[test]
fn operands_agree() {
    for_each_instance(|inst, decoded, _| {
        let row = inst.op.row();
        let operands = row.operands().iter().zip(inst.regs);
        let shown = operands.filter(|(operand, _)| !matches!(operand.place, Place::Implied(_) | Place::Tied));
        // iced-x86 shows the memory that `maskmovdqu` reaches through `rdi`.
        let mut count = u32::from(inst.op.vex() == Op::MaskmovdquVex);
        for (operand, register) in shown {
            let bytes = operand.bytes(inst.width);
            if register == Reg::MEMORY {
                assert_eq!(decoded.op_kind(count), OpKind::Memory, "{}", text(inst));
                check_address(inst, decoded);
                let is_sized = operand.role == Role::AddressOnly || decoded.memory_size().size() == bytes.into();
                assert!(is_sized, "{} touches {:?}", text(inst), decoded.memory_size());
            } else {
                // iced-x86 calls `r8b` `r8l`.
                let name = format!("{:?}", decoded.op_register(count)).to_lowercase();
                let name = if name.starts_with('r') { name.replace('l', "b") } else { name };
                assert_eq!(name, register.name(bytes), "{}", text(inst));
            }
            count += 1;
        }
        let immediate = row.encoding.unwrap().immediate;
        if immediate != Immediate::None {
            let bits = mask(if immediate == Immediate::Byte { 8 } else { 8 * u32::from(inst.width.bytes()) });
            assert_eq!(decoded.immediate(count) & bits, inst.immediate as u64 & bits, "{}", text(inst));
            count += 1;
        }
        let is_implicit = |index| decoded.op_register(index).is_st() || decoded.is_string_instruction();
        assert!((count..decoded.op_count()).all(is_implicit), "{} has more operands", text(inst));
    });
}

fn check_address(inst: &Inst, decoded: &Instruction) {
    let registers = [(whole(decoded.memory_base()), 1), (whole(decoded.memory_index()), decoded.memory_index_scale())];
    assert_eq!(terms(registers), terms(address_registers(&inst.address)), "{}", text(inst));
    assert_eq!(decoded.memory_displacement64() as i64, inst.address.displacement.into(), "{}", text(inst));
    assert_eq!(decoded.segment_prefix() == Register::FS, inst.address.base == Base::ThreadSegment, "{}", text(inst));
    assert!(!decoded.is_ip_rel_memory_operand(), "{}", text(inst));
}

/// Whether the old value matters, and whether there may be a new one. What is only sometimes written keeps its old value.
fn effects(access: OpAccess) -> (bool, bool) {
    match access {
        OpAccess::None | OpAccess::NoMemAccess => (false, false),
        OpAccess::Read | OpAccess::CondRead => (true, false),
        OpAccess::Write => (false, true),
        _ => (true, true),
    }
}

#[test]
fn registers_read_and_written_agree() {
    for_each_instance(|inst, decoded, info| {
        let mut declared = BTreeSet::new();
        for (operand, register) in inst.op.row().operands().iter().zip(inst.regs) {
            let address = address_registers(&inst.address).into_iter().filter_map(|term| term.0);
            match register {
                Reg::MEMORY => declared.extend(address.map(|register| (register.name(8), "read"))),
                _ => declared.extend([(register.name(8), if operand.defines_register() { "written" } else { "read" })]),
            }
        }
        // These stand only where no vector is live, or none of 256 bits.
        if matches!(inst.op, Op::Vzeroupper | Op::Vzeroall) {
            return;
        }
        if decoded.is_stack_instruction() {
            declared.extend([("rsp", "read"), ("rsp", "written")]);
        }
        let mut actual = BTreeSet::new();
        for used in info.used_registers() {
            let Some(name) = whole(used.register()).map(|register| register.name(8)) else { continue };
            let (mut reads, writes) = effects(used.access());
            // These leave their result alone for an input of 0, and so does `tzcnt` without BMI. Only tied forms rely on it.
            reads &= !(matches!(inst.op, Op::Bsf | Op::Bsr) && used.access() == OpAccess::CondWrite);
            reads |= inst.op == Op::TzcntOr && writes;
            actual.extend(reads.then_some((name, "read")).into_iter().chain(writes.then_some((name, "written"))));
        }
        assert_eq!(declared, actual, "{}", text(inst));
    });
}

#[test]
fn memory_read_and_written_agrees() {
    for_each_instance(|inst, decoded, info| {
        let mut operands = inst.op.row().operands().iter().zip(inst.regs);
        let declared = match operands.find(|(_, register)| *register == Reg::MEMORY).map(|(operand, _)| operand.role) {
            None | Some(Role::AddressOnly) => None,
            Some(Role::Use) => Some((true, false)),
            Some(Role::Def | Role::EarlyDef) => Some((false, true)),
            Some(Role::Modify) => Some((true, true)),
        };
        // The stack and the strings are reached through registers, and have no operand.
        let is_implicit =
            decoded.is_stack_instruction() || decoded.is_string_instruction() || inst.op.vex() == Op::MaskmovdquVex;
        let actual = info.used_memory().iter().filter(|_| !is_implicit).map(|used| effects(used.access()));
        assert_eq!(Vec::from_iter(declared), Vec::from_iter(actual), "{}", text(inst));
    });
}

#[test]
fn flags_agree() {
    const STATUS: u32 =
        RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF | RflagsBits::PF;
    for_each_instance(|inst, decoded, _| {
        let actual = match (decoded.rflags_read() & STATUS != 0, decoded.rflags_modified() & STATUS != 0) {
            (false, false) => FlagUse::Keeps,
            (true, false) => FlagUse::Reads,
            (false, true) => FlagUse::Writes,
            (true, true) => FlagUse::Updates,
        };
        assert_eq!(inst.op.row().flags, actual, "{}", text(inst));
    });
}

fn feature(cpuid: CpuidFeature) -> Features {
    use CpuidFeature as Cpuid;
    match cpuid {
        Cpuid::INTEL8086 | Cpuid::INTEL186 | Cpuid::INTEL286 | Cpuid::INTEL386 | Cpuid::INTEL486 | Cpuid::X64 => {
            Features(0)
        }
        Cpuid::FPU | Cpuid::FPU287 | Cpuid::FPU387 | Cpuid::CMOV | Cpuid::SSE | Cpuid::SSE2 => Features(0),
        Cpuid::CPUID | Cpuid::TSC | Cpuid::RDTSCP | Cpuid::PAUSE | Cpuid::CLFSH => Features(0),
        Cpuid::RDRAND => x86::RDRND,
        Cpuid::RDSEED => x86::RDSEED,
        Cpuid::XSAVE => x86::XSAVE,
        Cpuid::SSE3 => x86::SSE3,
        Cpuid::SSSE3 => x86::SSSE3,
        Cpuid::SSE4_1 => x86::SSE41,
        Cpuid::SSE4_2 => x86::SSE42,
        Cpuid::AVX => x86::AVX,
        Cpuid::AVX2 => x86::AVX2,
        Cpuid::FMA => x86::FMA,
        Cpuid::F16C => x86::F16C,
        Cpuid::AES => x86::AES,
        Cpuid::VAES => x86::VAES,
        Cpuid::PCLMULQDQ => x86::PCLMUL,
        Cpuid::VPCLMULQDQ => x86::VPCLMULQDQ,
        Cpuid::SHA => x86::SHA,
        Cpuid::POPCNT => x86::POPCNT,
        Cpuid::LZCNT => x86::LZCNT,
        Cpuid::BMI1 => x86::BMI,
        Cpuid::BMI2 => x86::BMI2,
        Cpuid::MOVBE => x86::MOVBE,
        Cpuid::CMPXCHG16B => x86::CX16,
        _ => panic!("{cpuid:?} has no counterpart here"),
    }
}

#[test]
fn features_agree() {
    for_each_instance(|inst, decoded, _| {
        let actual = decoded.cpuid_features().iter().fold(0, |set, &cpuid| set | feature(cpuid).0);
        assert_eq!(inst.op.row().features, Features(actual), "{}", text(inst));
    });
}
