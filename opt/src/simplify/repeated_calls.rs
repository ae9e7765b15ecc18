//! Gives a call that writes nothing the result of an earlier one with the same arguments.

use hardie_ir::Value;

use super::Simplifier;
use crate::analysis::alias::Place;

/// How many earlier calls are looked at.
const MAX_CANDIDATES: usize = 8;

impl Simplifier<'_> {
    pub(super) fn find_equal_call(&mut self, call: Value) -> Option<Value> {
        let places = Place::read_by(self, self.unit, call)?;
        let is_same = |&&(earlier, _): &&(Value, _)| {
            !self.is_gone(earlier)
                && self.stored(earlier).signature() == self.stored(call).signature()
                && self.operands(earlier).eq(self.operands(call))
        };
        let found = self.available.calls.iter().rev().take(MAX_CANDIDATES).find(is_same).copied();
        let found = found.filter(|&(_, point)| places.iter().all(|place| self.is_unchanged(place, point, self.here())));
        if found.is_none() {
            let point = self.here();
            self.available.calls.push((call, point));
        }
        found.map(|(earlier, _)| earlier)
    }
}
