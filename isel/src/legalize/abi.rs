//! Rewrites signatures into legal parts, in the way that LLVM does, since code that it compiled must call ours.
//!
//! - An aggregate travels field by field, and a wide integer limb by limb. An `i128` of its own is a pair.
//! - A vector is packed into vector registers if LLVM has a register type for it, and else travels lane by lane.
//! - Results take three integer registers, and two vector registers or four for vectors. `float` and `double` go on
//!   to the two x87 registers, where they become `x86_fp80`. A result that still does not fit is returned in memory.

use hardie_ir::{
    Attributes, Convention, Error, Flags, MemoryEffects, Node, Opcode, Param, ParamFlags, Signature, Type, Value, x86,
};
use smallvec::SmallVec;

use super::Legalizer;
use super::parts::Parts;
use super::rules::{Class, REGISTER, Rules, class};
use super::vector::Holding;

type Types = SmallVec<[Type; 4]>;

/// How the function that is being legalized returns.
#[derive(Default)]
pub struct Exit {
    /// Its result as first declared.
    result: Option<Param>,
    /// Where the result goes, if in memory.
    pointer: Option<Value>,
    /// A `musttail` call whose result the next return passes on untouched.
    tail_call: Option<Value>,
}

impl Rules<'_> {
    /// For a vector that travels in vector registers, the width of a lane there.
    fn packed_lane_bits(&self, ty: Type) -> Option<u32> {
        let (element, lanes) = (ty.element(), ty.lanes());
        let fills_register = |bits: u32| [128, self.vector_bits()].contains(&(lanes.next_power_of_two() * bits));
        if class(element) == Class::Half && ty.is_vector() && lanes < 8 {
            Some(16)
        } else if lanes < 2 {
            None
        } else if matches!(element.bits(), 8 | 16 | 32 | 64) {
            (lanes.is_power_of_two() || fills_register(element.bits())).then_some(element.bits())
        } else {
            [8, 16, 32, 64]
                .into_iter()
                .find(|&bits| lanes.is_power_of_two() && bits >= element.bits() && fills_register(bits))
        }
    }

    /// Whether a value travels as the selector holds it.
    #[inline]
    pub fn passes_whole(&self, ty: Type) -> bool {
        class(ty) == Class::Legal || (self.holds(ty) && self.packed_lane_bits(ty).is_some())
    }
}

/// The register type of each piece of a result, or `None` if they do not fit.
fn result_registers(pieces: &[Type], convention: Convention) -> Option<Types> {
    let (mut integers, mut vectors, mut x87) = (0, 0, 0);
    let take = |used: &mut u32, limit: u32| (*used < limit).then(|| *used += 1).is_some();
    let assign = |&piece: &Type| match piece {
        Type::HALF | Type::BFLOAT if take(&mut vectors, 2) => Some(Type::F32),
        Type::HALF | Type::BFLOAT => take(&mut vectors, 3).then_some(REGISTER),
        Type::F32 | Type::F64 | Type::F128 if take(&mut vectors, 2) => Some(piece),
        Type::F32 | Type::F64 if convention == Convention::Fast && take(&mut vectors, 3) => Some(piece),
        Type::F32 | Type::F64 | Type::F80 => take(&mut x87, 2).then_some(Type::F80),
        Type::F128 => None,
        _ if piece.is_vector() => take(&mut vectors, 4).then_some(piece),
        _ => take(&mut integers, 3).then_some(piece),
    };
    pieces.iter().map(assign).collect()
}

fn argument_register(piece: Type) -> Type {
    if class(piece) == Class::Half { Type::F32 } else { piece }
}

