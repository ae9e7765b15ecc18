//! Inline and module assembly in assembly text. It is passed on unchecked, as GNU `as` needs it spelled.

use hardie_ir::assembly::statements;

/// Appends `text`, and returns to AT&T's syntax. `has_frame` says whether `.cfi_*` directives have an entry to go in.
pub fn write(out: &mut String, text: &str, intel: bool, has_frame: bool) {
    const INTEL: &str = ".intel_syntax noprefix";
    let keeps_frame = has_frame || text.contains(".cfi_startproc");
    line!(out, "#APP");
    if intel {
        line!(out, "\t{INTEL}");
    }
    for statement in statements(text).filter(|statement| keeps_frame || !statement.starts_with(".cfi_")) {
        // Unlike LLVM, GNU `as` wants `%` before registers unless it is told otherwise.
        line!(out, "\t{}", if statement == ".intel_syntax" { INTEL } else { &statement });
    }
    line!(out, "\t.att_syntax\n#NO_APP");
}
