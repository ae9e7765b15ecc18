//! Memory: regions that may alias, addresses in all their forms, and every kind of access.

use hardie_ir::Opcode::{self, *};
use hardie_ir::{Access, AliasType, Align, Facts, Flags, IntPredicate, Node, Ordering, RmwOperation, Type, Value};

use crate::body::{Body, Known};
use crate::palette::{NATIVE_INTS, WIDEST};
use crate::world::{ARRAY_LENGTH, RAW_SIZE, SMALL_LIMIT};

/// The bytes behind every clean pointer, which is aligned to 8.
pub(crate) const POINTEE_SIZE: u64 = WIDEST as u64 / 8;

/// Initialized memory. Raw memory has only determined bits, so it may be read as any whole number of bytes.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub base: Value,
    pub size: u64,
    pub align: u64,
    /// The type of the clean values that it is an array of; `None` if it is raw.
    pub element: Option<Type>,
    pub alias_type: Option<AliasType>,
}

impl Region {
    pub fn raw(base: Value, size: u64, align: u64) -> Self {
        Self { base, size, align, element: None, alias_type: None }
    }
}

/// Somewhere to access one value.
#[derive(Clone, Copy)]
struct Place {
    address: Value,
    align: u64,
    ty: Type,
    region: Region,
}

fn fits_raw(ty: Type) -> bool {
    ty.element() != Type::PTR
        && ty.element() != Type::F80
        && ty.bits().is_multiple_of(8)
        && (8..=WIDEST).contains(&ty.bits())
}

