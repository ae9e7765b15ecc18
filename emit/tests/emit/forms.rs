//! Instances of every row: at each width, with each register in each place, and with awkward addresses and immediates.

use hardie_mir::{Address, Base, Condition, Immediate, Inst, Op, Place, Reg, Width};

pub fn encodable() -> impl Iterator<Item = Op> {
    Op::ALL.iter().copied().filter(|op| op.row().encoding.is_some())
}

pub fn widths(op: Op) -> Vec<Width> {
    let all = [Width::Byte, Width::Word, Width::Long, Width::Quad].into_iter();
    all.filter(|&width| if op.row().has_widths() { op.row().allows(width) } else { width == Width::Quad }).collect()
}

/// The registers of `op`, where the first that is free to choose has this number and the others differ from it.
fn registers(op: Op, first: u8, stride: u8, in_memory: bool) -> Vec<Reg> {
    let mut registers = Vec::new();
    let mut number = first;
    for operand in op.row().operands() {
        registers.push(match operand.place {
            Place::Implied(register) => register,
            Place::Count => Reg::RCX,
            Place::Tied => registers[registers.len() - 1],
            Place::Memory => Reg::MEMORY,
            Place::RegOrMemory if in_memory => Reg::MEMORY,
            _ => {
                let register = Reg::physical(operand.class, number);
                number = (number + stride) % 16;
                register
            }
        });
    }
    registers
}

fn immediates(op: Op, width: Width) -> Vec<i64> {
    let sized = |bytes: u8| {
        let largest = i64::MAX >> (64 - 8 * bytes);
        [1, 127, 128, -128, -129, largest, -largest - 1].into_iter().filter(move |&n| -largest - 1 <= n && n <= largest)
    };
    match op.row().encoding.map(|encoding| encoding.immediate) {
        None | Some(Immediate::None) => vec![0],
        Some(Immediate::Byte) => vec![1, 2, 7],
        Some(Immediate::Sized | Immediate::Shrinkable) => sized(width.bytes().min(4)).collect(),
        Some(Immediate::Full) => sized(width.bytes()).collect(),
    }
}

/// Every base with every size of displacement, every index with every scale, and every pair of the two.
pub fn addresses() -> Vec<Address> {
    let mut addresses = vec![Address::at(Base::None, 0x1234), Address::at(Base::ThreadSegment, 0)];
    let gprs = || (0..16).map(Reg::gpr);
    for base in gprs() {
        let displacements = [0, 127, 128, -128, -129, i32::MIN];
        addresses.extend(displacements.map(|displacement| Address::at(Base::Reg(base), displacement)));
    }
    for index in gprs().filter(|&index| index != Reg::RSP) {
        for base in [Base::None, Base::ThreadSegment, Base::Reg(Reg::gpr(13))] {
            addresses.extend([1, 2, 4, 8].map(|scale| Address { base, index, scale, displacement: -8 }));
        }
        addresses.extend(gprs().map(|base| Address { base: Base::Reg(base), index, scale: 1, displacement: 0 }));
    }
    addresses.push(Address { base: Base::Reg(Reg::R9), index: Reg::RSP, scale: 1, displacement: 0 });
    addresses
}

/// `op` with its memory operand, if it can have one, at `address`.
pub fn in_memory(op: Op, width: Width, address: Address, variant: usize) -> Option<Inst> {
    let registers = registers(op, (variant % 16) as u8, 5, true);
    let immediates = immediates(op, width);
    let inst = Inst::new(op, width, &registers).at(address).with(immediates[variant % immediates.len()]);
    // `lea` ignores a segment, and the assembler refuses to cut a thread-local's offset to 32 bits.
    let is_senseless = match address.base {
        Base::ThreadSegment => op == Op::Lea,
        Base::Global(..) => op == Op::Lea && width != Width::Quad,
        _ => false,
    };
    (registers.contains(&Reg::MEMORY) && !is_senseless).then_some(inst.when(Condition::ALL[variant / 3 % 16]))
}

/// The instances of `op`. Addresses are encoded alike for all rows, so most rows take only a sample of them.
pub fn instances(op: Op) -> Vec<Inst> {
    let mut insts = Vec::new();
    let step = if matches!(op, Op::Mov | Op::Lea | Op::Shlx | Op::AddMemoryImm) { 1 } else { 13 };
    for width in widths(op) {
        for (first, stride) in (0..16).flat_map(|first| [(first, 1), (first, 7)]) {
            let registers = registers(op, first, stride, false);
            if !registers.contains(&Reg::MEMORY) {
                let inst = Inst::new(op, width, &registers).when(Condition::ALL[usize::from(first)]);
                insts.extend(immediates(op, width).into_iter().map(|immediate| inst.with(immediate)));
            }
        }
        let sample = addresses().into_iter().skip(op as usize % step).step_by(step);
        insts.extend(sample.enumerate().filter_map(|(variant, address)| in_memory(op, width, address, variant)));
    }
    insts.dedup();
    insts
}
