//! What a command line for a C compiler asks for. Most of its words mean nothing to us, and go to clang as they are.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::Failure;
use crate::tools::is_listed;

/// The options of clang whose value may be the next word.
const WITH_VALUE: &str = "\
    -A -B -D -F -G -I -L -MF -MJ -MQ -MT -T -U -Xanalyzer -Xassembler -Xclang -Xclangas -Xlinker -Xopenmp-target \
    -Xpreprocessor -arch -b -ccc-gcc-name -ccc-install-dir -cxx-isystem -dependency-dot -dependency-file -dumpdir -e \
    -fdebug-compilation-dir -fmodules-user-build-path -idirafter -iframework -imacros -imultilib -include \
    -include-pch -iprefix -iquote -isysroot -isystem -isystem-after -ivfsoverlay -iwithprefix -iwithprefixbefore \
    -iwithsysroot -l -mllvm -module-dependency-dir -mthread-model -o -resource-dir -rpath -serialize-diagnostics \
    -stdlib++-isystem -target -u -vfsoverlay -working-directory -x -z --config --define-macro --for-linker \
    --force-link --imacros --include --include-directory --language --library-directory --output --param --prefix \
    --serialize-diagnostics --std --stdlib --sysroot --undefine-macro";

/// The options with which clang generates no code.
const WITHOUT_CODE: &str = "\
    -E -M -MM -### -emit-ast -fsyntax-only --analyze --dependencies --precompile --preprocess --user-dependencies";

/// The options that only LLVM's own link-time optimization has a use for.
const FOR_LLVM_LTO: &str = "\
    -flto-jobs -ffat-lto-objects -fno-fat-lto-objects -fsplit-lto-unit -fthinlto-index -funified-lto \
    -fuse-linker-plugin -fvirtual-function-elimination -fwhole-program-vtables";

/// How far to go. Of several, the earliest wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Goal {
    NoCode,
    Assembly,
    Object,
    Link,
}

/// Who deals with an input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The front end, and then hardie.
    Source,
    /// hardie alone.
    Ir,
    /// hardie alone too: an object from `clang -flto`, whose level the link need not repeat.
    Bitcode,
    /// clang alone: assembly, a header to precompile, or a file for the linker.
    Other,
}

pub struct Input {
    pub path: PathBuf,
    /// What `-x` said.
    pub language: Option<String>,
    pub kind: Kind,
}

/// A part of the command line whose place in it may matter.
pub enum Item {
    /// With its value, if that is a word of its own.
    Option(OsString, Option<OsString>),
    Input(Input),
}

pub struct Flags {
    pub items: Vec<Item>,
    pub goal: Goal,
    pub output: Option<PathBuf>,
    /// The file of `-MJ`.
    pub database: Option<PathBuf>,
    pub lto: bool,
}

impl Flags {
    pub fn parse(words: Vec<OsString>) -> Result<Self, Failure> {
        let mut flags = Self { items: Vec::new(), goal: Goal::Link, output: None, database: None, lto: false };
        let (mut words, mut language) = (words.into_iter(), None);
        while let Some(word) = words.next() {
            let text = word.to_string_lossy().into_owned();
            if text == "--" {
                for name in words.by_ref() {
                    let folder = if name.len() > 1 && name.as_bytes().starts_with(b"-") { "." } else { "" };
                    flags.items.push(Item::Input(Input::new(Path::new(folder).join(name), language.clone())?));
                }
                break;
            } else if !text.starts_with('-') || text == "-" {
                flags.items.push(Item::Input(Input::new(word.into(), language.clone())?));
                continue;
            }
            let missing = || Failure::usage(format_args!("`{text}` needs a value"));
            let value = is_listed(WITH_VALUE, &text).then(|| words.next().ok_or_else(missing)).transpose()?;
            let value_of = |short: &str, long: &str| {
                let prefix =
                    [format!("{long}="), long.into(), short.into()].into_iter().find(|it| text.starts_with(it))?;
                Some(
                    value
                        .clone()
                        .unwrap_or_else(|| std::ffi::OsStr::from_bytes(&word.as_bytes()[prefix.len()..]).into()),
                )
            };
            if let Some(output) = value_of("-o", "--output").filter(|_| !text.starts_with("-objc")) {
                flags.output = Some(output.into());
            } else if let Some(name) = value_of("-x", "--language") {
                language = (name != "none").then(|| name.to_string_lossy().into_owned());
            } else if let Some(path) = value_of("-MJ", "-MJ") {
                flags.database = Some(path.into());
            } else if let Some(level) = text.strip_prefix("--optimize") {
                flags.items.push(Item::Option(format!("-O{}", level.trim_start_matches('=')).into(), None));
            } else if !flags.consume(&text) {
                flags.items.push(Item::Option(word, value));
            }
        }
        Ok(flags)
    }

