//! The pages that a program is loaded into.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::{io, ptr};

use hardie_ir::Error;

const PAGE: usize = 4096;
/// A program of at most this size is cut from a batch.
const SMALL: usize = 4 * PAGE;
const BATCH: usize = 16 * PAGE;

pub fn system_error(action: &str, cause: io::Error) -> Error {
    Error::new(format!("cannot {action}: {cause}"))
}

/// Anonymous memory.
pub struct Mapping {
    whole: Range<usize>,
    /// The first address that is aligned as was asked.
    pub base: usize,
}

impl Mapping {
    pub fn new(size: usize, align: usize) -> Result<Mapping, Error> {
        let length = size.max(1).next_multiple_of(PAGE) + align - PAGE;
        let start = if length <= SMALL { take_spare(length) } else { map(length, libc::MAP_NORESERVE) }?;
        Ok(Mapping { whole: start..start + length, base: start.next_multiple_of(align) })
    }

    pub fn protect(&self, pages: &Range<usize>, access: c_int) -> Result<(), Error> {
        if pages.is_empty() {
            return Ok(());
        }
        // SAFETY: the pages are this mapping's, and no reference to them is left.
        match unsafe { libc::mprotect((self.base + pages.start) as *mut c_void, pages.len(), access) } {
            0 => Ok(()),
            _ => Err(system_error("protect the program's pages", io::Error::last_os_error())),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        unmap(self.whole.clone());
    }
}

fn map(length: usize, flags: c_int) -> Result<usize, Error> {
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new mapping at an address of the kernel's choice touches nothing that exists.
    match unsafe { libc::mmap(ptr::null_mut(), length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) } {
        libc::MAP_FAILED => Err(system_error("map the program", io::Error::last_os_error())),
        start => Ok(start as usize),
    }
}

fn unmap(pages: Range<usize>) {
    if !pages.is_empty() {
        // SAFETY: each caller gives up pages that it alone owns.
        unsafe { libc::munmap(pages.start as *mut c_void, pages.len()) };
    }
}

/// Mapping and faulting in pages one by one would be a fifth of a small function's time, so they come in batches.
fn take_spare(length: usize) -> Result<usize, Error> {
    static SPARE: Mutex<Range<usize>> = Mutex::new(0..0);
    let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
    if spare.len() < length {
        let start = map(BATCH, libc::MAP_POPULATE)?;
        unmap(std::mem::replace(&mut spare, start..start + BATCH));
    }
    spare.start += length;
    Ok(spare.start - length)
}
