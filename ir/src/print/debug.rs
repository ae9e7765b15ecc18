//! Debug information in LLVM's text.
//!
//! A body's text stands alone, so it refers to a node by a mark around its number, and defines its inlined calls after its
//! last line. [`Nodes`] replaces the marks when the module is put together, in the order in which they come.

use std::collections::VecDeque;
use std::fmt::{Display, from_fn};

use hashbrown::{HashMap, HashSet};

use super::body::Printer;
use super::spelling::{address, commas, quoted};
use crate::debug::{
    Cursor, DebugNode, Entry, Field, Key, Kind, Local, StaleBytes, State, SubprogramFlag, Term, TermData, Terms, names,
};
use crate::{Block, Global, IdVec, Location, Module, Opcode, Value};

/// Stands on both sides of the number of a node, or of `c` and an inlined call's. No string holds it unescaped.
const MARK: char = '\u{1}';

pub(super) fn node(node: DebugNode) -> impl Display {
    from_fn(move |out| write!(out, "{MARK}{}{MARK}", node.0))
}

/// Follows the variables of one body while it is printed.
pub(super) struct Records {
    cursor: Cursor,
    /// The state in which each block ends.
    ends: IdVec<Block, State>,
    changed: Vec<Local>,
}

impl Printer<'_> {
    pub(super) fn start_records(&self, order: &[Block]) -> Records {
        let source = &self.function.source;
        let mut ends = IdVec::filled(self.function.block_count(), State::NONE);
        for &block in order {
            let last = self.function.instructions(block).rev().find_map(|value| self.state_at(value));
            let first = self.function.predecessors(block).first();
            ends[block] = last.unwrap_or_else(|| first.map_or(source.entry, |edge| ends[edge.block]));
        }
        Records { cursor: Cursor::new(source), ends, changed: Vec::new() }
    }

    /// No record can stand before a phi or a landing pad.
    fn state_at(&self, value: Value) -> Option<State> {
        let location = self.function.location(value).some()?;
        let takes_records = !matches!(self.function.opcode(value), Opcode::Phi | Opcode::LandingPad);
        takes_records.then(|| self.function.source.locations[location].state)
    }

    /// Notes the variables that `block` may not get from all its predecessors alike.
    pub(super) fn enter_records(&self, records: &mut Records, block: Block, out: &mut String) {
        let source = &self.function.source;
        for (index, edge) in self.function.predecessors(block).iter().enumerate() {
            records.cursor.move_to(source, records.ends[edge.block], &mut records.changed);
            if index == 0 {
                records.changed.clear();
            }
        }
        if block == Block::ENTRY {
            let stale = StaleBytes::new(source);
            for (local, data) in source.locals.entries().filter(|(_, data)| data.home != Term::NONE) {
                let size = data.bits(&self.module.context.metadata).div_ceil(8);
                if stale.intact(source, data.home, size).first() == Some(&(0..size)) {
                    self.record("declare", local, data.home, out);
                }
            }
        }
    }

    /// Prints the records that come before `value`.
    pub(super) fn records_before(&self, records: &mut Records, value: Value, out: &mut String) {
        let is_last = self.function.opcode(value).is_terminator();
        let Some(state) = self.state_at(value).or(is_last.then(|| records.ends[self.function.block_of(value)])) else {
            return;
        };
        records.cursor.move_to(&self.function.source, state, &mut records.changed);
        records.changed.sort_unstable();
        records.changed.dedup();
        for local in records.changed.drain(..) {
            self.record("value", local, records.cursor.value(local), out);
        }
    }

    fn record(&self, kind: &str, local: Local, term: Term, out: &mut String) {
        let (data, metadata) = (&self.function.source.locals[local], &self.module.context.metadata);
        let entry = metadata.get(data.node);
        let place = self.place(entry.number(Key::Line) as u32, 0, entry.node(Key::Scope), data.inlined_at);
        if entry.kind == Kind::Label {
            return put!(
                out,
                "{}",
                super::spelling::when(term != Term::NONE, &format!("    #dbg_label({}, {place})\n", node(data.node)))
            );
        }
        let (mut arguments, mut operations) = (Vec::new(), Vec::new());
        let (terms, is_declare) = (&self.function.source.terms, kind == "declare");
        let (inner, is_in_memory) = match terms.data(term) {
            TermData::Memory(address) if !is_declare => (address, true),
            _ => (term, false),
        };
        let is_known = self.spell(inner, Terms::DEEPEST, &mut arguments, &mut operations).is_some();
        if is_known && arguments.len() == 1 && operations[0] == "DW_OP_LLVM_arg, 0" {
            operations.remove(0);
        } else if is_known && !is_declare && !arguments.is_empty() {
            arguments = vec![format!("!DIArgList({})", commas(&arguments))];
        } else if is_declare {
            return;
        } else {
            (arguments, operations) = (vec!["i1 poison".into()], Vec::new());
        }
        if is_known && !is_declare && (is_in_memory || !operations.is_empty()) {
            operations.push(if is_in_memory { "DW_OP_deref" } else { "DW_OP_stack_value" }.into());
        }
        operations.extend(data.fragment.map(|part| format!("DW_OP_LLVM_fragment, {}, {}", part.offset, part.size)));
        put!(
            out,
            "    #dbg_{kind}({}, {}, !DIExpression({}), {place})\n",
            arguments[0],
            node(data.node),
            commas(&operations)
        );
    }

    fn spell(&self, term: Term, depth: u32, arguments: &mut Vec<String>, operations: &mut Vec<String>) -> Option<()> {
        let (terms, depth) = (&self.function.source.terms, depth.checked_sub(1)?);
        let argument = match terms.data(term) {
            TermData::Lost => return None,
            TermData::Either(first, _) => return self.spell(first, depth, arguments, operations),
            TermData::Value(value) if self.numbers[value] == u32::MAX => return None,
            TermData::Value(value) => self.typed(value).to_string(),
            TermData::Global(global, offset) => {
                format!("ptr {MARK}g{}{MARK}{}{MARK}", global.0, address(self.module, global, offset))
            }
            TermData::Bits(bits) if arguments.is_empty() => format!("i64 {}", bits as i64),
            TermData::Bits(bits) => {
                operations.push(format!("DW_OP_constu, {bits}"));
                return Some(());
            }
            TermData::Memory(inner) => {
                return self.spell(inner, depth, arguments, operations).map(|()| operations.push("DW_OP_deref".into()));
            }
            TermData::Extend(inner, bits, signed) => {
                self.spell(inner, depth, arguments, operations)?;
                let encoding = if signed { "DW_ATE_signed" } else { "DW_ATE_unsigned" };
                operations.extend([bits, 64].map(|bits| format!("DW_OP_LLVM_convert, {bits}, {encoding}")));
                return Some(());
            }
            TermData::Apply(operation, left, right) => {
                [left, right].into_iter().try_for_each(|side| self.spell(side, depth, arguments, operations))?;
                operations.push(operation.to_string());
                return Some(());
            }
        };
        operations.push(format!("DW_OP_LLVM_arg, {}", arguments.len()));
        arguments.push(argument);
        Some(())
    }

    fn place(&self, line: u32, column: u32, scope: DebugNode, inlined_at: Location) -> impl Display {
        from_fn(move |out| {
            write!(out, "!DILocation(line: {line}, column: {}, scope: {}", column.min(u16::MAX.into()), node(scope))?;
            inlined_at.some().map_or(Ok(()), |call| write!(out, ", inlinedAt: {MARK}c{}{MARK}", call.0))?;
            out.write_str(")")
        })
    }

    /// The attachment of `value`. LLVM wants one on each call.
    pub(super) fn attach_location(&self, value: Value, out: &mut String) {
        let source = &self.function.source;
        match self.function.location(value).some().map(|location| source.locations[location]) {
            Some(data) => put!(out, ", !dbg {}", self.place(data.line, data.column, data.scope, data.inlined_at)),
            None if matches!(self.function.opcode(value), Opcode::Call | Opcode::Invoke) => {
                put!(out, ", !dbg {}", self.place(0, 0, source.subprogram, Location::NONE));
            }
            None => {}
        }
    }

    /// Defines the inlined calls, a line for each.
    pub(super) fn define_calls(&self, out: &mut String) {
        let source = &self.function.source;
        let mut is_call = IdVec::filled(source.locations.len(), false);
        let calls =
            source.locations.iter().map(|data| data.inlined_at).chain(source.locals.iter().map(|data| data.inlined_at));
        calls.filter_map(Location::some).for_each(|call| is_call[call] = true);
        for (call, data) in source.locations.entries().filter(|(call, _)| is_call[*call]) {
            put!(
                out,
                "{MARK}c{}{MARK} = distinct {}\n",
                call.0,
                self.place(data.line, data.column, data.scope, data.inlined_at)
            );
        }
    }
}

