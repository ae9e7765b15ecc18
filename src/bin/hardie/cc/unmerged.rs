//! Keeps an object with `-fsanitize=cfi` from being linked on its own.
//!
//! Its machine code knows only the functions and classes of one source, and would trap on correct calls. It serves to
//! learn what the link needs, and refers to a symbol that only such a trial link defines.

use hardie::Error;
use hardie::instrument::{Instrumentation, Program, Stage, support};
use hardie::ir::{Align, GlobalData, GlobalKind, Initializer, Variable, Visibility};

/// Its name is the message that the user gets from the linker.
const SYMBOL: &str = "cfi_objects_must_be_merged_by_hardie_cc_flto";

/// Defines the symbol.
pub fn trial_option() -> String {
    format!("-Wl,--defsym={SYMBOL}=0")
}

#[derive(Debug)]
pub struct NeedsMerging;

impl Instrumentation for NeedsMerging {
    fn name(&self) -> &'static str {
        "needs-merging"
    }

    fn stage(&self) -> Stage {
        Stage::Optimized
    }

    fn run(&self, program: &mut Program) -> Result<(), Error> {
        // Even a shared library must resolve a hidden symbol.
        let missing = GlobalData::new(SYMBOL, GlobalKind::Variable(Variable::default()));
        let target = program.module.globals.add(GlobalData { visibility: Visibility::Hidden, ..missing });
        let relocations = vec![support::pointer(0, target)];
        let reference = program.add_variable(8, Align::of(8), Initializer { bytes: Vec::new(), relocations });
        let data = &mut program.module.globals[reference];
        (data.used, data.retained) = (true, true);
        Ok(())
    }
}
