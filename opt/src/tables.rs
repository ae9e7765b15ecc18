//! Turns a switch that only chooses constants into arithmetic or a lookup.
//!
//! ```text
//! 1 => 10, 2 => 20, 3 => 30     =>   10 * x              the results lie on a line
//! 1 => 3,  2 => 0,  3 => 2      =>   (word >> ..) & 3    they fit a word together
//! 1 => "a", 2 => "b", ...       =>   table[x - 1]
//! ```
//!
//! A pass cannot add a global. So it only notes that a table would serve, and the serial phase calls [`add_to_module`].

use hardie_ir::{
    Align, Block, Builder, DataRelocation, Flags, Function, Global, GlobalData, GlobalKind, Initializer, IntPredicate,
    Linkage, Module, Node, Opcode, Successor, Type, UnnamedAddress, Value, Variable, mask, sign_extend,
};
use smallvec::SmallVec;

use crate::cfg::is_impossible;
use crate::edit::{add_edge_with, incoming};
use crate::unit::Unit;

const MIN_CASES: usize = 3;
const MIN_TABLE_CASES: usize = 4;
const MAX_ENTRIES: u64 = 4096;
/// A table in memory has at most this many entries for each case.
const MAX_SPREAD: u64 = 3;
const MAX_RESULTS: usize = 4;

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    if !function.may_have(&[Opcode::Switch]) {
        return false;
    }
    let (in_memory, computed): (Vec<_>, _) = choices(function, unit.module).partition(|choice| choice.needs_memory());
    unit.wants_tables |= !in_memory.is_empty();
    apply_all(function, computed)
}

/// Like [`run`], with tables too.
pub fn add_to_module(module: &mut Module, function: &mut Function) {
    let mut choices: Vec<Choice> = choices(function, module).collect();
    for column in choices.iter_mut().flat_map(|choice| &mut choice.columns) {
        if let Column::Wanted(values) = column {
            *column = add_table(module, function, values);
        }
    }
    apply_all(function, choices);
}

fn choices(function: &Function, module: &Module) -> impl Iterator<Item = Choice> {
    let is_switch = |&block: &Block| function.opcode(function.terminator(block)) == Opcode::Switch;
    function.blocks().filter(is_switch).filter_map(move |block| Choice::new(function, module, block))
}

fn apply_all(function: &mut Function, choices: Vec<Choice>) -> bool {
    choices.iter().for_each(|choice| choice.apply(function));
    if !choices.is_empty() {
        function.remove_unreachable_blocks();
    }
    !choices.is_empty()
}

/// How one phi gets its value from the entry's number.
enum Column {
    Same(Value),
    Line { start: u64, step: u64 },
    Packed { word: u64, width: u32 },
    Wanted(Vec<Value>),
    Table { global: Global, element: Type },
}

struct Choice {
    block: Block,
    join: Block,
    first: u64,
    count: u64,
    /// Whether numbers outside the entries can occur.
    is_checked: bool,
    columns: SmallVec<[Column; 2]>,
}

/// The edge by which `edge` arrives, past a block that only jumps.
fn arrival(function: &Function, edge: Successor) -> Successor {
    let is_empty = function.instructions(edge.block).next().is_some_and(|first| function.opcode(first) == Opcode::Jump);
    if is_empty { function.successors(edge.block)[0] } else { edge }
}