/// Choosing where.
impl Body<'_> {
    fn global_region(&self, global: hardie_ir::Global) -> Region {
        Region::raw(self.address(global, 0), RAW_SIZE, 16)
    }

    pub fn global_pointer(&self) -> Value {
        self.address(self.pick(&self.world.raw), 8 * self.below(16))
    }

    fn local_region(&self, accept: impl Fn(&Region) -> bool) -> Option<Region> {
        self.find(|known| if let Known::Region(region) = known { accept(&region).then_some(region) } else { None })
    }

    /// Raw memory of at least `size` bytes.
    pub fn raw_region(&self, size: u64, writes: bool) -> Region {
        match self.below(12) {
            0..=4 if let Some(local) = self.local_region(|region| region.element.is_none() && region.size >= size) => {
                local
            }
            _ if writes && self.is_pure => self.new_buffer(size.max(self.below(POINTEE_SIZE))),
            5..=7 if size <= POINTEE_SIZE => Region::raw(self.value(Type::PTR), POINTEE_SIZE, 8),
            8..=10 if !writes => self.global_region(self.pick(&self.world.tables)),
            _ => self.global_region(self.pick(&self.world.raw)),
        }
    }

    fn typed_region(&self, writes: bool) -> Option<Region> {
        if (writes && self.is_pure) || self.world.arrays.is_empty() || self.one_in(2) {
            return self.local_region(|region| region.element.is_some());
        }
        if self.one_in(4) {
            let (global, ty) = self.pick(&self.world.scalars);
            return Some(Region {
                element: Some(ty),
                ..Region::raw(self.address(global, 0), (ty.bits() / 8).into(), 8)
            });
        }
        let array = self.pick(&self.world.arrays);
        let hidden = || self.load(Type::PTR, self.address(array.handle, 0), 8);
        Some(Region {
            base: if self.one_in(2) { hidden() } else { self.address(array.global, 0) },
            size: ARRAY_LENGTH * self.context().size(array.element),
            align: 16,
            element: Some(array.element),
            alias_type: Some(array.alias_type),
        })
    }

    /// An `i64` from 0 to at most `most`, which is positive, and the most that it can be.
    pub fn index(&self, most: u64) -> (Value, u64) {
        let counter = |known| {
            if let Known::Index(value, bound) = known { (bound <= most).then_some((value, bound)) } else { None }
        };
        let (ty, bits) = (self.pick(&NATIVE_INTS), (most + 1).ilog2().min(7));
        let ones = (1 << bits) - 1;
        let (value, bound) = match self.below(8) {
            0..=3 if let Some(counter) = self.find(counter) => counter,
            4 => (self.apply_int(LShr, self.value(ty), (ty.bits() - bits).into()), ones),
            5 => (self.apply_int(URem, self.value(ty), most.min(100) as i64 + 1), most.min(100)),
            6 if most > ones => {
                let masked = self.apply_int(And, self.value(ty), ones as i64 / 2);
                (self.with_flags(self.apply_int(Add, masked, 1), self.some_of(Flags::NUW | Flags::NSW)), ones / 2 + 1)
            }
            _ => (self.apply_int(And, self.value(ty), ones as i64), ones),
        };
        (self.resize(value, Type::I64), bound)
    }

    fn advance(&self, node: Node, forward: bool) -> Value {
        let allowed = if forward { Offset.allowed_flags() } else { Flags::INBOUNDS | Flags::NSW };
        self.push(node.with_flags(self.some_of(allowed)), Type::PTR)
    }

    pub fn offset(&self, base: Value, offset: u64) -> Value {
        let global = self.edit().as_global(base);
        match global {
            _ if offset == 0 => base,
            Some((global, start)) => self.address(global, start as u64 + offset),
            None => self.advance(Node::offset(base, offset as i64), true),
        }
    }

    /// The address of `size` bytes in `region`, at a multiple of `stride`, and its alignment.
    pub fn locate(&self, region: Region, size: u64, stride: u64) -> (Value, u64) {
        let steps = (region.size - size) / stride;
        let scale = self.pick(&[1, 1, 1, 2, 3, 4, 8]);
        // Few offsets, so that accesses meet.
        let near = |most: u64| stride * self.below(if self.one_in(4) { most + 1 } else { most.min(3) + 1 });
        if steps < scale || self.one_in(2) {
            let offset = near(steps);
            return (self.offset(region.base, offset), Align::of(region.align).at_offset(offset).bytes());
        }
        let (index, bound) = self.index(steps / scale);
        let (offset, factor) = (near(steps - bound * scale), (scale * stride) as u32);
        let address = match self.below(6) {
            // Longer than the chains that alias analysis follows.
            _ if self.one_in(24) => {
                let back = self.apply(Sub, &[self.zero(Type::I64), index]);
                let step =
                    |base, count: usize| self.advance(Node::index(base, [index, back][count % 2], factor), false);
                self.offset((0..11).fold(region.base, step), offset)
            }
            0..=2 => self.offset(self.advance(Node::index(region.base, index, factor), true), offset),
            3 => self.advance(Node::index(self.offset(region.base, offset), index, factor), true),
            4 => {
                let end = self.offset(region.base, offset + bound * scale * stride);
                self.advance(Node::index(end, self.apply(Sub, &[self.zero(Type::I64), index]), factor), false)
            }
            _ => {
                let bytes = self.apply_int(Add, self.apply_int(Mul, index, factor.into()), offset as i64);
                self.advance(Node::index(region.base, bytes, 1), true)
            }
        };
        (address, Align::of(region.align).at_offset(offset | u64::from(factor)).bytes())
    }

    fn raw_place(&self, ty: Type, writes: bool) -> Place {
        let size = self.context().store_size(ty);
        let region = self.raw_region(size, writes);
        let (address, align) =
            self.locate(region, size, if self.one_in(4) { 1 } else { size.next_power_of_two().min(16) });
        Place { address, align, ty, region }
    }

    fn place(&self, writes: bool) -> Place {
        match self.one_in(2).then(|| self.typed_region(writes)).flatten() {
            Some(region @ Region { element: Some(ty), .. }) => {
                let size = self.context().size(ty);
                let (address, align) = self.locate(region, size, size);
                Place { address, align, ty, region }
            }
            _ => self.raw_place(self.type_where(fits_raw).unwrap_or(Type::I8), writes),
        }
    }

    /// A clean pointer.
    pub fn fresh_pointer(&self) -> Value {
        let buffer = self
            .shares_frame
            .then(|| self.new_buffer(POINTEE_SIZE + 8 * self.below(8)))
            .filter(|region| region.align >= 8);
        match buffer {
            Some(region) => self.locate(region, POINTEE_SIZE, 8).0,
            None if self.one_in(3) => {
                let address = self.locate(Region::raw(self.address(self.world.pointers, 0), 32, 16), 8, 8).0;
                self.with_flags(self.load(Type::PTR, address, 8), self.some_of(Load.allowed_flags() - Flags::VOLATILE))
            }
            None => self.locate(self.global_region(self.pick(&self.world.raw)), POINTEE_SIZE, 8).0,
        }
    }
}

