//! The order and names of a function's blocks and values, and the instructions that name blocks.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::{Display, from_fn};

use super::attributes::header;
use super::debug::Records;
use super::instruction::temporaries;
use super::spelling::{commas, label_name, label_position, write_constant};
use crate::{Block, Function, Global, GlobalKind, IdVec, Module, Opcode, Type, Value, sign_extend};

/// Appends the definition of `global` with this body, and then the declarations of the intrinsics that it calls.
pub fn function(module: &Module, global: Global, function: &Function, out: &mut String) {
    numbered_function(module, global, function, out);
}

/// Like [`function`], and returns the `N` of each value that is printed as `%vN`.
pub fn numbered_function(
    module: &Module,
    global: Global,
    function: &Function,
    out: &mut String,
) -> IdVec<Value, Option<u32>> {
    let numbers = definition(module, global, &with_expressible_edges(function), false, out);
    numbers.into_iter().take(function.value_count()).map(|number| (number != u32::MAX).then_some(number)).collect()
}

/// Like [`function`], with its debug information. Only [`module`](super::module) makes this text readable.
pub fn described_function(module: &Module, global: Global, function: &Function, out: &mut String) {
    let (is_described, mut function) = (function.source.is_present(), with_expressible_edges(function));
    if is_described {
        function.to_mut().settle_terms();
    }
    definition(module, global, &function, is_described, out);
}

fn definition(
    module: &Module,
    global: Global,
    function: &Function,
    is_described: bool,
    out: &mut String,
) -> IdVec<Value, u32> {
    let mut printer = Printer {
        module,
        function,
        numbers: IdVec::filled(function.value_count(), u32::MAX),
        places: IdVec::filled(function.block_count(), u32::MAX),
        labels: IdVec::filled(function.block_count(), None),
        mentions: function.block_ids().map(|block| vec![0; function.successors(block).len()]).collect(),
        declarations: BTreeSet::new(),
        global,
        scopes: function.uncopied_scopes(),
    };
    let order = block_order(function);
    let unlisted = printer.assign_names(global, &order);
    header(module, global, module.context.signature(function.signature), true, out);
    if is_described {
        put!(out, " !dbg {}", super::debug::node(function.source.subprogram));
    }
    out.push_str(" {\n");
    let mut records = is_described.then(|| printer.start_records(&order));
    for &block in &order {
        printer.block(block, records.as_mut(), out);
    }
    for position in unlisted {
        put!(out, "{}:\n  unreachable\n", label_name(position));
    }
    if is_described {
        printer.define_calls(out);
    }
    out.push_str("}\n");
    printer.declarations.iter().for_each(|line| put!(out, "{line}\n"));
    printer.numbers
}

/// Splits the edges that LLVM cannot tell apart: a label is a block there, and a phi has one operand for each block.
fn with_expressible_edges(original: &Function) -> Cow<'_, Function> {
    let mut function = Cow::Borrowed(original);
    let mut first_edges = IdVec::filled(original.block_count(), (Block::NONE, 0));
    for block in original.blocks() {
        let is_indirect = original.opcode(original.terminator(block)) == Opcode::IndirectBranch;
        for (index, edge) in original.successors(block).iter().enumerate() {
            if first_edges[edge.block].0 != block {
                first_edges[edge.block] = (block, edge.index as usize);
            }
            let (first, own) = (first_edges[edge.block].1, edge.index as usize);
            let differs = |phi| original.operand(phi, first) != original.operand(phi, own);
            let is_shared_label = is_indirect && original.predecessors(edge.block).len() > 1;
            if is_shared_label || (first != own && original.phis(edge.block).any(differs)) {
                function.to_mut().split_edge(block, index);
            }
        }
    }
    function
}

/// The positions of the successors that the terminator's text names, in its order. Cases may repeat one.
fn exits(function: &Function, block: Block) -> Vec<usize> {
    match function.terminator(block).some().filter(|&last| function.opcode(last) == Opcode::Switch) {
        Some(switch) => {
            [0].into_iter().chain(function.cases(switch).iter().map(|case| case.successor as usize)).collect()
        }
        None => (0..function.successors(block).len()).collect(),
    }
}

