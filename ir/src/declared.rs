//! The intrinsics that have no opcode. They are ordinary declarations, which the stage that handles them knows by name.

use crate::Attributes;

/// An intrinsic that is called like a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeclaredIntrinsic {
    /// It has `ptr` in place of `token`. The middle end splits each coroutine as it loads it, so no pass meets a call.
    Coroutine(CoroutineIntrinsic),
    /// A counter of coverage, which the middle end also lowers as it loads a body.
    Increment,
    /// `__builtin_setjmp`, for the selector.
    SetJump,
    /// `__builtin_longjmp`, for the selector.
    LongJump,
}

/// An `llvm.coro.*` intrinsic of the switched-resume lowering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum CoroutineIntrinsic {
    Align, Alloc, AwaitBool, AwaitHandle, AwaitVoid, Begin, Destroy, Done, End, Frame, Free, Id, IsInRamp, Noop, Promise,
    Resume, Save, Size, Suspend,
}

impl DeclaredIntrinsic {
    /// Each one with its name after `llvm.`.
    pub const ALL: &[(&str, Self)] = &[
        ("coro.align.i32", Self::Coroutine(CoroutineIntrinsic::Align)),
        ("coro.align.i64", Self::Coroutine(CoroutineIntrinsic::Align)),
        ("coro.alloc", Self::Coroutine(CoroutineIntrinsic::Alloc)),
        ("coro.await.suspend.bool", Self::Coroutine(CoroutineIntrinsic::AwaitBool)),
        ("coro.await.suspend.handle", Self::Coroutine(CoroutineIntrinsic::AwaitHandle)),
        ("coro.await.suspend.void", Self::Coroutine(CoroutineIntrinsic::AwaitVoid)),
        ("coro.begin", Self::Coroutine(CoroutineIntrinsic::Begin)),
        ("coro.destroy", Self::Coroutine(CoroutineIntrinsic::Destroy)),
        ("coro.done", Self::Coroutine(CoroutineIntrinsic::Done)),
        ("coro.end", Self::Coroutine(CoroutineIntrinsic::End)),
        ("coro.frame", Self::Coroutine(CoroutineIntrinsic::Frame)),
        ("coro.free", Self::Coroutine(CoroutineIntrinsic::Free)),
        ("coro.id", Self::Coroutine(CoroutineIntrinsic::Id)),
        ("coro.is_in_ramp", Self::Coroutine(CoroutineIntrinsic::IsInRamp)),
        ("coro.noop", Self::Coroutine(CoroutineIntrinsic::Noop)),
        ("coro.promise", Self::Coroutine(CoroutineIntrinsic::Promise)),
        ("coro.resume", Self::Coroutine(CoroutineIntrinsic::Resume)),
        ("coro.save", Self::Coroutine(CoroutineIntrinsic::Save)),
        ("coro.size.i32", Self::Coroutine(CoroutineIntrinsic::Size)),
        ("coro.size.i64", Self::Coroutine(CoroutineIntrinsic::Size)),
        ("coro.suspend", Self::Coroutine(CoroutineIntrinsic::Suspend)),
        ("eh.sjlj.longjmp", Self::LongJump),
        ("eh.sjlj.setjmp", Self::SetJump),
        ("instrprof.increment", Self::Increment),
        ("instrprof.increment.step", Self::Increment),
    ];

    /// The one that a global called `name` declares.
    #[inline]
    pub fn named(name: &[u8]) -> Option<Self> {
        let name = name.strip_prefix(b"llvm.")?;
        Self::ALL.iter().find(|known| known.0.as_bytes() == name).map(|known| known.1)
    }

    /// What its declaration has, whether or not the input says so.
    pub fn attributes(self) -> Attributes {
        match self {
            Self::SetJump => Attributes::RETURNS_TWICE | Attributes::NO_UNWIND,
            Self::LongJump => Attributes::NO_RETURN | Attributes::NO_UNWIND,
            Self::Coroutine(_) | Self::Increment => Attributes::empty(),
        }
    }
}
