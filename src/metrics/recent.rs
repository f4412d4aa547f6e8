//! A count over the last ten whole seconds.

const SECONDS: u32 = 10;

/// Each place holds a second and its count.
#[derive(Default)]
pub struct RecentCounts([(u32, u64); SECONDS as usize]);

impl RecentCounts {
    /// Seconds come in order.
    pub fn add(&mut self, second: u32, count: u64) {
        let place = &mut self.0[(second % SECONDS) as usize];
        *place = (second, count + if place.0 == second { place.1 } else { 0 });
    }

    /// Of this second and the nine before.
    pub fn total(&self, second: u32) -> u64 {
        self.0.iter().filter(|(then, _)| Self::is_recent(*then, second)).map(|(_, count)| count).sum()
    }

    pub fn is_recent(then: u32, second: u32) -> bool {
        then + SECONDS > second
    }
}
