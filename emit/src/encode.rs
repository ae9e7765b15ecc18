//! The bytes of one instruction, from its row of the table, in the shortest form.

use std::sync::OnceLock;

use hardie_mir::{
    Address, Base, Class, Encoding, Immediate, Inst, Map, ModRm, Op, Operand, Place, Reference, Reg, Row, Width,
};

/// The room that [`Form::encode`] is given: so much that no `u8` offset needs checking.
pub const ROOM: usize = u8::MAX as usize + 8;

const REX: u8 = 0x40;
const REX_W: u8 = 8;
const REX_R: u8 = 4;
const REX_X: u8 = 2;
const REX_B: u8 = 1;

/// The values of ModRM and SIB fields that name no register.
const REGISTER_MODE: u8 = 0xc0;
const SIB_FOLLOWS: u8 = 4;
const NO_INDEX: u8 = 4;
const NO_BASE: u8 = 5;

/// The opcodes that have shorter variants, each followed by that variant.
const ARITHMETIC_IMMEDIATE: u8 = 0x81;
const ADD_ACCUMULATOR: u8 = 0x05;
const SHIFT_IMMEDIATE: u8 = 0xc1;
const SHIFT_BY_ONE: u8 = 0xd1;
const TEST_IMMEDIATE: u8 = 0xf7;
const TEST_ACCUMULATOR: u8 = 0xa9;

/// A row of the table at one width, digested so that encoding takes few decisions.
#[derive(Clone, Copy)]
pub struct Form {
    prefixes: Bytes,
    escape: Bytes,
    vex: Option<Vex>,
    /// `REX_W` or 0.
    wide: u8,
    opcode: u8,
    /// The bits of the condition that are added to the opcode: all or none.
    condition_mask: u8,
    /// The ModRM byte for a register, without its operands; 0 if the row has none.
    mod_rm: u8,
    /// The operand in ModRM.reg.
    reg: Field,
    /// The operand in ModRM.rm or in the opcode.
    rm: Field,
    immediate_size: u8,
    /// The opcode for an immediate that fits one byte.
    with_small_immediate: Option<u8>,
    /// The opcode for an immediate of 1, which is then left out.
    with_one: Option<u8>,
    /// The opcode for `rax`, which then needs no ModRM byte.
    with_accumulator: Option<u8>,
}

/// Up to two bytes.
#[derive(Clone, Copy, Default)]
struct Bytes {
    bytes: [u8; 2],
    length: u8,
}

impl Bytes {
    fn of(bytes: impl IntoIterator<Item = u8>) -> Bytes {
        let mut packed = Bytes::default();
        for byte in bytes {
            packed.bytes[usize::from(packed.length)] = byte;
            packed.length += 1;
        }
        packed
    }
}

#[derive(Clone, Copy)]
struct Vex {
    map: Map,
    /// The bits for the vector length, and for the prefix that it stands for.
    mode: u8,
    vvvv: Field,
    /// The operand in the instruction's last byte.
    last: Field,
    /// For a move, the mode and opcode of its storing form. Between registers, that may take the shorter prefix.
    mirror: Option<(u8, u8)>,
}

/// Where the number of a register comes from.
#[derive(Clone, Copy)]
struct Field {
    operand: u8,
    /// 0 if the row has no such operand.
    mask: u8,
    /// From this number on, it needs a REX prefix. Without one, `spl`, `bpl`, `sil` and `dil` would mean `ah`, `ch`, `dh`
    /// and `bh`.
    rex_from: u8,
}

impl Field {
    const ABSENT: Field = Field { operand: 0, mask: 0, rex_from: 8 };

    fn find(operands: &[Operand], width: Width, places: &[Place]) -> Field {
        let Some(index) = operands.iter().position(|operand| places.contains(&operand.place)) else {
            return Field::ABSENT;
        };
        let is_byte = operands[index].class == Class::Int && operands[index].bytes(width) == 1;
        Field { operand: index as u8, mask: 15, rex_from: if is_byte { 4 } else { 8 } }
    }

    #[inline]
    fn register(self, inst: &Inst) -> Reg {
        inst.regs[usize::from(self.operand)]
    }

    #[inline]
    fn number(self, inst: &Inst) -> u8 {
        self.register(inst).number() & self.mask
    }

    /// What register `number` adds to the REX prefix, where `bit` extends this field.
    #[inline]
    fn rex(self, number: u8, bit: u8) -> u8 {
        if number >= self.rex_from { REX | extension(number, bit) } else { 0 }
    }
}

/// What [`Form::encode`] wrote.
pub struct Encoded {
    pub length: usize,
    /// Where the four bytes of displacement start, if the address starts from a symbol. They are zero.
    pub symbol_field: Option<usize>,
}

