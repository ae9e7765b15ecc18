//! The table of operations.
//!
//! Arithmetic, compares and casts apply lane by lane to vectors. Whatever is not an operand (a predicate, an offset, an
//! alignment) is an immediate of the [`Node`](crate::Node), with a constructor and an accessor there.

use crate::Flags;

/// The operands and typing rule that a group of opcodes shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A value that belongs to no block: a constant, a parameter or a stack slot.
    Leaf,
    /// This many integers of the result's type.
    Int(u8),
    /// This many floating-point values of the result's type.
    Float(u8),
    /// Two integers of one type, giving `i1`.
    Overflow,
    /// One operand, converted to the result's type.
    Cast,
    /// This many operands, under a rule of its own.
    Fixed(u8),
    /// A list of operands.
    List,
}

const PURE: u8 = 0;
const COMMUTES: u8 = 1;
const TRAPS: u8 = 2;
const READS: u8 = 4;
const WRITES: u8 = 8;
const PINNED: u8 = 16;
const ENDS: u8 = 32;
const EFFECT: u8 = READS | WRITES;

const NONE: Flags = Flags::empty();
const WRAP: Flags = Flags::NUW.union(Flags::NSW);
const FAST: Flags = Flags::FAST;
const ADDRESS: Flags = WRAP.union(Flags::INBOUNDS);
const LOADED: Flags =
    Flags::VOLATILE.union(Flags::NON_NULL).union(Flags::NO_UNDEF).union(Flags::INVARIANT).union(Flags::BYTEWISE);
const TAIL: Flags = Flags::TAIL.union(Flags::MUST_TAIL).union(Flags::NO_TAIL);

