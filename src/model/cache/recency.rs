//! Exact LRU order for every copy of the cache, at eight bytes an entry.

use crate::model::RunError;
use crate::model::memory::zeroed;

/// A ring of slots for each copy. Link 0 means "in no ring", and links 1 to `copies` are the rings' own heads.
pub struct Recency {
    /// Each slot's older and newer neighbour. A head's are the newest and the oldest.
    links: Vec<[u32; 2]>,
    sizes: Vec<usize>,
    capacity: usize,
}

const OLDER: usize = 0;
const NEWER: usize = 1;

impl Recency {
    pub fn new(slots: usize, copies: usize, capacity: usize) -> Result<Self, RunError> {
        let mut links = zeroed(1 + copies + slots)?;
        for (head, links) in links.iter_mut().enumerate().skip(1).take(copies) {
            *links = [head as u32; 2];
        }
        Ok(Self { links, sizes: vec![0; copies], capacity })
    }

    #[inline]
    fn link_of(&self, slot: usize) -> usize {
        1 + self.sizes.len() + slot
    }

    #[inline]
    pub fn holds(&self, slot: usize) -> bool {
        self.links[self.link_of(slot)][OLDER] != 0
    }

    /// Makes a slot that it holds the most recent.
    #[inline]
    pub fn touch(&mut self, slot: usize, copy: usize) {
        self.unlink(self.link_of(slot));
        self.link_as_newest(self.link_of(slot), copy);
    }

    /// Makes any slot the most recent, and says whether that pushed another out.
    pub fn insert(&mut self, slot: usize, copy: usize) -> bool {
        self.remove(slot, copy);
        let is_full = self.sizes[copy] == self.capacity;
        if is_full {
            let oldest = self.links[1 + copy][NEWER] as usize;
            self.remove(oldest - self.link_of(0), copy);
        }
        self.link_as_newest(self.link_of(slot), copy);
        self.sizes[copy] += 1;
        is_full
    }

    pub fn remove(&mut self, slot: usize, copy: usize) {
        if self.holds(slot) {
            let link = self.link_of(slot);
            self.unlink(link);
            self.links[link] = [0; 2];
            self.sizes[copy] -= 1;
        }
    }

    #[inline]
    fn unlink(&mut self, link: usize) {
        let [older, newer] = self.links[link];
        self.links[older as usize][NEWER] = newer;
        self.links[newer as usize][OLDER] = older;
    }

    #[inline]
    fn link_as_newest(&mut self, link: usize, copy: usize) {
        let newest = std::mem::replace(&mut self.links[1 + copy][OLDER], link as u32);
        self.links[link] = [newest, 1 + copy as u32];
        self.links[newest as usize][NEWER] = link as u32;
    }

    #[inline]
    pub fn prefetch(&self, slot: usize) {
        branches::prefetch_read_data::<_, 0>(self.links.as_ptr().wrapping_add(self.link_of(slot)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::{Random, Stream};

    #[test]
    fn holds_what_a_plain_list_for_each_copy_would() {
        let (mut recency, mut lists, mut random) =
            (Recency::new(24, 2, 5).unwrap(), [vec![], vec![]], Random::new(1, Stream::Keys));
        for _ in 0..20_000 {
            let slot = random.below(24);
            let (copy, list) = (slot % 2, &mut lists[slot % 2]);
            assert_eq!(recency.holds(slot), list.contains(&slot));
            list.retain(|&other| other != slot);
            match random.below(4) {
                0 => recency.remove(slot, copy),
                1 if recency.holds(slot) => {
                    recency.touch(slot, copy);
                    list.push(slot);
                }
                _ => {
                    assert_eq!(recency.insert(slot, copy), list.len() == 5);
                    list.push(slot);
                    list.drain(..list.len().saturating_sub(5));
                }
            }
        }
    }
}