/// Writes more than it keeps, rather than decide how much to write.
struct Writer<'a> {
    room: &'a mut [u8; ROOM],
    length: u8,
}

impl Writer<'_> {
    #[inline]
    fn put<const N: usize>(&mut self, bytes: [u8; N], kept: u8) {
        self.room[usize::from(self.length)..][..N].copy_from_slice(&bytes);
        self.length += kept;
    }

    #[inline]
    fn byte(&mut self, byte: u8) {
        self.put([byte], 1);
    }
}

impl Form {
    /// A call through the first operand.
    pub const INDIRECT_CALL: Form = Form::indirect(2);
    /// A jump through the first operand.
    pub const INDIRECT_JUMP: Form = Form::indirect(4);

    const fn indirect(digit: u8) -> Form {
        let none = Bytes { bytes: [0; 2], length: 0 };
        Form {
            prefixes: none,
            escape: none,
            vex: None,
            wide: 0,
            opcode: 0xff,
            condition_mask: 0,
            mod_rm: REGISTER_MODE | digit << 3,
            reg: Field::ABSENT,
            rm: Field { mask: 15, ..Field::ABSENT },
            immediate_size: 0,
            with_small_immediate: None,
            with_one: None,
            with_accumulator: None,
        }
    }

    /// `None` for a pseudo-instruction, and at a width that the row does not come in.
    #[inline]
    pub fn of(inst: &Inst) -> Option<&'static Form> {
        // A small module uses few rows, and should not pay for the others, nor for copying the pages of a large table.
        static FORMS: [OnceLock<Box<[Option<Form>; 4]>>; Op::ALL.len()] = [const { OnceLock::new() }; Op::ALL.len()];
        let digest = || {
            [Width::Byte, Width::Word, Width::Long, Width::Quad].map(|width| Form::of_row(inst.op.row(), width)).into()
        };
        FORMS[inst.op as usize].get_or_init(digest)[inst.width.bytes().trailing_zeros() as usize].as_ref()
    }

    pub fn of_row(row: &Row, width: Width) -> Option<Form> {
        let encoding = row.encoding.filter(|_| !row.has_widths() || row.allows(width))?;
        let width = if row.has_widths() { width } else { Width::Long };
        let sized = |opcode: u8| opcode & !u8::from(width == Width::Byte);
        let field = |places| Field::find(row.operands(), width, places);
        let prefixes = [(width == Width::Word, 0x66), (encoding.lock, 0xf0), (encoding.prefix != 0, encoding.prefix)];
        let escape: &[u8] = [&[][..], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]][encoding.map as usize];
        let shorter = (encoding.map == Map::Plain).then_some((encoding.opcode, encoding.mod_rm));
        Some(Form {
            prefixes: Bytes::of(prefixes.into_iter().filter_map(|(wanted, prefix)| wanted.then_some(prefix))),
            escape: Bytes::of(escape.iter().copied()),
            vex: encoding.vex.then(|| Vex::new(row, encoding)),
            wide: if encoding.wide || width == Width::Quad { REX | REX_W } else { 0 },
            opcode: sized(encoding.opcode),
            condition_mask: if encoding.conditional { 15 } else { 0 },
            mod_rm: match encoding.mod_rm {
                ModRm::None => 0,
                ModRm::Reg => REGISTER_MODE,
                ModRm::Digit(digit) => REGISTER_MODE | digit << 3,
                ModRm::Fixed(byte) => byte,
            },
            reg: field(&[Place::Reg]),
            rm: field(&[Place::RegOrMemory, Place::RmReg, Place::Memory, Place::Opcode]),
            immediate_size: match encoding.immediate {
                Immediate::None => 0,
                Immediate::Byte => 1,
                Immediate::Sized | Immediate::Shrinkable => width.bytes().min(4),
                Immediate::Full => width.bytes(),
            },
            with_small_immediate: (encoding.immediate == Immediate::Shrinkable && width != Width::Byte)
                .then_some(encoding.opcode | 2),
            with_one: matches!(shorter, Some((SHIFT_IMMEDIATE, _))).then_some(sized(SHIFT_BY_ONE)),
            with_accumulator: match shorter {
                Some((ARITHMETIC_IMMEDIATE, ModRm::Digit(digit))) => Some(sized(digit << 3 | ADD_ACCUMULATOR)),
                Some((TEST_IMMEDIATE, ModRm::Digit(0))) => Some(sized(TEST_ACCUMULATOR)),
                _ => None,
            },
        })
    }

    /// Writes `inst` at the start of `room`, and anything after it.
    #[inline(always)]
    pub fn encode(&self, inst: &Inst, room: &mut [u8; ROOM]) -> Encoded {
        debug_assert!(!inst.regs.iter().any(|register| register.is_virtual()), "unallocated: {inst:?}");
        match self.vex {
            Some(vex) => self.encode_with_vex(vex, inst, room),
            None => self.write(inst, room, |out, rex| {
                out.put(self.prefixes.bytes, self.prefixes.length);
                out.put([rex], rex / REX);
                out.put(self.escape.bytes, self.escape.length);
            }),
        }
    }

    #[inline(never)]
    fn encode_with_vex(mut self, mut vex: Vex, inst: &Inst, room: &mut [u8; ROOM]) -> Encoded {
        if let Some(mirror) = vex.mirror
            && self.rm.register(inst) != Reg::MEMORY
            && self.rm.number(inst) >= 8
            && self.reg.number(inst) < 8
        {
            (vex.mode, self.opcode) = mirror;
            std::mem::swap(&mut self.reg, &mut self.rm);
        }
        let encoded = self.write(inst, room, |out, rex| vex.write(out, inst, rex));
        room[encoded.length] = vex.last.number(inst) << 4;
        Encoded { length: encoded.length + usize::from(vex.last.mask != 0), ..encoded }
    }

    /// `write_prefixes` writes all that comes before the opcode, given the REX prefix or 0.
    #[inline(always)]
    fn write(&self, inst: &Inst, room: &mut [u8; ROOM], write_prefixes: impl Fn(&mut Writer, u8)) -> Encoded {
        let (opcode, mod_rm, immediate_size) = self.shortest(inst);
        let reg = self.reg.number(inst);
        let (rex, mod_rm) = (self.wide | self.reg.rex(reg, REX_R), mod_rm | (reg & 7) << 3);
        let mut out = Writer { room, length: 0 };
        let mut symbol_field = None;
        if self.rm.register(inst) != Reg::MEMORY {
            let rm = self.rm.number(inst);
            write_prefixes(&mut out, rex | self.rm.rex(rm, REX_B));
            if mod_rm == 0 { out.byte(opcode + (rm & 7)) } else { out.put([opcode, mod_rm | rm & 7], 2) }
        } else if let Address { base: Base::Reg(base), index: Reg::NONE, displacement, .. } = inst.address {
            // Most addresses are this simple.
            write_prefixes(&mut out, rex | address_rex(base, REX_B));
            out.byte(opcode);
            write_registers(&mut out, mod_rm & !REGISTER_MODE, (base, Reg::NONE, 1), Some(displacement));
        } else {
            let registers = inst.address.registers();
            out.put([0x64], inst.address.is_in_thread().into());
            write_prefixes(&mut out, rex | address_rex(registers.0, REX_B) | address_rex(registers.1, REX_X));
            out.byte(opcode);
            symbol_field = write_address(&mut out, mod_rm & !REGISTER_MODE, &inst.address, registers);
        }
        out.put(inst.immediate.to_le_bytes(), immediate_size);
        Encoded { length: out.length.into(), symbol_field }
    }

    /// The opcode, the ModRM byte without operands, and the size of the immediate.
    #[inline]
    fn shortest(&self, inst: &Inst) -> (u8, u8, u8) {
        if self.immediate_size == 0 {
            return (self.opcode + (inst.condition as u8 & self.condition_mask), self.mod_rm, 0);
        }
        let is_cut = self.wide != 0 && self.immediate_size == 4 && i32::try_from(inst.immediate).is_err();
        debug_assert!(!is_cut, "the immediate is too wide: {inst:?}");
        match (self.with_small_immediate, self.with_one, self.with_accumulator) {
            (Some(opcode), ..) if i8::try_from(inst.immediate).is_ok() => (opcode, self.mod_rm, 1),
            (_, Some(opcode), _) if inst.immediate == 1 => (opcode, self.mod_rm, 0),
            (.., Some(opcode)) if self.rm.register(inst) == Reg::RAX => (opcode, 0, self.immediate_size),
            _ => (self.opcode, self.mod_rm, self.immediate_size),
        }
    }
}