    /// Takes note of an option, and says whether clang must not get it.
    fn consume(&mut self, option: &str) -> bool {
        let name = option.split('=').next().unwrap_or(option);
        match name {
            "-c" | "--compile" => self.goal = self.goal.min(Goal::Object),
            "-S" | "--assemble" => self.goal = self.goal.min(Goal::Assembly),
            "-flto" | "-fno-lto" => self.lto = name == "-flto",
            _ => {
                if is_listed(WITHOUT_CODE, option) || option.starts_with("-print-") || option.starts_with("--print-") {
                    self.goal = Goal::NoCode;
                }
                return is_listed(FOR_LLVM_LTO, name);
            }
        }
        true
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.items.iter().filter_map(|item| if let Item::Input(input) = item { Some(input) } else { None })
    }

    /// Each option with the value that follows it, or an empty one.
    pub fn options(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.items.iter().filter_map(|item| match item {
            Item::Option(name, value) => {
                Some((name.to_str()?, value.as_ref().and_then(|value| value.to_str()).unwrap_or_default()))
            }
            Item::Input(_) => None,
        })
    }

    /// The options, as clang is told of them.
    pub fn option_words(&self) -> impl Iterator<Item = OsString> {
        self.items.iter().filter(|item| matches!(item, Item::Option(..))).flat_map(Item::words)
    }

    /// The option that takes one source as far as this command does.
    pub fn step(&self) -> &'static str {
        if self.goal == Goal::Assembly { "-S" } else { "-c" }
    }

    /// Whether some option starts with one of `prefixes`.
    pub fn has(&self, prefixes: &[&str]) -> bool {
        let starts = |name: &OsString| prefixes.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()));
        self.items.iter().any(|item| matches!(item, Item::Option(name, _) if starts(name)))
    }

    /// Whether the last option from either list is from the first.
    pub fn is_on(&self, on: &str, off: &str) -> bool {
        let last = self.options().rfind(|(name, _)| is_listed(on, name) || is_listed(off, name));
        last.is_some_and(|(name, _)| is_listed(on, name))
    }

    /// hardie's option for the last `-O`.
    pub fn level(&self) -> &'static str {
        let given =
            self.options().rev().find_map(|(name, _)| name.strip_prefix("-O").filter(|rest| !rest.starts_with("bjC")));
        match given {
            None | Some("0") => "-O0",
            Some("" | "1" | "g") => "-O1",
            Some("2") => "-O2",
            Some("s" | "z") => "-Os",
            Some(_) => "-O3",
        }
    }

    /// The options that leave no trace in the IR, as hardie spells them.
    pub fn for_back_end(&self, level: &str) -> Vec<String> {
        let switches = [
            ("-fno-pic -fno-PIC -fno-pie -fno-PIE", "-fpic -fPIC -fpie -fPIE", "--relocation-model=static"),
            ("-ffunction-sections", "-fno-function-sections", "--function-sections"),
            ("-fdata-sections", "-fno-data-sections", "--data-sections"),
            ("-fno-unroll-loops", "-funroll-loops", "--disable=unroll,unroll-late"),
            ("-fno-vectorize -fno-tree-vectorize", "-fvectorize -ftree-vectorize", "--disable=vectorize"),
            ("-fno-slp-vectorize -fno-tree-slp-vectorize", "-fslp-vectorize -ftree-slp-vectorize", "--disable=bundle"),
        ];
        let mut words = vec![level];
        words.extend(switches.into_iter().filter(|(on, off, _)| self.is_on(on, off)).map(|switch| switch.2));
        if self.goal == Goal::Assembly {
            words.push(if self.has(&["-emit-llvm"]) { "--emit=llvm" } else { "--emit=asm" });
        }
        // For the functions of IR inputs that name no CPU. Only clang knows what `native` is.
        let cpu =
            self.options().rev().find_map(|(name, _)| name.strip_prefix("-march=")).filter(|&cpu| cpu != "native");
        let cpu = cpu.filter(|_| self.inputs().any(|input| matches!(input.kind, Kind::Ir | Kind::Bitcode)));
        words.into_iter().map(String::from).chain(cpu.map(|cpu| format!("--mcpu={cpu}"))).collect()
    }

    /// Where `-c` or `-S` writes what `input` becomes.
    pub fn product(&self, input: &Input) -> PathBuf {
        let extension = match self.goal {
            Goal::Assembly if self.has(&["-emit-llvm"]) => "ll",
            Goal::Assembly => "s",
            _ => "o",
        };
        self.output.clone().unwrap_or_else(|| input.renamed(extension))
    }
}