/// Numbers and defines the nodes that a module's text refers to.
pub(super) struct Nodes<'a> {
    module: &'a Module,
    numbers: IdVec<DebugNode, usize>,
    /// Those of the body at hand.
    calls: HashMap<u32, usize>,
    /// The subprograms that a function has. LLVM lets no second one have the same.
    attached: HashSet<DebugNode>,
    /// For such a second one: the subprogram, and the numbers of the copies of it and of what is local to it.
    copies: Option<(DebugNode, HashMap<DebugNode, usize>)>,
    pending: VecDeque<(DebugNode, usize)>,
    next: usize,
    definitions: String,
}

impl<'a> Nodes<'a> {
    pub fn new(module: &'a Module) -> Self {
        let numbers = IdVec::filled(module.context.metadata.count(), usize::MAX);
        let (calls, attached, pending, definitions) = Default::default();
        Self { module, numbers, calls, attached, copies: None, pending, next: 0, definitions }
    }

    /// `text`, whose other metadata is numbered below `first`, with its marks replaced and its nodes defined.
    pub fn finish(mut self, text: &str, first: usize, is_live: impl Fn(Global) -> bool) -> String {
        let mut out = String::with_capacity(text.len());
        self.next = first;
        for line in text.split_inclusive('\n') {
            if line.starts_with("define ") {
                self.start_function(line.split(MARK).nth(1).and_then(|number| number.parse().ok()).map(DebugNode));
            }
            let start = out.len();
            self.replace_marks(line, &is_live, &mut out);
            if line.starts_with(MARK) {
                self.definitions.push_str(&out[start..]);
                out.truncate(start);
            }
        }
        self.start_function(None);
        out + &self.definitions
    }

