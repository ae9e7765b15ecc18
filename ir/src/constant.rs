//! A function's constants. Each exists once, so equal constants are equal values.

use crate::assembly::AssemblyId;
use crate::function::ValueData;
use crate::{Context, Function, Global, IdVec, Node, Opcode, Type, Value, mask, sign_extend};

/// A constant that is not in the function yet, or a view of one that is.
#[derive(Clone, Copy, PartialEq)]
enum Key<'a> {
    Plain(Node),
    Wide(&'a [u64]),
    Compound(&'a [Value]),
}

impl<'a> Key<'a> {
    #[inline]
    fn of(node: Node, words: &'a [u64], pool: &'a [Value]) -> Self {
        let range = || node.words[0].0 as usize..node.words[0].0 as usize + node.words[1].0 as usize;
        match node.opcode {
            Opcode::WideConst => Key::Wide(&words[range()]),
            Opcode::Compound => Key::Compound(&pool[range()]),
            _ => Key::Plain(node),
        }
    }

    #[inline(always)]
    fn hash(self, ty: Type) -> u64 {
        let mix = |hash: u64, word: u64| {
            let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
            product as u64 ^ (product >> 64) as u64
        };
        let seed = u64::from(ty.bits()) << 40 | 0x55 << 32;
        match self {
            Key::Plain(node) => mix(seed ^ u64::from(node.words[0].0) << 16, node.bits()),
            Key::Wide(words) => words.iter().copied().fold(seed, mix),
            Key::Compound(elements) => elements.iter().map(|element| element.0.into()).fold(seed, mix),
        }
    }
}

impl Function {
    /// Most constants are one node, and finding those takes no branch on their kind.
    #[inline]
    fn intern_plain(&mut self, ty: Type, node: Node) -> Value {
        let hash = Key::Plain(node).hash(ty);
        match self.constants.find(hash, |&value| (self.values[value].ty == ty) & (self.values[value].node == node)) {
            Some(&value) => value,
            None => self.add_constant(ty, Key::Plain(node), hash),
        }
    }

    fn intern(&mut self, ty: Type, key: Key) -> Value {
        let hash = key.hash(ty);
        let same = |&value: &Value| {
            self.values[value].ty == ty && Key::of(self.values[value].node, &self.words, &self.pool) == key
        };
        match self.constants.find(hash, same) {
            Some(&value) => value,
            None => self.add_constant(ty, key, hash),
        }
    }

    fn add_constant(&mut self, ty: Type, key: Key, hash: u64) -> Value {
        let node = match key {
            Key::Plain(node) => node,
            Key::Wide(words) => {
                self.words.extend_from_slice(words);
                Node::raw(Opcode::WideConst, [(self.words.len() - words.len()) as u32, words.len() as u32, 0])
            }
            Key::Compound(elements) => self.list(Opcode::Compound, elements, 0),
        };
        let value = self.add_value(node, ty);
        let (values, words, pool): (&IdVec<Value, ValueData>, _, _) = (&self.values, &self.words, &self.pool);
        self.constants
            .insert_unique(hash, value, |&other| Key::of(values[other].node, words, pool).hash(values[other].ty));
        value
    }

    /// The scalar of type `ty` with these bits, truncated or zero-extended.
    #[inline]
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        debug_assert!(ty.is_scalar());
        if ty.bits() > 64 {
            return self.wide_constant(ty, &[bits]);
        }
        self.intern_plain(ty, Node::wide(Opcode::Const, 0, bits & mask(ty.bits())))
    }

    /// The scalar of type `ty` with these words, least significant first, truncated or zero-extended.
    pub fn wide_constant(&mut self, ty: Type, words: &[u64]) -> Value {
        let word = |index: usize| words.get(index).copied().unwrap_or(0);
        if ty.bits() <= 64 {
            return self.constant(ty, word(0));
        }
        let mut exact: smallvec::SmallVec<[u64; 4]> = (0..ty.bits().div_ceil(64) as usize).map(word).collect();
        exact[(ty.bits() as usize - 1) / 64] &= mask((ty.bits() - 1) % 64 + 1);
        self.intern(ty, Key::Wide(&exact))
    }

    /// The integer `number`, truncated or sign-extended to `ty`; in every lane if `ty` is a vector.
    #[inline]
    pub fn int(&mut self, ty: Type, number: i64) -> Value {
        if ty.is_scalar() && ty.bits() <= 64 { self.constant(ty, number as u64) } else { self.large_int(ty, number) }
    }

    fn large_int(&mut self, ty: Type, number: i64) -> Value {
        let mut words = vec![(number >> 63) as u64; ty.element().bits().div_ceil(64) as usize];
        words[0] = number as u64;
        let lane = self.wide_constant(ty.element(), &words);
        self.splat(ty, lane)
    }

    /// The integer of type `ty` whose low `count` bits are set, in every lane.
    pub fn low_ones(&mut self, ty: Type, count: u32) -> Value {
        let mut words = smallvec::SmallVec::<[u64; 4]>::from_elem(u64::MAX, count as usize / 64);
        words.push((1 << (count % 64)) - 1);
        let lane = self.wide_constant(ty.element(), &words);
        self.splat(ty, lane)
    }

    /// The constant `lane` in every lane of `ty`, or itself if `ty` is a scalar.
    pub fn splat(&mut self, ty: Type, lane: Value) -> Value {
        if ty.is_vector() { self.compound(ty, &vec![lane; ty.lanes() as usize]) } else { lane }
    }

    /// The value of any type whose bits are all zero.
    pub fn zero(&mut self, ty: Type) -> Value {
        if ty.is_scalar() { self.constant(ty, 0) } else { self.bare(Opcode::Zero, ty) }
    }

    /// Some fixed value.
    pub fn undef(&mut self, ty: Type) -> Value {
        self.bare(Opcode::Undef, ty)
    }

    /// Poison.
    pub fn poison(&mut self, ty: Type) -> Value {
        self.bare(Opcode::Poison, ty)
    }

    fn bare(&mut self, opcode: Opcode, ty: Type) -> Value {
        self.intern_plain(ty, Node::raw(opcode, [0; 3]))
    }

    /// The address `offset` bytes into `global`.
    #[inline]
    pub fn global(&mut self, global: Global, offset: i64) -> Value {
        self.intern_plain(Type::PTR, Node::wide(Opcode::Global, global.0, offset as u64))
    }

    /// Refers to each global by the number that `renumbered` gives it. No two may get the same one.
    pub fn renumber_globals(&mut self, renumbered: impl Fn(Global) -> Global) {
        self.source.renumber_globals(&renumbered);
        let values = &mut self.values;
        let addresses: Vec<Value> =
            self.constants.extract_if(|&mut value| values[value].node.opcode == Opcode::Global).collect();
        for &address in &addresses {
            values[address].node.words[0].0 = renumbered(values[address].node.global()).0;
        }
        let hash = |&value: &Value| Key::of(values[value].node, &self.words, &self.pool).hash(values[value].ty);
        for address in addresses {
            self.constants.insert_unique(hash(&address), address, hash);
        }
    }

    /// The callee that stands for inline assembly.
    pub fn assembly(&mut self, id: AssemblyId) -> Value {
        self.intern_plain(Type::PTR, Node::wide(Opcode::Assembly, id.0, 0))
    }

    /// The inline assembly that the `Call` `call` runs, if it runs any.
    #[inline]
    pub fn called_assembly(&self, call: Value) -> Option<AssemblyId> {
        let callee = self.stored(self.operand(call, 0));
        (callee.opcode == Opcode::Assembly).then_some(AssemblyId(callee.words[0].0))
    }

    /// The vector or aggregate of these constants.
    pub fn compound(&mut self, ty: Type, elements: &[Value]) -> Value {
        if elements.iter().all(|&element| self.is_zero(element)) {
            return self.zero(ty);
        }
        self.intern(ty, Key::Compound(elements))
    }

    /// The constant `value` of `other`, in this function.
    pub fn import_constant(&mut self, other: &Function, value: Value) -> Value {
        debug_assert!(other.opcode(value).is_constant());
        match Key::of(*other.stored(value), &other.words, &other.pool) {
            Key::Compound(elements) => {
                let own: Vec<Value> = elements.iter().map(|&element| self.import_constant(other, element)).collect();
                self.intern(other.ty(value), Key::Compound(&own))
            }
            Key::Plain(node) => self.intern_plain(other.ty(value), node),
            key => self.intern(other.ty(value), key),
        }
    }

    /// The bits of a `Const`, zero-extended.
    #[inline]
    pub fn as_bits(&self, value: Value) -> Option<u64> {
        let node = self.stored(value);
        (node.opcode == Opcode::Const).then(|| node.bits())
    }

    /// The bits of a `Const`, sign-extended.
    #[inline]
    pub fn as_signed(&self, value: Value) -> Option<i64> {
        self.as_bits(value).map(|bits| sign_extend(bits, self.ty(value).bits()))
    }

    /// The global and offset of a `Global`.
    #[inline]
    pub fn as_global(&self, value: Value) -> Option<(Global, i64)> {
        let node = self.stored(value);
        (node.opcode == Opcode::Global).then(|| (node.global(), node.displacement()))
    }

    /// The words of a `WideConst`, least significant first; empty for any other value.
    pub fn wide_words(&self, value: Value) -> &[u64] {
        if let Key::Wide(words) = Key::of(*self.stored(value), &self.words, &self.pool) { words } else { &[] }
    }

    /// The elements of a `Compound`; empty for any other value. They do not count as uses.
    pub fn elements(&self, value: Value) -> &[Value] {
        if let Key::Compound(list) = Key::of(*self.stored(value), &self.words, &self.pool) { list } else { &[] }
    }

    /// Lane or field `index` of any constant vector or aggregate.
    pub fn constant_element(&mut self, context: &Context, value: Value, index: u32) -> Value {
        let whole = self.ty(value);
        let ty = if whole.is_vector() { whole.element() } else { context.aggregate(whole).field(index) };
        match self.opcode(value) {
            Opcode::Compound => self.elements(value)[index as usize],
            Opcode::Zero => self.zero(ty),
            opcode => self.bare(opcode, ty),
        }
    }

    /// Whether `value` is a constant whose bits are all zero.
    #[inline]
    pub fn is_zero(&self, value: Value) -> bool {
        match self.opcode(value) {
            Opcode::Const => self.stored(value).bits() == 0,
            Opcode::WideConst => self.wide_words(value).iter().all(|&word| word == 0),
            opcode => opcode == Opcode::Zero,
        }
    }
}
