//! The table of x86-64 instruction forms, whose rows are in `table/`. The `row` module explains the notation.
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

include!(concat!(env!("OUT_DIR"), "/table.rs"));
