//! A function being built: the values in scope, how operands are chosen, and how results become observable.
//!
//! All state is in cells, so that a recipe can be written as one nested expression.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::ops::Deref;

use hardie_ir::{
    Align, Block, Builder, Context, Flags, Function, Global, IntPredicate, Node, Opcode, Shape, SignatureId, Type,
    Value,
};

use crate::control::Target;
use crate::entropy::Entropy;
use crate::memory::Region;
use crate::world::World;

/// Something that the code at this point may use.
#[derive(Clone, Copy)]
pub(crate) enum Known {
    /// A clean pointer leads to [`POINTEE_SIZE`](crate::memory::POINTEE_SIZE) raw, writable bytes.
    Clean(Value),
    Wild(Value),
    /// An integer, and the most that it can be.
    Index(Value, u64),
    /// The operands of an earlier compare.
    Compared(Value, Value),
    Region(Region),
    /// A block that may be jumped to, out of the enclosing statements.
    Exit(Target),
}

pub(crate) struct Body<'a> {
    pub world: &'a World<'a>,
    pub entropy: &'a Entropy<'a>,
    pub global: Global,
    function: RefCell<Function>,
    pub block: Cell<Block>,
    scope: RefCell<Vec<Known>>,
    /// The address of the running hash.
    pub hash: Cell<Value>,
    /// It writes only to its own slots.
    pub is_pure: bool,
    /// Whether clean pointers may lead into its frame.
    pub shares_frame: bool,
    /// The position in the input at which it should end.
    pub end: usize,
    /// How often the present code may run in one call.
    pub weight: Cell<u64>,
    /// How many statements one call may run.
    pub cost: Cell<u64>,
    pub depth: Cell<u32>,
    pub last_constant: Cell<i64>,
}

impl<'a> Deref for Body<'a> {
    type Target = Entropy<'a>;

    fn deref(&self) -> &Entropy<'a> {
        self.entropy
    }
}

/// Building instructions.
impl<'a> Body<'a> {
    /// An impure body that keeps its frame to itself and has no input to spend.
    pub fn new(world: &'a World<'a>, global: Global, signature: SignatureId) -> Self {
        let mut function = Function::new(&world.module.borrow().context, signature);
        Self {
            world,
            entropy: &world.entropy,
            global,
            hash: Cell::new(function.global(world.hash, 0)),
            function: RefCell::new(function),
            block: Cell::new(Block::ENTRY),
            scope: RefCell::default(),
            is_pure: false,
            shares_frame: false,
            end: 0,
            weight: Cell::new(1),
            cost: Cell::new(1),
            depth: Cell::new(0),
            last_constant: Cell::new(1),
        }
    }

    pub fn into_function(self) -> Function {
        self.function.into_inner()
    }

