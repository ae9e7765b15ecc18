//! One operation in 16 bytes: its opcode, flags, inline operands and immediates.

#![allow(missing_docs, reason = "flags and variants named after LLVM's need no gloss")]

use bitflags::bitflags;

use crate::named::named_enum;
use crate::opcode::LIST;
use crate::{Global, Opcode, SignatureId, TypeKey, Value};

bitflags! {
    /// Facts and modifiers of a node. A bit's meaning depends on the opcode: see [`Opcode::allowed_flags`].
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u8 {
        const NUW = 1;
        const NSW = 2;
        const EXACT = 4;
        const DISJOINT = 8;
        /// `nneg`.
        const NON_NEGATIVE = 16;
        const SAME_SIGN = 32;
        /// Counting the zeros of 0 gives poison.
        const NON_ZERO = 64;
        const INBOUNDS = 128;

        const NO_NANS = 1;
        const NO_INFINITIES = 2;
        const NO_SIGNED_ZEROS = 4;
        const RECIPROCAL = 8;
        const CONTRACT = 16;
        const APPROXIMATE = 32;
        const REASSOCIATE = 64;
        const FAST = 127;

        const VOLATILE = 1;
        const NON_NULL = 2;
        const NO_UNDEF = 4;
        /// `!invariant.load`.
        const INVARIANT = 8;
        /// `memcpy.inline` and `memset.inline`: never a library call.
        const INLINE = 16;
        /// `syncscope("singlethread")`.
        const SINGLE_THREAD = 32;
        /// A load that stands for a copy of bytes: it gives poison only if every byte is poison.
        const BYTEWISE = 64;

        /// The callee touches no stack memory of the caller.
        const TAIL = 1;
        const MUST_TAIL = 2;
        const NO_TAIL = 4;

        /// The landing pad is entered even if no clause matches.
        const CLEANUP = 1;

        /// The slot holds an array, so a stack protector puts it next to the guard.
        const ARRAY = 1;
        /// `!coro.outside.frame`: the slot of a coroutine stays on the stack.
        const OUTSIDE_FRAME = 2;
        /// The slot holds a stack protector's copy of the guard, and lies above all others.
        const GUARD = 4;
    }
}

/// An alignment: a power of two, at most 2^32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Align(u8);

impl Align {
    /// No alignment.
    pub const ONE: Align = Align(0);
    /// The largest alignment.
    pub const MAX: Align = Align(32);

    /// The largest alignment that divides `bytes`.
    #[inline]
    pub const fn of(bytes: u64) -> Align {
        let zeros = bytes.trailing_zeros() as u8;
        if zeros < Self::MAX.0 { Align(zeros) } else { Self::MAX }
    }

    /// In bytes.
    #[inline]
    pub const fn bytes(self) -> u64 {
        1 << self.0
    }

    /// The exponent.
    #[inline]
    pub const fn log2(self) -> u32 {
        self.0 as u32
    }

    /// The alignment of an address `offset` bytes from one aligned like this.
    #[inline]
    pub fn at_offset(self, offset: u64) -> Align {
        self.min(Align::of(offset))
    }

    /// The first aligned number from `size` on, saturating.
    #[inline]
    pub fn round_up(self, size: u64) -> u64 {
        size.checked_next_multiple_of(self.bytes()).unwrap_or(u64::MAX)
    }
}

named_enum! {
    /// The relation that an integer compare tests.
    IntPredicate { Eq "eq", Ne "ne", Ugt "ugt", Uge "uge", Ult "ult", Ule "ule", Sgt "sgt", Sge "sge", Slt "slt", Sle "sle" }
}

impl IntPredicate {
    /// True exactly where `self` is false.
    pub fn inverse(self) -> Self {
        use IntPredicate::*;
        [Ne, Eq, Ule, Ult, Uge, Ugt, Sle, Slt, Sge, Sgt][self as usize]
    }

    /// The same relation with its operands swapped.
    pub fn swapped(self) -> Self {
        use IntPredicate::*;
        [Eq, Ne, Ult, Ule, Ugt, Uge, Slt, Sle, Sgt, Sge][self as usize]
    }

    /// The same relation on unsigned numbers.
    pub fn unsigned(self) -> Self {
        if self.is_signed() { Self::ALL[self as usize - 4] } else { self }
    }

    /// Whether it orders signed numbers.
    pub fn is_signed(self) -> bool {
        self >= Self::Sgt
    }

    /// Whether it is `eq` or `ne`.
    pub fn is_equality(self) -> bool {
        self <= Self::Ne
    }
}

