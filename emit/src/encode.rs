//! The bytes of one instruction, from its row of the table, in the shortest form.

use std::sync::LazyLock;

use hardie_mir::{Address, Base, Class, Encoding, Immediate, Inst, Map, ModRm, Op, Place, Reference, Reg, Width};

/// The room that [`Form::encode`] may write to: more than the longest instruction, and a power of two.
pub const ROOM: usize = 32;

const REX: u8 = 0x40;
const REX_W: u8 = 8;
const REX_R: u8 = 4;
const REX_X: u8 = 2;
const REX_B: u8 = 1;

/// The opcodes that have shorter variants.
const ARITHMETIC_IMMEDIATE: u8 = 0x81;
const SHIFT_IMMEDIATE: u8 = 0xc1;
const SHIFT_BY_ONE: u8 = 0xd1;
const TEST_IMMEDIATE: u8 = 0xf7;
const TEST_ACCUMULATOR: u8 = 0xa9;

/// Stands for the index of an operand that the row does not have.
const ABSENT: u8 = u8::MAX;

/// A row of the table, digested for encoding.
#[derive(Clone, Copy)]
pub struct Form {
    encoding: Encoding,
    has_widths: bool,
    /// The operand in ModRM.reg.
    reg: u8,
    /// The operand in ModRM.rm or in the opcode.
    rm: u8,
    /// The operand in VEX.vvvv.
    vvvv: u8,
    /// The operand in the last byte.
    last: u8,
    /// The widths at which `reg` and `rm` are byte registers.
    reg_is_byte: u8,
    rm_is_byte: u8,
}

/// The form of each row; `None` for pseudo-instructions.
pub static FORMS: LazyLock<Vec<Option<Form>>> = LazyLock::new(|| Op::ALL.iter().map(|&op| Form::of(op)).collect());

/// What [`Form::encode`] wrote.
pub struct Encoded {
    pub length: usize,
    /// Where the four bytes of displacement start, if the address starts from a symbol. They are zero.
    pub symbol_field: Option<usize>,
}

struct Writer<'a> {
    room: &'a mut [u8; ROOM],
    length: usize,
}

impl Writer<'_> {
    #[inline]
    fn byte(&mut self, byte: u8) {
        self.byte_if(true, byte);
    }

    #[inline]
    fn byte_if(&mut self, wanted: bool, byte: u8) {
        self.room[self.length % ROOM] = byte;
        self.length += usize::from(wanted);
    }

    /// The low `size` bytes of `value`.
    #[inline]
    fn number(&mut self, value: i64, size: u8) {
        self.room[self.length % (ROOM / 2)..][..8].copy_from_slice(&value.to_le_bytes());
        self.length += usize::from(size);
    }
}

impl Form {
    fn of(op: Op) -> Option<Form> {
        let row = op.row();
        let mut form = Form::bare(row.encoding?, row.has_widths());
        for (index, operand) in row.operands().iter().enumerate() {
            let widths = [Width::Byte, Width::Word, Width::Long, Width::Quad].into_iter();
            let as_byte = widths.filter(|&width| operand.class == Class::Int && operand.bytes(width) == 1);
            let is_byte = as_byte.map(Width::bytes).sum();
            match operand.place {
                Place::Reg => (form.reg, form.reg_is_byte) = (index as u8, is_byte),
                Place::RegOrMemory | Place::RmReg | Place::Memory | Place::Opcode => {
                    (form.rm, form.rm_is_byte) = (index as u8, is_byte);
                }
                Place::LastByte => form.last = index as u8,
                Place::Vvvv => form.vvvv = index as u8,
                Place::Implied(_) | Place::Count | Place::Tied => {}
            }
        }
        Some(form)
    }

    const fn bare(encoding: Encoding, has_widths: bool) -> Form {
        Form {
            encoding,
            has_widths,
            reg: ABSENT,
            rm: ABSENT,
            vvvv: ABSENT,
            last: ABSENT,
            reg_is_byte: 0,
            rm_is_byte: 0,
        }
    }

    /// A call through the first operand.
    pub const INDIRECT_CALL: Form = Form::indirect(2);
    /// A jump through the first operand.
    pub const INDIRECT_JUMP: Form = Form::indirect(4);

    const fn indirect(digit: u8) -> Form {
        let encoding = Encoding {
            lock: false,
            vex: false,
            ymm: false,
            prefix: 0,
            wide: false,
            map: Map::Plain,
            opcode: 0xff,
            conditional: false,
            mod_rm: ModRm::Digit(digit),
            immediate: Immediate::None,
        };
        Form { rm: 0, ..Form::bare(encoding, false) }
    }

