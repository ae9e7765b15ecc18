//! Thread-local variables for code that the dynamic linker does not know.

use std::alloc::{self, Layout};
use std::io;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use hardie_emit::ThreadTemplate;
use hardie_ir::Error;

use super::mapping::system_error;

/// A program's thread-local variables. Each thread gets its block on first use, and all are freed with the program.
pub struct ThreadLocals {
    key: libc::pthread_key_t,
    /// The addresses of the bytes that each block starts with.
    template: Range<usize>,
    layout: Layout,
    blocks: Mutex<Vec<usize>>,
}

impl ThreadLocals {
    pub fn new(base: usize, template: &ThreadTemplate) -> Result<Box<ThreadLocals>, Error> {
        let layout = Layout::from_size_align(template.size, template.align.bytes() as usize);
        let layout = layout.expect("the template fits the address space");
        let mut key = 0;
        // SAFETY: `key` is valid to write to.
        match unsafe { libc::pthread_key_create(&mut key, None) } {
            0 => {
                let template = base + template.initialized.start..base + template.initialized.end;
                Ok(Box::new(ThreadLocals { key, template, layout, blocks: Mutex::default() }))
            }
            code => Err(system_error("make thread-local storage", io::Error::from_raw_os_error(code))),
        }
    }

    fn block(&self) -> *mut u8 {
        // SAFETY: the key exists until `drop`.
        let known = unsafe { libc::pthread_getspecific(self.key) };
        if !known.is_null() {
            return known.cast();
        }
        // SAFETY: the layout is not empty.
        let block = unsafe { alloc::alloc_zeroed(self.layout) };
        // SAFETY: the key exists until `drop`.
        if block.is_null() || unsafe { libc::pthread_setspecific(self.key, block.cast()) } != 0 {
            alloc::handle_alloc_error(self.layout);
        }
        // SAFETY: the template is mapped as long as the program's code is, and is no larger than the block.
        unsafe { block.copy_from_nonoverlapping(self.template.start as *const u8, self.template.len()) };
        self.blocks.lock().unwrap_or_else(PoisonError::into_inner).push(block as usize);
        block
    }
}

impl Drop for ThreadLocals {
    fn drop(&mut self) {
        // SAFETY: the key is ours, and is not used again.
        unsafe { libc::pthread_key_delete(self.key) };
        for &block in self.blocks.get_mut().unwrap_or_else(PoisonError::into_inner).iter() {
            // SAFETY: `block` made it with this layout.
            unsafe { alloc::dealloc(block as *mut u8, self.layout) };
        }
    }
}

/// The argument of `__tls_get_addr`.
#[repr(C)]
pub struct ThreadIndex<'a> {
    module: &'a ThreadLocals,
    offset: usize,
}

/// Stands in for `__tls_get_addr`, which knows only the modules that the dynamic linker loaded.
pub extern "C" fn find_thread_local(index: &ThreadIndex) -> *mut u8 {
    index.module.block().wrapping_add(index.offset)
}
