//! One instruction: its prefixes and other spellings, the shortest form that takes its operands, and its fields.

use hardie_ir::{Error, sign_extend};
use hardie_mir::{Address, Base, Class, Condition, Constant, Immediate, Inst, Op, Place, Reg, Role, Width};

use super::expression::fits;
use super::forms::{Pattern, WIDTHS, patterns};
use super::operand::{File, Memory, Operand, Register, SEGMENTS};
use super::piece::Filler;
use super::{Cursor, Parser, Result, Value};
use crate::encode::{Form, ROOM};
use crate::relocation::Kind;

#[rustfmt::skip]
const PREFIXES: [(&str, u8); 13] = [
    ("lock", 0xf0), ("rep", 0xf3), ("repe", 0xf3), ("repz", 0xf3), ("repne", 0xf2), ("repnz", 0xf2), ("xacquire", 0xf2),
    ("xrelease", 0xf3), ("bnd", 0xf2), ("notrack", 0x3e), ("data16", 0x66), ("addr32", ADDRESS_SIZE), ("rex64", 0x48),
];
const ADDRESS_SIZE: u8 = 0x67;
const PLAIN_REX: u8 = 0x40;
const WAIT: u8 = 0x9b;
const LONGEST_JUMP: u64 = 6;

/// These treat a register of 64 bits as its low half.
const TAKE_ANY_GENERAL: [&str; 8] =
    ["pmovmskb", "movmskps", "movmskpd", "pinsrb", "pinsrw", "pextrb", "pextrw", "extractps"];

/// The conditions of vector compares, by their numbers.
const PREDICATES: &str = "eq lt le unord neq nlt nle ord eq_uq nge ngt false neq_oq ge gt true eq_os lt_oq le_oq unord_s \
    neq_us nlt_uq nle_uq ord_s eq_us nge_uq ngt_uq false_os neq_os ge_oq gt_oq true_us";

/// An instruction as it is written, without its prefixes.
struct Written {
    mnemonic: String,
    condition: Option<Condition>,
    /// Without the immediate.
    operands: Vec<Operand>,
    immediate: Option<Value>,
}

/// One way to encode it.
struct Choice {
    form: Form,
    inst: Inst,
    bytes: Vec<u8>,
    /// The size of its memory operand, and its width if it has no operand to tell that.
    sizes: (Option<u8>, Option<Width>),
    /// Between equals, assemblers put a general destination in ModRM.rm, unless it is exchanged.
    is_usual: bool,
}

impl Parser {
    pub(super) fn instruction(&mut self, mut mnemonic: String, cursor: &mut Cursor) -> Result<()> {
        let mut prefixes = Vec::new();
        while let Some(&(_, prefix)) = PREFIXES.iter().chain(&SEGMENTS).find(|prefix| prefix.0 == mnemonic) {
            prefixes.push(prefix);
            if cursor.is_done() {
                return self.put(&prefixes);
            }
            mnemonic = cursor.name()?.to_ascii_lowercase();
        }
        // In the operands, `.` is the place before the prefixes.
        let mut operands = self.operands(cursor)?;
        self.put(&prefixes)?;
        if self.branch(&mnemonic, &operands)? {
            return Ok(());
        }
        // Only `out` has its immediate first.
        let position = if mnemonic.starts_with("out") { 0 } else { operands.len().saturating_sub(1) };
        let immediate = if let Some(&Operand::Immediate(value)) = operands.get(position) { Some(value) } else { None };
        immediate.inspect(|_| _ = operands.remove(position));
        let mut written = Written { mnemonic, condition: None, operands, immediate };
        let prefixes = written.respell(self.intel);
        self.put(&prefixes)?;
        self.encode(&written)
    }

