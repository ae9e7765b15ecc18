//! The options whose effect lies in LLVM's passes or its code generator, and would be lost without a trace.

use super::flags::{Flags, Goal};
use crate::Failure;
use crate::tools::is_listed;

/// By the name before any `=`. One that starts with `-f`, `-g` or `-m` is taken back by a later `-fno-` and so on.
const LOST: &str = "\
    --coverage --save-stats --save-temps -coverage -fauto-profile -fbasic-block-address-map -fbasic-block-sections \
    -fcodegen-data-generate -fcs-profile-generate -fembed-bitcode -femulated-tls -fexperimental-call-graph-section \
    -fexperimental-sanitize-metadata -finstrument-function-entry-bare -finstrument-functions \
    -finstrument-functions-after-inlining -fmemory-profile -fmemory-profile-use -fpass-plugin -fprofile-arcs \
    -fprofile-generate -fprofile-sample-use -fprofile-use -fpseudo-probe-for-profiling -frecord-command-line \
    -frecord-gcc-switches -fsanitize-coverage-allowlist -fsanitize-coverage-ignorelist \
    -fsanitize-coverage-stack-depth-callback-min -fsave-optimization-record -fseparate-named-sections \
    -fstack-size-section -fstack-usage -ftest-coverage -ftrap-function -fxray-instrument -gdwarf64 -gembed-source \
    -gsplit-dwarf -mfentry -mharden-sls -mindirect-branch-cs-prefix -mllvm -mlvi-cfi -mlvi-hardening -mseses \
    -msse2avx -p -pg -save-stats -save-temps -working-directory";

/// The options that are lost when they are off, by the name that turns them on.
const LOST_IF_OFF: &str = "-fuse-init-array -fzero-initialized-in-bss";

/// What is lost besides those if `-Xclang` takes it past the driver.
const LOST_PAST_DRIVER: &str =
    "-fdata-sections -ffunction-sections -fprofile-instrument=csllvm -fprofile-instrument=llvm";

/// The options for an assembler that ask for nothing which hardie's objects lack.
const HARMLESS_FOR_ASSEMBLER: &str = "--64 --fatal-warnings --no-warn --noexecstack -W -mrelax-relocations=yes";

/// For a command that has hardie generate code.
pub fn check(flags: &Flags) -> Result<(), Failure> {
    let options: Vec<(&str, &str)> = flags.options().collect();
    let is_lost = |option: &str, later: &[(&str, &str)]| {
        let name = option.split('=').next().unwrap_or(option);
        let is_taken_back = || later.iter().any(|(other, _)| other.split('=').next() == Some(&opposite(name)));
        (is_listed(LOST, name) || name.contains("no-") && is_listed(LOST_IF_OFF, &opposite(name)))
            && !option.ends_with("=none")
            && !is_taken_back()
    };
    for (index, &(option, value)) in options.iter().enumerate() {
        let for_assembler = option.strip_prefix("-Wa,").or((option == "-Xassembler").then_some(value));
        let is_for_goal = match flags.goal {
            Goal::Assembly => option == "-masm=intel",
            _ => option == "-emit-llvm",
        };
        if is_for_goal
            || is_lost(option, &options[index + 1..])
            || option == "-Xclang" && (is_lost(value, &[]) || is_listed(LOST_PAST_DRIVER, value))
            || for_assembler.is_some_and(|list| !list.split(',').all(|word| is_listed(HARMLESS_FOR_ASSEMBLER, word)))
        {
            return Err(refuse(format!("{option} {value}").trim_end(), ""));
        }
    }
    Ok(())
}

/// Turns `-fname` into `-fno-name`, and back.
fn opposite(name: &str) -> String {
    let (family, rest) = name.split_at_checked(2).unwrap_or((name, ""));
    rest.strip_prefix("no-").map_or_else(|| format!("{family}no-{rest}"), |positive| format!("{family}{positive}"))
}

pub fn refuse(option: &str, advice: &str) -> Failure {
    Failure::new(format_args!("`{option}` is not supported by hardie{advice}"))
}