macro_rules! opcodes {
    ($($(#[$doc:meta])* $opcode:ident $name:literal, $shape:expr, $traits:expr, $flags:expr;)*) => {
        /// What a node computes. Where nothing is said, it means what LLVM's instruction or intrinsic of that name means.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(u8)]
        #[allow(missing_docs)]
        pub enum Opcode { $($(#[$doc])* $opcode,)* }

        impl Opcode {
            /// Every opcode.
            pub const ALL: &[Opcode] = &[$(Opcode::$opcode,)*];
        }

        const COUNT: usize = Opcode::ALL.len();
        static NAMES: [&str; COUNT] = [$($name,)*];
        static SHAPES: [Shape; COUNT] = { use Shape::*; [$($shape,)*] };
        static ARITIES: [u8; COUNT] = { use Shape::*; [$($shape.arity(),)*] };
        static TRAITS: [u8; COUNT] = [$($traits,)*];
        static FLAGS: [Flags; COUNT] = [$($flags,)*];
    };
}

opcodes! {
    /// A scalar of at most 64 bits, by its bits, zero-extended: an integer, a float or a pointer.
    Const "const", Leaf, PURE, NONE;
    /// A scalar of more than 64 bits.
    WideConst "wide_const", Leaf, PURE, NONE;
    /// A vector or aggregate of zeros.
    Zero "zeroinitializer", Leaf, PURE, NONE;
    /// A vector or aggregate of constants, not all zero: see [`Function::elements`](crate::Function::elements).
    Compound "compound", Leaf, PURE, NONE;
    /// The address of a global plus an offset. A thread-local one serves only as the operand of `ThreadLocal`.
    Global "global", Leaf, PURE, NONE;
    /// Inline [`Assembly`](crate::assembly::Assembly). It serves only as the callee of a `Call`.
    Assembly "asm", Leaf, PURE, NONE;
    /// Some fixed value that is not poison.
    Undef "undef", Leaf, PURE, NONE;
    Poison "poison", Leaf, PURE, NONE;
    Param "param", Leaf, PURE, NONE;
    /// The address of a static `alloca`.
    Slot "slot", Leaf, PURE, NONE;
    /// A removed instruction.
    Removed "removed", Leaf, PINNED, NONE;
    /// A replaced value. Accessors look through it.
    Forward "forward", Leaf, PINNED, NONE;

    Add "add", Int(2), COMMUTES, WRAP;
    Sub "sub", Int(2), PURE, WRAP;
    Mul "mul", Int(2), COMMUTES, WRAP;
    UDiv "udiv", Int(2), TRAPS, Flags::EXACT;
    SDiv "sdiv", Int(2), TRAPS, Flags::EXACT;
    URem "urem", Int(2), TRAPS, NONE;
    SRem "srem", Int(2), TRAPS, NONE;
    And "and", Int(2), COMMUTES, NONE;
    Or "or", Int(2), COMMUTES, Flags::DISJOINT;
    Xor "xor", Int(2), COMMUTES, NONE;
    Shl "shl", Int(2), PURE, WRAP;
    LShr "lshr", Int(2), PURE, Flags::EXACT;
    AShr "ashr", Int(2), PURE, Flags::EXACT;
    /// The high half of the unsigned product.
    UMulHigh "umulh", Int(2), COMMUTES, NONE;
    /// The high half of the signed product.
    SMulHigh "smulh", Int(2), COMMUTES, NONE;
    UMin "umin", Int(2), COMMUTES, NONE;
    UMax "umax", Int(2), COMMUTES, NONE;
    SMin "smin", Int(2), COMMUTES, NONE;
    SMax "smax", Int(2), COMMUTES, NONE;
    UAddSat "uadd.sat", Int(2), COMMUTES, NONE;
    SAddSat "sadd.sat", Int(2), COMMUTES, NONE;
    USubSat "usub.sat", Int(2), PURE, NONE;
    SSubSat "ssub.sat", Int(2), PURE, NONE;
    Fshl "fshl", Int(3), PURE, NONE;
    Fshr "fshr", Int(3), PURE, NONE;
    /// With `NSW`, the least integer gives poison.
    Abs "abs", Int(1), PURE, Flags::NSW;
    Ctlz "ctlz", Int(1), PURE, Flags::NON_ZERO;
    Cttz "cttz", Int(1), PURE, Flags::NON_ZERO;
    Ctpop "ctpop", Int(1), PURE, NONE;
    Bswap "bswap", Int(1), PURE, NONE;
    BitReverse "bitreverse", Int(1), PURE, NONE;
    /// Like the five below, only the `i1` half of LLVM's intrinsic; the other half is the plain operation.
    UAddOverflow "uadd.with.overflow", Overflow, COMMUTES, NONE;
    SAddOverflow "sadd.with.overflow", Overflow, COMMUTES, NONE;
    USubOverflow "usub.with.overflow", Overflow, PURE, NONE;
    SSubOverflow "ssub.with.overflow", Overflow, PURE, NONE;
    UMulOverflow "umul.with.overflow", Overflow, COMMUTES, NONE;
    SMulOverflow "smul.with.overflow", Overflow, COMMUTES, NONE;
    /// Compares integers or pointers.
    ICmp "icmp", Fixed(2), PURE, Flags::SAME_SIGN;

    FAdd "fadd", Float(2), COMMUTES, FAST;
    FSub "fsub", Float(2), PURE, FAST;
    FMul "fmul", Float(2), COMMUTES, FAST;
    FDiv "fdiv", Float(2), PURE, FAST;
    FRem "frem", Float(2), PURE, FAST;
    FNeg "fneg", Float(1), PURE, FAST;
    FAbs "fabs", Float(1), PURE, FAST;
    Sqrt "sqrt", Float(1), PURE, FAST;
    CopySign "copysign", Float(2), PURE, FAST;
    MinNum "minnum", Float(2), PURE, FAST;
    MaxNum "maxnum", Float(2), PURE, FAST;
    Fma "fma", Float(3), PURE, FAST;
    FMulAdd "fmuladd", Float(3), PURE, FAST;
    /// A [`MathFunction`](crate::MathFunction) of one operand.
    UnaryMath "math", Fixed(1), PURE, FAST;
    /// A [`MathFunction`](crate::MathFunction) of two operands.
    BinaryMath "math", Fixed(2), PURE, FAST;
    FCmp "fcmp", Fixed(2), PURE, FAST;

    Trunc "trunc", Cast, PURE, WRAP;
    ZExt "zext", Cast, PURE, Flags::NON_NEGATIVE;
    SExt "sext", Cast, PURE, NONE;
    FpTrunc "fptrunc", Cast, PURE, FAST;
    FpExt "fpext", Cast, PURE, FAST;
    FpToUi "fptoui", Cast, PURE, NONE;
    FpToSi "fptosi", Cast, PURE, NONE;
    UiToFp "uitofp", Cast, PURE, Flags::NON_NEGATIVE;
    SiToFp "sitofp", Cast, PURE, NONE;
    /// Always to `i64`.
    PtrToInt "ptrtoint", Cast, PURE, NONE;
    /// Always from `i64`.
    IntToPtr "inttoptr", Cast, PURE, NONE;
    /// Between types of equal width, neither holding pointers.
    Bitcast "bitcast", Cast, PURE, NONE;

    Select "select", Fixed(3), PURE, FAST;
    Freeze "freeze", Fixed(1), PURE, NONE;
    /// One operand for each predecessor of its block, in their order.
    Phi "phi", List, PINNED, NONE;
    /// Its first operand, which is likely to equal the second.
    Expect "expect", Fixed(2), PURE, NONE;
    IsConstant "is.constant", Fixed(1), PURE, NONE;
    /// The bytes from a pointer to its object's end, or the second operand (0 or all ones) if that is not known.
    ObjectSize "objectsize", Fixed(2), PURE, NONE;
    /// Whether a pointer is a [member](crate::Membership) of the type that is its immediate. `cfi` lowers it.
    TypeTest "type.test", Fixed(1), PURE, NONE;

    /// One field of an aggregate.
    ExtractValue "extractvalue", Fixed(1), PURE, NONE;
    /// An aggregate with one field replaced.
    InsertValue "insertvalue", Fixed(2), PURE, NONE;
    /// A vector and an `i64` index.
    ExtractElement "extractelement", Fixed(2), PURE, NONE;
    /// A vector, a lane and an `i64` index.
    InsertElement "insertelement", Fixed(3), PURE, NONE;
    /// Two vectors and a constant mask of `i32`.
    Shuffle "shufflevector", Fixed(3), PURE, NONE;

    /// Like the two below, an [`Intrinsic`](crate::Intrinsic) of the target that only computes.
    UnaryIntrinsic "intrinsic", Fixed(1), PURE, NONE;
    BinaryIntrinsic "intrinsic", Fixed(2), PURE, NONE;
    TernaryIntrinsic "intrinsic", Fixed(3), PURE, NONE;
    /// One that may do anything, or has more arguments.
    OpaqueIntrinsic "intrinsic", List, EFFECT, NONE;

    /// A pointer plus a constant. `NSW` is LLVM's `nusw`.
    Offset "offset", Fixed(1), PURE, ADDRESS;
    /// A pointer plus an `i64` times a constant scale. For vectors, both operands are vectors.
    Index "index", Fixed(2), PURE, ADDRESS;
    /// A pointer and an `i64` mask.
    PtrMask "ptrmask", Fixed(2), PURE, NONE;
    /// This thread's address of a thread-local `Global`.
    ThreadLocal "threadlocal.address", Fixed(1), PURE, NONE;

    /// From an address.
    Load "load", Fixed(1), READS, LOADED;
    /// To an address, a value.
    Store "store", Fixed(2), WRITES, Flags::VOLATILE;
    /// An address and a value; gives the old value.
    AtomicRmw "atomicrmw", Fixed(2), EFFECT, Flags::VOLATILE;
    /// An address, the expected value and the new one; gives the old value. It never fails spuriously.
    CmpXchg "cmpxchg", Fixed(3), EFFECT, Flags::VOLATILE;
    Fence "fence", Fixed(0), EFFECT, Flags::SINGLE_THREAD;
    /// Destination, source and `i64` length. The two ranges are equal or disjoint.
    Memcpy "memcpy", Fixed(3), EFFECT, Flags::VOLATILE.union(Flags::INLINE);
    Memmove "memmove", Fixed(3), EFFECT, Flags::VOLATILE;
    /// Destination, `i8` and `i64` length.
    Memset "memset", Fixed(3), WRITES, Flags::VOLATILE.union(Flags::INLINE);
    /// Of a `Slot`.
    LifetimeStart "lifetime.start", Fixed(1), WRITES, NONE;
    LifetimeEnd "lifetime.end", Fixed(1), WRITES, NONE;
    Prefetch "prefetch", Fixed(1), PINNED, NONE;
    /// Allocates an `i64` number of bytes.
    DynamicAlloca "alloca", Fixed(1), EFFECT, NONE;
    StackSave "stacksave", Fixed(0), EFFECT, NONE;
    StackRestore "stackrestore", Fixed(1), EFFECT, NONE;
    /// Of the frame that is an immediate number of levels up.
    FrameAddress "frameaddress", Fixed(0), READS, NONE;
    ReturnAddress "returnaddress", Fixed(0), READS, NONE;
    /// The guard of stack protectors in the thread's own block.
    StackGuard "stackguard", Fixed(0), EFFECT, NONE;
    VaStart "va_start", Fixed(1), EFFECT, NONE;
    Assume "assume", Fixed(1), PINNED, NONE;
    /// Begins a new instance of some [`Scopes`](crate::Scopes). It needs no code.
    ScopeStart "experimental.noalias.scope.decl", Fixed(0), PINNED, NONE;
    Trap "trap", Fixed(0), EFFECT, NONE;
    DebugTrap "debugtrap", Fixed(0), EFFECT, NONE;
    /// The callee, then the arguments.
    Call "call", List, EFFECT, TAIL;
    /// Gives `{ptr, i32}`. It opens the body of a block that only unwind edges lead to. Its operands are the clauses: a
    /// constant pointer catches, a constant array of pointers filters.
    LandingPad "landingpad", List, EFFECT, Flags::CLEANUP;
    /// `llvm.eh.typeid.for`, of a constant pointer.
    TypeId "eh.typeid.for", Fixed(1), PURE, NONE;

    /// One successor.
    Jump "br", Fixed(0), ENDS, NONE;
    /// To successor 0 if the operand is true, else to successor 1.
    Branch "br", Fixed(1), ENDS, NONE;
    /// On an integer of at most 64 bits. Successor 0 is the default; the [`Case`](crate::Case)s name the others.
    Switch "switch", Fixed(1), ENDS, NONE;
    /// An address, then one label for each successor.
    IndirectBranch "indirectbr", List, ENDS, NONE;
    /// A call that continues in successor 0, where its result is defined, or unwinds to successor 1.
    Invoke "invoke", List, ENDS | EFFECT, NONE;
    /// The result, if there is one.
    Return "ret", List, ENDS, NONE;
    Resume "resume", Fixed(1), ENDS, NONE;
    Unreachable "unreachable", Fixed(0), ENDS, NONE;
}

/// The arity of an opcode whose operands are in the pool.
pub(crate) const LIST: u8 = u8::MAX;

impl Shape {
    const fn arity(self) -> u8 {
        match self {
            Shape::Leaf => 0,
            Shape::Cast => 1,
            Shape::Overflow => 2,
            Shape::Int(count) | Shape::Float(count) | Shape::Fixed(count) => count,
            Shape::List => LIST,
        }
    }
}

impl Opcode {
    /// LLVM's name for it, where it has one.
    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }

    /// Its operands and typing rule.
    #[inline]
    pub fn shape(self) -> Shape {
        SHAPES[self as usize]
    }

    #[inline]
    pub(crate) fn arity(self) -> u8 {
        ARITIES[self as usize]
    }

    /// The flags that it may carry.
    #[inline]
    pub fn allowed_flags(self) -> Flags {
        FLAGS[self as usize]
    }

    /// Whether it is a constant. Equal constants of a function are one value.
    #[inline]
    pub fn is_constant(self) -> bool {
        self <= Opcode::Poison
    }

    /// Whether it is an instruction, which belongs to a block.
    #[inline]
    pub fn is_instruction(self) -> bool {
        self > Opcode::Forward
    }

    /// Whether it marks a value that has been removed or replaced.
    #[inline]
    pub fn is_gone(self) -> bool {
        matches!(self, Opcode::Removed | Opcode::Forward)
    }

    /// Whether its two operands may be swapped.
    #[inline]
    pub fn commutes(self) -> bool {
        self.has(COMMUTES)
    }

    /// Whether its result depends only on its operands and it does nothing else, though a division may trap.
    #[inline]
    pub fn is_pure(self) -> bool {
        !self.has(EFFECT | PINNED | ENDS)
    }

    /// Whether it is pure and defined for all operands, so that it may run where it did not before.
    #[inline]
    pub fn is_speculatable(self) -> bool {
        !self.has(EFFECT | PINNED | ENDS | TRAPS)
    }

    /// Whether it may read memory.
    #[inline]
    pub fn may_read(self) -> bool {
        self.has(READS)
    }

    /// Whether it may write memory. A volatile or atomic load orders memory too: see [`Node::is_plain_access`](crate::Node::is_plain_access).
    #[inline]
    pub fn may_write(self) -> bool {
        self.has(WRITES)
    }

    /// Whether it ends a block.
    #[inline]
    pub fn is_terminator(self) -> bool {
        self >= Opcode::Jump
    }

    #[inline]
    fn has(self, traits: u8) -> bool {
        TRAITS[self as usize] & traits != 0
    }
}

/// A set of opcodes.
#[derive(Clone, Copy, Debug, Default)]
pub struct OpcodeSet([u64; 4]);

impl OpcodeSet {
    /// The set of `opcodes`.
    pub const fn of(opcodes: &[Opcode]) -> Self {
        let (mut set, mut index) = (Self([0; 4]), 0);
        while index < opcodes.len() {
            set.insert(opcodes[index]);
            index += 1;
        }
        set
    }

    #[inline]
    pub(crate) const fn insert(&mut self, opcode: Opcode) {
        self.0[opcode as usize / 64] |= 1 << (opcode as u8 % 64);
    }

    /// Whether it has `opcode`. Unlike a `match`, it takes no branch.
    #[inline]
    pub fn contains(&self, opcode: Opcode) -> bool {
        self.0[opcode as usize / 64] & 1 << (opcode as u8 % 64) != 0
    }
}
