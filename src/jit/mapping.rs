//! The pages that a program is loaded into.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::{io, ptr};

use hardie_ir::Error;

const PAGE: usize = 4096;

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
        let (length, flags) =
            (size.max(1) + align - PAGE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE);
        // SAFETY: a new mapping at an address of the kernel's choice touches nothing that exists.
        let start = unsafe { libc::mmap(ptr::null_mut(), length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(system_error("map the program", io::Error::last_os_error()));
        }
        let start = start as usize;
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
        // SAFETY: this is the whole of a mapping that nothing else owns.
        unsafe { libc::munmap(self.whole.start as *mut c_void, self.whole.len()) };
    }
}