    /// Handles the instructions whose operands are distances or sizes, which no row describes.
    fn branch(&mut self, mnemonic: &str, operands: &[Operand]) -> Result<bool> {
        let target = match *operands {
            [Operand::Memory(Memory { is_bare: true, displacement, .. })] => displacement,
            [Operand::Immediate(bytes)] if matches!(mnemonic, "ret" | "retq") => {
                let bytes = bytes.constant().and_then(|bytes| u16::try_from(bytes).ok());
                let [low, high] =
                    bytes.ok_or_else(|| Error::new("the operand must be a number of 16 bits"))?.to_le_bytes();
                return self.put(&[0xc2, low, high]).map(|()| true);
            }
            _ => return Ok(false),
        };
        self.spend(LONGEST_JUMP)?;
        let condition = mnemonic.strip_prefix('j').and_then(Condition::from_suffix);
        let (opcode, kind): (&[u8], _) = match mnemonic {
            "call" | "callq" => (&[0xe8], Kind::Call),
            "xbegin" => (&[0xc7, 0xf8], Kind::Relative(4)),
            "loopne" | "loopnz" => (&[0xe0], Kind::Relative(1)),
            "loope" | "loopz" => (&[0xe1], Kind::Relative(1)),
            "loop" => (&[0xe2], Kind::Relative(1)),
            "jrcxz" => (&[0xe3], Kind::Relative(1)),
            "jecxz" => (&[ADDRESS_SIZE, 0xe3], Kind::Relative(1)),
            _ if condition.is_some() || matches!(mnemonic, "jmp" | "jmpq") => {
                self.piece().add_gap(Filler::Jump(condition, target));
                return Ok(true);
            }
            _ => return Ok(false),
        };
        self.piece().write_branch(opcode, kind, target);
        Ok(true)
    }

    fn encode(&mut self, written: &Written) -> Result<()> {
        let memory = written.memory();
        let address = memory.map_or(Ok(Address::NONE), address)?;
        let mut choice = written.choose(address)?;
        let mut prefixes: Vec<u8> = memory.and_then(|memory| memory.segment).map(segment_prefix).into_iter().collect();
        let is_narrow = |register: Option<Register>| register.is_some_and(|register| register.bytes == 4);
        let has_narrow = memory.is_some_and(|memory| is_narrow(memory.base) || is_narrow(memory.index.unzip().0));
        prefixes.extend(has_narrow.then_some(ADDRESS_SIZE));
        self.put(&prefixes)?;

        let mut fields = choice.fields(written);
        if written.operands.iter().any(|operand| is_in(operand, File::HighByte)) {
            choice.drop_rex(written)?;
            fields.iter_mut().for_each(|field| field.0 -= 1);
        }
        for (offset, kind, value) in fields {
            let field = &mut choice.bytes[offset..][..kind.size().into()];
            field.fill(0);
            self.piece().add_field(offset, kind, value);
        }
        self.put(&choice.bytes)
    }
}

fn is_in(operand: &Operand, file: File) -> bool {
    matches!(operand, Operand::Register(register) if register.file == file)
}

fn narrow(operand: &mut Operand) {
    if let Operand::Register(Register { bytes: bytes @ 8, .. }) = operand {
        *bytes = 4;
    }
}

fn segment_prefix(segment: Register) -> u8 {
    SEGMENTS[usize::from(segment.number)].1
}

/// The encoder's address for `memory`. A displacement that is not known yet is one that takes four bytes.
fn address(memory: Memory) -> Result<Address> {
    let displacement = match memory.displacement.constant() {
        Some(number) if memory.base.is_some_and(|base| base.bytes == 4) && fits(number, 4) => number as i32,
        Some(number) => i32::try_from(number).map_err(|_| Error::new("the displacement does not fit 32 bits"))?,
        None => i32::MAX,
    };
    let (index, scale) = memory.index.map_or((None, 1), |(index, scale)| (Some(index), scale));
    if memory.base.is_some_and(|base| base.file == File::Rip) && index.is_none() {
        return Ok(Address::at(Base::Constant(Constant(0)), 0));
    }
    let is_valid =
        [memory.base, index].iter().flatten().all(|register| register.file == File::General && register.bytes >= 4)
            && memory.base.zip(index).is_none_or(|(base, index)| base.bytes == index.bytes)
            && matches!(scale, 1 | 2 | 4 | 8);
    let [base, index] =
        [memory.base, index].map(|register| register.map_or(Reg::NONE, |register| Reg::gpr(register.number)));
    let base = if base == Reg::NONE { Base::None } else { Base::Reg(base) };
    let address = Address { base, index, scale: scale as u8, displacement };
    if is_valid && address.registers().1 != Reg::RSP {
        Ok(address)
    } else {
        Err(Error::unsupported("this form of address"))
    }
}

impl Written {
    fn memory(&self) -> Option<Memory> {
        self.operands
            .iter()
            .find_map(|operand| if let Operand::Memory(memory) = operand { Some(*memory) } else { None })
    }