impl Legalizer<'_> {
    /// The vector in whose lanes of `bits` bits those of `ty` travel.
    fn packed_type(&self, ty: Type, bits: u32) -> Type {
        match self.rules.holding(ty) {
            Holding::Whole | Holding::Split => ty,
            Holding::Mask | Holding::Lanes => ty.with_element(Type::int(bits)),
        }
    }

    /// The pieces in which a value travels: legal types, `half` and `bfloat`.
    fn pieces(&self, ty: Type) -> Types {
        let mut pieces = Types::new();
        match (class(ty), self.rules.packed_lane_bits(ty)) {
            _ if ty == Type::VOID => {}
            (Class::Legal | Class::Half, _) => pieces.push(ty),
            (_, Some(bits)) => pieces.extend(self.chunk_types(self.packed_type(ty, bits)).map(|(_, chunk)| chunk)),
            _ => (0..self.part_count(ty)).for_each(|index| pieces.extend(self.pieces(self.part_type(ty, index)))),
        }
        pieces
    }

    /// Appends the pieces of `value`. `flags` say how to extend an odd integer.
    fn take_apart(&mut self, value: Value, flags: ParamFlags, pieces: &mut Parts) {
        let ty = self.ty(value);
        match (class(ty), self.rules.packed_lane_bits(ty)) {
            (Class::Legal | Class::Half, _) => pieces.push(value),
            (Class::Odd, _) => {
                let extension = if flags.contains(ParamFlags::SIGN_EXTEND) { Opcode::SExt } else { Opcode::ZExt };
                let extended = self.widen(value, extension);
                self.take_apart(extended, flags, pieces);
            }
            (_, Some(bits)) => {
                let packed = self.packed_type(ty, bits);
                let packed = match self.rules.holding(ty) {
                    Holding::Whole | Holding::Split => value,
                    Holding::Mask => self.carrier_as(value, packed),
                    Holding::Lanes => self.reinterpret_lanes(value, packed),
                };
                pieces.extend(self.chunks(packed));
            }
            _ => self.parts(value).into_iter().for_each(|part| self.take_apart(part, ParamFlags::empty(), pieces)),
        }
    }

    fn put_together(&mut self, ty: Type, pieces: &mut impl Iterator<Item = Value>) -> Value {
        match (class(ty), self.rules.packed_lane_bits(ty)) {
            (Class::Legal | Class::Half, _) => pieces.next().expect("each piece has a value"),
            (Class::Odd, _) => {
                let extended = self.put_together(self.part_type(ty, 0), pieces);
                self.cast(Opcode::Trunc, extended, ty)
            }
            (_, Some(bits)) => {
                let next = |_: &mut Self, _, _| pieces.next().expect("each piece has a value");
                let packed = self.join_chunks(self.packed_type(ty, bits), next);
                match self.rules.holding(ty) {
                    Holding::Whole | Holding::Split => packed,
                    Holding::Mask => self.cast(Opcode::Trunc, packed, ty),
                    Holding::Lanes => self.reinterpret_lanes(packed, ty),
                }
            }
            _ => self.join_with(ty, |this, _, part_type| this.put_together(part_type, pieces)),
        }
    }

    fn reinterpret_lanes(&mut self, vector: Value, ty: Type) -> Value {
        self.join_with(ty, |this, index, lane_type| {
            let lane = this.part(vector, index);
            this.reinterpret(lane, lane_type)
        })
    }

    /// Moves a piece into its register's type, or back.
    fn carry(&mut self, value: Value, ty: Type) -> Value {
        match (self.ty(value), ty) {
            (from, to) if from == to => value,
            (_, Type::F80) => self.cast(Opcode::FpExt, value, ty),
            (Type::F80, _) => self.cast(Opcode::FpTrunc, value, ty),
            _ => self.reinterpret(value, ty),
        }
    }

    /// Rebuilds a value of type `ty` from the registers that it arrived in.
    fn arrive(&mut self, ty: Type, registers: &mut impl Iterator<Item = Value>) -> Value {
        let pieces: Parts =
            self.pieces(ty).into_iter().zip(registers).map(|(piece, value)| self.carry(value, piece)).collect();
        self.put_together(ty, &mut pieces.into_iter())
    }

    /// Refuses a type that is too large, or that LLVM would pass in `zmm` registers.
    fn check_passable(&self, ty: Type) -> Result<(), Error> {
        if ty.is_aggregate() {
            return (0..self.part_count(ty)).try_for_each(|index| self.check_passable(self.part_type(ty, index)));
        }
        let (lanes, lane_bits) = (ty.lanes().next_power_of_two(), ty.element().bits().next_power_of_two().max(8));
        if ty.lanes() > 1 && lane_bits <= 64 && lanes * lane_bits > 256 && self.rules.features.includes(x86::AVX512F) {
            return Err(Error::unsupported(format_args!("passing `{ty:?}` in a `zmm` register")));
        }
        Ok(())
    }

    fn check_signature(&self, signature: &Signature) -> Result<(), Error> {
        let mut types = signature.params.iter().chain([&signature.result]).map(|param| param.ty);
        types.try_for_each(|ty| self.check_size(ty).and_then(|()| self.check_passable(ty)))
    }

    /// The legal signature, and whether its first parameter is a new pointer to the result.
    fn lower_signature(&self, original: &Signature) -> (Signature, bool) {
        let context = self.rules.context;
        let mut lowered = Signature { params: SmallVec::new(), ..original.clone() };
        let result = original.result.ty;
        let registers = result_registers(&self.pieces(result), original.convention);
        match registers.as_deref() {
            _ if self.rules.passes_whole(result) => {}
            Some([]) => lowered.result = Type::VOID.into(),
            Some(&[only]) => lowered.result = only.into(),
            Some(several) => lowered.result = context.struct_of(several).into(),
            None => {
                let (align, bytes) = (context.align(result), context.size(result) as u32);
                lowered.params.push(Param { ty: Type::PTR, flags: ParamFlags::STRUCT_RETURN, align, bytes });
                (lowered.result, lowered.memory) = (Type::VOID.into(), MemoryEffects::all());
            }
        }
        lowered.variadic = original.variadic.map(|_| lowered.params.len() as u32);
        for (param, position) in original.params.iter().zip(0..) {
            let first = lowered.params.len();
            if self.rules.passes_whole(param.ty) {
                lowered.params.push(*param);
            } else {
                lowered.params.extend(self.pieces(param.ty).into_iter().map(|piece| argument_register(piece).into()));
            }
            if param.ty == Type::I128 {
                lowered.params[first].flags |= ParamFlags::PAIR;
            }
            if original.variadic.is_some_and(|fixed| position < fixed) {
                lowered.variadic = Some(lowered.params.len() as u32);
            }
        }
        (lowered, registers.is_none())
    }

    /// Gives the function its legal signature, and rebuilds the old parameters from the new.
    pub fn receive_params(&mut self) -> Result<(), Error> {
        if self.rules.accepts_signature(self.code.signature) {
            return Ok(());
        }
        let original = self.rules.context.signature(self.code.signature);
        self.check_signature(original)?;
        let (lowered, in_memory) = self.lower_signature(original);
        self.code.signature = self.rules.context.intern_signature(&lowered);
        let old_params = self.code.take_params();
        let new_params: Vec<_> = lowered.params.iter().map(|param| self.code.add_param(param.ty)).collect();
        let mut registers = new_params.into_iter();
        let pointer = if in_memory { registers.next() } else { None };
        self.exit = Exit { result: Some(original.result), pointer, tail_call: None };
        for old in old_params {
            let new = self.arrive(self.ty(old), &mut registers);
            self.code.replace(old, new);
        }
        Ok(())
    }

    pub fn rewrite_return(&mut self, ret: Value) -> Result<(), Error> {
        let (value, ty) = (self.code.operand(ret, 0), self.rules.context.signature(self.code.signature).result.ty);
        let result = if let Some(call) = self.exit.tail_call.take() {
            call
        } else if let Some(pointer) = self.exit.pointer {
            self.store(pointer, 0, value, self.rules.context.align(self.ty(value)));
            pointer
        } else {
            let mut pieces = Parts::new();
            self.take_apart(value, self.exit.result.map_or(ParamFlags::empty(), |result| result.flags), &mut pieces);
            self.gather(&pieces, ty)
        };
        let node = self.code.list_node(Opcode::Return, &[result][..usize::from(ty != Type::VOID)]);
        self.code.set_node(ret, node);
        Ok(())
    }

    /// The pieces of a result as one value of the legal result type `ty`.
    fn gather(&mut self, pieces: &[Value], ty: Type) -> Value {
        if !ty.is_aggregate() {
            return pieces.first().map_or(Value::NONE, |&only| self.carry(only, ty));
        }
        let fields: Parts =
            pieces.iter().zip(0..).map(|(&piece, index)| self.carry(piece, self.part_type(ty, index))).collect();
        fields.into_iter().zip(0..).fold(self.code.poison(ty), |partial, (field, index)| {
            self.code.push(Node::insert_value(partial, field, index), ty)
        })
    }

    /// The fields of a flat struct that an instruction gives, or the scalar itself.
    pub fn scatter(&mut self, result: Value) -> Parts {
        let ty = self.ty(result);
        if !ty.is_aggregate() {
            return Parts::from_slice(&[result]);
        }
        let field = |index| {
            let field_type = self.rules.context.aggregate(ty).field(index);
            self.code.push(Node::extract_value(result, index), field_type)
        };
        (0..self.rules.context.aggregate(ty).count()).map(field).collect()
    }

    pub fn rewrite_landing_pad(&mut self, pad: Value) -> Value {
        let (node, ty) = (self.code.node(pad), self.ty(pad));
        let new = self.code.push(node, ty);
        let fields = self.scatter(new);
        self.join(ty, &fields)
    }

    pub fn rewrite_call(&mut self, call: Value) -> Result<Value, Error> {
        let node = self.code.node(call);
        let signature = self.rules.context.signature(node.signature());
        self.check_signature(signature)?;
        let operands: Parts = self.code.operands(call).collect();
        Ok(self.call(node.opcode, node.flags, signature, operands[0], &operands[1..]))
    }

    /// Calls a function of the runtime that does not unwind.
    pub fn call_library(&mut self, name: &str, result: Type, arguments: &[Value]) -> Value {
        self.call_runtime(name, Attributes::NO_UNWIND, result, arguments)
    }

    /// Goes on unwinding.
    pub fn resume(&mut self, exception: Value) {
        self.call_runtime("_Unwind_Resume", Attributes::NO_RETURN, Type::VOID, &[exception]);
    }

    fn call_runtime(&mut self, name: &str, attributes: Attributes, result: Type, arguments: &[Value]) -> Value {
        let types: Types = arguments.iter().map(|&argument| self.ty(argument)).collect();
        let callee = self.code.global(self.runtime.symbol(name), 0);
        self.call(
            Opcode::Call,
            Flags::empty(),
            &Signature { attributes, ..Signature::new(result, &types) },
            callee,
            arguments,
        )
    }

    /// Adds a call, or makes an invoke the terminator of the current block, and gives its result.
    fn call(
        &mut self,
        opcode: Opcode,
        flags: Flags,
        original: &Signature,
        callee: Value,
        arguments: &[Value],
    ) -> Value {
        let (context, ty) = (self.rules.context, original.result.ty);
        let (lowered, in_memory) = self.lower_signature(original);
        let must_tail = flags.contains(Flags::MUST_TAIL);
        let mut pieces = Parts::new();
        if in_memory {
            let own = self.exit.pointer.filter(|_| must_tail);
            pieces.push(own.unwrap_or_else(|| self.scratch_slot(context.size(ty), context.align(ty))));
        }
        for (&argument, param) in arguments.iter().zip(&original.params) {
            self.take_apart(argument, param.flags, &mut pieces);
        }
        for (piece, param) in pieces.iter_mut().zip(&lowered.params) {
            *piece = self.carry(*piece, param.ty);
        }
        let node = self.code.call_node(opcode, context.intern_signature(&lowered), callee, &pieces);
        let node = node.with_flags(if in_memory { flags - Flags::TAIL } else { flags });
        let call = match opcode {
            Opcode::Call => self.code.push(node, lowered.result.ty),
            _ => self.replace_invoke(node, lowered.result.ty, !self.rules.passes_whole(ty)),
        };
        if self.rules.passes_whole(ty) {
            call
        } else if must_tail {
            self.exit.tail_call = Some(call);
            self.code.poison(ty)
        } else if in_memory {
            self.load(ty, pieces[0], 0, context.align(ty))
        } else {
            let registers = self.scatter(call);
            self.arrive(ty, &mut registers.into_iter())
        }
    }

    /// Puts `node` in the place of the current terminator. With `needs_block`, continues in a new block on its normal edge.
    fn replace_invoke(&mut self, node: Node, ty: Type, needs_block: bool) -> Value {
        let block = self.code.block;
        self.code.take_terminator(block);
        let invoke = self.code.terminate(node, ty, &[]);
        if needs_block {
            self.code.block = self.code.split_edge(block, 0);
        }
        invoke
    }
}
