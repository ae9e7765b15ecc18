//! The program's memory.
//!
//! Passes make and drop many short-lived tables, and Rust tells the size of a block when it is freed. So a list of free
//! blocks for each size and thread serves them in a few instructions, and hands out the block that is still in the cache.
//! A general allocator took a twentieth of all time here, and its page faults as much again.
//!
//! New blocks are cut from huge pages while those come quickly, and are never given back. Large or strictly aligned
//! blocks are the C library's.
//! A thread that ends takes its lists with it, so the program must not start threads again and again.

#![allow(unsafe_code, reason = "an allocator")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{self, Write};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const HUGE_PAGE: usize = 2 << 20;
/// How much of a region a thread takes at once.
const SLAB: usize = 64 << 10;
/// A free block of this size is cut up before new memory is touched. The largest functions come first and leave many.
const LEAST_SLAB: usize = 4 << 10;
/// The C library is asked for this much at once. What is never touched costs nothing.
const REGION: usize = 8 * HUGE_PAGE;
/// So much comes from small pages first, which is all that a tiny module needs.
const FIRST_BYTES: usize = 1 << 20;
/// Small pages cost less than a huge one that takes this long, because the kernel has to compact memory for it, or a
/// virtual machine has to get it back from its host.
const SLOW_PAGE: Duration = Duration::from_millis(1);
const LARGEST: usize = 256 << 10;
const ALIGN: usize = 16;
/// Enough for [`LARGEST`], and a power of two, which spares a bounds check.
const CLASSES: usize = 64;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

struct Shared {
    /// The addresses that are left of the newest region.
    left: Range<usize>,
    wants_huge_pages: bool,
}

static SHARED: Mutex<Shared> = Mutex::new(Shared { left: 0..0, wants_huge_pages: true });

thread_local! {
    /// For each class, the block that was freed last. Its first word points to the one before.
    static FREE: [Cell<*mut u8>; CLASSES] = const { [const { Cell::new(null_mut()) }; CLASSES] };
    /// The start and the length of what is left of this thread's slab.
    static OWN: Cell<(*mut u8, usize)> = const { Cell::new((null_mut(), 0)) };
}

struct Allocator;

/// The smallest class that holds `size` bytes.
#[inline]
fn class_of(size: usize) -> usize {
    static BY_SIZE: [u8; LARGEST / ALIGN] = {
        let (mut table, mut index, mut class) = ([0; LARGEST / ALIGN], 0, 0);
        while index < table.len() {
            class += (index * ALIGN == size_of_class(class)) as usize;
            (table[index], index) = (class as u8, index + 1);
        }
        table
    };
    usize::from(BY_SIZE[(size - 1) / ALIGN % BY_SIZE.len()]) % CLASSES
}

/// Sizes go up by 16 bytes to 128, and then by four steps to each doubling.
const fn size_of_class(class: usize) -> usize {
    if class < 8 { 16 * (class + 1) } else { (5 + class % 4) << (3 + class / 4) }
}

#[inline]
fn is_small(layout: Layout) -> bool {
    layout.size() <= LARGEST && layout.align() <= ALIGN
}

#[cold]
fn cut(class: usize) -> *mut u8 {
    let (size, (mut start, mut left)) = (size_of_class(class), OWN.get());
    if left < size {
        let idle =
            (class.max(class_of(LEAST_SLAB))..CLASSES).find_map(|larger| Some((pop(larger)?, size_of_class(larger))));
        let fresh = size.max(SLAB);
        let (old, rest) = (start, left);
        (start, left) = idle.unwrap_or_else(|| (take(fresh), fresh));
        if rest > 0 {
            // SAFETY: nobody else has the rest of the slab, which is aligned and holds a block of that class.
            unsafe { push(class_of(rest + 1) - 1, old) };
        }
    }
    OWN.set((start.wrapping_add(size), left - size));
    start
}