named_enum! {
    /// The relation that a floating-point compare tests. The bits of its number accept: equal, greater, less, unordered.
    FloatPredicate {
        False "false", Oeq "oeq", Ogt "ogt", Oge "oge", Olt "olt", Ole "ole", One "one", Ord "ord",
        Uno "uno", Ueq "ueq", Ugt "ugt", Uge "uge", Ult "ult", Ule "ule", Une "une", True "true",
    }
}

impl FloatPredicate {
    /// True exactly where `self` is false.
    pub fn inverse(self) -> Self {
        Self::ALL[self as usize ^ 15]
    }

    /// The same relation with its operands swapped.
    pub fn swapped(self) -> Self {
        let bits = self as usize;
        Self::ALL[bits & 9 | (bits & 2) << 1 | (bits & 4) >> 1]
    }
}

named_enum! {
    /// The ordering of a memory access.
    Ordering {
        NotAtomic "", Unordered "unordered", Monotonic "monotonic", Acquire "acquire", Release "release",
        AcqRel "acq_rel", SeqCst "seq_cst",
    }
}

impl Ordering {
    /// What is left of it for a compare-and-exchange that fails, and so stores nothing.
    pub fn on_failure(self) -> Self {
        match self {
            Self::Release => Self::Monotonic,
            Self::AcqRel => Self::Acquire,
            other => other,
        }
    }
}

named_enum! {
    /// What an `atomicrmw` does.
    RmwOperation {
        Xchg "xchg", Add "add", Sub "sub", And "and", Nand "nand", Or "or", Xor "xor", Max "max", Min "min",
        UMax "umax", UMin "umin", FAdd "fadd", FSub "fsub", FMax "fmax", FMin "fmin",
    }
}

named_enum! {
    /// An intrinsic that mirrors a function of the C math library, without `errno`.
    ///
    /// Operands and result have one type, except that `lround` to `llrint` give an integer, and that `powi` and `ldexp`
    /// take an `i32` second.
    MathFunction {
        Floor "floor", Ceil "ceil", Trunc "trunc", Rint "rint", NearbyInt "nearbyint", Round "round",
        RoundEven "roundeven", Sin "sin", Cos "cos", Tan "tan", Asin "asin", Acos "acos", Atan "atan", Sinh "sinh",
        Cosh "cosh", Tanh "tanh", Exp "exp", Exp2 "exp2", Exp10 "exp10", Log "log", Log2 "log2", Log10 "log10",
        LRound "lround", LlRound "llround", LRint "lrint", LlRint "llrint",
        Pow "pow", Atan2 "atan2", PowI "powi", LdExp "ldexp",
    }
}

impl MathFunction {
    /// Whether it takes two operands.
    pub fn is_binary(self) -> bool {
        self >= Self::Pow
    }

    /// Whether its result is an integer.
    pub fn gives_integer(self) -> bool {
        (Self::LRound..=Self::LlRint).contains(&self)
    }

    /// Whether its second operand is an `i32`.
    pub fn takes_integer(self) -> bool {
        self >= Self::PowI
    }
}

/// How a load, store or atomic operation accesses memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub align: Align,
    pub ordering: Ordering,
    pub volatile: bool,
}

impl From<Align> for Access {
    #[inline]
    fn from(align: Align) -> Self {
        Self { align, ordering: Ordering::NotAtomic, volatile: false }
    }
}

/// An operation without its type and place. Two pure nodes that are equal, and have one type, compute the same value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Node {
    /// What it computes.
    pub opcode: Opcode,
    /// Its facts and modifiers.
    pub flags: Flags,
    /// A small immediate.
    pub(crate) detail: u16,
    /// Operands first, then immediates. For a list: its start in the pool, its length, and an immediate.
    pub(crate) words: [Value; 3],
}

const ALIGN_MASK: u16 = 63;
const SECOND_SHIFT: u32 = 6;
const RMW_SHIFT: u32 = 9;

/// Constructors.
impl Node {
    /// A node of fixed arity with no immediates.
    #[inline]
    pub fn new(opcode: Opcode, operands: &[Value]) -> Node {
        debug_assert_eq!(usize::from(opcode.arity()), operands.len(), "operands of {opcode:?}");
        let word = |index| operands.get(index).copied().unwrap_or(Value::NONE);
        Node { opcode, flags: Flags::empty(), detail: 0, words: [word(0), word(1), word(2)] }
    }

    #[inline]
    pub(crate) fn raw(opcode: Opcode, words: [u32; 3]) -> Node {
        Node { opcode, flags: Flags::empty(), detail: 0, words: words.map(Value) }
    }