    pub fn edit(&self) -> RefMut<'_, Function> {
        self.function.borrow_mut()
    }

    pub fn context(&self) -> Ref<'_, Context> {
        Ref::map(self.world.module.borrow(), |module| &*module.context)
    }

    pub fn build<T>(&self, add: impl FnOnce(&mut Builder) -> T) -> T {
        add(&mut Builder::new(&mut self.edit(), self.block.get()))
    }

    pub fn ty(&self, value: Value) -> Type {
        self.edit().ty(value)
    }

    pub fn push(&self, node: Node, ty: Type) -> Value {
        self.build(|builder| builder.push(node, ty))
    }

    pub fn effect(&self, opcode: Opcode, operands: &[Value]) {
        self.push(Node::new(opcode, operands), Type::VOID);
    }

    pub fn apply(&self, opcode: Opcode, operands: &[Value]) -> Value {
        self.build(|builder| builder.apply(opcode, operands))
    }

    pub fn apply_int(&self, opcode: Opcode, left: Value, right: i64) -> Value {
        self.build(|builder| builder.apply_int(opcode, left, right))
    }

    pub fn cast(&self, opcode: Opcode, value: Value, ty: Type) -> Value {
        self.push(Node::new(opcode, &[value]), ty)
    }

    /// Truncates, or extends either way.
    pub fn resize(&self, value: Value, ty: Type) -> Value {
        let extension = self.pick(&[Opcode::ZExt, Opcode::SExt]);
        self.build(|builder| builder.resize(value, ty, extension))
    }

    pub fn icmp(&self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        self.build(|builder| builder.icmp(predicate, left, right))
    }

    pub fn icmp_int(&self, predicate: IntPredicate, left: Value, right: i64) -> Value {
        self.build(|builder| builder.icmp_int(predicate, left, right))
    }

    pub fn select(&self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.build(|builder| builder.select(condition, if_true, if_false))
    }

    pub fn address(&self, global: Global, offset: u64) -> Value {
        self.edit().global(global, offset as i64)
    }

    pub fn load(&self, ty: Type, address: Value, align: u64) -> Value {
        self.push(Node::load(address, Align::of(align).into()), ty)
    }

    pub fn store(&self, address: Value, value: Value, align: u64) {
        self.push(Node::store(address, value, Align::of(align).into()), Type::VOID);
    }

    pub fn with_flags(&self, value: Value, flags: Flags) -> Value {
        self.edit().set_flags(value, flags);
        value
    }

    /// Any of `flags`, most often few.
    pub fn some_of(&self, flags: Flags) -> Flags {
        let bits = if self.one_in(2) { self.byte() } else { self.byte() & self.byte() };
        flags & Flags::from_bits_retain(bits)
    }

    /// Any opcode of a shape that `accept` takes.
    pub fn opcode_of(&self, accept: impl Fn(Shape) -> bool) -> Opcode {
        self.pick(&Opcode::ALL.iter().copied().filter(|opcode| accept(opcode.shape())).collect::<Vec<_>>())
    }

    /// The types of the lanes or fields of `ty`.
    pub fn parts(&self, ty: Type) -> Vec<Type> {
        if ty.is_vector() {
            return vec![ty.element(); ty.lanes() as usize];
        }
        let context = self.context();
        (0..context.aggregate(ty).count()).map(|index| context.aggregate(ty).field(index)).collect()
    }
}

/// Choosing operands.
impl Body<'_> {
    pub fn learn(&self, known: Known) {
        self.scope.borrow_mut().push(known);
    }

    pub fn keep(&self, value: Value) -> Value {
        self.learn(Known::Clean(value));
        value
    }

    /// One of the things in scope that `accept` takes, most often a recent one.
    pub fn find<T: Copy>(&self, accept: impl Fn(Known) -> Option<T>) -> Option<T> {
        self.recent(&self.scope.borrow().iter().copied().filter_map(accept).collect::<Vec<_>>())
    }

    pub fn find_value(&self, accept: impl Fn(Type) -> bool) -> Option<Value> {
        self.find(|known| if let Known::Clean(value) = known { accept(self.ty(value)).then_some(value) } else { None })
    }

    pub fn any_type(&self) -> Type {
        self.pick(&self.world.types)
    }

    /// One of the program's types that `accept` takes, or that of a recent value so that operations form chains.
    pub fn type_where(&self, accept: impl Fn(Type) -> bool) -> Option<Type> {
        let recent = if self.one_in(2) { self.find_value(&accept) } else { None };
        let listed: Vec<Type> = self.world.types.iter().copied().filter(|&ty| accept(ty)).collect();
        recent.map(|value| self.ty(value)).or_else(|| (!listed.is_empty()).then(|| self.pick(&listed)))
    }

    /// A scalar or vector of integers.
    pub fn int_type(&self) -> Type {
        self.type_where(|ty| ty.element().is_int()).unwrap_or(Type::I32)
    }

    /// A clean value that is rarely a constant.
    pub fn value(&self, ty: Type) -> Value {
        if self.world.only_constants {
            return self.constant(ty);
        }
        let known = if self.one_in(12) { None } else { self.find_value(|other| other == ty) };
        known.unwrap_or_else(|| self.keep(self.fresh(ty)))
    }

    /// A clean value that is often a constant.
    pub fn operand(&self, ty: Type) -> Value {
        if self.one_in(3) { self.constant(ty) } else { self.value(ty) }
    }

    /// Any value that may feed a wild one.
    pub fn wild_operand(&self, ty: Type) -> Value {
        let wild = |known| if let Known::Wild(value) = known { (self.ty(value) == ty).then_some(value) } else { None };
        match self.below(24) {
            0..=15 => self.operand(ty),
            16..=22 => self.find(wild).unwrap_or_else(|| self.value(ty)),
            _ => self.blank(ty),
        }
    }

    fn fresh(&self, ty: Type) -> Value {
        if ty.is_int() {
            let source = self.find_value(|other| other.is_int() && other.bits() > 1 && other != ty);
            match source.filter(|_| ty.bits() <= 64 && self.one_in(2)) {
                Some(source) => self.resize(source, ty),
                None => self.resize(self.load_raw(Type::int(ty.bits().next_multiple_of(8))), ty),
            }
        } else if ty.is_float() {
            self.fresh_float(ty)
        } else if ty == Type::PTR {
            self.fresh_pointer()
        } else {
            self.fresh_compound(ty)
        }
    }

    /// A condition that is false, though no optimizer can tell.
    pub fn never(&self) -> Value {
        self.icmp_int(IntPredicate::Ne, self.load(Type::I64, self.address(self.world.zero, 0), 8), 0)
    }
}

