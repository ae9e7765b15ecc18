//! Replaces the accesses of split slots by reads and writes of variables, and then the variables by SSA values.

use hardie_ir::{Align, Block, Builder, Context, Dominators, Flags, Function, Node, Opcode, Type, Value};

use super::partition::{Partition, Pointer};
use super::variables::{Span, Variables};
use crate::analysis::ssa::Ssa;
use crate::edit::reinterpret;
use crate::fold;

/// A piece, or one word of a piece that is only copied.
#[derive(Clone, Copy)]
struct Cell {
    start: u32,
    size: u32,
    ty: Type,
    /// The new slot of a cell that stays in memory.
    memory: Value,
    /// Its value, and the block that this holds in.
    current: (Block, Value),
    /// The block of its first write, which is the only one so far unless `is_rewritten`.
    first_write: Block,
    is_rewritten: bool,
}

/// A write, or a read of what a block starts with. The read's value is a stand-in.
#[derive(Clone, Copy)]
struct Event {
    cell: u32,
    is_read: bool,
    block: Block,
    value: Value,
}

/// One end of a copy, for one cell.
#[derive(Clone, Copy)]
enum End {
    Variable(usize),
    Memory(Value, Align),
}

struct Rewriter<'a> {
    builder: Builder<'a>,
    context: &'a Context,
    partition: Partition,
    cells: Vec<Cell>,
    /// The first cell of each piece, and then the number of cells.
    first_cells: Vec<usize>,
    events: Vec<Event>,
    variables: Variables,
}

pub fn run(function: &mut Function, context: &Context, dominators: &Dominators, partition: Partition) {
    let builder = Builder::new(function, Block::ENTRY);
    let mut rewriter = Rewriter {
        builder,
        context,
        partition,
        cells: Vec::new(),
        first_cells: Vec::new(),
        events: Vec::new(),
        variables: Variables::default(),
    };
    rewriter.make_cells();
    rewriter.follow_variables();
    let (mut body, mut addresses) = (Vec::new(), Vec::new());
    for &block in dominators.reverse_postorder() {
        rewriter.builder.block = block;
        rewriter.builder.take_body(block, &mut body);
        for &instruction in &body {
            if rewriter.partition.pointer(instruction).is_some() {
                addresses.push(instruction);
            } else if !rewriter.rewrite(instruction) {
                rewriter.builder.append(block, instruction);
            }
        }
    }
    addresses.into_iter().chain(rewriter.partition.split_slots()).for_each(|address| rewriter.builder.remove(address));
    let Rewriter { cells, events, mut variables, .. } = rewriter;
    connect(function, dominators, &cells, events, &mut variables);
    variables.finish(function, dominators);
}

/// Replaces each stand-in by the value that reaches its block.
fn connect(
    function: &mut Function,
    dominators: &Dominators,
    cells: &[Cell],
    mut events: Vec<Event>,
    variables: &mut Variables,
) {
    let mut is_read = vec![false; cells.len()];
    events.iter().for_each(|event| is_read[event.cell as usize] |= event.is_read);
    events.retain(|event| is_read[event.cell as usize]);
    events.sort_by_key(|event| event.cell);
    let mut ssa = None;
    for group in events.chunk_by(|first, second| first.cell == second.cell) {
        let cell = &cells[group[0].cell as usize];
        let reads = || group.iter().filter(|event| event.is_read);
        let mut writes = group.iter().filter(|event| !event.is_read).map(|event| (event.block, event.value));
        let scope = cell
            .first_write
            .some()
            .filter(|&first| reads().all(|read| read.block != first && dominators.dominates(first, read.block)));
        if scope.is_some() && !cell.is_rewritten {
            let (_, value) = writes.next_back().expect("the cell is written");
            reads().for_each(|read| function.replace(read.value, value));
            continue;
        }
        let ssa = ssa.get_or_insert_with(|| Ssa::new(function, dominators));
        let first_phi = function.value_count();
        ssa.start(function, cell.ty, scope.unwrap_or(Block::ENTRY), writes);
        for read in reads() {
            let value = ssa.on_entry(function, read.block);
            function.replace(read.value, value);
        }
        ssa.finish(function);
        variables.join(function, group[0].cell as usize, first_phi);
    }
}

