//! Functions that go through the pipeline side by side, each pass taking one after another. They share nothing, so the
//! result is the same however they are grouped.

use hardie_ir::Function;

use crate::in_function;
use crate::unit::Unit;

pub const MOST_MEMBERS: usize = u64::BITS as usize;

pub struct Member<'a> {
    pub function: Function,
    pub unit: Unit<'a>,
}

/// Some members of a batch, by position.
#[derive(Clone, Copy, Default)]
pub struct Subset(u64);

impl Subset {
    pub fn all(batch: &[Member]) -> Self {
        Self(u64::MAX.checked_shr((MOST_MEMBERS - batch.len()) as u32).unwrap_or(0))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    /// Runs `work` on these members, and gives those for which it holds.
    pub fn filter<'a>(
        self,
        batch: &mut [Member<'a>],
        mut work: impl FnMut(&mut Function, &mut Unit<'a>) -> bool,
    ) -> Self {
        let (mut remaining, mut kept) = (self.0, 0);
        while remaining != 0 {
            let position = remaining.trailing_zeros();
            remaining &= remaining - 1;
            let Member { function, unit } = &mut batch[position as usize];
            kept |= u64::from(in_function(&unit.module.globals[unit.global], || work(function, unit))) << position;
        }
        Self(kept)
    }

    /// Runs `work` on these members.
    pub fn each<'a>(self, batch: &mut [Member<'a>], mut work: impl FnMut(&mut Function, &mut Unit<'a>)) {
        self.filter(batch, |function, unit| {
            work(function, unit);
            true
        });
    }
}

impl std::ops::BitOr for Subset {
    type Output = Self;

    fn bitor(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }
}
