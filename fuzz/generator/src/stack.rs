//! The stack: slots, their lifetimes, and dynamic allocations.

use hardie_ir::Opcode::*;
use hardie_ir::{Access, Align, Node, Type, Value};

use crate::body::{Body, Known};
use crate::memory::Region;
use crate::palette::NATIVE_INTS;
use crate::world::RAW_SIZE;

impl Body<'_> {
    pub fn slot(&self, size: u64, align: u64) -> Value {
        self.edit().add_slot(size, Align::of(align))
    }

    fn initialize(&self, region: Region) -> Region {
        let (whole, length) = ((region.base, region.align), self.int(Type::I64, region.size as i64));
        match self.below(3) {
            0 if region.size <= RAW_SIZE => {
                self.bulk(Memcpy, whole, (self.address(self.pick(&self.world.tables), 0), 16), length)
            }
            1 if region.size <= 40 => {
                let mut offset = 0;
                while offset < region.size {
                    let size = 1 << self.below((region.size - offset).ilog2().min(3) as u64 + 1);
                    self.store(self.offset(region.base, offset), self.operand(Type::int(8 * size as u32)), 1);
                    offset += size;
                }
            }
            _ => self.bulk(Memset, whole, (self.constant(Type::I8), 1), length),
        }
        region
    }

    /// Raw memory that nothing else knows of.
    pub fn private_buffer(&self, size: u64, align: u64) -> Region {
        self.initialize(Region::raw(self.slot(size, align), size, align))
    }

    pub fn new_buffer(&self, size: u64) -> Region {
        let region = self.private_buffer(size.max(1), self.pick(&[8, 8, 16, 16, 4, 1, 32, 64]));
        self.learn(Known::Region(region));
        region
    }

    /// A buffer to be used in pieces, or a variable.
    pub fn local_statement(&self) {
        if self.one_in(3) {
            self.new_buffer(self.pick(&[4, 8, 8, 12, 16, 16, 24, 32, 37, 64, 200, 5000]));
            return;
        }
        let (ty, count) = (self.any_type(), self.pick(&[1, 1, 1, 2, 4]));
        let (size, align) = (self.context().size(ty), self.context().align(ty).bytes());
        let base = self.slot(size * count, align);
        (0..count).for_each(|index| self.store(self.offset(base, index * size), self.operand(ty), align));
        self.learn(Known::Region(Region { base, size: size * count, align, element: Some(ty), alias_type: None }));
    }

    /// A dynamic allocation that one arm frees at once, while the other calls something and then reads it.
    pub fn early_release(&self) {
        let (saved, join) = (self.push(Node::new(StackSave, &[]), Type::PTR), self.plain_target());
        let base = self.push(Node::dynamic_alloca(self.apply_int(Add, self.index(100).0, 8), Align::of(8)), Type::PTR);
        let access = Access { volatile: true, ..Align::of(8).into() };
        self.push(Node::store(base, self.operand(Type::I64), access), Type::VOID);
        let leave = |start| {
            self.effect(StackRestore, &[saved]);
            self.jump(start, join, None);
        };
        self.divert(self.condition(), leave);
        self.scoped(|start| {
            self.call_statement();
            self.observe(self.push(Node::load(base, access), Type::I64));
            self.settle(start, &[]);
            leave(self.scope_size());
        });
        self.enter(join);
    }

    /// A slot with a lifetime, or a dynamic allocation.
    pub fn scoped_memory(&self) {
        let (size, align, is_static) = (8 * self.between(1, 8), self.pick(&[1, 8, 16, 64]), self.one_in(2));
        let saved = if is_static { self.slot(size, align) } else { self.push(Node::new(StackSave, &[]), Type::PTR) };
        let base = if is_static {
            self.effect(LifetimeStart, &[saved]);
            saved
        } else {
            let bytes = self.apply_int(Add, self.index(100).0, size as i64);
            self.push(Node::dynamic_alloca(bytes, Align::of(align)), Type::PTR)
        };
        self.scoped(|start| {
            self.learn(Known::Region(self.initialize(Region::raw(base, size, align))));
            self.statements(6);
            self.keep(self.load(Type::I64, self.offset(base, size - 8), 1));
            self.settle(start, &[]);
        });
        self.effect(if is_static { LifetimeEnd } else { StackRestore }, &[saved]);
    }

    /// Stores a field in an uninitialized word and reads it back, as C does.
    pub fn bit_field(&self) {
        let ty = self.pick(&NATIVE_INTS);
        let (slot, shift) = (self.slot(8, 8), self.below(ty.bits().into()));
        let field = (hardie_ir::mask(self.between(1, 64) as u32) << shift) as i64;
        let (kept, new) =
            (self.apply_int(And, self.load(ty, slot, 8), !field), self.apply_int(And, self.value(ty), field));
        self.store(slot, self.apply(Or, &[kept, new]), 8);
        self.statements(1);
        self.keep(self.apply_int(And, self.load(ty, slot, 8), field));
    }
}