/// Scopes, and observing what they computed.
impl Body<'_> {
    /// Runs `build`, which gets the scope's start, and then forgets what it learned.
    pub fn scoped<T>(&self, build: impl FnOnce(usize) -> T) -> T {
        let start = self.scope.borrow().len();
        let result = build(start);
        self.scope.borrow_mut().truncate(start);
        result
    }

    pub fn scope_size(&self) -> usize {
        self.scope.borrow().len()
    }

    /// Observes the unused values from `start` on, other than those `spared`, and a few used ones.
    pub fn settle(&self, start: usize, spared: &[Value]) {
        let recent = self.scope.borrow()[start..].to_vec();
        for (index, known) in recent.into_iter().enumerate() {
            let Known::Clean(value) = known else { continue };
            let unused = self.edit().use_count(value) == 0;
            if (unused || index % 8 == 7) && !spared.contains(&value) {
                self.observe(value);
            }
        }
    }

    /// Mixes all bits of a clean value into the hash.
    pub fn observe(&self, value: Value) {
        let ty = self.ty(value);
        if ty == Type::PTR {
            self.observe(self.load(Type::I64, value, 8));
        } else if ty.element().is_float() {
            self.observe(self.cast(
                Opcode::Bitcast,
                self.canonical(value),
                ty.with_element(Type::int(ty.element().bits())),
            ));
        } else if ty.is_vector() && self.one_in(2) {
            self.observe(self.cast(Opcode::Bitcast, value, Type::int(ty.bits())));
        } else if !ty.is_int() {
            (0..self.parts(ty).len() as u32).for_each(|index| self.observe(self.extract(value, index)));
        } else {
            for shift in (0..ty.bits()).step_by(64) {
                let part = if shift == 0 { value } else { self.apply_int(Opcode::LShr, value, shift.into()) };
                let old = self.apply_int(Opcode::Mul, self.load(Type::I64, self.hash.get(), 8), 1_000_003);
                self.store(self.hash.get(), self.apply(Opcode::Add, &[old, self.resize(part, Type::I64)]), 8);
            }
        }
    }

    /// Gives a wild value its cell.
    pub fn keep_wild(&self, value: Value) {
        self.learn(Known::Wild(value));
        if !self.is_pure {
            let (cell, size) = (self.world.wild_size.get(), self.context().size(self.ty(value)));
            self.world.wild_size.set(cell + size.next_multiple_of(8));
            self.store(self.address(self.world.wild, cell), value, 8);
        }
    }
}
