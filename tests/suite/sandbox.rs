//! A folder of files in which shell commands are run, with the programs of this package on the path.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output};

use tempfile::TempDir;

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let sandbox = Self(tempfile::Builder::new().prefix("a b é").tempdir().unwrap());
        files.iter().for_each(|(name, text)| sandbox.write(name, text));
        sandbox
    }

    /// A copy of this folder of `tests/`.
    pub fn copy_of(folder: &str) -> Self {
        let sandbox = Self::new(&[]);
        for entry in
            fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(folder)).unwrap().map(Result::unwrap)
        {
            fs::copy(entry.path(), sandbox.0.path().join(entry.file_name())).unwrap();
        }
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// It knows nothing of the build that runs the tests.
    pub fn command(&self, script: &str) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_hardie")).parent().unwrap();
        let mut folders = vec![programs.to_owned()];
        folders.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.0).env("PATH", std::env::join_paths(folders).unwrap());
        let inherited = "CARGO_BUILD_BUILD_DIR CARGO_INCREMENTAL CARGO_MAKEFLAGS CARGO_TARGET_DIR CARGO_TERM_COLOR \
                         HARDIE_FLAGS MAKEFLAGS MFLAGS RUSTC_WRAPPER RUSTDOC RUSTFLAGS";
        inherited.split(' ').for_each(|variable| _ = command.env_remove(variable));
        command
    }

    /// All that a script prints, which must succeed.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.expect(script, true)
    }

    /// All that a script prints, which must fail.
    #[track_caller]
    pub fn fail(&self, script: &str) -> String {
        self.expect(script, false)
    }

    /// How a script ends, and all that it prints.
    pub fn outcome(&self, script: &str) -> (ExitStatus, String) {
        let Output { status, stdout, stderr } = self.command(script).output().unwrap();
        (status, String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned())
    }

    #[track_caller]
    fn expect(&self, script: &str, success: bool) -> String {
        let (status, printed) = self.outcome(script);
        assert_eq!(status.success(), success, "{script}: {status}\n{printed}");
        printed
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
