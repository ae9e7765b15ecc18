//! The files that a compilation writes beside its product. clang names them after an `-o` that it does not get to see.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::flags::{Flags, Goal, Input};
use crate::{Failure, files};

/// The options that give each the name that clang would have.
pub fn names(flags: &Flags, source: &Input) -> Vec<OsString> {
    let joined = |option: &str, path: PathBuf| OsString::from_iter([option.as_ref(), path.as_os_str()]);
    let mut words = dependencies(flags, source);
    words.extend(time_trace(flags, source).map(|path| joined("-ftime-trace=", path)));
    words.extend(module_interface(flags, source).map(|path| joined("-fmodule-output=", path)));
    words
}

/// The file and the target of `-MD`.
fn dependencies(flags: &Flags, source: &Input) -> Vec<OsString> {
    let (mut words, product) = (Vec::<OsString>::new(), flags.product(source));
    let through_preprocessor = flags.has(&["-Wp,-MD,", "-Wp,-MMD,"]);
    if through_preprocessor || flags.has(&["-MD", "-MMD", "--write-dependencies", "--write-user-dependencies"]) {
        if !through_preprocessor && !flags.has(&["-MF"]) {
            words.extend(["-MF".into(), product.with_extension("d").into()]);
        }
        if !flags.has(&["-MT", "-MQ"]) {
            words.extend(["-MQ".into(), product.into()]);
        }
    }
    words
}

fn time_trace(flags: &Flags, source: &Input) -> Option<PathBuf> {
    let (option, _) = flags.options().rfind(|(name, _)| name.split('=').next() == Some("-ftime-trace"))?;
    let default = match flags.goal {
        Goal::Link => {
            let program = flags.output.as_deref().map_or("a".as_ref(), Path::as_os_str);
            OsString::from_iter([program, "-".as_ref(), source.path.file_name()?]).into()
        }
        _ => flags.product(source),
    }
    .with_extension("json");
    match option.split_once('=') {
        None => Some(default),
        Some((_, folder)) => Path::new(folder).is_dir().then_some(Path::new(folder).join(default.file_name()?)),
    }
}

fn module_interface(flags: &Flags, source: &Input) -> Option<PathBuf> {
    let is_wanted = flags.has(&["-fmodule-output"]) || !flags.has(&["-fno-modules-reduced-bmi"]);
    let base = if flags.goal == Goal::Link { source.path.file_name()?.into() } else { flags.product(source) };
    (source.is_module() && is_wanted && !flags.has(&["-fmodule-output="])).then(|| base.with_extension("pcm"))
}

/// `-MJ`: an entry of a compilation database for each source, as `compiler` would be called for it alone.
pub fn save_database(flags: &Flags, compiler: &[&OsStr]) -> Result<(), Failure> {
    let Some(path) = &flags.database else { return Ok(()) };
    let folder = std::env::current_dir().map_err(|error| Failure::io("find", ".".as_ref(), &error))?;
    let entry = |source: &Input| {
        let product = if flags.goal == Goal::Link { source.renamed("o") } else { flags.product(source) };
        let mut words: Vec<OsString> = compiler.iter().map(OsString::from).chain(flags.option_words()).collect();
        words.extend([flags.step().into(), "-o".into(), product.clone().into()].into_iter().chain(source.words()));
        let entry = serde_json::json!({
            "directory": folder.to_string_lossy(),
            "file": source.path.to_string_lossy(),
            "output": product.to_string_lossy(),
            "arguments": words.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>(),
        });
        format!("{entry},\n")
    };
    let entries: String = flags.inputs().filter(|input| input.is_compiled()).map(entry).collect();
    if entries.is_empty() { Ok(()) } else { files::save(path, entries.as_bytes()) }
}