    /// Becomes what the rows call it, and gives the bytes that must come before.
    fn respell(&mut self, intel: bool) -> Vec<u8> {
        let name = self.mnemonic.clone();
        let stem = name
            .strip_suffix(['b', 'w', 'l', 'q'])
            .filter(|_| !matches!(&*name, "rol" | "rcl" | "shl" | "sal" | "imul"));
        match (stem.unwrap_or(&name), &*self.operands.clone(), self.immediate) {
            ("rol" | "ror" | "rcl" | "rcr" | "shl" | "shr" | "sal" | "sar", [_], None) => {
                self.immediate = Some(Value::number(1))
            }
            ("imul", &[only], Some(_)) => self.operands.push(only),
            ("int", [], Some(vector)) if vector.constant() == Some(3) => {
                (self.mnemonic, self.immediate) = ("int3".into(), None)
            }
            _ if matches!(&*name, "finit" | "fclex" | "fstcw" | "fstsw" | "fstenv" | "fsave") => {
                self.mnemonic.insert(1, 'n');
                return vec![WAIT];
            }
            _ if TAKE_ANY_GENERAL.contains(&name.trim_start_matches('v')) => self.operands.iter_mut().for_each(narrow),
            (_, [], None) if matches!(&*name, "fadd" | "fsub" | "fsubr" | "fmul" | "fdiv" | "fdivr") => {
                self.mnemonic.push('p');
                return self.respell(intel);
            }
            _ if intel && (name.starts_with("fsub") || name.starts_with("fdiv")) => self.swap_reversal(),
            _ if self.respell_condition().or_else(|| self.respell_immediate()).is_some() => {}
            _ => return self.respell_string().unwrap_or_default(),
        }
        Vec::new()
    }

    fn swap_reversal(&mut self) {
        let goes_deep = matches!(*self.operands, [Operand::Register(Register { number: 1.., .. }), _]);
        if goes_deep || self.mnemonic.ends_with('p') {
            if self.mnemonic[4..].starts_with('r') { _ = self.mnemonic.remove(4) } else { self.mnemonic.insert(4, 'r') }
        }
    }

    /// The operands of a string instruction give only its width, and the segment of its source.
    fn respell_string(&mut self) -> Option<Vec<u8>> {
        let stems = ["movs", "cmps", "stos", "lods", "scas", "ins", "outs"];
        let (stem, suffix) = stems.iter().find_map(|stem| Some((*stem, self.mnemonic.strip_prefix(stem)?)))?;
        let mut bytes = match suffix {
            "" => None,
            "d" => Some(4),
            _ => Some(WIDTHS.iter().find(|known| suffix.chars().eq([known.0]))?.1.bytes()),
        };
        let first = self.memory().and_then(|memory| memory.base).map(|base| base.number);
        (!matches!((stem, first), ("movs" | "stos" | "scas" | "ins", Some(6)) | ("cmps" | "lods" | "outs", Some(7))))
            .then_some(())?;
        let mut prefixes = Vec::new();
        for operand in &self.operands {
            let stated = match *operand {
                Operand::Memory(Memory { base: Some(base), index: None, displacement, segment, bytes, .. })
                    if base.bytes == 8 && matches!(base.number, 6 | 7) && displacement.constant() == Some(0) =>
                {
                    (base.number == 6 || segment.is_none_or(|segment| segment.number == 0)).then_some(())?;
                    prefixes.extend(segment.filter(|_| base.number == 6).map(segment_prefix));
                    bytes
                }
                _ if matches!(stem, "movs" | "cmps") => return None,
                Operand::Register(Register { file: File::General, number: 0, bytes }) => Some(bytes),
                Operand::Register(Register { file: File::General, number: 2, bytes: 2 }) => None,
                _ => return None,
            };
            bytes.zip(stated).is_none_or(|(one, other)| one == other).then_some(())?;
            bytes = bytes.or(stated);
        }
        self.mnemonic = format!("{stem}{}", WIDTHS.iter().find(|known| Some(known.1.bytes()) == bytes)?.0);
        self.operands.clear();
        Some(prefixes)
    }

    fn respell_condition(&mut self) -> Option<()> {
        let (stem, rest) = ["set", "cmov"].iter().find_map(|stem| Some((stem, self.mnemonic.strip_prefix(stem)?)))?;
        let with_suffix = |length: usize| {
            let (condition, suffix) = rest.split_at_checked(rest.len().checked_sub(length)?)?;
            Some((
                Some(Condition::from_suffix(condition)?),
                format!("{stem}{}", if (*stem, suffix) == ("set", "b") { "" } else { suffix }),
            ))
        };
        (self.condition, self.mnemonic) = with_suffix(0).or_else(|| with_suffix(1))?;
        Some(())
    }