#[inline]
fn pop(class: usize) -> Option<*mut u8> {
    FREE.with(|free| {
        // SAFETY: `push` wrote the first word of a listed block.
        let before = unsafe { free[class].get().cast::<*mut u8>().as_ref() }?;
        Some(free[class].replace(*before))
    })
}

/// # Safety
///
/// `block` must be unused, aligned, and at least as long as those of `class`.
#[inline]
unsafe fn push(class: usize, block: *mut u8) {
    // SAFETY: any block holds an aligned word.
    unsafe { block.cast::<*mut u8>().write(FREE.with(|free| free[class].replace(block))) }
}

/// New bytes from the region that all threads share.
fn take(size: usize) -> *mut u8 {
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    if shared.left.len() < size {
        // SAFETY: the size is not zero.
        let region = granted(unsafe { System.alloc(Layout::from_size_align_unchecked(REGION, HUGE_PAGE)) }, REGION);
        let skipped = if shared.left.end == 0 { HUGE_PAGE - FIRST_BYTES } else { 0 };
        shared.left = region.expose_provenance() + skipped..region.addr() + REGION;
    }
    let start = shared.left.start;
    shared.left.start += size;
    if shared.wants_huge_pages && start.next_multiple_of(HUGE_PAGE) < start + size {
        shared.wants_huge_pages = fetch_huge_page(start.next_multiple_of(HUGE_PAGE)) < SLOW_PAGE;
    }
    std::ptr::with_exposed_provenance_mut(start)
}

/// Faults in the page at `address`, which is in a region and not yet in use, and says how long that took.
fn fetch_huge_page(address: usize) -> Duration {
    let (page, start) = (std::ptr::with_exposed_provenance_mut::<u8>(address), Instant::now());
    // SAFETY: nobody else has the page. Where the advice is refused, small pages serve.
    unsafe {
        libc::madvise(page.cast(), HUGE_PAGE, libc::MADV_HUGEPAGE);
        page.write_volatile(0);
    }
    start.elapsed()
}

/// Makes the C library keep large blocks for reuse, or each pass over a large function would fault in its tables again.
pub fn keep_large_blocks() {
    // SAFETY: these only set numbers.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 256 << 20);
    }
}

#[inline]
fn granted(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() { run_out(size) } else { block }
}

/// Rust would abort, which a build shows as a crash. Nothing here allocates.
#[cold]
fn run_out(size: usize) -> ! {
    _ = writeln!(io::stderr(), "error: out of memory: the system refuses {size} more bytes");
    crate::threads::give_back_tokens();
    // SAFETY: it only ends the process.
    unsafe { libc::_exit(1) }
}

// SAFETY: a small block is aligned to 16, has the size of its class, and is either in use or on one thread's list.
// All others are the system's. Which kind a block is depends only on its layout.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !is_small(layout) {
            // SAFETY: the caller's promises are passed on.
            return granted(unsafe { System.alloc(layout) }, layout.size());
        }
        let class = class_of(layout.size());
        pop(class).unwrap_or_else(|| cut(class))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on, and the block is long enough.
        unsafe {
            if !is_small(layout) {
                return granted(System.alloc_zeroed(layout), layout.size());
            }
            let block = self.alloc(layout);
            block.write_bytes(0, layout.size());
            block
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives the block up, and a small one has the size of its class.
        unsafe {
            if !is_small(layout) {
                return System.dealloc(block, layout);
            }
            push(class_of(layout.size()), block);
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises a block of this layout and a valid size, and a new block overlaps no other.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            match (is_small(layout), is_small(wanted)) {
                (false, false) => granted(System.realloc(block, layout, size), size),
                (true, true) if class_of(layout.size()) == class_of(size) => block,
                _ => {
                    let moved = self.alloc(wanted);
                    moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                    self.dealloc(block, layout);
                    moved
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_gets_the_smallest_class_that_holds_it() {
        for size in 1..=LARGEST {
            let class = class_of(size);
            assert!(size <= size_of_class(class) && size_of_class(class).is_multiple_of(ALIGN), "{size}");
            assert!(class == 0 || size > size_of_class(class - 1), "{size}");
        }
    }
}