    /// Writes `inst` at the start of `room`, and anything after it.
    #[inline]
    pub fn encode(&self, inst: &Inst, room: &mut [u8; ROOM]) -> Encoded {
        let operand = |index: u8| inst.regs.get(usize::from(index)).copied().unwrap_or(Reg::RAX);
        let (reg, rm) = (operand(self.reg), operand(self.rm));
        debug_assert!(reg.is_physical() && (rm.is_physical() || rm == Reg::MEMORY), "unallocated: {inst:?}");
        if self.encoding.vex
            && let Some(mirrored) = self.mirrored(reg, rm)
        {
            return mirrored.encode(inst, room);
        }
        let width = if self.has_widths { inst.width } else { Width::Long };
        let (mut opcode, mod_rm, immediate_size) = self.shortest(inst, width, rm);
        opcode &= !u8::from(width == Width::Byte);
        if self.encoding.conditional {
            opcode += inst.condition as u8;
        }

        let mut out = Writer { room, length: 0 };
        let mut rex = if self.encoding.wide || width == Width::Quad { REX_W } else { 0 };
        rex |= extension(reg, REX_R) | uniform_byte(reg, self.reg_is_byte, width);
        let field = if let ModRm::Digit(digit) = mod_rm { digit } else { reg.number() & 7 };
        let mut symbol_field = None;
        if rm == Reg::MEMORY {
            let (base, index, scale) = inst.address.registers();
            out.byte_if(matches!(inst.address.base, Base::ThreadSegment), 0x64);
            self.write_opcode(&mut out, inst, width, rex | extension(index, REX_X) | extension(base, REX_B), opcode);
            symbol_field = write_address(&mut out, field << 3, &inst.address, (base, index, scale));
        } else {
            rex |= extension(rm, REX_B) | uniform_byte(rm, self.rm_is_byte, width);
            let low = rm.number() & 7;
            match mod_rm {
                ModRm::None => self.write_opcode(&mut out, inst, width, rex, opcode + low),
                _ => {
                    self.write_opcode(&mut out, inst, width, rex, opcode);
                    out.byte(if let ModRm::Fixed(byte) = mod_rm { byte } else { 0xc0 | field << 3 | low });
                }
            }
        }
        out.number(inst.immediate, immediate_size);
        if self.last != ABSENT {
            out.byte(operand(self.last).number() << 4);
        }
        Encoded { length: out.length, symbol_field }
    }

    /// The storing form of a move between vector registers, where that lets it take the short VEX prefix.
    fn mirrored(&self, reg: Reg, rm: Reg) -> Option<Form> {
        let Encoding { map, prefix, opcode, .. } = self.encoding;
        let (prefix, opcode) = match (map, prefix, opcode) {
            _ if rm == Reg::MEMORY || rm.number() < 8 || reg.number() >= 8 => return None,
            (Map::Escape0F, _, 0x10 | 0x28) => (prefix, opcode + 1),
            (Map::Escape0F, _, 0x6f) => (prefix, 0x7f),
            (Map::Escape0F, 0xf3, 0x7e) => (0x66, 0xd6),
            _ => return None,
        };
        Some(Form { encoding: Encoding { prefix, opcode, ..self.encoding }, reg: self.rm, rm: self.reg, ..*self })
    }

    /// The opcode, what follows it, and the size of the immediate.
    #[inline]
    fn shortest(&self, inst: &Inst, width: Width, rm: Reg) -> (u8, ModRm, u8) {
        let Encoding { opcode, mod_rm, immediate, map, .. } = self.encoding;
        match immediate {
            Immediate::None => (opcode, mod_rm, 0),
            Immediate::Full => (opcode, mod_rm, width.bytes()),
            Immediate::Byte if inst.immediate == 1 && (map, opcode) == (Map::Plain, SHIFT_IMMEDIATE) => {
                (SHIFT_BY_ONE, mod_rm, 0)
            }
            Immediate::Byte => (opcode, mod_rm, 1),
            Immediate::Shrinkable if width != Width::Byte && i8::try_from(inst.immediate).is_ok() => {
                (opcode | 2, mod_rm, 1)
            }
            Immediate::Shrinkable | Immediate::Sized => {
                debug_assert!(width != Width::Quad || i32::try_from(inst.immediate).is_ok(), "too wide: {inst:?}");
                let size = width.bytes().min(4);
                match (rm, opcode, mod_rm) {
                    (Reg::RAX, ARITHMETIC_IMMEDIATE, ModRm::Digit(digit)) => (digit << 3 | 5, ModRm::None, size),
                    (Reg::RAX, TEST_IMMEDIATE, _) => (TEST_ACCUMULATOR, ModRm::None, size),
                    _ => (opcode, mod_rm, size),
                }
            }
        }
    }

