//! Turns terms into instructions on vectors.
//!
//! A vector may fill any number of registers, since legalization cuts it to size. What all lanes share is computed once,
//! as a scalar and outside the loop.

use Opcode::*;
use hardie_ir::{Align, Block, Builder, Flags, Function, IdVec, IntPredicate, Node, Opcode, Type, Value, VectorUnit};
use smallvec::SmallVec;

use super::graph::{Form, Graph, Term};

/// Where the lanes of a stream lie in memory.
#[derive(Clone, Copy)]
pub struct Stream {
    pub address: Value,
    pub layout: Layout,
    pub element: Type,
    pub align: Align,
}

#[derive(Clone, Copy)]
pub enum Layout {
    /// Records of `size` bytes, one after another from the address on.
    Records { size: u32, is_reversed: bool },
    /// The first lane at the address, and each further one this many bytes on.
    Apart(Value),
    /// One lane of which each load reads just what it needs.
    Single,
}

pub struct Widener<'a> {
    pub code: Builder<'a>,
    pub graph: &'a Graph,
    pub lanes: u32,
    /// Where shared values are computed.
    outside: Block,
    streams: Vec<Stream>,
    /// The load of all records of each stream.
    blocks: Vec<Option<Value>>,
    vectors: IdVec<Term, Value>,
    scalars: IdVec<Term, Value>,
}

/// Removes the instructions from number `first` on.
pub fn discard(function: &mut Function, first: usize) {
    for value in (first as u32..function.value_count() as u32).map(Value) {
        if function.opcode(value).is_instruction() {
            function.remove(value);
        }
    }
}

/// The cost of the instructions from number `first` on: of those in `block`, and of the others.
pub fn price(function: &Function, unit: VectorUnit, first: usize, block: Block) -> [u32; 2] {
    let mut costs = [0; 2];
    for value in (first as u32..function.value_count() as u32).map(Value) {
        if function.opcode(value).is_instruction() {
            costs[usize::from(function.block_of(value) != block)] += unit.cost(function, value);
        }
    }
    costs
}

impl<'a> Widener<'a> {
    pub fn new(code: Builder<'a>, graph: &'a Graph, lanes: u32, outside: Block) -> Self {
        let (vectors, scalars) = (graph.table(Value::NONE), graph.table(Value::NONE));
        Self { code, graph, lanes, outside, streams: Vec::new(), blocks: Vec::new(), vectors, scalars }
    }

    /// Turns to other lanes.
    pub fn begin(&mut self, streams: Vec<Stream>) {
        self.vectors.ids().filter(|&term| self.graph[term].varies).for_each(|term| self.vectors[term] = Value::NONE);
        (self.blocks, self.streams) = (vec![None; streams.len()], streams);
    }

    /// Gives a counter or a carried term its vector.
    pub fn define(&mut self, term: Term, vector: Value) {
        self.vectors[term] = vector;
    }