    #[inline]
    pub(crate) fn wide(opcode: Opcode, first: u32, immediate: u64) -> Node {
        Node::raw(opcode, [first, immediate as u32, (immediate >> 32) as u32])
    }

    /// The same node with these flags instead of its own.
    #[inline]
    pub fn with_flags(self, flags: Flags) -> Node {
        Node { flags, ..self }
    }

    #[inline]
    pub(crate) fn with_detail(self, detail: u16) -> Node {
        Node { detail, ..self }
    }

    #[inline]
    fn with_immediate(mut self, immediate: u32) -> Node {
        self.words[2] = Value(immediate);
        self
    }

    /// The same load, store or atomic operation with another way of access.
    #[inline]
    pub fn with_access(mut self, access: Access) -> Node {
        self.flags.set(Flags::VOLATILE, access.volatile);
        let operation = self.detail >> RMW_SHIFT << RMW_SHIFT;
        self.with_detail(operation | (access.ordering as u16) << SECOND_SHIFT | u16::from(access.align.0))
    }

    /// An integer or pointer compare.
    #[inline]
    pub fn icmp(predicate: IntPredicate, left: Value, right: Value) -> Node {
        Node::new(Opcode::ICmp, &[left, right]).with_detail(predicate as u16)
    }

    /// A floating-point compare.
    #[inline]
    pub fn fcmp(predicate: FloatPredicate, left: Value, right: Value) -> Node {
        Node::new(Opcode::FCmp, &[left, right]).with_detail(predicate as u16)
    }

    /// A function of the math library.
    pub fn math(function: MathFunction, operands: &[Value]) -> Node {
        let opcode = if function.is_binary() { Opcode::BinaryMath } else { Opcode::UnaryMath };
        Node::new(opcode, operands).with_detail(function as u16)
    }

    /// `base + offset`.
    #[inline]
    pub fn offset(base: Value, offset: i64) -> Node {
        Node::wide(Opcode::Offset, base.0, offset as u64)
    }

    /// `base + index * scale`.
    #[inline]
    pub fn index(base: Value, index: Value, scale: u32) -> Node {
        Node::new(Opcode::Index, &[base, index]).with_immediate(scale)
    }

    /// Field `field` of `aggregate`.
    pub fn extract_value(aggregate: Value, field: u32) -> Node {
        Node::new(Opcode::ExtractValue, &[aggregate]).with_immediate(field)
    }

    /// `aggregate` with `value` in field `field`.
    pub fn insert_value(aggregate: Value, value: Value, field: u32) -> Node {
        Node::new(Opcode::InsertValue, &[aggregate, value]).with_immediate(field)
    }

    /// A load.
    #[inline]
    pub fn load(address: Value, access: Access) -> Node {
        Node::new(Opcode::Load, &[address]).with_access(access)
    }

    /// A store.
    #[inline]
    pub fn store(address: Value, value: Value, access: Access) -> Node {
        Node::new(Opcode::Store, &[address, value]).with_access(access)
    }

    /// An atomic read-modify-write.
    pub fn atomic_rmw(operation: RmwOperation, address: Value, value: Value, access: Access) -> Node {
        Node::new(Opcode::AtomicRmw, &[address, value]).with_detail((operation as u16) << RMW_SHIFT).with_access(access)
    }

    /// An atomic compare-and-exchange, whose ordering covers both success and failure.
    pub fn cmpxchg(address: Value, expected: Value, new: Value, access: Access) -> Node {
        Node::new(Opcode::CmpXchg, &[address, expected, new]).with_access(access)
    }

    /// A fence.
    pub fn fence(ordering: Ordering) -> Node {
        Node::new(Opcode::Fence, &[]).with_access(Access { ordering, ..Align::ONE.into() })
    }

    /// A `Memcpy`, `Memmove` or `Memset`, with the alignments of its destination and source.
    pub fn bulk(opcode: Opcode, operands: [Value; 3], destination: Align, source: Align) -> Node {
        Node::new(opcode, &operands).with_detail(u16::from(source.0) << SECOND_SHIFT | u16::from(destination.0))
    }

    /// Allocates `bytes` on the stack.
    pub fn dynamic_alloca(bytes: Value, align: Align) -> Node {
        Node::new(Opcode::DynamicAlloca, &[bytes]).with_detail(align.0.into())
    }

    /// A prefetch with a locality from 0 (none) to 3.
    pub fn prefetch(address: Value, locality: u32) -> Node {
        Node::new(Opcode::Prefetch, &[address]).with_immediate(locality)
    }

