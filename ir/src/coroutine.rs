//! The intrinsics of coroutines.
//!
//! They are ordinary declarations, with `ptr` in place of `token`. The middle end splits each coroutine as it loads it,
//! so no pass and no later stage meets a call of one.

/// An `llvm.coro.*` intrinsic of the switched-resume lowering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum CoroutineIntrinsic {
    Align, Alloc, AwaitBool, AwaitHandle, AwaitVoid, Begin, Destroy, Done, End, Frame, Free, Id, IsInRamp, Noop, Promise,
    Resume, Save, Size, Suspend,
}

impl CoroutineIntrinsic {
    /// Each one with its name after `llvm.`.
    pub const ALL: &[(&str, Self)] = &[
        ("coro.align.i32", Self::Align),
        ("coro.align.i64", Self::Align),
        ("coro.alloc", Self::Alloc),
        ("coro.await.suspend.bool", Self::AwaitBool),
        ("coro.await.suspend.handle", Self::AwaitHandle),
        ("coro.await.suspend.void", Self::AwaitVoid),
        ("coro.begin", Self::Begin),
        ("coro.destroy", Self::Destroy),
        ("coro.done", Self::Done),
        ("coro.end", Self::End),
        ("coro.frame", Self::Frame),
        ("coro.free", Self::Free),
        ("coro.id", Self::Id),
        ("coro.is_in_ramp", Self::IsInRamp),
        ("coro.noop", Self::Noop),
        ("coro.promise", Self::Promise),
        ("coro.resume", Self::Resume),
        ("coro.save", Self::Save),
        ("coro.size.i32", Self::Size),
        ("coro.size.i64", Self::Size),
        ("coro.suspend", Self::Suspend),
    ];

    /// The one that a global called `name` declares.
    #[inline]
    pub fn declared_by(name: &[u8]) -> Option<Self> {
        let name = name.strip_prefix(b"llvm.")?;
        Self::ALL.iter().find(|known| known.0.as_bytes() == name).map(|known| known.1)
    }
}