    /// Runs `build` outside the loop.
    pub fn beforehand<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let block = std::mem::replace(&mut self.code.block, self.outside);
        let result = build(self);
        self.code.block = block;
        result
    }

    pub fn vector_type(&self, term: Term) -> Type {
        let ty = self.graph[term].ty;
        ty.element().vector(ty.lanes() * self.lanes)
    }

    pub fn vector(&mut self, term: Term) -> Value {
        if self.vectors[term] == Value::NONE {
            self.vectors[term] = match self.graph[term].varies {
                true => self.compute(term),
                false => self.beforehand(|this| this.shared(term)),
            };
        }
        self.vectors[term]
    }

    /// A term without fields that all lanes share.
    pub fn scalar(&mut self, term: Term) -> Value {
        let data = &self.graph[term];
        if self.scalars[term] == Value::NONE {
            self.scalars[term] = self.beforehand(|this| match data.form {
                Form::Constant(bits) => this.code.constant(data.ty, bits),
                Form::Uniform(value) => this.code.resolve(value),
                Form::UniformLoad(stream) => {
                    this.code.location = data.location;
                    this.code.load(data.ty, this.streams[stream].address, this.streams[stream].align)
                }
                Form::Apply(mut node) => {
                    node.operands_mut()
                        .iter_mut()
                        .zip(&data.operands)
                        .for_each(|(slot, &own)| *slot = this.scalar(own));
                    this.code.location = data.location;
                    this.code.push(node, data.ty)
                }
                _ => unreachable!("the term differs between lanes"),
            });
        }
        self.scalars[term]
    }

    fn shared(&mut self, term: Term) -> Value {
        let (data, ty) = (&self.graph[term], self.vector_type(term));
        let is_repeated = data.form == Form::Record && data.operands.iter().all(|&own| own == data.operands[0]);
        match data.form {
            Form::Constant(bits) => {
                let lane = self.code.constant(ty.element(), bits);
                self.code.splat(ty, lane)
            }
            _ if data.ty == Type::I1 => self.mask(term, 8),
            _ if is_repeated || !data.ty.is_vector() => {
                let scalar = self.scalar(if is_repeated { data.operands[0] } else { term });
                self.code.broadcast(scalar, ty.lanes())
            }
            Form::Record => {
                let fields: SmallVec<[Value; 8]> = data.operands.iter().map(|&field| self.scalar(field)).collect();
                let record = self.build(&fields);
                self.code.pick(record, (0..ty.lanes()).map(|lane| lane % data.ty.lanes()))
            }
            _ => self.compute(term),
        }
    }

    /// The vector of these scalars.
    fn build(&mut self, lanes: &[Value]) -> Value {
        let ty = self.code.ty(lanes[0]).vector(lanes.len() as u32);
        if lanes.iter().all(|&lane| self.code.as_bits(lane).is_some()) {
            return self.code.compound(ty, lanes);
        }
        lanes.iter().zip(0..).fold(self.code.poison(ty), |vector, (&lane, index)| self.code.insert(vector, index, lane))
    }

    /// A condition. One that all lanes share is made for lanes of `bits` bits, and so needs no conversion in the loop.
    fn mask(&mut self, condition: Term, bits: u32) -> Value {
        let data = &self.graph[condition];
        if data.varies || data.ty.is_vector() || matches!(data.form, Form::Constant(_)) {
            return self.vector(condition);
        }
        self.beforehand(|this| {
            let truth = this.scalar(condition);
            let ones = this.code.cast(SExt, truth, Type::int(bits.clamp(8, 32)));
            let ones = this.code.broadcast(ones, this.lanes);
            this.code.icmp_int(IntPredicate::Slt, ones, 0)
        })
    }

    fn compute(&mut self, term: Term) -> Value {
        let (graph, ty) = (self.graph, self.vector_type(term));
        let data = &graph[term];
        if let Some(extended) = self.extending_load(term) {
            return extended;
        }
        let operand = |&operand: &Term| match graph[operand].ty {
            Type::I1 => self.mask(operand, graph.bits(term)),
            _ => self.vector(operand),
        };
        let operands: SmallVec<[Value; 4]> = data.operands.iter().map(operand).collect();
        self.code.location = data.location;
        match data.form {
            Form::Load(stream, ref offsets) => self.load(stream, offsets, ty, operands.first().copied()),
            Form::Record if operands.iter().all(|&own| own == operands[0]) => {
                self.code.pick(operands[0], (0..ty.lanes()).map(|lane| lane / data.ty.lanes()))
            }
            Form::Record => self.interleave(&operands),
            Form::Blend(second) => {
                let choice = |lane: u32| Some(lane + ty.lanes() * (second >> (lane % data.ty.lanes()) & 1) as u32);
                self.code.shuffle([operands[0], operands[1]], (0..ty.lanes()).map(choice))
            }
            Form::Idiom(idiom) => graph.unit.idiom(&mut self.code, idiom, [operands[0], operands[operands.len() - 1]]),
            Form::Apply(mut node) => {
                node.operands_mut().copy_from_slice(&operands);
                if node.opcode == Trunc {
                    let fits = |signed| graph.size(data.operands[0], signed) <= graph.bits(term);
                    node.flags.set(Flags::NUW, fits(false));
                    node.flags.set(Flags::NSW, fits(true));
                }
                self.code.push(node, ty)
            }
            _ => unreachable!("a leaf is defined or shared"),
        }
    }

    fn interleave(&mut self, fields: &[Value]) -> Value {
        let (count, lanes) = (fields.len() as u32, self.lanes);
        let whole = self.code.concatenate(fields);
        self.code.pick(whole, (0..count * lanes).map(|lane| lane % count * lanes + lane / count))
    }

    /// Loads each register of an extension by itself, which takes no shuffle.
    fn extending_load(&mut self, term: Term) -> Option<Value> {
        let (graph, ty) = (self.graph, self.vector_type(term));
        let (source, extension) = graph.extended(term).filter(|_| graph.unit.extends_loads())?;
        let Form::Load(stream, offsets) = &graph[source].form else { return None };
        let (Stream { address, layout, element, align }, size) = (self.streams[*stream], graph.bits(source) as i32 / 8);
        let is_dense = match layout {
            Layout::Records { size: record, is_reversed } => !is_reversed && record == graph[source].ty.bits() / 8,
            layout => matches!(layout, Layout::Single),
        };
        let is_run = offsets.iter().zip(0..).all(|(&offset, field)| offset == offsets[0] + field * size);
        let step = graph.unit.register_bits(ty.element()) / graph.bits(term);
        let is_plain = graph[source].operands.is_empty() && graph[source].ty.element() == element;
        (is_dense && is_run && is_plain && ty.lanes().is_multiple_of(step)).then_some(())?;
        self.code.location = graph[term].location;
        let piece = |first: u32| {
            let offset = i64::from(offsets[0] + first as i32 * size);
            let address = self.code.offset(address, offset);
            let narrow = self.code.load(element.vector(step), address, align.at_offset(offset as u64));
            self.code.cast(extension, narrow, ty.element().vector(step))
        };
        let pieces: SmallVec<[Value; 8]> = (0..ty.lanes()).step_by(step as usize).map(piece).collect();
        Some(self.code.concatenate(&pieces))
    }

    fn load(&mut self, stream: usize, offsets: &[i32], ty: Type, mask: Option<Value>) -> Value {
        let (Stream { address, layout, element, align }, size) = (self.streams[stream], ty.element().bits() / 8);
        let (record, is_reversed) = match layout {
            Layout::Records { size, is_reversed } => (size, is_reversed),
            Layout::Apart(step) => {
                let mut lanes = lane_addresses(&mut self.code, address, step, self.lanes);
                lanes.iter_mut().for_each(|lane| *lane = self.code.load(element, *lane, align));
                return self.build(&lanes);
            }
            Layout::Single => {
                let (first, last) =
                    offsets.iter().fold((i32::MAX, i32::MIN), |(low, high), &own| (low.min(own), high.max(own)));
                let address = self.code.offset(address, first.into());
                let span = element.vector(last.abs_diff(first) / size + 1);
                let block = self.code.load(span, address, align.at_offset(first as u64));
                return self.code.pick(block, offsets.iter().map(|offset| offset.abs_diff(first) / size));
            }
        };
        if let Some(mask) = mask {
            let mask = self.ordered(mask, is_reversed);
            let loaded = self.graph.unit.masked_load(&mut self.code, ty, address, mask);
            return self.ordered(loaded, is_reversed);
        }
        let whole = element.vector(self.lanes * record * 8 / element.bits());
        let mut block = *self.blocks[stream].get_or_insert_with(|| self.code.load(whole, address, align));
        if ty.element() != element {
            // One field's poison must not reach its neighbour.
            let frozen = self.code.apply(Freeze, &[block]);
            block = self.code.cast(Bitcast, frozen, ty.element().vector(self.lanes * record / size));
        }
        let places =
            (0..self.lanes).flat_map(|lane| offsets.iter().map(move |&offset| (lane * record + offset as u32) / size));
        let fields = self.code.pick(block, places);
        self.ordered(fields, is_reversed)
    }

    /// `vector`, or its lanes in reverse, each with its fields in their order.
    fn ordered(&mut self, vector: Value, is_reversed: bool) -> Value {
        let (lanes, fields) = (self.lanes, self.code.ty(vector).lanes() / self.lanes);
        let reversed = (0..lanes * fields).map(|at| (lanes - 1 - at / fields) * fields + at % fields);
        if is_reversed { self.code.pick(vector, reversed) } else { vector }
    }

    /// Stores whole records, or those of the lanes that `mask` chooses.
    pub fn store(&mut self, stream: usize, vector: Value, mask: Option<Value>) {
        let Stream { address, layout, align, .. } = self.streams[stream];
        if let Layout::Apart(step) = layout {
            for (address, lane) in lane_addresses(&mut self.code, address, step, self.lanes).into_iter().zip(0..) {
                let scalar = self.code.extract(vector, lane);
                self.code.store(address, scalar, align);
            }
            return;
        }
        let is_reversed = matches!(layout, Layout::Records { is_reversed: true, .. });
        let vector = self.ordered(vector, is_reversed);
        match mask.map(|mask| self.ordered(mask, is_reversed)) {
            Some(mask) => self.graph.unit.masked_store(&mut self.code, address, vector, mask),
            None => _ = self.code.store(address, vector, align),
        }
    }
}

fn lane_addresses(code: &mut Builder, first: Value, step: Value, lanes: u32) -> SmallVec<[Value; 8]> {
    let mut addresses = smallvec::smallvec![first];
    for lane in 1..lanes as usize {
        addresses.push(match code.as_signed(step) {
            Some(step) => code.offset(first, step.wrapping_mul(lane as i64)),
            None => code.push(Node::index(addresses[lane - 1], step, 1), Type::PTR),
        });
    }
    addresses
}