impl Item {
    /// How clang is told of it.
    pub fn words(&self) -> Vec<OsString> {
        match self {
            Self::Option(name, value) => [name].into_iter().chain(value).cloned().collect(),
            Self::Input(input) => input.words(),
        }
    }
}

impl Input {
    fn new(path: PathBuf, language: Option<String>) -> Result<Self, Failure> {
        let kind = match &language {
            Some(language) => kind_of_language(language),
            None => kind_of_extension(&path.extension().unwrap_or_default().to_string_lossy()),
        };
        let refuse = || Failure::new(format_args!("the language of `{}` is not supported", path.display()));
        let kind = kind.ok_or_else(refuse)?;
        Ok(Self { path, language, kind })
    }

    /// A file of its name in the current folder.
    pub fn renamed(&self, extension: &str) -> PathBuf {
        Path::new(self.path.file_name().unwrap_or_default()).with_extension(extension)
    }

    /// Whether `-x` names one of `languages`, or else it ends in one of `extensions`.
    fn is_in(&self, languages: &str, extensions: &str) -> bool {
        match &self.language {
            Some(language) => is_listed(languages, language),
            None => is_listed(extensions, &self.path.extension().unwrap_or_default().to_string_lossy()),
        }
    }

    /// Whether `-c` makes something of it.
    pub fn is_compiled(&self) -> bool {
        self.kind != Kind::Other || self.language.is_some() || self.is_in("", "s S h H hh hpp hxx")
    }

    pub fn is_assembly(&self) -> bool {
        self.is_in("assembler assembler-with-cpp", "s S")
    }

    /// Whether it is the interface of a C++ module.
    pub fn is_module(&self) -> bool {
        self.is_in("c++-module c++-module-cpp-output", "cppm ccm cxxm c++m iim")
    }

    pub fn words(&self) -> Vec<OsString> {
        let language = self.language.as_deref().unwrap_or("none");
        vec!["-x".into(), language.into(), self.path.clone().into()]
    }
}

fn kind_of_language(language: &str) -> Option<Kind> {
    const SOURCES: &str = "\
        c c++ c++-module objective-c objective-c++ pcm cpp-output c++-cpp-output c++-module-cpp-output \
        objc-cpp-output objective-c-cpp-output objc++-cpp-output objective-c++-cpp-output";
    match language {
        "ir" => Some(Kind::Ir),
        "assembler" | "assembler-with-cpp" => Some(Kind::Other),
        _ if language.contains("-header") => Some(Kind::Other),
        _ => is_listed(SOURCES, language).then_some(Kind::Source),
    }
}

fn kind_of_extension(extension: &str) -> Option<Kind> {
    const SOURCES: &str = "c i C cc CC cp cpp CPP cxx CXX c++ C++ ii cppm ccm cxxm c++m iim pcm ast m mi M mm mii";
    const FOREIGN: &str = "adb ads cl clcpp cu cui f F f90 F90 f95 F95 for FOR fpp FPP hip hipi hlsl";
    match extension {
        "bc" | "ll" => Some(Kind::Ir),
        _ if is_listed(SOURCES, extension) => Some(Kind::Source),
        _ => (!is_listed(FOREIGN, extension)).then_some(Kind::Other),
    }
}
