//! The table of x86-64 instruction forms. The `row` module explains the notation.
//!
//! The encoder, the printer and the register allocator's operands all come from here.

use hardie_ir::{Features, x86};

use crate::{FlagUse, Row};

macro_rules! table {
    ($($(#[$doc:meta])* $op:ident $mnemonic:literal $widths:literal $operands:literal $encoding:literal $flags:ident $($feature:ident)?;)*) => {
        /// An instruction form: a row of the table.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[allow(missing_docs)]
        #[repr(u16)]
        pub enum Op { $($(#[$doc])* $op,)* }

        impl Op {
            /// Every row.
            pub const ALL: &[Op] = &[$(Op::$op,)*];
        }

        static ROWS: [Row; Op::ALL.len()] = [$(
            Row::parse([$mnemonic, $widths, $operands, $encoding], FlagUse::$flags, Features(0 $(| x86::$feature.0)?)),
        )*];
    };
}

impl Op {
    /// What the table says of it.
    #[inline]
    pub fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// Whether it ends a block.
    #[inline]
    pub fn is_terminator(self) -> bool {
        self >= Op::Jump
    }

    /// Whether its immediate is the index of a [`Site`](crate::Site).
    #[inline]
    pub fn has_site(self) -> bool {
        matches!(self, Op::Entry | Op::Call | Op::TlsAddress | Op::TlsModule | Op::Invoke | Op::TailCall | Op::Return)
    }
}

table! {
    // Moves.
    Mov             "mov*"         "bwlq" "=r rm"            "8B /r"               Keeps;
    Store           "mov*"         "bwlq" "=m r"             "89 /r"               Keeps;
    StoreImm        "mov*"         "bwlq" "=m"               "C7 /0 iz"            Keeps;
    /// At `Quad` width, for an immediate that needs all 64 bits.
    MovImm          "mov*"         "lq"   "=ro"              "B8 iv"               Keeps;
    MovSignedImm    "mov*"         "q"    "=rr"              "C7 /0 iz"            Keeps;
    MovZxByte       "movzb*"       "lq"   "=r rm.1"          "0F B6 /r"            Keeps;
    MovZxWord       "movzw*"       "lq"   "=r rm.2"          "0F B7 /r"            Keeps;
    MovSxByte       "movsb*"       "lq"   "=r rm.1"          "0F BE /r"            Keeps;
    MovSxWord       "movsw*"       "lq"   "=r rm.2"          "0F BF /r"            Keeps;
    MovSxLong       "movsl*"       "q"    "=r rm.4"          "63 /r"               Keeps;
    Lea             "lea*"         "lq"   "=r @m"            "8D /r"               Keeps;
    Cmov            "cmov"         "lq"   "=r ^ rm"          "0F 40 +cc /r"        Reads;
    Set             "set"          ""     "=rr.1"            "0F 90 +cc /0"        Reads;
    Push            "pushq"        ""     "ro.8"             "50"                  Keeps;
    Pop             "popq"         ""     "=ro.8"            "58"                  Keeps;

    // Integer arithmetic.
    Add             "add*"         "bwlq" "=r ^ rm"          "03 /r"               Writes;
    AddImm          "add*"         "bwlq" "=rr ^"            "81 /0 is"            Writes;
    AddMemory       "add*"         "bwlq" "+m r"             "01 /r"               Writes;
    AddMemoryImm    "add*"         "bwlq" "+m"               "81 /0 is"            Writes;
    Or              "or*"          "bwlq" "=r ^ rm"          "0B /r"               Writes;
    OrImm           "or*"          "bwlq" "=rr ^"            "81 /1 is"            Writes;
    OrMemory        "or*"          "bwlq" "+m r"             "09 /r"               Writes;
    OrMemoryImm     "or*"          "bwlq" "+m"               "81 /1 is"            Writes;
    Adc             "adc*"         "bwlq" "=r ^ rm"          "13 /r"               Updates;
    AdcImm          "adc*"         "bwlq" "=rr ^"            "81 /2 is"            Updates;
    Sbb             "sbb*"         "bwlq" "=r ^ rm"          "1B /r"               Updates;
    SbbImm          "sbb*"         "bwlq" "=rr ^"            "81 /3 is"            Updates;
    And             "and*"         "bwlq" "=r ^ rm"          "23 /r"               Writes;
    AndImm          "and*"         "bwlq" "=rr ^"            "81 /4 is"            Writes;
    AndMemory       "and*"         "bwlq" "+m r"             "21 /r"               Writes;
    AndMemoryImm    "and*"         "bwlq" "+m"               "81 /4 is"            Writes;
    Sub             "sub*"         "bwlq" "=r ^ rm"          "2B /r"               Writes;
    SubImm          "sub*"         "bwlq" "=rr ^"            "81 /5 is"            Writes;
    SubMemory       "sub*"         "bwlq" "+m r"             "29 /r"               Writes;
    SubMemoryImm    "sub*"         "bwlq" "+m"               "81 /5 is"            Writes;
    Xor             "xor*"         "bwlq" "=r ^ rm"          "33 /r"               Writes;
    XorImm          "xor*"         "bwlq" "=rr ^"            "81 /6 is"            Writes;
    XorMemory       "xor*"         "bwlq" "+m r"             "31 /r"               Writes;
    XorMemoryImm    "xor*"         "bwlq" "+m"               "81 /6 is"            Writes;
    Cmp             "cmp*"         "bwlq" "r rm"             "3B /r"               Writes;
    CmpMemory       "cmp*"         "bwlq" "rm r"             "39 /r"               Writes;
    CmpImm          "cmp*"         "bwlq" "rm"               "81 /7 is"            Writes;
    Test            "test*"        "bwlq" "rm r"             "85 /r"               Writes;
    TestImm         "test*"        "bwlq" "rm"               "F7 /0 iz"            Writes;
    Bt              "bt*"          "lq"   "rr r"             "0F A3 /r"            Writes;
    BtImm           "bt*"          "lq"   "rr"               "0F BA /4 ib"         Writes;
    Not             "not*"         "bwlq" "=rr ^"            "F7 /2"               Keeps;
    Neg             "neg*"         "bwlq" "=rr ^"            "F7 /3"               Writes;
    Imul            "imul*"        "wlq"  "=r ^ rm"          "0F AF /r"            Writes;
    ImulImm         "imul*"        "wlq"  "=r rm"            "69 /r is"            Writes;
    MulWide         "mul*"         "lq"   "=ax =dx ax rm"    "F7 /4"               Writes;
    ImulWide        "imul*"        "lq"   "=ax =dx ax rm"    "F7 /5"               Writes;
    Div             "div*"         "lq"   "=ax =dx ax dx rm" "F7 /6"               Writes;
    Idiv            "idiv*"        "lq"   "=ax =dx ax dx rm" "F7 /7"               Writes;
    Cdq             "cltd"         ""     "=dx.4 ax.4"       "99"                  Keeps;
    Cqo             "cqto"         ""     "=dx.8 ax.8"       "w 99"                Keeps;

    // Shifts and bits.
    Rol             "rol*"         "bwlq" "=rr ^ cl.1"       "D3 /0"               Writes;
    RolImm          "rol*"         "bwlq" "=rr ^"            "C1 /0 ib"            Writes;
    Ror             "ror*"         "bwlq" "=rr ^ cl.1"       "D3 /1"               Writes;
    RorImm          "ror*"         "bwlq" "=rr ^"            "C1 /1 ib"            Writes;
    Shl             "shl*"         "bwlq" "=rr ^ cl.1"       "D3 /4"               Writes;
    ShlImm          "shl*"         "bwlq" "=rr ^"            "C1 /4 ib"            Writes;
    Shr             "shr*"         "bwlq" "=rr ^ cl.1"       "D3 /5"               Writes;
    ShrImm          "shr*"         "bwlq" "=rr ^"            "C1 /5 ib"            Writes;
    Sar             "sar*"         "bwlq" "=rr ^ cl.1"       "D3 /7"               Writes;
    SarImm          "sar*"         "bwlq" "=rr ^"            "C1 /7 ib"            Writes;
    Shld            "shld*"        "lq"   "=rr ^ r cl.1"     "0F A5 /r"            Writes;
    ShldImm         "shld*"        "lq"   "=rr ^ r"          "0F A4 /r ib"         Writes;
    Shrd            "shrd*"        "lq"   "=rr ^ r cl.1"     "0F AD /r"            Writes;
    ShrdImm         "shrd*"        "lq"   "=rr ^ r"          "0F AC /r ib"         Writes;
    Shlx            "shlx*"        "lq"   "=r rm rv"         "vex 66 0F38 F7 /r"   Keeps BMI2;
    Shrx            "shrx*"        "lq"   "=r rm rv"         "vex F2 0F38 F7 /r"   Keeps BMI2;
    Sarx            "sarx*"        "lq"   "=r rm rv"         "vex F3 0F38 F7 /r"   Keeps BMI2;
    Andn            "andn*"        "lq"   "=r rv rm"         "vex 0F38 F2 /r"      Writes BMI;
    Bswap           "bswap*"       "lq"   "=ro ^"            "0F C8"               Keeps;
    Bsf             "bsf*"         "lq"   "=r rm"            "0F BC /r"            Writes;
    Bsr             "bsr*"         "lq"   "=r rm"            "0F BD /r"            Writes;
    /// A CPU without BMI runs it as `bsf`, which agrees for all inputs but 0.
    Tzcnt           "tzcnt*"       "lq"   "=r rm"            "F3 0F BC /r"         Writes BMI;
    Lzcnt           "lzcnt*"       "lq"   "=r rm"            "F3 0F BD /r"         Writes LZCNT;
    Popcnt          "popcnt*"      "lq"   "=r rm"            "F3 0F B8 /r"         Writes POPCNT;

    // Atomics and the rest of memory.
    Xchg            "xchg*"        "bwlq" "+m =r ^"          "87 /r"               Keeps;
    LockXadd        "xadd*"        "bwlq" "+m =r ^"          "lock 0F C1 /r"       Writes;
    LockCmpxchg     "cmpxchg*"     "bwlq" "=ax ax +m r"      "lock 0F B1 /r"       Writes;
    LockAdd         "add*"         "bwlq" "+m r"             "lock 01 /r"          Writes;
    LockOr          "or*"          "bwlq" "+m r"             "lock 09 /r"          Writes;
    LockAnd         "and*"         "bwlq" "+m r"             "lock 21 /r"          Writes;
    LockSub         "sub*"         "bwlq" "+m r"             "lock 29 /r"          Writes;
    LockXor         "xor*"         "bwlq" "+m r"             "lock 31 /r"          Writes;
    Mfence          "mfence"       ""     ""                 "0F AE F0"            Keeps;
    RepMovsb        "rep movsb"    ""     "=di.8 =si.8 =cx.8 di.8 si.8 cx.8" "F3 A4" Keeps;
    RepStosb        "rep stosb"    ""     "=di.8 =cx.8 di.8 ax.1 cx.8" "F3 AA" Keeps;
    PrefetchNta     "prefetchnta"  ""     "@m.1"             "0F 18 /0"            Keeps;
    PrefetchT0      "prefetcht0"   ""     "@m.1"             "0F 18 /1"            Keeps;
    PrefetchT1      "prefetcht1"   ""     "@m.1"             "0F 18 /2"            Keeps;
    PrefetchT2      "prefetcht2"   ""     "@m.1"             "0F 18 /3"            Keeps;
    Ud2             "ud2"          ""     ""                 "0F 0B"               Keeps;
    Int3            "int3"         ""     ""                 "CC"                  Keeps;

    // Vector registers.
    Movaps          "movaps"       ""     "=x xm"            "0F 28 /r"            Keeps;
    LoadVector      "movups"       ""     "=x m.16"          "0F 10 /r"            Keeps;
    StoreVector     "movups"       ""     "=m.16 x"          "0F 11 /r"            Keeps;
    MovdToVector    "movd"         ""     "=x rm.4"          "66 0F 6E /r"         Keeps;
    MovqToVector    "movq"         ""     "=x rr.8"          "66 w 0F 6E /r"       Keeps;
    MovdFromVector  "movd"         ""     "=rr.4 x"          "66 0F 7E /r"         Keeps;
    MovqFromVector  "movq"         ""     "=rr.8 x"          "66 w 0F 7E /r"       Keeps;
    MergeSd         "movsd"        ""     "=x ^ xr"          "F2 0F 10 /r"         Keeps;
    Punpcklqdq      "punpcklqdq"   ""     "=x ^ xm"          "66 0F 6C /r"         Keeps;
    Pshufd          "pshufd"       ""     "=x xm"            "66 0F 70 /r ib"      Keeps;
    Andps           "andps"        ""     "=x ^ xm"          "0F 54 /r"            Keeps;
    Andnps          "andnps"       ""     "=x ^ xm"          "0F 55 /r"            Keeps;
    Orps            "orps"         ""     "=x ^ xm"          "0F 56 /r"            Keeps;
    Xorps           "xorps"        ""     "=x ^ xm"          "0F 57 /r"            Keeps;

    // Single precision.
    LoadSs          "movss"        ""     "=x m.4"           "F3 0F 10 /r"         Keeps;
    StoreSs         "movss"        ""     "=m.4 x"           "F3 0F 11 /r"         Keeps;
    AddSs           "addss"        ""     "=x ^ xm.4"        "F3 0F 58 /r"         Keeps;
    MulSs           "mulss"        ""     "=x ^ xm.4"        "F3 0F 59 /r"         Keeps;
    SubSs           "subss"        ""     "=x ^ xm.4"        "F3 0F 5C /r"         Keeps;
    MinSs           "minss"        ""     "=x ^ xm.4"        "F3 0F 5D /r"         Keeps;
    DivSs           "divss"        ""     "=x ^ xm.4"        "F3 0F 5E /r"         Keeps;
    MaxSs           "maxss"        ""     "=x ^ xm.4"        "F3 0F 5F /r"         Keeps;
    SqrtSs          "sqrtss"       ""     "=x ^ xm.4"        "F3 0F 51 /r"         Keeps;
    CmpSs           "cmpss"        ""     "=x ^ xm.4"        "F3 0F C2 /r ib"      Keeps;
    UcomiSs         "ucomiss"      ""     "x xm.4"           "0F 2E /r"            Writes;
    IntToSs         "cvtsi2ss*"    "lq"   "=x ^ rm"          "F3 0F 2A /r"         Keeps;
    SsToInt         "cvttss2si"    "lq"   "=r xm.4"          "F3 0F 2C /r"         Keeps;
    SsToSd          "cvtss2sd"     ""     "=x ^ xm.4"        "F3 0F 5A /r"         Keeps;
    RoundSs         "roundss"      ""     "=x ^ xm.4"        "66 0F3A 0A /r ib"    Keeps SSE41;
    FmaddSs         "vfmadd231ss"  ""     "=x ^ xv xm.4"     "vex 66 0F38 B9 /r"   Keeps FMA;

    // Double precision.
    LoadSd          "movsd"        ""     "=x m.8"           "F2 0F 10 /r"         Keeps;
    StoreSd         "movsd"        ""     "=m.8 x"           "F2 0F 11 /r"         Keeps;
    AddSd           "addsd"        ""     "=x ^ xm.8"        "F2 0F 58 /r"         Keeps;
    MulSd           "mulsd"        ""     "=x ^ xm.8"        "F2 0F 59 /r"         Keeps;
    SubSd           "subsd"        ""     "=x ^ xm.8"        "F2 0F 5C /r"         Keeps;
    MinSd           "minsd"        ""     "=x ^ xm.8"        "F2 0F 5D /r"         Keeps;
    DivSd           "divsd"        ""     "=x ^ xm.8"        "F2 0F 5E /r"         Keeps;
    MaxSd           "maxsd"        ""     "=x ^ xm.8"        "F2 0F 5F /r"         Keeps;
    SqrtSd          "sqrtsd"       ""     "=x ^ xm.8"        "F2 0F 51 /r"         Keeps;
    CmpSd           "cmpsd"        ""     "=x ^ xm.8"        "F2 0F C2 /r ib"      Keeps;
    UcomiSd         "ucomisd"      ""     "x xm.8"           "66 0F 2E /r"         Writes;
    IntToSd         "cvtsi2sd*"    "lq"   "=x ^ rm"          "F2 0F 2A /r"         Keeps;
    SdToInt         "cvttsd2si"    "lq"   "=r xm.8"          "F2 0F 2C /r"         Keeps;
    SdToSs          "cvtsd2ss"     ""     "=x ^ xm.8"        "F2 0F 5A /r"         Keeps;
    RoundSd         "roundsd"      ""     "=x ^ xm.8"        "66 0F3A 0B /r ib"    Keeps SSE41;
    FmaddSd         "vfmadd231sd"  ""     "=x ^ xv xm.8"     "vex 66 w 0F38 B9 /r" Keeps FMA;

    // The x87 stack, which the register allocator does not see.
    Fld32           "flds"         ""     "m.4"              "D9 /0"               Keeps;
    Fld64           "fldl"         ""     "m.8"              "DD /0"               Keeps;
    Fld80           "fldt"         ""     "m.10"             "DB /5"               Keeps;
    Fild64          "fildll"       ""     "m.8"              "DF /5"               Keeps;
    Fstp32          "fstps"        ""     "=m.4"             "D9 /3"               Keeps;
    Fstp64          "fstpl"        ""     "=m.8"             "DD /3"               Keeps;
    Fstp80          "fstpt"        ""     "=m.10"            "DB /7"               Keeps;
    Fistp64         "fistpll"      ""     "=m.8"             "DF /7"               Keeps;
    Fnstcw          "fnstcw"       ""     "=m.2"             "D9 /7"               Keeps;
    Fldcw           "fldcw"        ""     "m.2"              "D9 /5"               Keeps;
    Faddp           "faddp"        ""     ""                 "DE C1"               Keeps;
    Fmulp           "fmulp"        ""     ""                 "DE C9"               Keeps;
    /// The second of the stack minus the top. AT&T syntax swaps the names of this and its reverse, as for division.
    Fsubp           "fsubrp"       ""     ""                 "DE E9"               Keeps;
    Fdivp           "fdivrp"       ""     ""                 "DE F9"               Keeps;
    Fchs            "fchs"         ""     ""                 "D9 E0"               Keeps;
    Fabs            "fabs"         ""     ""                 "D9 E1"               Keeps;
    Fsqrt           "fsqrt"        ""     ""                 "D9 FA"               Keeps;
    Fpop            "fstp %st(0)"  ""     ""                 "DD D8"               Keeps;
    Fucomip         "fucomip %st(1), %st" ""     ""                 "DF E9"               Writes;

    // Pseudo-instructions that are gone after register allocation.
    /// Defines the arguments, by its site.
    Entry           "entry"        ""     ""                 ""                    Keeps;
    /// Defines a register with any value.
    UndefinedInt    "undefined"    ""     "=r.8"             ""                    Keeps;
    UndefinedVector "undefined"    ""     "=x"               ""                    Keeps;
    /// Moves `rsp` down past its operand, touching each page on the way.
    ProbeDown       "probe"        ""     "r.8"              ""                    Writes;

    // Pseudo-instructions that the emitter expands.
    /// `xorps` of a register with itself.
    ZeroVector      "zero"         ""     "=x"               ""                    Keeps;
    /// Calls the global of its address, or its operand if that is not [`Reg::NONE`](crate::Reg::NONE). Has a site.
    Call            "call"         ""     "rm.8"             ""                    Writes;
    /// The general-dynamic sequence for the thread-local of its address, which leaves that address in `rax`. Has a site.
    TlsAddress      "tlsgd"        ""     ""                 ""                    Writes;
    /// The local-dynamic sequence, which leaves the address of the module's thread-local block in `rax`. Has a site.
    TlsModule       "tlsld"        ""     ""                 ""                    Writes;
    /// The start of a loop within a block.
    Mark            "mark"         ""     ""                 ""                    Keeps;
    /// Goes back to the last `Mark` on its condition.
    BranchToMark    "repeat"       ""     ""                 ""                    Reads;
    /// From here on, the canonical frame address is the operand plus the immediate.
    CfiFrame        ".cfi_def_cfa" ""     "r.8"              ""                    Keeps;
    /// From here on, the operand is saved at the immediate offset from the canonical frame address.
    CfiSaved        ".cfi_offset"  ""     "r.8"              ""                    Keeps;
    CfiRemember     ".cfi_remember_state" ""     ""                 ""                    Keeps;

    // Terminators, all pseudo-instructions.
    Jump            "jmp"          ""     ""                 ""                    Keeps;
    /// To successor 0 on its condition, else to successor 1.
    Branch          "j"            ""     ""                 ""                    Reads;
    /// To the address in its operand: an entry of one of the jump tables, or a label.
    JumpIndirect    "jmp"          ""     "rm.8"             ""                    Keeps;
    /// A `Call` that goes on in successor 0 and unwinds to successor 1.
    Invoke          "call"         ""     "rm.8"             ""                    Writes;
    /// Like `Call`, but a jump. It and `Return` end the scope of a `CfiRemember` in their block.
    TailCall        "jmp"          ""     "rm.8"             ""                    Writes;
    /// Has a site.
    Return          "ret"          ""     ""                 ""                    Keeps;
    /// Never reached; takes no bytes.
    Unreachable     "unreachable"  ""     ""                 ""                    Keeps;
}
