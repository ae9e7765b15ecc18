//! A table for things that the text numbers: dense in practice, though any number is allowed.

use hashbrown::HashMap;

/// Maps numbers to values other than `u32::MAX`.
#[derive(Default)]
pub struct Numbered {
    dense: Vec<u32>,
    sparse: HashMap<u32, u32>,
}

impl Numbered {
    /// The table of `entries`, or the value of the first entry whose number is taken.
    pub fn new(entries: impl ExactSizeIterator<Item = (u32, u32)>) -> Result<Self, u32> {
        let mut table = Self { dense: vec![u32::MAX; entries.len()], sparse: HashMap::new() };
        for (number, value) in entries {
            let slot = match table.dense.get_mut(number as usize) {
                Some(slot) => slot,
                None => table.sparse.entry(number).or_insert(u32::MAX),
            };
            if std::mem::replace(slot, value) != u32::MAX {
                return Err(value);
            }
        }
        Ok(table)
    }

    #[inline]
    pub fn get(&self, number: u32) -> Option<u32> {
        self.dense.get(number as usize).or_else(|| self.sparse.get(&number)).copied().filter(|&value| value != u32::MAX)
    }
}
