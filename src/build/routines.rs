//! The functions of C that the compiler knows by name.
//!
//! Some instructions become calls of the C library. A language may well have a `floor` of its own, which such a call
//! would then reach.

use std::collections::BTreeMap;

use hardie_ir::Error;

use super::body::Body;
use super::{Call, Checked, Signature, Type, require};

/// As in C, their callers need not say that they return twice.
pub(super) const RETURNING_TWICE: [&str; 6] = ["setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp", "vfork", "getcontext"];

/// The math functions that a module's instructions may become, each with the first call that needs it.
#[derive(Default)]
pub(super) struct Routines(BTreeMap<String, (Signature, Call)>);

impl Routines {
    /// `is_other` says whether the module has a symbol of this name that is not a function of this signature.
    pub fn check(&self, is_other: impl Fn(&str, &Signature) -> bool) -> Result<(), Error> {
        match self.0.iter().find(|(name, (signature, _))| is_other(name, signature)) {
            Some((name, (signature, call))) => {
                Err(call.blame(&format!("it may call C's `{name}`, but the module's `{name}` is not `{signature}`")))
            }
            None => Ok(()),
        }
    }
}

/// Any code may come to call these three.
pub(super) fn check_definition(name: &[u8], signature: &Signature) -> Checked<()> {
    let is_like_c = matches!(*signature.params(), [first, _, length] if first == Type::PTR && length.is_int());
    require!(
        is_like_c || !matches!(name, b"memcpy" | b"memmove" | b"memset"),
        "compiled code calls C's `{}`, so it cannot be defined as `{signature}`",
        name.escape_ascii()
    );
    Ok(())
}

impl Body {
    /// Notes that the present instruction may call `stem`, in its form for these `params`, lane by lane.
    pub fn need_routine(&self, stem: &str, params: &[Type], result: Type) {
        let suffixes = [(Type::F32, "f"), (Type::F64, ""), (Type::F80, "l"), (Type::F128, "f128")];
        let Some((_, suffix)) = suffixes.into_iter().find(|known| known.0 == params[0].lane()) else { return };
        let lanes = || params.iter().map(|ty| ty.lane()).collect::<Vec<_>>();
        let need = || (Signature::new(&lanes(), result.lane()), self.latest_call());
        self.module.write().routines.0.entry(format!("{stem}{suffix}")).or_insert_with(need);
    }
}
