//! Reading the input, and writing the output so that a failure leaves an older one untouched.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, linkat};

use crate::Failure;

/// Stands for standard input or output.
pub const STANDARD: &str = "-";
/// As many symbolic links as Linux follows.
const MOST_LINKS: usize = 40;

/// The bytes of a file.
pub type Contents = Box<dyn Deref<Target = [u8]> + Send + Sync>;

/// Maps a regular file, so that the threads share the cost of paging it in, and reads anything else.
fn read(path: &Path) -> io::Result<Contents> {
    let mut bytes = Vec::new();
    if path == STANDARD {
        io::stdin().read_to_end(&mut bytes)?;
        return Ok(Box::new(bytes));
    }
    let mut file = File::open(path)?;
    if file.metadata()?.is_file() {
        // SAFETY: like every compiler and linker, we rely on nobody rewriting the input while it is being read.
        #[allow(unsafe_code)]
        return Ok(Box::new(unsafe { memmap2::Mmap::map(&file)? }));
    }
    file.read_to_end(&mut bytes)?;
    Ok(Box::new(bytes))
}

/// Replaces a regular file at once, by renaming. A device or a pipe is written in place.
fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if path == STANDARD {
        let mut out = io::stdout().lock();
        return out.write_all(bytes).and_then(|()| out.flush());
    }
    // A name like `/dev/stdout` leads to an open file through /proc, and may have been opened for appending.
    if links(path).any(|link| is_descriptor(&link)) || fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return File::options().append(true).open(path)?.write_all(bytes);
    }
    let path = links(path).last().unwrap_or_default();
    let folder = path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."));
    let mut drafts = tempfile::Builder::new();
    drafts.prefix(".hardie-");
    // A file without a name leaves nothing behind, however this process ends. Not every file system has them.
    if let Ok(mut nameless) = File::options().write(true).custom_flags(libc::O_TMPFILE).open(folder) {
        nameless.write_all(bytes)?;
        if give_name(&nameless, &path).is_ok() {
            return Ok(());
        }
        // A link cannot replace a file.
        if let Ok(draft) = drafts.make_in(folder, |name| give_name(&nameless, name)) {
            return Ok(draft.persist(path)?);
        }
    }
    let mut draft = drafts.permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    draft.as_file_mut().write_all(bytes)?;
    draft.persist(path)?;
    Ok(())
}

fn give_name(file: &File, name: &Path) -> io::Result<()> {
    Ok(linkat(CWD, format!("/proc/self/fd/{}", file.as_raw_fd()), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

/// `path`, and each step of the chain of symbolic links from it, whether or not a file is at its end yet.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MOST_LINKS)
}

fn is_descriptor(path: &Path) -> bool {
    path.parent().and_then(|folder| folder.canonicalize().ok()).is_some_and(|folder| folder.starts_with("/proc"))
}

/// [`read`], with a finished message.
pub fn load(path: &Path) -> Result<Contents, Failure> {
    read(path).map_err(|error| Failure::io("read", path, &error))
}

/// [`write()`], with a finished message.
pub fn save(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    write(path, bytes).map_err(|error| Failure::io("write", path, &error))
}

/// What all names of one regular file have in common.
pub fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().filter(|found| found.is_file() && path != STANDARD).map(|found| (found.dev(), found.ino()))
}

pub fn make_folder(path: &Path) -> Result<(), Failure> {
    fs::create_dir_all(path).map_err(|error| Failure::io("create", path, &error))
}

/// A folder that is removed with its value.
pub fn scratch() -> Result<tempfile::TempDir, Failure> {
    tempfile::tempdir().map_err(|error| Failure::io("create a folder in", &std::env::temp_dir(), &error))
}

pub fn own_program() -> Result<PathBuf, Failure> {
    std::env::current_exe().map_err(|error| Failure::new(format_args!("cannot find this program's file: {error}")))
}

/// Makes `link` lead to `target`, without a moment in which it is missing.
pub fn link(link: &Path, target: &Path) -> Result<(), Failure> {
    if fs::read_link(link).is_ok_and(|existing| existing == target) {
        return Ok(());
    }
    let folder = link.parent().unwrap_or(link);
    make_folder(folder)?;
    let draft = tempfile::Builder::new().make_in(folder, |path| std::os::unix::fs::symlink(target, path));
    draft.and_then(|draft| Ok(draft.persist(link)?)).map_err(|error| Failure::io("create", link, &error))
}
