//! Tells `perf` and gdb of code that is in no file.

use std::ffi::c_void;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use hardie_emit::Placed;
use hardie_ir::{Error, Module};

use super::mapping::system_error;

/// Appends the functions among `symbols` to this process's map, which has a line for each.
pub fn tell_perf(module: &Module, symbols: &[Placed]) -> Result<(), Error> {
    let mut lines = Vec::new();
    for Placed { global, address, size } in symbols.iter().filter(|own| module.globals[own.global].function().is_some())
    {
        lines.extend(format!("{address:x} {size:x} ").bytes());
        lines.extend(module.globals[*global].name.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }));
        lines.push(b'\n');
    }
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let file = OpenOptions::new().append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(&path);
    file.and_then(|mut file| file.write_all(&lines)).map_err(|cause| system_error(&format!("write `{path}`"), cause))
}

/// gdb's `jit_code_entry`.
#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    object: *const c_void,
    size: u64,
}

/// gdb's `jit_descriptor`.
#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    relevant: *mut Entry,
    first: *mut Entry,
}

const REGISTER: u32 = 1;
const UNREGISTER: u32 = 2;

// gdb finds both by name, and stops in the function. They are weak, so that another JIT in the program may have them too.
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
std::arch::global_asm!(
    ".pushsection .text.__jit_debug_register_code, \"ax\", @progbits",
    ".weak __jit_debug_register_code",
    ".type __jit_debug_register_code, @function",
    "__jit_debug_register_code: ret",
    ".size __jit_debug_register_code, 1",
    ".section .data.__jit_debug_descriptor, \"aw\", @progbits",
    ".weak __jit_debug_descriptor",
    ".type __jit_debug_descriptor, @object",
    ".balign 8",
    "__jit_debug_descriptor: .quad 1, 0, 0",
    ".size __jit_debug_descriptor, 24",
    ".popsection",
);

unsafe extern "C" {
    static mut __jit_debug_descriptor: Descriptor;
    fn __jit_debug_register_code();
}

/// Guards the descriptor and its list.
static LIST: Mutex<()> = Mutex::new(());

/// An object that a debugger knows of until this is dropped.
pub struct Announcement {
    /// The address of its [`Entry`].
    entry: usize,
    _object: Vec<u8>,
}

impl Announcement {
    /// `object` is an ELF file whose sections have the addresses of the loaded code.
    pub fn new(object: Vec<u8>) -> Announcement {
        let _guard = LIST.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the list is locked, and each entry in it is alive.
        unsafe {
            let (next, size) = (__jit_debug_descriptor.first, object.len() as u64);
            let entry = Box::into_raw(Box::new(Entry {
                next,
                previous: ptr::null_mut(),
                object: object.as_ptr().cast(),
                size,
            }));
            if let Some(next) = next.as_mut() {
                next.previous = entry;
            }
            __jit_debug_descriptor.first = entry;
            notify(REGISTER, entry);
            Announcement { entry: entry as usize, _object: object }
        }
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        let (_guard, entry) = (LIST.lock().unwrap_or_else(PoisonError::into_inner), self.entry as *mut Entry);
        // SAFETY: the list is locked, each entry in it is alive, and ours came from a box.
        unsafe {
            let Entry { next, previous, .. } = *entry;
            match previous.as_mut() {
                Some(previous) => previous.next = next,
                None => __jit_debug_descriptor.first = next,
            }
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
            notify(UNREGISTER, entry);
            drop(Box::from_raw(entry));
        }
    }
}

/// The list must be locked.
unsafe fn notify(action: u32, entry: *mut Entry) {
    // SAFETY: the caller holds the lock, and the function does nothing.
    unsafe {
        (__jit_debug_descriptor.action, __jit_debug_descriptor.relevant) = (action, entry);
        __jit_debug_register_code();
    }
}
