//! Keeps a few large blocks for their next use. musl gives each back to the kernel at once, so every
//! page of every batch and request would be faulted in and zeroed again.
//!
//! Invariant: a kept block is the system's, has its class's layout, and is in one slot. Whoever swaps
//! it out owns it. At most [`KEPT`] are kept.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    ptr::null_mut,
    sync::atomic::{
        AtomicPtr,
        Ordering::{Acquire, Relaxed, Release},
    },
};

/// The classes are the powers of two from this to a mebibyte.
const LEAST: usize = 64 << 10;
/// How many of each are kept: 4 MiB, but of record batches all that a commit can hold back.
const KEPT: [usize; CLASSES] = [64, 32, SLOTS, 8, 4];
const CLASSES: usize = 5;
const SLOTS: usize = 64;
const ALIGNMENT: usize = 16;

/// The system's allocator, with a store of blocks.
pub struct Recycler([[AtomicPtr<u8>; SLOTS]; CLASSES]);

impl Recycler {
    /// With none yet.
    pub const fn empty() -> Self {
        Self([const { [const { AtomicPtr::new(null_mut()) }; _] }; _])
    }

    /// The layout that stands for this one with the system, and the slots of its class, if it has one.
    #[inline]
    fn class(&self, layout: Layout) -> (Layout, &[AtomicPtr<u8>]) {
        if layout.size() <= LEAST / 2 || layout.align() > ALIGNMENT {
            return (layout, &[]);
        }
        let size = layout.size().next_power_of_two();
        let class = (size / LEAST).ilog2() as usize;
        match (self.0.get(class), Layout::from_size_align(size, ALIGNMENT)) {
            (Some(slots), Ok(rounded)) => (rounded, &slots[..KEPT[class]]),
            _ => (layout, &[]),
        }
    }
}

// SAFETY: `class` gives one layout the same answer each time, and that is at least as large and as
// aligned. So the system gets each block back with the layout that it was made for.
unsafe impl GlobalAlloc for Recycler {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (layout, slots) = self.class(layout);
        let kept =
            slots.iter().map(|slot| slot.swap(null_mut(), Acquire)).find(|block| !block.is_null());
        // SAFETY: the size is no less than the caller's, which is not zero.
        kept.unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        unsafe { System.alloc_zeroed(self.class(layout).0) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (layout, slots) = self.class(layout);
        if !slots
            .iter()
            .any(|slot| slot.compare_exchange(null_mut(), block, Release, Relaxed).is_ok())
        {
            // SAFETY: no slot has it.
            unsafe { System.dealloc(block, layout) }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the new size. Two live blocks do not overlap.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            match (self.class(old), self.class(new)) {
                // The system moves a huge block without a copy.
                ((_, []), (_, [])) => System.realloc(block, old, size),
                ((before, _), (after, _)) if before == after => block,
                _ => {
                    let moved = self.alloc(new);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, old.size().min(size));
                        self.dealloc(block, old);
                    }
                    moved
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[global_allocator]
    static ALLOCATOR: Recycler = Recycler::empty();

    #[test]
    fn blocks_that_threads_grow_shrink_and_free_keep_their_bytes() {
        let work = |seed| {
            let (mut rng, mut blocks) = (fastrand::Rng::with_seed(seed), [const { Vec::new() }; 8]);
            for _ in 0..1000 {
                let (index, length) = (rng.usize(..8), (1 << rng.u32(13..22)) + rng.usize(..3) - 1);
                let (block, mark) = (&mut blocks[index], (seed * 8) as u8 + index as u8);
                assert!(*block == vec![mark; block.len()]);
                match rng.u8(..4) {
                    0 => *block = Vec::with_capacity(length),
                    1 => assert!(vec![0_u8; length][length - 4000..] == [0; 4000]),
                    _ => {
                        block.truncate(length);
                        block.extend_from_slice(&vec![mark; length - block.len()]);
                        block.shrink_to_fit();
                    }
                }
            }
        };
        std::thread::scope(|scope| (1..4).for_each(|seed| drop(scope.spawn(move || work(seed)))));
    }

    #[test]
    fn only_so_many_are_kept_and_they_serve_their_whole_class() {
        let (recycler, layout) =
            (Recycler::empty(), |size| Layout::from_size_align(size, 1).unwrap());
        // SAFETY: each block is given back at most once, with its layout.
        unsafe {
            let blocks = [(); 5].map(|()| recycler.alloc(layout(600_000)));
            blocks.iter().for_each(|&block| recycler.dealloc(block, layout(600_000)));
            assert_eq!(
                recycler.0.iter().flatten().filter(|slot| !slot.load(Relaxed).is_null()).count(),
                4
            );
            assert_eq!([(); 4].map(|()| recycler.alloc(layout(1 << 20))), blocks[..4]);
        }
    }
}
