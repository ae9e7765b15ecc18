//! Calls from Rust into compiled code, with checked signatures.

use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::Loaded;
use crate::{Signature, Type};

/// A Rust type that is laid out and passed like a [`Type`].
///
/// # Safety
///
/// The two must agree. For a struct, that takes `#[repr(C)]` and a [`Type::structure`] of the same fields.
pub unsafe trait Native: Copy {
    /// That type.
    fn ty() -> Type;
}

macro_rules! natives {
    ($($rust:ty => $ty:ident),*) => {$(
        // SAFETY: Rust gives its primitive types C's layout.
        unsafe impl Native for $rust {
            fn ty() -> Type {
                Type::$ty
            }
        }
    )*};
}

natives! {
    () => VOID, bool => BOOL, f32 => F32, f64 => F64,
    i8 => I8, i16 => I16, i32 => I32, i64 => I64, isize => I64, i128 => I128,
    u8 => U8, u16 => U16, u32 => U32, u64 => U64, usize => U64, u128 => U128
}

// SAFETY: a pointer to a sized type is an address.
unsafe impl<T> Native for *const T {
    fn ty() -> Type {
        Type::PTR
    }
}

// SAFETY: a pointer to a sized type is an address.
unsafe impl<T> Native for *mut T {
    fn ty() -> Type {
        Type::PTR
    }
}

/// `fn(A, B, ...) -> R`, for up to twelve parameters that are all [`Native`].
pub trait FunctionType {
    /// The same signature, for declaring a function.
    fn signature() -> Signature;
}

/// A compiled function of type `F`. It keeps its code in memory, even after its [`Jit`](super::Jit) is gone.
pub struct Callable<F> {
    address: usize,
    module: Arc<Loaded>,
    ty: PhantomData<F>,
}

impl<F> Clone for Callable<F> {
    fn clone(&self) -> Self {
        Self::new(self.address, self.module.clone())
    }
}

impl<F: FunctionType> fmt::Debug for Callable<F> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} at {:#x}", F::signature(), self.address)
    }
}

impl<F> Callable<F> {
    pub(super) fn new(address: usize, module: Arc<Loaded>) -> Self {
        Self { address, module, ty: PhantomData }
    }

    /// Its address, which is valid as long as it lives.
    pub fn address(&self) -> *const c_void {
        self.address as *const c_void
    }
}

macro_rules! function_types {
    ($($argument:ident $ty:ident)*) => {
        impl<$($ty: Native,)* R: Native> FunctionType for fn($($ty),*) -> R {
            fn signature() -> Signature {
                Signature::new(&[$($ty::ty()),*], R::ty())
            }
        }

        impl<$($ty: Native,)* R: Native> Callable<fn($($ty),*) -> R> {
            /// Calls it. A panic or an exception of a function that it calls unwinds through it.
            ///
            /// # Safety
            ///
            /// Its code must be sound for these arguments.
            #[allow(clippy::too_many_arguments, reason = "they are the function's own")]
            pub unsafe fn call(&self, $($argument: $ty),*) -> R {
                // SAFETY: the signature was checked, the code is mapped, and the caller vouches for it.
                unsafe { std::mem::transmute::<usize, extern "C-unwind" fn($($ty),*) -> R>(self.address)($($argument),*) }
            }
        }

        function_types!(@shorter $($argument $ty)*);
    };
    (@shorter) => {};
    (@shorter $first:ident $first_ty:ident $($rest:ident)*) => {
        function_types!($($rest)*);
    };
}

function_types!(a A b B c C d D e E f F g G h H i I j J k K l L);
