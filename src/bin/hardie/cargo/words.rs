//! Cargo's command line, as far as the choice of a target folder depends on it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::tools::is_listed;

/// The options of Cargo itself and of `cargo run` whose value may be the next word.
const WITH_VALUE: &str = "\
    --bin --color --config --example --explain --features --jobs --lockfile-path --manifest-path --message-format \
    --package --profile --target --target-dir -C -F -Z -j -p";

/// The commands that build nothing, some of which work outside a package.
const WITHOUT_BUILD: &str = "\
    add fetch generate-lockfile help info init locate-project login logout new owner pkgid remove rm search tree \
    uninstall update vendor version yank";

pub struct Words {
    /// Such as `build`. Empty if there is none.
    pub command: String,
    /// What Cargo reads, with the command.
    pub own: Vec<OsString>,
    /// What it passes to another program.
    pub passed: Vec<OsString>,
}

impl Words {
    pub fn parse(mut own: Vec<OsString>) -> Self {
        let (mut command, mut index) = (String::new(), 0);
        while let Some(word) = own.get(index).map(|word| word.to_string_lossy()) {
            let is_option = word.starts_with('-') && word != "-";
            if word == "--" || !is_option && matches!(&*command, "run" | "r") {
                break;
            } else if !is_option && command.is_empty() {
                command = word.to_string();
            }
            index += 1 + usize::from(takes_value(&word));
        }
        let passed = own.split_off(index.min(own.len()));
        Self { command, own, passed }
    }

    pub fn builds(&self) -> bool {
        !self.command.is_empty()
            && !is_listed(WITHOUT_BUILD, &self.command)
            && !self.own.iter().any(|word| word == "-h" || word == "--help")
    }

    /// The values of each `name VALUE` and `name=VALUE`.
    pub fn values(&self, name: &str) -> Vec<OsString> {
        self.partition(name).0
    }

    /// Removes an option, and returns its values.
    pub fn take(&mut self, name: &str) -> Vec<OsString> {
        let values;
        (values, self.own) = self.partition(name);
        values
    }

    fn partition(&self, name: &str) -> (Vec<OsString>, Vec<OsString>) {
        let (mut words, mut values, mut others) = (self.own.iter().cloned(), Vec::new(), Vec::new());
        while let Some(word) = words.next() {
            match word.as_bytes().strip_prefix(name.as_bytes()) {
                Some([]) if let Some(value) = words.next() => values.push(value),
                Some([b'=', value @ ..]) => values.push(OsStr::from_bytes(value).into()),
                _ => others.push(word),
            }
        }
        (values, others)
    }
}

/// Short options may share a word, as in `-rp NAME`.
fn takes_value(word: &str) -> bool {
    let last = word.strip_prefix('-').map(|letters| format!("-{}", letters.trim_start_matches(['q', 'r', 'v'])));
    last.is_some_and(|option| is_listed(WITH_VALUE, &option))
}
