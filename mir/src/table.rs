//! The table of x86-64 instruction forms, whose rows are in `table/`. The `row` module explains the notation.
//!
//! The encoder, the printer and the register allocator's operands all come from here.

use hardie_ir::{Features, x86};

use crate::{FlagUse, Row};

macro_rules! table {
    ($($(#[$doc:meta])* $op:ident $mnemonic:literal $widths:literal $operands:literal $encoding:literal $flags:ident $($feature:ident)*;)*) => {
        /// An instruction form: a row of the table.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[allow(missing_docs)]
        #[repr(u16)]
        pub enum Op { $($(#[$doc])* $op,)* }

        impl Op {
            /// Every row.
            pub const ALL: &[Op] = &[$(Op::$op,)*];
        }

        #[allow(long_running_const_eval)]
        static ROWS: [Row; Op::ALL.len()] = [$(
            Row::parse([$mnemonic, $widths, $operands, $encoding], FlagUse::$flags, Features(0 $(| x86::$feature.0)*)),
        )*];
    };
}

macro_rules! forms {
    ([$($legacy:ident $vex:ident)*] [$($narrow:ident $ymm:ident)*]) => {
        impl Op {
            /// Its VEX.128 form, or itself if it has no other. The operands stay the same in number and order.
            #[inline]
            pub fn vex(self) -> Op {
                match self { $(Op::$legacy => Op::$vex,)* _ => self }
            }

            /// The VEX.256 form of a row as it is written in the table.
            pub fn ymm(self) -> Option<Op> {
                match self { $(Op::$narrow => Some(Op::$ymm),)* _ => None }
            }
        }
    };
}

impl Op {
    /// The instruction that a pseudo-instruction for a vector constant applies to one register throughout.
    #[inline]
    pub fn idiom(self) -> Option<Op> {
        match self {
            Op::ZeroVector => Some(Op::Xorps),
            Op::ZeroVectorVex => Some(Op::XorpsVex),
            Op::OnesVector => Some(Op::Pcmpeqd),
            Op::OnesVectorVex => Some(Op::PcmpeqdVex),
            Op::OnesVectorYmm => Some(Op::PcmpeqdYmm),
            _ => None,
        }
    }

    /// What the table says of it.
    #[inline]
    pub const fn row(self) -> &'static Row {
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
        matches!(
            self,
            Op::Entry
                | Op::Vzeroupper
                | Op::Vzeroall
                | Op::Assembly
                | Op::CompareExchange16
                | Op::SetJump
                | Op::LongJump
                | Op::Call
                | Op::TlsAddress
                | Op::TlsModule
                | Op::Invoke
                | Op::TailCall
                | Op::Return
        )
    }
}

include!(concat!(env!("OUT_DIR"), "/table.rs"));
