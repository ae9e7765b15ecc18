//! The forms that each mnemonic can stand for: the rows of the table of instructions, and those of `forms.rows`.

use std::sync::LazyLock;

use hardie_ir::Features;
use hardie_mir::{Class, FlagUse, Map, Op, Place, Role, Row, Width};
use hashbrown::HashMap;

use super::operand::File;

pub const WIDTHS: [(char, Width); 4] = [('b', Width::Byte), ('w', Width::Word), ('l', Width::Long), ('q', Width::Quad)];

/// An operand that is written in the text.
#[derive(Clone, Copy)]
pub struct Slot {
    /// Its position in the row.
    pub operand: usize,
    /// `None` if it takes no register.
    pub file: Option<File>,
    /// The one register that it takes.
    pub fixed: Option<u8>,
    pub takes_memory: bool,
}

#[derive(Clone)]
pub struct Pattern {
    pub row: Row,
    pub slots: Vec<Slot>,
    /// The width that the mnemonic states.
    pub width: Option<Width>,
}

#[derive(Default)]
struct Patterns(HashMap<String, Vec<Pattern>>);

/// What `mnemonic` can stand for. That of a conditional instruction comes without its condition.
pub fn patterns(mnemonic: &str) -> &'static [Pattern] {
    static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
        let mut patterns = Patterns::default();
        Op::ALL.iter().for_each(|op| patterns.add_selected(*op.row()));
        let lines = include_str!("forms.rows").lines();
        lines.filter(|line| !line.is_empty() && !line.starts_with("//")).for_each(|line| patterns.add_written(line));
        patterns
    });
    PATTERNS.0.get(mnemonic).map_or(&[], Vec::as_slice)
}

/// The operands of `row` that `is_written` accepts.
fn slots(row: &Row, is_written: impl Fn(Place, Role) -> bool) -> Vec<Slot> {
    let written = row.operands().iter().enumerate().filter(|(_, operand)| is_written(operand.place, operand.role));
    let slot = |(position, operand): (usize, &hardie_mir::Operand)| Slot {
        operand: position,
        file: (operand.place != Place::Memory).then_some(if operand.class == Class::Int {
            File::General
        } else {
            File::Vector
        }),
        fixed: match operand.place {
            Place::Implied(register) => Some(register.number()),
            Place::Count => Some(1),
            _ => None,
        },
        takes_memory: matches!(operand.place, Place::Memory | Place::RegOrMemory),
    };
    written.map(slot).collect()
}

impl Patterns {
    fn add(&mut self, mnemonic: &str, row: Row, slots: &[Slot]) {
        let stem = mnemonic.trim_end_matches('*');
        let suffixed = WIDTHS.iter().filter(|(_, width)| row.allows(*width));
        let names =
            suffixed.map(|&(suffix, width)| (format!("{stem}{suffix}"), Some(width))).chain([(stem.into(), None)]);
        for (name, width) in names {
            self.0.entry(name).or_default().push(Pattern { row, slots: slots.into(), width });
        }
    }

    /// The selector's rows say where it puts memory. The arithmetic among them takes either kind of operand in ModRM.rm.
    fn add_selected(&mut self, mut row: Row) {
        let Some(encoding) = &mut row.encoding else { return };
        let is_locked = std::mem::take(&mut encoding.lock);
        let is_arithmetic = is_locked || (encoding.map == Map::Plain && row.has_widths());
        let mut written = slots(&row, |place, _| !matches!(place, Place::Implied(_) | Place::Tied));
        for slot in written.iter_mut().filter(|_| is_arithmetic) {
            let operand = row.operands()[slot.operand];
            if matches!(operand.place, Place::RmReg | Place::Memory) && operand.role != Role::AddressOnly {
                (slot.file, slot.takes_memory) = (Some(File::General), true);
            }
        }
        self.add(row.mnemonic, row, &written);
        if let Some(unsuffixed) = row.mnemonic.strip_suffix(['x', 'y']).filter(|name| name.starts_with("vcvt")) {
            self.add(unsuffixed, row, &written);
        }
        // An implied `xmm0` may be spelled out.
        let is_mask = |place, role| place == Place::Implied(hardie_mir::Reg::xmm(0)) && role == Role::Use;
        if let [mask] = *slots(&row, is_mask) {
            self.add(row.mnemonic, row, &[written, vec![mask]].concat());
        }
    }

    fn add_written(&mut self, line: &'static str) {
        if let Some((alias, others)) = line.split_once(" = ") {
            let same: Vec<Pattern> = others.split(' ').flat_map(|other| self.0[other].clone()).collect();
            return self.0.entry_ref(alias.trim()).or_default().extend(same);
        }
        let mut columns = line.split('|').map(str::trim);
        let [names, widths, operands, encoding, file] = [(); 5].map(|()| columns.next().unwrap_or(""));
        let row = Row::parse([names, widths, operands, encoding], FlagUse::Writes, Features::default());
        let mut written = slots(&row, |_, _| true);
        for slot in written.iter_mut().filter(|slot| slot.file.is_some()) {
            slot.file = match (file, row.operands()[slot.operand].place) {
                ("st", _) => Some(File::Stack),
                ("segment", Place::Reg) => Some(File::Segment),
                ("control", Place::Reg) => Some(File::Control),
                ("debug", Place::Reg) => Some(File::Debug),
                _ => slot.file,
            };
        }
        names.split(' ').for_each(|name| self.add(name, row, &written));
    }
}
