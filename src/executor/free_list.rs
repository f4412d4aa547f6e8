//! A free list of an array's slots, in an order that suits the processor's cache.

/// More than this were freed by a herd, and have left the cache.
const MANY: usize = 1_024;

/// The latest to be freed is used first, while its memory is still in the cache. After a herd they are used in rising
/// order instead, so that the next herd walks through memory and does not jump about.
#[derive(Default)]
pub struct FreeList {
    free: Vec<u32>,
    /// How many at the start of `free` have stayed put since they were sorted.
    sorted: usize,
    made: u32,
}

impl FreeList {
    pub fn in_use(&self) -> usize {
        self.made as usize - self.free.len()
    }

    /// The one that [`Self::take`] gives next.
    #[inline]
    pub fn peek(&self) -> u32 {
        self.free.last().copied().unwrap_or(self.made)
    }

    #[inline]
    pub fn take(&mut self) -> u32 {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.made += 1;
            self.made - 1
        });
        self.sorted = self.sorted.min(self.free.len());
        if self.free.len() > self.sorted + MANY {
            self.sort();
        }
        slot
    }

    #[cold]
    fn sort(&mut self) {
        self.free[self.sorted..].sort_unstable_by(|a, b| b.cmp(a));
        self.sorted = self.free.len();
    }

    #[inline]
    pub fn give_back(&mut self, slot: u32) {
        self.free.push(slot);
    }
}