impl Vex {
    fn new(row: &Row, encoding: Encoding) -> Vex {
        let code =
            |prefix| [0x66, 0xf3, 0xf2].iter().position(|&known| known == prefix).map_or(0, |index| index as u8 + 1);
        let mode = |prefix| u8::from(encoding.ymm) << 2 | code(prefix);
        let mirror = match (encoding.map, encoding.prefix, encoding.opcode) {
            (Map::Escape0F, prefix, opcode @ (0x10 | 0x28)) => Some((mode(prefix), opcode + 1)),
            (Map::Escape0F, prefix, 0x6f) => Some((mode(prefix), 0x7f)),
            (Map::Escape0F, 0xf3, 0x7e) => Some((mode(0x66), 0xd6)),
            _ => None,
        };
        let [vvvv, last] =
            [Place::Vvvv, Place::LastByte].map(|place| Field::find(row.operands(), Width::Long, &[place]));
        Vex { map: encoding.map, mode: mode(encoding.prefix), vvvv, last, mirror }
    }

    fn write(&self, out: &mut Writer, inst: &Inst, rex: u8) {
        let tail = (!self.vvvv.number(inst) & 15) << 3 | self.mode;
        if self.map == Map::Escape0F && rex & (REX_W | REX_X | REX_B) == 0 {
            out.put([0xc5, (!rex & REX_R) << 5 | tail], 2);
        } else {
            out.put([0xc4, (!rex & (REX_R | REX_X | REX_B)) << 5 | self.map as u8, (rex & REX_W) << 4 | tail], 3);
        }
    }
}

