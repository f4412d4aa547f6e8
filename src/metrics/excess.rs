//! The queries that found every core or connection busy, which tell what overloaded the database.

use super::Source;
use enum_map::EnumMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Excess {
    pub by_source: EnumMap<Source, u64>,
    /// Those for a key that already had one waiting or running.
    pub duplicates: u64,
    pub retries: u64,
    pub in_slowdown: u64,
}

impl Excess {
    #[inline]
    pub fn count(&mut self, source: Source, is_duplicate: bool, is_retry: bool, in_slowdown: bool) {
        self.in_slowdown += u64::from(in_slowdown);
        self.by_source[source] += 1;
        self.duplicates += u64::from(is_duplicate);
        self.retries += u64::from(is_retry);
    }

    pub fn total(&self) -> u64 {
        self.by_source.values().sum()
    }

    fn add(&mut self, other: &Self) {
        self.by_source.iter_mut().for_each(|(source, count)| *count += other.by_source[source]);
        self.duplicates += other.duplicates;
        self.retries += other.retries;
        self.in_slowdown += other.in_slowdown;
    }
}

/// The excess of each second, so that a harmless rush at one time is not blamed for the failures at another.
#[derive(Default)]
pub struct ExcessLog {
    pub this_second: Excess,
    earlier: Vec<(u32, Excess)>,
    /// For each second in which a request began that suffered from overload: the second after the last of them ended.
    suffered_until: Vec<u32>,
}

impl ExcessLog {
    pub fn close_second(&mut self, second: u32) {
        if self.this_second.total() > 0 {
            self.earlier.push((second, std::mem::take(&mut self.this_second)));
        }
    }

    pub fn note_suffering(&mut self, began: u32, ended: u32) {
        let began = began as usize;
        self.suffered_until.resize(self.suffered_until.len().max(began + 1), 0);
        self.suffered_until[began] = self.suffered_until[began].max(ended + 1);
    }

    /// That of the whole run, and that of the seconds in which a request suffered.
    pub fn totals(&self) -> [Excess; 2] {
        let [mut all, mut harmful] = [Excess::default(), Excess::default()];
        let (mut spans, mut until) = ((0..).zip(&self.suffered_until).peekable(), 0);
        for (second, excess) in &self.earlier {
            while let Some((_, &end)) = spans.next_if(|(began, _)| began <= second) {
                until = until.max(end);
            }
            all.add(excess);
            if *second < until {
                harmful.add(excess);
            }
        }
        // The queries that kept a request waiting may all have been sent before its second began.
        if harmful.total() == 0 { [all.clone(), all] } else { [all, harmful] }
    }
}