impl Choice {
    fn new(function: &Function, module: &Module, block: Block) -> Option<Self> {
        let (switch, edges) = (function.terminator(block), function.successors(block));
        let (cases, width) = (function.cases(switch), function.ty(function.operand(switch, 0)).bits());
        let way = |successor: u32| arrival(function, edges[successor as usize]);
        let join = way(cases.get(MIN_CASES - 1)?.successor).block;
        if !cases.iter().all(|case| way(case.successor).block == join)
            || !(1..=MAX_RESULTS).contains(&function.phis(join).count())
        {
            return None;
        }
        // The cases may lie around zero.
        let signed = || cases.iter().map(|case| sign_extend(case.value, width));
        let spans = [(cases[0].value, cases[cases.len() - 1].value), (signed().min()? as u64, signed().max()? as u64)];
        let (first, last) = spans.into_iter().min_by_key(|&(first, last)| last.wrapping_sub(first))?;
        let count = last.wrapping_sub(first).checked_add(1).filter(|&count| count <= MAX_ENTRIES)?;
        let is_checked = !is_impossible(function, edges[0].block);
        if is_checked && count > cases.len() as u64 && way(0).block != join {
            return None;
        }
        let mut ways = vec![is_checked.then(|| way(0)); count as usize];
        cases
            .iter()
            .for_each(|case| ways[(case.value.wrapping_sub(first) & mask(width)) as usize] = Some(way(case.successor)));
        let may_load = cases.len() >= MIN_TABLE_CASES && count <= MAX_SPREAD * cases.len() as u64;
        let column = |phi| {
            let entries: Vec<_> =
                ways.iter().map(|way| way.map(|way| function.operand(phi, way.index as usize))).collect();
            Column::new(function, module, &entries, may_load)
        };
        let columns = function.phis(join).map(column).collect::<Option<_>>()?;
        Some(Self { block, join, first, count, is_checked: is_checked && count <= mask(width), columns })
    }

    fn needs_memory(&self) -> bool {
        self.columns.iter().any(|column| matches!(column, Column::Wanted(_)))
    }

    fn apply(&self, function: &mut Function) {
        let block = self.block;
        let (switch, default) = (function.terminator(block), function.successors(block)[0]);
        let (subject, otherwise): (_, SmallVec<[Value; 4]>) =
            (function.operand(switch, 0), incoming(function, default).collect());
        let types: SmallVec<[Type; 4]> = function.phis(self.join).map(|phi| function.ty(phi)).collect();
        let builder = &mut Builder::new(function, block);
        builder.location = builder.location(switch);
        builder.remove_terminator(block);
        let entry = if self.first == 0 {
            subject
        } else {
            builder.apply_int(Opcode::Add, subject, self.first.wrapping_neg() as i64)
        };
        if self.is_checked {
            let (inside, lookup) = (builder.icmp_int(IntPredicate::Ult, entry, self.count as i64), builder.add_block());
            builder.terminate(Node::new(Opcode::Branch, &[inside]), Type::VOID, &[lookup]);
            add_edge_with(builder, block, default.block, 0, otherwise);
            builder.block = lookup;
        }
        let results: SmallVec<[Value; 4]> =
            self.columns.iter().zip(types).map(|(column, ty)| column.build(builder, entry, ty)).collect();
        builder.terminate(Node::new(Opcode::Jump, &[]), Type::VOID, &[]);
        let last = builder.block;
        add_edge_with(function, last, self.join, 0, results);
    }
}

