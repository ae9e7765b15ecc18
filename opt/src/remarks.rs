//! What passes tell the user about their decisions.

use std::fmt::{Display, Write};
use std::sync::Mutex;

use hardie_ir::{Function, Global, Value};

use crate::Activity;
use crate::driver::lock;
use crate::unit::Unit;

/// Text about functions. One thread at a time writes about each, so sorting by function gives one order on any schedule.
#[derive(Default)]
pub struct Transcript(Mutex<Vec<(Global, String)>>);

impl Transcript {
    pub fn add(&self, global: Global, text: String) {
        lock(&self.0).push((global, text));
    }

    /// All the text, in module order.
    pub fn into_text(self) -> String {
        let mut entries = lock(&self.0);
        entries.sort_by_key(|&(global, _)| global);
        entries.iter().map(|(_, text)| text.as_str()).collect()
    }
}

impl Unit<'_> {
    /// Says something about the instruction `about`. `message` is called only if the user has asked for remarks.
    #[inline]
    pub fn remark<T: Display>(&self, function: &Function, about: Value, message: impl FnOnce() -> T) {
        if let Some(transcript) = self.remarks {
            transcript.add(self.global, self.spell_remark(function, about, &message()));
        }
    }

    #[cold]
    fn spell_remark(&self, function: &Function, about: Value, message: &dyn Display) -> String {
        let mut text = format!("remark: {}", self.name(self.global));
        let line = function.location(about).some().map_or(0, |location| function.source.locations[location].line);
        if line != 0 {
            _ = write!(text, ", line {line}");
        }
        _ = writeln!(text, ": {}: {message}", Activity::current().stage.unwrap_or_default());
        text
    }

    /// The name of `global` in a remark, on one line whatever it holds.
    pub fn name(&self, global: Global) -> String {
        format!("`@{}`", self.module.globals[global].name.to_string().escape_debug())
    }
}
