//! Tells `perf` and gdb of code that is in no file.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use hardie_emit::Placed;
use hardie_ir::{Error, Module};

use super::mapping::system_error;

/// Appends the functions among `symbols` to this process's map, which has a line for each.
pub fn tell_perf(module: &Module, symbols: &[Placed]) -> Result<(), Error> {
    let mut lines = Vec::new();
    for Placed { global, address, size } in symbols.iter().filter(|own| module.globals[own.global].function().is_some())
    {
        lines.extend(format!("{address:x} {size:x} ").bytes());
        lines.extend(module.globals[*global].name.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }));
        lines.push(b'\n');
    }
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let file = OpenOptions::new().append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(&path);
    file.and_then(|mut file| file.write_all(&lines)).map_err(|cause| system_error(&format!("write `{path}`"), cause))
}