impl Column {
    /// An entry that cannot occur has no value. The first always has one.
    fn new(function: &Function, module: &Module, entries: &[Option<Value>], may_load: bool) -> Option<Self> {
        let is_defined = |&value: &Value| !matches!(function.opcode(value), Opcode::Undef | Opcode::Poison);
        let known = || entries.iter().zip(0u64..).filter_map(|(entry, index)| Some((index, entry.filter(is_defined)?)));
        let Some((_, any)) = known().next() else { return entries[0].map(Column::Same) };
        let is_constant = function.opcode(any).is_constant();
        if known().all(|(_, value)| value == any)
            && (is_constant || known().count() == entries.iter().flatten().count())
        {
            return Some(Column::Same(any));
        }
        let ty = function.ty(any);
        if ty.is_int() && known().all(|(_, value)| function.as_bits(value).is_some()) {
            let numbers = || known().map(|(index, value)| (index, function.stored(value).bits()));
            let ((at, number), (_, next)) = numbers().next().zip(numbers().nth(1))?;
            let step = next.wrapping_sub(number);
            let start = number.wrapping_sub(step.wrapping_mul(at));
            if numbers().all(|(index, own)| start.wrapping_add(step.wrapping_mul(index)) & mask(ty.bits()) == own) {
                return Some(Column::Line { start, step });
            }
            let width = (numbers().map(|(_, own)| own).max()?.max(1).ilog2() + 1).next_power_of_two();
            if u64::from(width) * entries.len() as u64 <= 64 {
                let word = numbers().fold(0, |word, (index, own)| word | own << (index * u64::from(width)));
                return Some(Column::Packed { word, width });
            }
        }
        let is_data = |(_, value): (u64, Value)| match function.as_global(value) {
            Some((global, _)) => {
                let data = &module.globals[global];
                data.comdat.is_none() && data.tls.is_none() && (data.variable().is_some() || data.function().is_some())
            }
            None => function.as_bits(value).is_some(),
        };
        let is_word = matches!(ty, Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::PTR | Type::F32 | Type::F64);
        let filled = || entries.iter().map(|entry| entry.filter(is_defined).unwrap_or(any)).collect();
        (may_load && is_word && known().all(is_data)).then(|| Column::Wanted(filled()))
    }

    fn build(&self, builder: &mut Builder, entry: Value, ty: Type) -> Value {
        match *self {
            Column::Same(value) => value,
            Column::Line { start, step } => {
                let entry = builder.resize(entry, ty, Opcode::ZExt);
                let product = builder.apply_int(Opcode::Mul, entry, step as i64);
                builder.apply_int(Opcode::Add, product, start as i64)
            }
            Column::Packed { word, width } => {
                let entry = builder.resize(entry, Type::I64, Opcode::ZExt);
                let operands = [builder.constant(Type::I64, word), builder.apply_int(Opcode::Mul, entry, width.into())];
                let shifted = builder.apply(Opcode::LShr, &operands);
                let field = builder.apply_int(Opcode::And, shifted, mask(width) as i64);
                builder.resize(field, ty, Opcode::ZExt)
            }
            Column::Table { global, element } => {
                let (base, entry) = (builder.global(global, 0), builder.resize(entry, Type::I64, Opcode::ZExt));
                let (size, flags) = (element.bits() / 8, Flags::INBOUNDS | Flags::NSW | Flags::NUW);
                let address = builder.push(Node::index(base, entry, size).with_flags(flags), Type::PTR);
                let load = Node::load(address, Align::of(size.into()).into()).with_flags(Flags::NO_UNDEF);
                let value = builder.push(load, element);
                builder.resize(value, ty, Opcode::ZExt)
            }
            Column::Wanted(_) => unreachable!("a table is added before it is used"),
        }
    }
}

/// Makes a constant array, of narrower integers if the values allow.
fn add_table(module: &mut Module, function: &Function, values: &[Value]) -> Column {
    let ty = function.ty(values[0]);
    let fits =
        |narrow: &Type| ty.is_int() && values.iter().all(|&own| function.stored(own).bits() <= mask(narrow.bits()));
    let element = [Type::I8, Type::I16, Type::I32].into_iter().find(fits).unwrap_or(ty);
    let (size, mut initializer) = (element.bits() as usize / 8, Initializer::default());
    for &value in values {
        let offset = initializer.bytes.len() as u64;
        let relocation = |(target, addend)| DataRelocation { offset, size: 8, target, minus: None, addend };
        initializer.relocations.extend(function.as_global(value).map(relocation));
        initializer.bytes.extend(&function.as_bits(value).unwrap_or(0).to_le_bytes()[..size]);
    }
    let (align, size) = (Align::of(size as u64), initializer.bytes.len() as u64);
    let variable = Variable { size, constant: true, initializer: Some(initializer), ..Variable::default() };
    let data = GlobalData::new("", GlobalKind::Variable(variable));
    let data = GlobalData { linkage: Linkage::Private, unnamed_address: UnnamedAddress::Everywhere, align, ..data };
    Column::Table { global: module.globals.add(data), element }
}
