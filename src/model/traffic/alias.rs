//! Walker's alias method: a weighted choice in constant time.
//!
//! rand_distr has one, but it takes two draws and an unpredictable branch, which was a fifth of the cost of a hit.

use crate::units::Random;

pub struct AliasTable {
    /// For each item: out of 2³², the chance that a draw which lands on it stays; and where it goes otherwise.
    cells: Vec<(u32, u32)>,
}

impl AliasTable {
    /// `None` if every weight is 0.
    pub fn new(weights: &[f64]) -> Option<Self> {
        let total = Some(weights.iter().sum::<f64>()).filter(|&total| total > 0.0)?;
        let mut fill: Vec<f64> = weights.iter().map(|weight| weight / total * weights.len() as f64).collect();
        let mut cells: Vec<(u32, u32)> = (0..weights.len() as u32).map(|item| (u32::MAX, item)).collect();
        let (mut under, mut over): (Vec<usize>, Vec<usize>) = (0..weights.len()).partition(|&item| fill[item] < 1.0);
        while let (Some(small), Some(&large)) = (under.pop(), over.last()) {
            cells[small] = ((fill[small] * (1u64 << 32) as f64) as u32, large as u32);
            fill[large] -= 1.0 - fill[small];
            if fill[large] < 1.0 {
                under.extend(over.pop());
            }
        }
        Some(Self { cells })
    }

    #[inline(always)]
    pub fn pick(&self, random: &mut Random) -> usize {
        // The high half of the product chooses a cell, and the low half is a uniform fraction.
        let product = u128::from(random.bits()) * self.cells.len() as u128;
        let (item, fraction) = ((product >> 64) as usize, (product >> 32) as u32);
        let (stays, alias) = self.cells[item];
        std::hint::select_unpredictable(fraction < stays, item, alias as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Stream;
    use itertools::Itertools;

    #[test]
    fn picks_by_weight_and_never_an_item_without() {
        let (table, mut random) = (AliasTable::new(&[1.0, 0.0, 6.0, 3.0, 0.0]).unwrap(), Random::new(1, Stream::Keys));
        let counts = (0..1_000_000).map(|_| table.pick(&mut random)).counts();
        assert_eq!(counts.len(), 3);
        for (item, expected) in [(0, 100_000), (2, 600_000), (3, 300_000)] {
            assert!(counts[&item].abs_diff(expected) < 2_000);
        }
    }
}