/// `bit`, if register `number` is one of the upper eight.
#[inline]
fn extension(number: u8, bit: u8) -> u8 {
    (number >> 3) * bit
}

/// What a base or an index adds to the REX prefix.
#[inline]
fn address_rex(register: Reg, bit: u8) -> u8 {
    if register != Reg::NONE && register.number() >= 8 { REX | bit } else { 0 }
}

/// Writes ModRM with the reg field `field`, and the rest of `address`. Returns where a symbol's displacement starts.
#[inline]
fn write_address(out: &mut Writer, field: u8, address: &Address, registers: (Reg, Reg, u8)) -> Option<usize> {
    match address.base {
        Base::Reg(_) | Base::None | Base::ThreadSegment => {
            write_registers(out, field, registers, Some(address.displacement));
            return None;
        }
        Base::Global(_, Reference::ThreadOffset | Reference::InThread | Reference::ModuleOffset) => {
            write_registers(out, field, registers, None)
        }
        Base::Global(..) | Base::Constant(_) | Base::JumpTable(_) => {
            assert!(address.index == Reg::NONE, "an address relative to `rip` has an index");
            out.put([field | NO_BASE, 0, 0, 0, 0], 5);
        }
        Base::Slot(_) | Base::Incoming | Base::AboveOutgoing => unreachable!("the frame is not laid out"),
    }
    Some(usize::from(out.length) - 4)
}

/// Writes ModRM, SIB and the displacement, which takes four bytes if it is not known yet.
#[inline(always)]
fn write_registers(out: &mut Writer, field: u8, (base, index, scale): (Reg, Reg, u8), displacement: Option<i32>) {
    debug_assert!(
        !base.is_virtual() && !index.is_virtual() && index != Reg::RSP,
        "{base:?} and {index:?} as an address"
    );
    let low = if base == Reg::NONE { NO_BASE } else { base.number() & 7 };
    let (mode, size) = match displacement {
        _ if base == Reg::NONE => (0, 4),
        Some(0) if low != NO_BASE => (0, 0),
        Some(-128..=127) => (0x40, 1),
        _ => (0x80, 4),
    };
    let has_sib = index != Reg::NONE || base == Reg::NONE || low == SIB_FOLLOWS;
    let index = if index == Reg::NONE { NO_INDEX } else { index.number() & 7 };
    let sib = (scale.trailing_zeros() as u8) << 6 | index << 3 | low;
    out.put([mode | field | if has_sib { SIB_FOLLOWS } else { low }, sib], 1 + u8::from(has_sib));
    out.put(displacement.unwrap_or(0).to_le_bytes(), size);
}

/// The no-op of `length` bytes, up to 10, that the processors' manuals recommend.
pub fn nop(length: usize) -> &'static [u8] {
    const NOPS: [&[u8]; LONGEST_NOP + 1] = [
        b"",
        b"\x90",
        b"\x66\x90",
        b"\x0f\x1f\x00",
        b"\x0f\x1f\x40\x00",
        b"\x0f\x1f\x44\x00\x00",
        b"\x66\x0f\x1f\x44\x00\x00",
        b"\x0f\x1f\x80\x00\x00\x00\x00",
        b"\x0f\x1f\x84\x00\x00\x00\x00\x00",
        b"\x66\x0f\x1f\x84\x00\x00\x00\x00\x00",
        b"\x66\x2e\x0f\x1f\x84\x00\x00\x00\x00\x00",
    ];
    NOPS[length]
}

pub const LONGEST_NOP: usize = 10;

/// `int3`, for bytes that never run.
pub const TRAP: u8 = 0xcc;

/// Appends no-ops of `length` bytes in all.
pub fn put_nops(bytes: &mut Vec<u8>, length: usize) {
    for start in (0..length).step_by(LONGEST_NOP) {
        bytes.extend_from_slice(nop((length - start).min(LONGEST_NOP)));
    }
}
