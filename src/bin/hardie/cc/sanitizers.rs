//! `-fsanitize` and `-fsanitize-coverage`: which are refused, and which instrumentation the others need.

use super::flags::Flags;
use super::refusals::refuse;
use crate::Failure;
use crate::tools::is_listed;

/// The sanitizers that need only the front end and a library.
const FRONT_END: &str = "\
    alignment array-bounds bool builtin cfi-cast-strict enum float-cast-overflow float-divide-by-zero \
    implicit-bitfield-conversion implicit-conversion implicit-integer-arithmetic-value-change \
    implicit-integer-conversion implicit-integer-sign-change implicit-integer-truncation \
    implicit-signed-integer-truncation implicit-unsigned-integer-truncation integer integer-divide-by-zero leak \
    nonnull-attribute null nullability nullability-arg nullability-assign nullability-return object-size \
    pointer-overflow return returns-nonnull-attribute shift shift-base shift-exponent signed-integer-overflow \
    undefined unreachable unsigned-integer-overflow unsigned-shift-base vla-bound vptr";

const CFI: &str = "cfi-derived-cast cfi-icall cfi-mfcall cfi-nvcall cfi-unrelated-cast cfi-vcall";
const FUZZERS: &str = "fuzzer fuzzer-no-link";
const FUZZER_MODES: [&str; 5] = ["inline-8bit-counters", "indirect-calls", "trace-cmp", "pc-table", "stack-depth"];
/// As in clang, the other modes do nothing without one of these.
const EDGE_MODES: &str = "\
    func bb edge trace-pc trace-pc-guard inline-8bit-counters inline-bool-flag trace-loads trace-stores control-flow";

pub const CFI_OPTION: &str = "--instrument=cfi";

/// What the lists after `-fNAME=` have added to `enabled`, and those after `-fno-NAME=` have not taken back.
fn listed<'a>(flags: &'a Flags, name: &str, mut enabled: Vec<&'a str>) -> Vec<&'a str> {
    let (on, off) = (format!("-f{name}="), format!("-fno-{name}="));
    for (option, _) in flags.options() {
        if let Some(list) = option.strip_prefix(&on) {
            enabled.extend(list.split(',').flat_map(with_members));
        } else if let Some(list) = option.strip_prefix(&off) {
            let disabled: Vec<&str> = list.split(',').flat_map(with_members).collect();
            enabled.retain(|name| !disabled.contains(name) && !disabled.contains(&"all"));
        }
    }
    enabled
}

/// A sanitizer, or a group with those of its members that need more than the front end.
fn with_members(name: &str) -> Vec<&str> {
    match name {
        "undefined" => vec![name, "function"],
        "cfi" => CFI.split(' ').collect(),
        _ => vec![name],
    }
}

fn enabled(flags: &Flags) -> Vec<&str> {
    listed(flags, "sanitize", Vec::new())
}

pub fn has_cfi(flags: &Flags) -> bool {
    enabled(flags).iter().any(|name| is_listed(CFI, name))
}

/// hardie's option for the coverage that is asked for.
fn coverage(flags: &Flags) -> Option<String> {
    let is_fuzzed = enabled(flags).iter().any(|name| is_listed(FUZZERS, name));
    let for_fuzzer = if is_fuzzed { FUZZER_MODES.to_vec() } else { Vec::new() };
    let mut modes = listed(flags, "sanitize-coverage", for_fuzzer);
    if !modes.iter().any(|mode| is_listed(EDGE_MODES, mode)) {
        modes.push(modes.contains(&"stack-depth").then_some("func")?);
    }
    Some(format!("--instrument=coverage:{}", modes.join(",")))
}

/// The options for hardie that the sanitizers need, or the reason to refuse them.
pub fn for_back_end(flags: &Flags) -> Result<Option<String>, Failure> {
    let enabled = enabled(flags);
    match enabled.iter().find(|name| ![FRONT_END, CFI, FUZZERS].iter().any(|list| is_listed(list, name))) {
        None => {}
        Some(&"function") if enabled.contains(&"undefined") => {
            return Err(refuse("-fsanitize=function", "; add `-fno-sanitize=function` after `-fsanitize=undefined`"));
        }
        Some(name) => return Err(refuse(&format!("-fsanitize={name}"), "")),
    }
    match (coverage(flags), has_cfi(flags)) {
        (Some(_), true) => Err(refuse("-fsanitize=cfi", " together with `-fsanitize-coverage` or a fuzzer")),
        (Some(option), false) => match hardie::instrument::parse(option.trim_start_matches("--instrument=")) {
            Ok(_) => Ok(Some(option)),
            Err(error) => Err(Failure::new(format_args!("in `-fsanitize-coverage`: {error}"))),
        },
        // IR that is only printed keeps its type tests for the link.
        (None, cfi) => Ok((cfi && !flags.has(&["-emit-llvm"])).then(|| CFI_OPTION.into())),
    }
}
