//! The program's memory.
//!
//! Passes make and drop many tables, on which the C library's allocator spends a tenth of all time, so mimalloc serves
//! them. But it spreads its first blocks over two hundred pages, whose faults would be a third of a small module's time.
//! So those blocks are cut from one huge page, and never used again.

#![allow(unsafe_code, reason = "an allocator")]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use mimalloc::MiMalloc;

const HUGE_PAGE: usize = 2 << 20;
/// A larger block would use up the page, and only a large module asks for one.
const LARGEST_CUT: usize = HUGE_PAGE / 8;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// It holds a whole huge page wherever it lies. Pages that are never touched cost nothing.
static ROOM: Room = Room(UnsafeCell::new([0; 2 * HUGE_PAGE]));
/// How much of the page is taken, or would be if it were long enough.
static TAKEN: AtomicUsize = AtomicUsize::new(0);

struct Room(UnsafeCell<[u8; 2 * HUGE_PAGE]>);

// SAFETY: `cut` gives each byte to at most one owner.
unsafe impl Sync for Room {}

struct Allocator;

#[inline]
fn is_cut(block: *mut u8) -> bool {
    block.addr().wrapping_sub(ROOM.0.get().addr()) < size_of::<Room>()
}

/// A block of zeros from the page, while that lasts.
#[inline]
fn cut(layout: Layout) -> Option<*mut u8> {
    if TAKEN.load(Ordering::Relaxed) >= HUGE_PAGE { None } else { try_to_cut(layout) }
}

#[cold]
fn try_to_cut(layout: Layout) -> Option<*mut u8> {
    let length = layout.size().saturating_add(layout.align() - 1);
    if length > LARGEST_CUT {
        return None;
    }
    let page = ROOM.0.get().cast::<u8>().map_addr(|address| address.next_multiple_of(HUGE_PAGE));
    let start = TAKEN.fetch_add(length, Ordering::Relaxed);
    if start == 0 {
        // SAFETY: the advice changes no byte. Where it is refused, small pages serve.
        unsafe { libc::madvise(page.cast(), HUGE_PAGE, libc::MADV_HUGEPAGE) };
    }
    (start + length <= HUGE_PAGE).then(|| page.wrapping_add(start.next_multiple_of(layout.align())))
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

// SAFETY: a cut block is aligned, large enough, zeroed and given out once. All others are mimalloc's.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        cut(layout).unwrap_or_else(|| granted(unsafe { MiMalloc.alloc(layout) }, layout.size()))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        cut(layout).unwrap_or_else(|| granted(unsafe { MiMalloc.alloc_zeroed(layout) }, layout.size()))
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !is_cut(block) {
            // SAFETY: the block is mimalloc's.
            unsafe { MiMalloc.dealloc(block, layout) }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises a block of this layout and a valid size, and a new block overlaps no other.
        unsafe {
            if !is_cut(block) {
                return granted(MiMalloc.realloc(block, layout, size), size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            moved.copy_from_nonoverlapping(block, size.min(layout.size()));
            moved
        }
    }
}
