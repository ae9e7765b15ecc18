//! Follows one function through the stages, and gives each of its values one name for as long as it lives.

use std::sync::Mutex;

use hardie_ir::{Block, Function, Global, IdVec, Module, Value, print};

use crate::driver::lock;

/// The function after one stage.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// The stage's name.
    pub stage: &'static str,
    /// The function in LLVM's syntax.
    pub text: String,
    /// For each `%vN` of the text, the lasting name of its value. A step towards a value has none.
    pub names: Vec<Option<u32>>,
}

/// Collects the [`Snapshot`]s of one function. Put it in [`Options::watch`](crate::Options::watch).
#[derive(Debug)]
pub struct Watch {
    function: Vec<u8>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    snapshots: Vec<Snapshot>,
    names: IdVec<Value, Option<u32>>,
    next_name: u32,
}

/// The values that compaction keeps, in an order that it keeps too.
fn kept_values(function: &Function, order: &[Block]) -> Vec<Value> {
    let slots = function.slots().filter(|&slot| function.use_count(slot) > 0);
    let instructions = order.iter().flat_map(|&block| function.instructions(block));
    function.params().iter().copied().chain(slots).chain(instructions).collect()
}

impl Watch {
    /// Watches the function with this symbol name.
    pub fn new(function: impl Into<Vec<u8>>) -> Self {
        Self { function: function.into(), state: Mutex::default() }
    }

    /// The symbol name.
    pub fn function(&self) -> &[u8] {
        &self.function
    }

    /// Whether `global` is the function.
    pub fn is_of(&self, module: &Module, global: Global) -> bool {
        module.globals[global].name == self.function
    }

    /// Notes how `function` looks after `stage`.
    pub fn record(&self, stage: &'static str, module: &Module, global: Global, function: &Function) {
        let (mut text, state) = (String::new(), &mut *lock(&self.state));
        let numbers = print::numbered_function(module, global, function, &mut text);
        let mut printed: Vec<(u32, Value)> =
            numbers.entries().filter_map(|(value, number)| Some(((*number)?, value))).collect();
        printed.sort_unstable();
        let count = state.names.len().max(numbers.len());
        state.names.resize(count, None);
        let mut names = Vec::new();
        for (number, value) in printed {
            names.resize(number as usize, None);
            names.push(Some(*state.names[value].get_or_insert_with(|| {
                state.next_name += 1;
                state.next_name - 1
            })));
        }
        state.snapshots.push(Snapshot { stage, text, names });
    }

    /// The lasting name of a value of the last snapshot.
    pub fn name(&self, value: Value) -> Option<u32> {
        lock(&self.state).names.get(value.0 as usize).copied().flatten()
    }

    /// Hands over the snapshots so far.
    pub fn take(&self) -> Vec<Snapshot> {
        std::mem::take(&mut lock(&self.state).snapshots)
    }

    /// Notes a body as it is loaded, which may happen more than once.
    pub(crate) fn start(&self, module: &Module, global: Global, function: &Function) {
        if lock(&self.state).snapshots.is_empty() {
            self.record("input", module, global, function);
        }
    }

    /// Compacts `function`, and moves the names to the new ids.
    pub(crate) fn compact(&self, function: &mut Function, order: &[Block]) {
        let old = kept_values(function, order);
        function.compact(order);
        let mut names = IdVec::filled(function.value_count(), None);
        for (new, old) in kept_values(function, &function.block_ids().collect::<Vec<_>>()).into_iter().zip(old) {
            names[new] = self.name(old);
        }
        lock(&self.state).names = names;
    }
}