    /// Whether `address` has the type `key`.
    pub fn type_test(address: Value, key: TypeKey) -> Node {
        Node::wide(Opcode::TypeTest, address.0, key.0)
    }

    /// The start of the [`Scopes`](crate::Scopes) in `set`.
    pub fn scope_start(set: u64) -> Node {
        Node::wide(Opcode::ScopeStart, Value::NONE.0, set)
    }

    /// The `FrameAddress` or `ReturnAddress` of the frame `level` calls up.
    pub fn frame_query(opcode: Opcode, level: u32) -> Node {
        Node::new(opcode, &[]).with_immediate(level)
    }
}

/// Accessors, each valid for the opcodes that have that immediate.
impl Node {
    /// Whether its operands are a list in the function's pool.
    #[inline]
    pub fn has_list(&self) -> bool {
        self.opcode.arity() == LIST
    }

    /// The inline operands as stored. [`Function::node`](crate::Function::node) gives a copy in which they are current.
    #[inline]
    pub fn operands(&self) -> &[Value] {
        &self.words[..self.opcode.arity().into()]
    }

    /// The inline operands, to change in a copy.
    #[inline]
    pub fn operands_mut(&mut self) -> &mut [Value] {
        &mut self.words[..self.opcode.arity().into()]
    }

    /// Of `ICmp`.
    #[inline]
    pub fn int_predicate(&self) -> IntPredicate {
        IntPredicate::ALL[usize::from(self.detail)]
    }

    /// Of `FCmp`.
    #[inline]
    pub fn float_predicate(&self) -> FloatPredicate {
        FloatPredicate::ALL[usize::from(self.detail)]
    }

    /// Of `UnaryMath` and `BinaryMath`.
    pub fn math_function(&self) -> MathFunction {
        MathFunction::ALL[usize::from(self.detail)]
    }

    /// The bits of `Const`, the size of `Slot`, or the scopes of `ScopeStart`.
    #[inline]
    pub fn bits(&self) -> u64 {
        u64::from(self.words[1].0) | u64::from(self.words[2].0) << 32
    }

    /// The constant that `Offset` or `Global` adds.
    #[inline]
    pub fn displacement(&self) -> i64 {
        self.bits() as i64
    }

    /// Of `TypeTest`.
    pub fn type_key(&self) -> TypeKey {
        TypeKey(self.bits())
    }

    /// Of `Global`.
    #[inline]
    pub fn global(&self) -> Global {
        Global(self.words[0].0)
    }

    /// The scale of `Index`, the field of `ExtractValue` and `InsertValue`, the position of `Param`, the locality of
    /// `Prefetch`, the level of `FrameAddress` and `ReturnAddress`.
    #[inline]
    pub fn immediate(&self) -> u32 {
        self.words[2].0
    }

    /// Of `Call` and `Invoke`.
    #[inline]
    pub fn signature(&self) -> SignatureId {
        SignatureId(self.words[2].0)
    }

    /// Of an access, a bulk operation's destination, `Slot` and `DynamicAlloca`.
    #[inline]
    pub fn align(&self) -> Align {
        Align((self.detail & ALIGN_MASK) as u8)
    }

    /// Of the source of `Memcpy` and `Memmove`.
    pub fn source_align(&self) -> Align {
        Align((self.detail >> SECOND_SHIFT) as u8)
    }

    /// Of a load, store, atomic operation or fence.
    #[inline]
    pub fn access(&self) -> Access {
        let ordering = Ordering::ALL[usize::from(self.detail >> SECOND_SHIFT & 7)];
        Access { align: self.align(), ordering, volatile: self.flags.contains(Flags::VOLATILE) }
    }

    /// Whether a load or store is neither volatile nor atomic.
    #[inline]
    pub fn is_plain_access(&self) -> bool {
        (self.detail <= ALIGN_MASK) & !self.flags.contains(Flags::VOLATILE)
    }

    /// Of `AtomicRmw`.
    pub fn rmw_operation(&self) -> RmwOperation {
        RmwOperation::ALL[usize::from(self.detail >> RMW_SHIFT)]
    }

    /// Whether it can go when its result is unused. Calls never can, as far as the node alone tells.
    #[inline]
    pub fn is_removable(&self) -> bool {
        match self.opcode {
            Opcode::Load => self.is_plain_access(),
            Opcode::Phi | Opcode::StackSave | Opcode::DynamicAlloca | Opcode::FrameAddress | Opcode::ReturnAddress => {
                true
            }
            opcode => opcode.is_pure(),
        }
    }
}

const _: () = assert!(size_of::<Node>() == 16);
