//! Dense typed indices, and vectors indexed by them.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Index, IndexMut};

/// A typed index into a dense table.
pub trait Id: Copy {
    /// The id at position `index`.
    fn new(index: usize) -> Self;
    /// Its position.
    fn index(self) -> usize;
}

/// Declares a `u32` newtype that implements [`Id`] and prints as its prefix and number.
#[macro_export]
macro_rules! define_id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl $name {
            /// Stands for "none" in tables where an `Option` would double the size.
            pub const NONE: Self = Self(u32::MAX);

            /// `None` for [`Self::NONE`].
            #[inline]
            pub fn some(self) -> Option<Self> {
                (self != Self::NONE).then_some(self)
            }
        }

        impl $crate::Id for $name {
            #[inline]
            fn new(index: usize) -> Self {
                Self(index as u32)
            }

            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                if *self == Self::NONE { out.write_str("none") } else { write!(out, concat!($prefix, "{}"), self.0) }
            }
        }
    };
}

/// A vector indexed by `K`. Everything but indexing is the inner `Vec`'s.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdVec<K, T>(Vec<T>, PhantomData<fn(K)>);

impl<K: Id, T> IdVec<K, T> {
    /// `len` copies of `value`.
    pub fn filled(len: usize, value: T) -> Self
    where
        T: Clone,
    {
        vec![value; len].into()
    }

    /// Becomes `len` copies of `value`, keeping the allocation.
    pub fn reset(&mut self, len: usize, value: T)
    where
        T: Clone,
    {
        self.0.clear();
        self.0.resize(len, value);
    }

    /// Appends `value` and returns its id.
    #[inline]
    pub fn add(&mut self, value: T) -> K {
        let id = K::new(self.0.len());
        self.0.push(value);
        id
    }

    /// All ids, in order. The iterator does not borrow the vector.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = K> + ExactSizeIterator + Clone + use<K, T> {
        (0..self.0.len()).map(K::new)
    }

    /// Each id with its element.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (K, &T)> + ExactSizeIterator {
        self.ids().zip(&self.0)
    }
}

impl<K, T> Default for IdVec<K, T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<K, T> From<Vec<T>> for IdVec<K, T> {
    fn from(elements: Vec<T>) -> Self {
        Self(elements, PhantomData)
    }
}

impl<K, T> FromIterator<T> for IdVec<K, T> {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Vec::from_iter(elements).into()
    }
}

impl<K, T> IntoIterator for IdVec<K, T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<K, T> Deref for IdVec<K, T> {
    type Target = Vec<T>;

    #[inline]
    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<K, T> DerefMut for IdVec<K, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<K: Id, T> Index<K> for IdVec<K, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: K) -> &T {
        self.0.get(id.index()).unwrap_or_else(|| out_of_range())
    }
}

impl<K: Id, T> IndexMut<K> for IdVec<K, T> {
    #[inline]
    fn index_mut(&mut self, id: K) -> &mut T {
        self.0.get_mut(id.index()).unwrap_or_else(|| out_of_range())
    }
}

/// It takes no place and no numbers, so all the checks in a function share one call and hold no registers for it.
#[cold]
#[inline(never)]
fn out_of_range() -> ! {
    panic!("an id is past the end of its table")
}
