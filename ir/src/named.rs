//! Enums whose variants have names in LLVM's text.

macro_rules! named_enum {
    ($(#[$doc:meta])* $enum:ident { $($variant:ident $name:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(u8)]
        #[allow(missing_docs)]
        pub enum $enum { $($variant),* }

        impl $enum {
            /// Every variant, in the order of their numbers.
            pub const ALL: &[$enum] = &[$($enum::$variant),*];

            /// LLVM's name for it.
            pub fn name(self) -> &'static str {
                match self { $($enum::$variant => $name),* }
            }

            /// The variant that LLVM calls `name`.
            #[inline]
            pub fn from_name(name: &[u8]) -> Option<Self> {
                // A `match` on constants becomes a tree of byte compares.
                $(#[allow(non_upper_case_globals)] const $variant: &[u8] = $name.as_bytes();)*
                #[allow(non_upper_case_globals)]
                match name { $($variant => Some($enum::$variant),)* _ => None }
            }
        }
    };
}

pub(crate) use named_enum;