/// A reverse postorder that depends only on the text, and then the unreachable blocks.
fn block_order(function: &Function) -> Vec<Block> {
    let mut seen = IdVec::filled(function.block_count(), false);
    let (mut order, mut path) = (Vec::new(), vec![(Block::ENTRY, exits(function, Block::ENTRY))]);
    seen[Block::ENTRY] = true;
    while let Some((block, remaining)) = path.last_mut() {
        let Some(index) = remaining.pop() else {
            order.push(*block);
            path.pop();
            continue;
        };
        let next = function.successors(*block)[index].block;
        if !std::mem::replace(&mut seen[next], true) {
            path.push((next, exits(function, next)));
        }
    }
    order.reverse();
    order.extend(function.blocks().filter(|&block| !seen[block]));
    order
}

pub(super) struct Printer<'a> {
    pub module: &'a Module,
    pub function: &'a Function,
    /// The temporaries of an instruction take the numbers just below its own.
    pub numbers: IdVec<Value, u32>,
    places: IdVec<Block, u32>,
    /// The position of the label that a block stands for.
    labels: IdVec<Block, Option<usize>>,
    /// How often the terminator's text names each successor.
    mentions: IdVec<Block, Vec<u32>>,
    pub declarations: BTreeSet<String>,
    pub global: Global,
    /// The alias scopes that are printed. LLVM would take the copies of a start for one instance.
    pub scopes: u64,
}