    /// Compares and carry-less products may have their immediate in their name.
    fn respell_immediate(&mut self) -> Option<()> {
        let name = self.mnemonic.strip_prefix('v').unwrap_or(&self.mnemonic);
        let (start, middle, number) = if let Some(halves) = name.strip_prefix("pclmul") {
            let position = ["lqlqdq", "hqlqdq", "lqhqdq", "hqhqdq"].iter().position(|known| *known == halves)?;
            ("pclmul", "lql", [0x00, 0x01, 0x10, 0x11][position])
        } else {
            let predicate = name.strip_prefix("cmp")?.strip_suffix(['s', 'd'])?.strip_suffix(['p', 's'])?;
            let known = PREDICATES.split(' ').take(if name.len() == self.mnemonic.len() { 8 } else { 32 });
            ("cmp", predicate, known.into_iter().position(|known| known == predicate)? as i64)
        };
        let start = self.mnemonic.len() - name.len() + start.len();
        let middle = start..start + middle.len();
        self.immediate.is_none().then_some(())?;
        self.mnemonic.replace_range(middle, "");
        self.immediate = Some(Value::number(number));
        Some(())
    }

    fn choose(&self, address: Address) -> Result<Choice> {
        let all = patterns(&self.mnemonic);
        if all.is_empty() {
            return Err(Error::unsupported(format_args!("the instruction `{}`", self.mnemonic)));
        }
        let at_each_width = |pattern: &'static Pattern| {
            let suits = move |width: &Width| match pattern.width {
                _ if !pattern.row.has_widths() => *width == Width::Long,
                stated => pattern.row.allows(*width) && stated.is_none_or(|stated| stated == *width),
            };
            WIDTHS.iter().map(|known| known.1).filter(suits).filter_map(move |width| self.fit(pattern, width, address))
        };
        let mut choices: Vec<Choice> = all.iter().flat_map(at_each_width).collect();
        let is_long = |choice: &Choice| choice.inst.width == Width::Long;
        if ["bt", "cvtsi2s", "vcvtsi2s"].iter().any(|stem| self.mnemonic.starts_with(stem))
            && choices.iter().any(is_long)
        {
            // These have a size by default.
            choices.retain(is_long);
        }
        if choices.iter().any(|choice| choice.sizes != choices[0].sizes) {
            return Err(Error::new("the size of the operation is ambiguous"));
        }
        let best = choices.into_iter().min_by_key(|choice| (choice.bytes.len(), !choice.is_usual));
        best.ok_or_else(|| Error::unsupported(format_args!("`{}` with these operands", self.mnemonic)))
    }

    fn fit(&self, pattern: &Pattern, width: Width, address: Address) -> Option<Choice> {
        let row = &pattern.row;
        (pattern.slots.len() == self.operands.len() && row.encoding?.conditional == self.condition.is_some())
            .then_some(())?;
        let mut inst = Inst {
            width,
            address,
            regs: [Reg::RAX; 6],
            ..Inst::bare(Op::Ud2).when(self.condition.unwrap_or(Condition::Overflow))
        };
        let mut sizes = (None, self.operands.is_empty().then_some(width));
        for (slot, operand) in pattern.slots.iter().zip(&self.operands) {
            let (own, bytes) = (row.operands()[slot.operand], row.operands()[slot.operand].bytes(width));
            inst.regs[slot.operand] = match *operand {
                Operand::Register(register) => {
                    let file = if register.file == File::HighByte { File::General } else { register.file };
                    let bytes = if file == File::Vector { bytes.max(16) } else { bytes };
                    let fits = slot.file == Some(file) && slot.fixed.is_none_or(|fixed| fixed == register.number);
                    (fits && [0, bytes].contains(&register.bytes)).then_some(())?;
                    Reg::physical(own.class, register.number)
                }
                Operand::Memory(memory) if slot.takes_memory => {
                    sizes.0 = (own.role != Role::AddressOnly).then_some(bytes);
                    memory.bytes.zip(sizes.0).is_none_or(|(stated, own)| stated == own).then_some(Reg::MEMORY)?
                }
                _ => return None,
            };
        }
        inst.immediate = self.fit_immediate(row.encoding?.immediate, width, row.has_widths())?;
        let form = Form::of_row(row, width)?;
        let is_usual = row.operands().first().is_some_and(|first| {
            first.class == Class::Int && (first.place == Place::Reg) == self.mnemonic.starts_with("xchg")
        });
        Some(Choice { form, inst, bytes: encoded(&form, &inst).0, sizes, is_usual })
    }

    /// The immediate for the encoder. One that is not known yet is one that takes the whole field.
    fn fit_immediate(&self, immediate: Immediate, width: Width, has_widths: bool) -> Option<i64> {
        let bytes = match (immediate, self.immediate) {
            (Immediate::None, None) => return Some(0),
            (Immediate::None, _) | (_, None) => return None,
            (Immediate::Byte, _) => 1,
            (Immediate::Full, _) => width.bytes(),
            _ => width.bytes().min(4),
        };
        let is_extended = bytes == 4 && (width == Width::Quad || !has_widths);
        match self.immediate?.constant() {
            Some(number) if is_extended => i32::try_from(number).ok().map(i64::from),
            Some(number) => fits(number, bytes).then(|| sign_extend(number as u64, 8 * u32::from(bytes))),
            None => Some(i64::MAX >> (64 - 8 * bytes)),
        }
    }
}