/// Accesses.
impl Body<'_> {
    fn access(&self, node: Node, ty: Type, place: Place) -> Value {
        let align = Align::of(if self.one_in(6) { 1 } else { place.align });
        let value = self.push(node.with_access(Access { volatile: self.one_in(16), ..align.into() }), ty);
        self.edit().set_facts(value, Facts { alias_type: place.region.alias_type, range: None });
        value
    }

    fn read(&self, place: Place) -> Value {
        let value = self.access(Node::new(Load, &[place.address]), place.ty, place);
        if place.ty.is_int() && self.one_in(6) {
            let flags = self.edit().flags(value);
            self.with_flags(value, flags | Flags::NO_UNDEF);
        }
        if place.region.element.is_none() { self.canonical(value) } else { value }
    }

    fn write(&self, place: Place, value: Value) {
        let value = if place.region.element.is_none() { self.canonical(value) } else { value };
        self.access(Node::new(Store, &[place.address, value]), Type::VOID, place);
    }

    /// Integers from memory that needs no other value to address it.
    pub fn load_raw(&self, ty: Type) -> Value {
        let global = self.pick(&[self.world.tables[1], self.world.tables[1], self.world.raw[0]]);
        self.load(ty, self.address(global, 8 * self.below((RAW_SIZE - POINTEE_SIZE) / 8)), 8)
    }

    pub fn load_statement(&self) {
        if self.one_in(12) {
            let value = self.load(Type::I8, self.locate(self.global_region(self.world.small), 1, 1).0, 1);
            let range = Some((self.pick(&[0, 0, 0xf0]), SMALL_LIMIT));
            self.edit().set_facts(value, Facts { alias_type: None, range });
            self.keep(self.with_flags(value, self.some_of(Flags::INVARIANT | Flags::BYTEWISE)));
            return;
        }
        let value = self.read(self.place(false));
        let ty = self.ty(value);
        // The load's only user may fold it.
        self.keep(match self.below(6) {
            0 if ty.is_int() => self.resize(value, self.pick(&NATIVE_INTS)),
            1 if ty.element().is_int() => self.operate_on(self.value(ty), || value),
            2 if ty.element().is_int() => self.icmp(self.pick(IntPredicate::ALL), value, self.operand(ty)),
            3 if ty.element().is_float() => self.apply(self.pick(&[FAdd, FSub, FMul, FDiv]), &[self.value(ty), value]),
            _ => value,
        });
    }

    pub fn store_statement(&self) {
        let place = self.place(true);
        let narrowed = || self.resize(if self.one_in(3) { self.condition() } else { self.value(Type::I64) }, place.ty);
        self.write(place, if place.ty.is_int() && self.one_in(5) { narrowed() } else { self.operand(place.ty) });
    }

    /// Load, operate, store, at times with something in between that may alias.
    pub fn update_in_place(&self) {
        let place = self.place(true);
        let old = self.read(place);
        if self.one_in(3) {
            self.statements(1);
        }
        let new = match place.ty.element() {
            ty if ty.is_float() => self.apply(self.pick(&[FAdd, FMul]), &[old, self.operand(place.ty)]),
            ty if !ty.is_int() => old,
            _ if self.one_in(6) => self.apply(Sub, &[self.operand(place.ty), old]),
            _ => self.operate_on(old, || self.operand(place.ty)),
        };
        self.write(place, new);
        if self.one_in(4) {
            self.keep(self.pick(&[old, new]));
        }
    }

    /// The pieces of one integer, stored or loaded one by one in either order.
    pub fn adjacent_accesses(&self) {
        let (whole, piece) = self.pick(&[(16, 8), (32, 8), (32, 16), (64, 8), (64, 16), (64, 32)]);
        let (ty, part, writes, reversed) = (Type::int(whole), Type::int(piece), self.one_in(2), self.one_in(2));
        let (address, mut value) =
            (self.raw_place(ty, writes).address, if writes { self.operand(ty) } else { self.zero(ty) });
        for start in (0..whole).step_by(piece as usize) {
            let (at, shift) =
                (self.offset(address, (start / 8).into()), if reversed { whole - piece - start } else { start });
            if writes {
                self.store(at, self.cast(Trunc, self.apply_int(LShr, value, shift.into()), part), 1);
            } else {
                let moved = self.apply_int(Shl, self.cast(ZExt, self.load(part, at, 1), ty), shift.into());
                value = self.apply(Or, &[value, moved]);
            }
        }
        self.keep(value);
    }

    pub fn atomic_statement(&self) {
        use Ordering::*;
        let place = self.place(true);
        let (ty, size) = (place.ty, u64::from(place.ty.bits() / 8));
        let ordering = self.pick(&[SeqCst, Monotonic, Acquire, Release, AcqRel]);
        let is_raw_float = ty.is_float() && place.region.element.is_none();
        if !ty.is_scalar() || !fits_atomic(ty) || place.align < size || is_raw_float {
            self.push(Node::fence(ordering.max(Acquire)).with_flags(self.some_of(Flags::SINGLE_THREAD)), Type::VOID);
            return;
        }
        let access = |ordering| Access { align: Align::of(size), ordering, volatile: self.one_in(8) };
        let load =
            || self.push(Node::load(place.address, access(self.pick(&[SeqCst, Unordered, Monotonic, Acquire]))), ty);
        let (address, operand) = (place.address, self.operand(ty));
        let old = match self.below(8) {
            0 => load(),
            1 => {
                self.push(
                    Node::store(address, operand, access(self.pick(&[SeqCst, Unordered, Monotonic, Release]))),
                    Type::VOID,
                );
                return;
            }
            2 | 3 if !ty.is_float() => {
                let expected = if self.one_in(2) { load() } else { self.operand(ty) };
                let old = self.push(Node::cmpxchg(address, expected, operand, access(ordering)), ty);
                self.keep(self.icmp(IntPredicate::Eq, old, expected));
                old
            }
            _ => {
                let suits = |&operation: &RmwOperation| {
                    operation == RmwOperation::Xchg
                        || if operation >= RmwOperation::FAdd { ty.is_float() } else { ty.is_int() }
                };
                let operation = self.pick(&RmwOperation::ALL.iter().copied().filter(suits).collect::<Vec<_>>());
                let operand = if operation >= RmwOperation::FMax { self.power_of_two(ty, 2) } else { operand };
                self.push(Node::atomic_rmw(operation, address, operand, access(ordering)), ty)
            }
        };
        // Without a user of the old value, other instructions are chosen.
        if !self.one_in(3) {
            self.keep(old);
        }
    }

    pub fn bulk(&self, opcode: Opcode, destination: (Value, u64), source: (Value, u64), length: Value) {
        let is_constant = self.edit().opcode(length).is_constant();
        let allowed = if is_constant { opcode.allowed_flags() } else { Flags::VOLATILE };
        let flags = if self.one_in(4) { self.some_of(allowed) } else { Flags::empty() };
        let node = Node::bulk(opcode, [destination.0, source.0, length], Align::of(destination.1), Align::of(source.1));
        self.push(node.with_flags(flags), Type::VOID);
    }

    pub fn bulk_statement(&self) {
        let most =
            if self.one_in(2) { self.pick(&[1, 2, 4, 8, 16, 32]) } else { self.below(self.pick(&[20, 70, 200])) };
        let length = if most > 0 && self.one_in(4) { self.index(most).0 } else { self.int(Type::I64, most as i64) };
        let within = |region| self.locate(region, most, self.pick(&[1, 4, 8, 16]));
        let destination = within(self.raw_region(most, true));
        match self.below(4) {
            0 => self.bulk(Memset, destination, (self.operand(Type::I8), 1), length),
            1 => self.bulk(Memmove, destination, within(self.raw_region(most, false)), length),
            2 => self.bulk(Memcpy, destination, within(self.global_region(self.pick(&self.world.tables))), length),
            _ => {
                // Through a temporary, as a struct assignment is.
                let (source, temporary) = (within(self.raw_region(most, false)), (self.slot(most.max(1), 8), 8));
                self.bulk(Memcpy, temporary, source, length);
                self.bulk(Memcpy, destination, temporary, length);
            }
        }
    }

    /// Pointers as integers, in the ways that do not depend on where objects lie.
    pub fn pointer_statement(&self) {
        let region = self.raw_region(16, false);
        let [first, second] = [(); 2].map(|()| self.locate(region, 8, 1).0);
        let number = |pointer| self.cast(PtrToInt, pointer, Type::I64);
        let low_bits = region.align as i64 - 1;
        self.keep(match self.below(5) {
            0 => self.apply(Sub, &[number(first), number(second)]),
            1 => self.icmp(self.pick(&IntPredicate::ALL[..6]), first, second),
            2 => self.apply_int(And, number(first), low_bits),
            3 => self.load(Type::I8, self.apply(PtrMask, &[first, self.int(Type::I64, !low_bits)]), region.align),
            _ => self.load(
                Type::I32,
                self.cast(IntToPtr, self.apply_int(Add, number(first), self.below(4) as i64), Type::PTR),
                1,
            ),
        });
    }

    pub fn hint_statement(&self) {
        match self.below(7) {
            0 => _ = self.push(Node::prefetch(self.value(Type::PTR), self.below(4) as u32), Type::VOID),
            1 => self.effect(Assume, &[self.apply_int(Xor, self.never(), 1)]),
            2 => {
                let ty = self.pick(&NATIVE_INTS);
                self.keep(self.apply(Expect, &[self.value(ty), self.constant(ty)]));
            }
            3 => self.keep_wild(self.cast(IsConstant, self.operand(self.pick(&NATIVE_INTS)), Type::I1)),
            4 => {
                let operands = [self.place(false).address, self.int(Type::I64, self.pick(&[0, -1]))];
                self.keep_wild(self.push(Node::new(ObjectSize, &operands), Type::I64));
            }
            5 => self.keep_wild(self.push(Node::frame_query(self.pick(&[FrameAddress, ReturnAddress]), 0), Type::PTR)),
            _ if self.is_pure => {}
            _ => {
                let base = self.apply(ThreadLocal, &[self.address(self.world.thread_local, 0)]);
                self.learn(Known::Region(Region::raw(base, RAW_SIZE, 16)));
                self.keep(self.icmp_int(IntPredicate::Eq, base, 0));
            }
        }
    }
}

fn fits_atomic(ty: Type) -> bool {
    (8..=128).contains(&ty.bits()) && ty.bits().is_power_of_two()
}