    /// Defines all that has been referred to, and goes on to the function with this `subprogram`.
    fn start_function(&mut self, subprogram: Option<DebugNode>) {
        while let Some((node, number)) = self.pending.pop_front() {
            let definition = self.definition(self.module.context.metadata.get(node), number != self.numbers[node]);
            put!(self.definitions, "!{number} = {definition}\n");
        }
        self.calls.clear();
        self.copies = subprogram.filter(|&own| !self.attached.insert(own)).map(|own| (own, HashMap::new()));
    }

    fn replace_marks(&mut self, line: &str, is_live: impl Fn(Global) -> bool, out: &mut String) {
        let mut pieces = line.split(MARK);
        out.extend(pieces.next());
        while let Some(mark) = pieces.next() {
            let number = mark.trim_start_matches(['c', 'g']).parse().expect("a mark holds a number");
            match mark.as_bytes()[0] {
                b'g' => {
                    out.extend(pieces.next().map(|address| if is_live(Global(number)) { address } else { "poison" }))
                }
                b'c' => {
                    let own = *self.calls.entry(number).or_insert(self.next);
                    self.next = self.next.max(own + 1);
                    put!(out, "!{own}");
                }
                _ => out.push_str(&self.reference(DebugNode(number))),
            }
            out.extend(pieces.next());
        }
    }