impl Rewriter<'_> {
    fn make_cells(&mut self) {
        for piece in &self.partition.pieces {
            self.first_cells.push(self.cells.len());
            let mut cell = Cell {
                start: piece.start,
                size: piece.size,
                ty: piece.ty,
                memory: Value::NONE,
                current: (Block::NONE, Value::NONE),
                first_write: Block::NONE,
                is_rewritten: false,
            };
            if self.partition.pointer(piece.slot).is_none() {
                continue;
            } else if piece.stays_in_memory() {
                let align = self.builder.stored(piece.slot).align().at_offset(piece.start.into());
                cell.memory = self.builder.add_slot(piece.size.into(), align);
            } else if piece.ty == Type::VOID {
                let mut left = piece.size;
                while left > 0 {
                    let size = 1 << left.min(8).ilog2();
                    self.cells.push(Cell {
                        start: piece.start + piece.size - left,
                        size,
                        ty: Type::int(8 * size),
                        ..cell
                    });
                    left -= size;
                }
                continue;
            }
            self.cells.push(cell);
        }
        self.first_cells.push(self.cells.len());
    }

    fn follow_variables(&mut self) {
        let (partition, cells, first_cells) = (&self.partition, &self.cells, &self.first_cells);
        self.variables = Variables::new(&mut self.builder, &self.context.metadata, |slot, offset| {
            let pieces = partition.pieces_around(partition.pointer(slot).filter(|at| at.offset == 0)?);
            let (first, end) = (first_cells[pieces.start], first_cells[pieces.end]);
            let first = first + cells[first..end].partition_point(|cell| cell.start + cell.size <= offset);
            let span = |(cell, &Cell { start, size, ty, memory, .. })| Span { cell, start, size, ty, memory };
            Some((first..).zip(&cells[first..end]).map(span))
        });
    }

    #[inline]
    fn cells_of(&self, at: Pointer, size: u64) -> std::ops::Range<usize> {
        let pieces = self.partition.pieces_of(at, size as u32);
        self.first_cells[pieces.start]..self.first_cells[pieces.end]
    }

    /// Rewrites an instruction if it concerns a split slot, and says whether it did.
    #[inline]
    fn rewrite(&mut self, instruction: Value) -> bool {
        use Opcode::*;
        let opcode = self.builder.opcode(instruction);
        if !matches!(opcode, Load | Store | Memcpy | Memmove | Memset | LifetimeStart | LifetimeEnd) {
            return false;
        }
        let node = self.builder.node(instruction);
        let pointer = |index: usize| self.partition.pointer(node.operands()[index]);
        self.builder.location = self.builder.location(instruction);
        match (opcode, pointer(0)) {
            (Memcpy | Memmove, to) if to.is_some() || pointer(1).is_some() => self.copy(node, [to, pointer(1)]),
            (_, None) => return false,
            (Load, Some(at)) => {
                self.load(instruction, at);
                return true;
            }
            (Store, Some(at)) => self.store(at, node.operands()[1]),
            (Memset, Some(at)) => self.fill(at, node),
            (_, Some(at)) => self.mark_lifetime(at, opcode),
        }
        self.builder.discard(instruction);
        true
    }

    fn write(&mut self, index: usize, value: Value) {
        let (cell, block) = (&mut self.cells[index], self.builder.block);
        let value = reinterpret(&mut self.builder, value, cell.ty, Builder::push);
        cell.current = (block, value);
        if cell.first_write == Block::NONE {
            cell.first_write = block;
        }
        cell.is_rewritten |= cell.first_write != block;
        self.events.push(Event { cell: index as u32, is_read: false, block, value });
        self.variables.write(&mut self.builder, index, block, value);
    }

    /// The cell's value. `spare` is a load of its type that is in no block, and can serve as the stand-in.
    fn read(&mut self, index: usize, spare: Option<Value>) -> Value {
        let (cell, block) = (&mut self.cells[index], self.builder.block);
        if cell.current.0 != block {
            // Any node without operands will do, as it is replaced before the pass ends.
            let value = spare.unwrap_or_else(|| self.builder.create(Node::new(Opcode::StackSave, &[]), cell.ty));
            cell.current = (block, value);
            self.events.push(Event { cell: index as u32, is_read: true, block, value });
        }
        cell.current.1
    }

    fn read_as(&mut self, index: usize, ty: Type) -> Value {
        let value = self.read(index, None);
        reinterpret(&mut self.builder, value, ty, Builder::push)
    }

    #[inline]
    fn load(&mut self, load: Value, at: Pointer) {
        let ty = self.builder.ty(load);
        let cells = self.cells_of(at, self.context.store_size(ty));
        let value = match cells.len() {
            1 if self.cells[cells.start].ty == ty => self.read(cells.start, Some(load)),
            1 => self.read_as(cells.start, ty),
            _ if ty.is_vector() => cells.zip(0..).fold(self.builder.poison(ty), |vector, (cell, lane)| {
                let operands = [vector, self.read_as(cell, ty.element()), self.builder.constant(Type::I64, lane)];
                self.builder.push(Node::new(Opcode::InsertElement, &operands), ty)
            }),
            _ => self.assemble(cells, at, ty, self.builder.flags(load).contains(Flags::BYTEWISE)),
        };
        if value != load {
            self.builder.replace(load, value);
        }
    }

    fn assemble(&mut self, cells: std::ops::Range<usize>, at: Pointer, ty: Type, is_bytewise: bool) -> Value {
        let wide = Type::int(ty.bits().next_multiple_of(8));
        let mut whole = self.builder.zero(wide);
        for index in cells {
            let Cell { start, size, .. } = self.cells[index];
            let mut part = self.read_as(index, Type::int(8 * size));
            if is_bytewise {
                part = self.builder.apply(Opcode::Freeze, &[part]);
            }
            part = self.builder.cast(Opcode::ZExt, part, wide);
            part = self.builder.apply_int(Opcode::Shl, part, 8 * i64::from(start - at.offset));
            whole = self.builder.apply(Opcode::Or, &[part, whole]);
        }
        reinterpret(&mut self.builder, whole, ty, Builder::push)
    }

    #[inline]
    fn store(&mut self, at: Pointer, value: Value) {
        let ty = self.builder.ty(value);
        let cells = self.cells_of(at, self.context.store_size(ty));
        if cells.len() == 1 {
            return self.write(cells.start, value);
        }
        for (index, lane) in cells.zip(0..) {
            let part = if ty.is_vector() {
                let lane = self.builder.constant(Type::I64, lane);
                self.builder.push(Node::new(Opcode::ExtractElement, &[value, lane]), ty.element())
            } else {
                let Cell { start, size, .. } = self.cells[index];
                let whole =
                    reinterpret(&mut self.builder, value, Type::int(ty.bits().next_multiple_of(8)), Builder::push);
                let shifted = self.builder.apply_int(Opcode::LShr, whole, 8 * i64::from(start - at.offset));
                self.builder.cast(Opcode::Trunc, shifted, Type::int(8 * size))
            };
            self.write(index, part);
        }
    }

    fn length(&self, bulk: Node) -> u64 {
        self.builder.as_bits(bulk.operands()[2]).expect("a split slot is copied and filled by constant lengths")
    }

    fn fill(&mut self, at: Pointer, node: Node) {
        let filler = node.operands()[1];
        let byte = self.builder.stored(filler).bits() as u8;
        for index in self.cells_of(at, self.length(node)) {
            let Cell { size, ty, memory, .. } = self.cells[index];
            if memory != Value::NONE {
                let operands = [memory, filler, self.builder.constant(Type::I64, size.into())];
                let fill = Node::bulk(Opcode::Memset, operands, self.builder.stored(memory).align(), Align::ONE);
                self.builder.push(fill.with_flags(node.flags), Type::VOID);
            } else {
                let value = fold::memory::from_bytes(&mut self.builder, ty, &|_| byte);
                self.write(index, value.expect("a cell's type is made of bytes"));
            }
        }
    }

    /// `ends` are the destination and the source, where they are in split slots. Their cells then match one to one.
    fn copy(&mut self, node: Node, ends: [Option<Pointer>; 2]) {
        let length = self.length(node);
        let ranges = ends.map(|end| end.map(|at| (self.cells_of(at, length), at.offset)));
        let (cells, origin) = ranges.iter().flatten().next().cloned().expect("one end is in a split slot");
        for (position, index) in cells.enumerate() {
            let Cell { start, size, ty, .. } = self.cells[index];
            let [to, from] = [0, 1].map(|side| match &ranges[side] {
                Some((cells, _)) => self.end_in_slot(cells.start + position),
                None => {
                    let align = if side == 0 { node.align() } else { node.source_align() };
                    let address = self.builder.offset(node.operands()[side], (start - origin).into());
                    End::Memory(address, align.at_offset((start - origin).into()))
                }
            });
            let value = match (to, from) {
                (End::Memory(to, to_align), End::Memory(from, from_align)) => {
                    let operands = [to, from, self.builder.constant(Type::I64, size.into())];
                    let copy = Node::bulk(Opcode::Memcpy, operands, to_align, from_align);
                    self.builder.push(copy.with_flags(node.flags), Type::VOID);
                    continue;
                }
                (_, End::Variable(from)) => self.read(from, None),
                (_, End::Memory(from, align)) => {
                    self.builder.push(Node::load(from, align.into()).with_flags(Flags::BYTEWISE), ty)
                }
            };
            match to {
                End::Variable(index) => self.write(index, value),
                End::Memory(address, align) => _ = self.builder.store(address, value, align),
            }
        }
    }

    fn end_in_slot(&self, index: usize) -> End {
        let memory = self.cells[index].memory.some();
        memory.map_or(End::Variable(index), |slot| End::Memory(slot, self.builder.stored(slot).align()))
    }

    /// A variable is undefined where its lifetime starts, which keeps it from being carried around a loop.
    fn mark_lifetime(&mut self, at: Pointer, opcode: Opcode) {
        let pieces = self.partition.pieces_around(at);
        for index in self.first_cells[pieces.start]..self.first_cells[pieces.end] {
            let Cell { ty, memory, .. } = self.cells[index];
            if memory != Value::NONE {
                self.builder.push(Node::new(opcode, &[memory]), Type::VOID);
            } else if opcode == Opcode::LifetimeStart {
                let undefined = self.builder.undef(ty);
                self.write(index, undefined);
            }
        }
    }
}