    /// Writes the prefixes and the opcode. `rex` is 0 if no REX prefix is needed.
    #[inline(always)]
    fn write_opcode(&self, out: &mut Writer, inst: &Inst, width: Width, rex: u8, opcode: u8) {
        let encoding = &self.encoding;
        if encoding.vex {
            self.write_vex(out, inst, rex);
        } else {
            out.byte_if(width == Width::Word, 0x66);
            out.byte_if(encoding.lock, 0xf0);
            out.byte_if(encoding.prefix != 0, encoding.prefix);
            out.byte_if(rex != 0, REX | rex);
            if encoding.map != Map::Plain {
                out.byte(0x0f);
                out.byte_if(encoding.map != Map::Escape0F, if encoding.map == Map::Escape0F38 { 0x38 } else { 0x3a });
            }
        }
        out.byte(opcode);
    }

    #[inline(always)]
    fn write_vex(&self, out: &mut Writer, inst: &Inst, rex: u8) {
        let vvvv = inst.regs.get(usize::from(self.vvvv)).map_or(0, |register| register.number());
        let prefix = match self.encoding.prefix {
            0x66 => 1,
            0xf3 => 2,
            0xf2 => 3,
            _ => 0,
        };
        let last = (!vvvv & 15) << 3 | u8::from(self.encoding.ymm) << 2 | prefix;
        if self.encoding.map == Map::Escape0F && rex & (REX_W | REX_X | REX_B) == 0 {
            out.byte(0xc5);
            out.byte((!rex & REX_R) << 5 | last);
        } else {
            out.byte(0xc4);
            out.byte((!rex & (REX_R | REX_X | REX_B)) << 5 | self.encoding.map as u8);
            out.byte((rex & REX_W) << 4 | last);
        }
    }
}

/// `bit`, if `register` is one of the upper eight.
#[inline]
fn extension(register: Reg, bit: u8) -> u8 {
    if register != Reg::NONE && register.number() & 8 != 0 { bit } else { 0 }
}

/// Without a REX prefix, `spl`, `bpl`, `sil` and `dil` would mean `ah`, `ch`, `dh` and `bh`.
#[inline]
fn uniform_byte(register: Reg, byte_widths: u8, width: Width) -> u8 {
    if byte_widths & width.bytes() != 0 && register.number() >= 4 { REX } else { 0 }
}

/// Writes ModRM with the reg field `field`, then SIB and the displacement. Returns where a symbol's field starts.
#[inline]
fn write_address(out: &mut Writer, field: u8, address: &Address, registers: (Reg, Reg, u8)) -> Option<usize> {
    const SIB_FOLLOWS: u8 = 4;
    const NO_INDEX: u8 = 4;
    const NO_BASE: u8 = 5;
    let (base, index, scale) = registers;
    debug_assert!(!base.is_virtual() && !index.is_virtual() && index != Reg::RSP, "cannot encode {address:?}");
    let is_symbolic = match address.base {
        Base::Reg(_) | Base::None | Base::ThreadSegment => false,
        Base::Global(_, Reference::ThreadOffset | Reference::ModuleOffset) => true,
        Base::Global(..) | Base::Constant(_) | Base::JumpTable(_) => {
            assert!(index == Reg::NONE, "an address relative to `rip` has an index");
            out.byte(field | NO_BASE);
            out.number(0, 4);
            return Some(out.length - 4);
        }
        Base::Slot(_) | Base::Incoming | Base::AboveOutgoing => unreachable!("the frame is not laid out"),
    };
    let low = if base == Reg::NONE { NO_BASE } else { base.number() & 7 };
    let (mode, size) = match address.displacement {
        _ if base == Reg::NONE => (0, 4),
        _ if is_symbolic => (0x80, 4),
        0 if low != NO_BASE => (0, 0),
        -128..=127 => (0x40, 1),
        _ => (0x80, 4),
    };
    if index == Reg::NONE && base != Reg::NONE && low != SIB_FOLLOWS {
        out.byte(mode | field | low);
    } else {
        let index = if index == Reg::NONE { NO_INDEX } else { index.number() & 7 };
        out.byte(mode | field | SIB_FOLLOWS);
        out.byte((scale.trailing_zeros() as u8) << 6 | index << 3 | low);
    }
    out.number(if is_symbolic { 0 } else { address.displacement.into() }, size);
    is_symbolic.then(|| out.length - 4)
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