    fn reference(&mut self, node: DebugNode) -> String {
        let entry = self.module.context.metadata.get(node);
        if node == DebugNode::NONE {
            return "null".into();
        } else if entry.kind == Kind::Expression {
            return expression(entry);
        }
        let is_local = |entry: &Entry| {
            matches!(entry.kind, Kind::LexicalBlock | Kind::LexicalBlockFile | Kind::LocalVariable | Kind::Label)
        };
        let owner = || self.module.context.metadata.chain(node, Key::Scope).find(|(_, entry)| !is_local(entry));
        let number = match &mut self.copies {
            Some((copied, numbers)) if owner().is_some_and(|owner| owner.0 == *copied) => {
                numbers.entry(node).or_insert(usize::MAX)
            }
            _ => &mut self.numbers[node],
        };
        if *number == usize::MAX {
            *number = self.next;
            self.next += 1;
            self.pending.push_back((node, *number));
        }
        format!("!{number}")
    }

    fn definition(&mut self, entry: &Entry, is_copy: bool) -> String {
        let kind = entry.kind;
        if kind == Kind::List {
            let items: Vec<String> = entry.items().map(|item| self.value(kind, Key::ExtraData, item)).collect();
            return format!("!{{{}}}", commas(&items));
        }
        let is_distinct =
            matches!(kind, Kind::CompileUnit | Kind::LexicalBlock | Kind::GlobalVariable | Kind::CompositeType)
                || entry.is(SubprogramFlag::Definition);
        let mut fields = Vec::new();
        for &key in Key::ALL.iter().filter(|&&key| !is_copy || key != Key::RetainedNodes) {
            if let Some(field) =
                Some(entry.get(key)).filter(|&field| field != Field::None).or_else(|| required(kind, key))
            {
                let value = match field {
                    Field::Integer(_, number) if entry.number(Key::IsUnsigned) != 0 => (number as u128).to_string(),
                    _ => self.value(kind, key, field),
                };
                fields.push(format!("{}: {value}", key.name()));
            }
        }
        format!("{}!{}({})", if is_distinct { "distinct " } else { "" }, kind.name(), commas(&fields))
    }

    fn value(&mut self, kind: Kind, key: Key, field: Field) -> String {
        match field {
            Field::None => "null".into(),
            Field::Node(node) => self.reference(node),
            Field::Text(text) => format!("{}{}", if key == Key::Value { "!" } else { "" }, quoted(text)),
            Field::Number(number) if key == Key::ExtraData => format!("i64 {}", number as i64),
            Field::Number(number) => names::spelling(key, number),
            Field::Integer(_, number) if kind == Kind::Enumerator => number.to_string(),
            Field::Integer(bits, number) => format!("i{bits} {number}"),
        }
    }
}

/// What must be spelled for a field that a node of `kind` does not have.
fn required(kind: Kind, key: Key) -> Option<Field<'static>> {
    match (kind, key) {
        (Kind::File, Key::Filename | Key::Directory) | (Kind::Enumerator | Kind::Module | Kind::Label, Key::Name) => {
            Some(Field::Text(&[]))
        }
        (Kind::DerivedType, Key::BaseType)
        | (Kind::Namespace | Kind::Module | Kind::ImportedEntity, Key::Scope)
        | (Kind::SubroutineType, Key::Types)
        | (Kind::TemplateType, Key::Type)
        | (Kind::Label, Key::File)
        | (Kind::TemplateValue, Key::Value) => Some(Field::None),
        (Kind::Subprogram, Key::SubprogramFlags)
        | (Kind::GlobalVariable, Key::IsDefinition)
        | (Kind::LexicalBlockFile, Key::Discriminator)
        | (Kind::Label, Key::Line) => Some(Field::Number(0)),
        _ => None,
    }
}

fn expression(entry: &Entry) -> String {
    let mut operands = 0;
    let spell = |item| {
        let number = if let Field::Number(number) = item { number } else { 0 };
        let name = (operands == 0).then(|| names::operation(number)).flatten();
        operands = if operands == 0 { names::operand_count(number) } else { operands - 1 };
        name.map_or_else(|| number.to_string(), String::from)
    };
    format!("!DIExpression({})", commas(&entry.items().map(spell).collect::<Vec<_>>()))
}