impl Printer<'_> {
    /// Returns the positions of the labels that stand for no block.
    fn assign_names(&mut self, global: Global, order: &[Block]) -> BTreeSet<usize> {
        let (module, function) = (self.module, self.function);
        let instructions = order.iter().flat_map(|&block| function.instructions(block));
        let values = function.params().iter().copied().chain(function.slots()).chain(instructions);
        let mut next = 0;
        for value in values.filter(|&value| function.ty(value) != Type::VOID) {
            self.numbers[value] = next + temporaries(function, value);
            next = self.numbers[value] + 1;
        }
        let count = module.globals[global].function().map_or(0, |info| info.labels.len());
        let mut unlisted: BTreeSet<usize> = (0..count).collect();
        for (&block, place) in order.iter().zip(0..) {
            self.places[block] = place;
            exits(function, block).into_iter().for_each(|index| self.mentions[block][index] += 1);
            let branch =
                function.terminator(block).some().filter(|&last| function.opcode(last) == Opcode::IndirectBranch);
            let labels = branch.into_iter().flat_map(|branch| function.operands(branch).skip(1));
            for (label, edge) in labels.zip(function.successors(block)) {
                let label = function.stored(label).global();
                if let GlobalKind::Label { function: owner } = module.globals[label].kind {
                    let position = label_position(module, owner, label);
                    self.labels[edge.block] = Some(position);
                    unlisted.remove(&position);
                }
            }
        }
        unlisted
    }

    /// A value without its type.
    pub fn name(&self, value: Value) -> impl Display {
        from_fn(move |out| match self.numbers[value] {
            _ if self.function.opcode(value).is_constant() => write_constant(self.module, self.function, value, out),
            u32::MAX => write!(out, "%missing{}", value.0),
            number => write!(out, "%v{number}"),
        })
    }

    /// The type of a value.
    pub fn type_of(&self, value: Value) -> impl Display {
        self.module.context.show(self.function.ty(value))
    }

    /// A value after its type.
    pub fn typed(&self, value: Value) -> impl Display {
        from_fn(move |out| write!(out, "{} {}", self.type_of(value), self.name(value)))
    }

    fn block_name(&self, block: Block) -> impl Display {
        from_fn(move |out| match self.labels[block] {
            Some(position) => label_name(position).fmt(out),
            None => write!(out, "b{}", self.places[block]),
        })
    }

    fn block(&mut self, block: Block, mut records: Option<&mut Records>, out: &mut String) {
        let function = self.function;
        put!(out, "{}:\n", self.block_name(block));
        if block == Block::ENTRY {
            for slot in function.slots() {
                let node = function.stored(slot);
                put!(out, "  {} = alloca [{} x i8], align {}\n", self.name(slot), node.bits(), node.align().bytes());
            }
        }
        function.phis(block).for_each(|phi| self.phi(block, phi, out));
        records.iter_mut().for_each(|records| self.enter_records(records, block, out));
        for value in function.body(block).chain(function.terminator(block).some()) {
            records.iter_mut().for_each(|records| self.records_before(records, value, out));
            match function.opcode(value) {
                Opcode::ScopeStart => {
                    self.scope_start(value, out);
                    continue;
                }
                opcode if opcode.is_terminator() => {
                    self.terminator(block, value, out);
                    self.weights(block, out);
                }
                _ => self.instruction(value, out),
            }
            if records.is_some() {
                self.attach_location(value, out);
            }
            out.push('\n');
        }
    }

    fn phi(&self, block: Block, phi: Value, out: &mut String) {
        let mut entries = Vec::new();
        for (operand, edge) in self.function.operands(phi).zip(self.function.predecessors(block)) {
            let mentions = self.mentions[edge.block][edge.index as usize];
            entries.extend(std::iter::repeat_n((operand, edge.block), mentions as usize));
        }
        entries.sort_by_key(|&(_, source)| self.places[source]);
        let entries = entries.iter().map(|&(operand, source)| {
            from_fn(move |out| write!(out, "[ {}, %{} ]", self.name(operand), self.block_name(source)))
        });
        put!(out, "  {} = phi {} {}\n", self.name(phi), self.type_of(phi), commas(entries));
    }

    fn terminator(&mut self, block: Block, terminator: Value, out: &mut String) {
        let (function, opcode) = (self.function, self.function.opcode(terminator));
        if opcode == Opcode::Invoke {
            self.instruction(terminator, out);
        }
        let successors = function.successors(block);
        let label = |index: usize| format!("label %{}", self.block_name(successors[index].block));
        let labels = commas((0..successors.len()).map(label));
        let first = || self.typed(function.operand(terminator, 0));
        match opcode {
            Opcode::Jump => put!(out, "  br {labels}"),
            Opcode::Branch => put!(out, "  br {}, {labels}", first()),
            Opcode::Switch => {
                let ty = function.ty(function.operand(terminator, 0));
                put!(out, "  switch {}, {} [\n", first(), label(0));
                for case in function.cases(terminator) {
                    put!(
                        out,
                        "    {ty:?} {}, {}\n",
                        sign_extend(case.value, ty.bits()),
                        label(case.successor as usize)
                    );
                }
                out.push_str("  ]");
            }
            Opcode::IndirectBranch => put!(out, "  indirectbr {}, [{labels}]", first()),
            Opcode::Invoke => put!(out, " to {} unwind {}", label(0), label(1)),
            Opcode::Unreachable => out.push_str("  unreachable"),
            _ if function.operands(terminator).len() == 0 => out.push_str("  ret void"),
            _ => put!(out, "  {} {}", opcode.name(), first()),
        }
    }

    /// Cases that share an edge share its weight.
    fn weights(&self, block: Block, out: &mut String) {
        let successors = self.function.successors(block);
        if successors.len() < 2 || successors.iter().all(|edge| edge.weight == 0) {
            return;
        }
        let mut left: Vec<_> =
            successors.iter().map(|edge| edge.weight).zip(self.mentions[block].iter().copied()).collect();
        out.push_str(", !prof !{!\"branch_weights\"");
        for index in exits(self.function, block) {
            let (weight, sharers) = left[index];
            let share = weight.div_ceil(sharers);
            left[index] = (weight - share, sharers - 1);
            put!(out, ", i32 {}", share as i32);
        }
        out.push('}');
    }
}