/// The bytes of `inst`, and where a displacement from `rip` is in them.
fn encoded(form: &Form, inst: &Inst) -> (Vec<u8>, Option<usize>) {
    let mut room = [0; ROOM];
    let encoded = form.encode(inst, &mut room);
    (room[..encoded.length].into(), encoded.symbol_field)
}

impl Choice {
    /// Where the field is that `change` takes one from.
    fn locate(&self, change: impl Fn(&mut Inst)) -> usize {
        let mut changed = self.inst;
        change(&mut changed);
        encoded(&self.form, &changed)
            .0
            .iter()
            .zip(&self.bytes)
            .position(|(one, other)| one != other)
            .expect("it is encoded")
    }

    /// The fields that are not known yet, each with its offset.
    fn fields(&mut self, written: &Written) -> Vec<(usize, Kind, Value)> {
        let mut fields = Vec::new();
        if let Some(value) = written.immediate.filter(|value| value.constant().is_none()) {
            let offset = self.locate(|inst| inst.immediate -= 1);
            let size = (self.bytes.len() - offset) as u8;
            let is_extended = size == 4 && (self.inst.width == Width::Quad || written.operands.is_empty());
            fields.push((offset, if is_extended { Kind::SignExtended } else { Kind::Absolute(size) }, value));
        }
        let Some(value) = written.memory().map(|memory| memory.displacement) else { return fields };
        match (encoded(&self.form, &self.inst).1, value.constant()) {
            (Some(offset), Some(number)) => self.bytes[offset..][..4].copy_from_slice(&(number as i32).to_le_bytes()),
            (Some(offset), None) if value.minus.is_some() => fields.push((offset, Kind::SignExtended, value)),
            (Some(offset), None) => {
                let modifier = match (value.modifier, value.number, &self.bytes[..offset]) {
                    (Some(Kind::Got), 0, [0xff, 0x15 | 0x25]) => Some(Kind::GotRelaxable),
                    (Some(Kind::Got), 0, [0x48 | 0x4c, 0x8b, _]) => Some(Kind::GotRelaxableWide),
                    (modifier, ..) => modifier,
                };
                let number = value.number.wrapping_sub((self.bytes.len() - offset) as i64);
                fields.push((offset, Kind::Relative(4), Value { number, modifier, ..value }));
            }
            (None, None) => {
                fields.push((self.locate(|inst| inst.address.displacement -= 1), Kind::SignExtended, value))
            }
            (None, Some(_)) => {}
        }
        fields
    }

    /// The encoder takes `ah` for `spl`, which differs from it only by an empty REX prefix.
    fn drop_rex(&mut self, written: &Written) -> Result<()> {
        let is_uniform = |operand: &Operand| {
            matches!(operand, Operand::Register(Register { file: File::General, number: 4.., bytes: 1 }))
        };
        match self.bytes.iter().position(|byte| byte & 0xf0 == PLAIN_REX) {
            Some(rex) if self.bytes[rex] == PLAIN_REX && !written.operands.iter().any(is_uniform) => {
                _ = self.bytes.remove(rex)
            }
            _ => return Err(Error::new("a high byte cannot be used where a REX prefix is needed")),
        }
        Ok(())
    }
}
