//! Where each technique acts: on the first read, on the way to the query, or on the write. The model asks only this
//! file, and so knows no technique by name.

use super::techniques::Refreshes;
use super::{Entry, Host, Layer, StartingCache, Techniques};
use crate::units::{Key, Random, Stream, Time};

/// Takes a strategy's layers, which are all of different types.
pub trait LayerList<'a, H: Host> {
    /// `layer` is `None` if the strategy lacks it.
    fn add<L: Layer<H> + 'a>(&mut self, layer: Option<L>);
}

impl Techniques {
    /// The layers on the way to the query, the outermost first.
    pub fn list_layers<'a, H: Host + 'a>(&self, list: &mut impl LayerList<'a, H>) {
        list.add(self.prewarm.map(|prewarm| prewarm.layer()));
        list.add(self.mutex.map(|mutex| mutex.layer()));
        list.add(self.coalescing.map(|coalescing| coalescing.layer()));
        list.add(self.distributed_lock);
    }

    pub fn before_start(&self, cache: &mut impl StartingCache) {
        if let Some(prewarm) = &self.prewarm {
            prewarm.before_start(cache);
        }
    }

    /// How many loads a flush starts, with the purpose of warming.
    pub fn warmers(&self) -> usize {
        self.prewarm.map_or(0, |prewarm| prewarm.concurrency.get())
    }

    /// The shortest and the longest that an entry of a group with this TTL stays fresh.
    pub fn ttl_bounds(&self, ttl: Time) -> (Time, Time) {
        self.jitter.map_or((ttl, ttl), |jitter| jitter.bounds(ttl))
    }

    #[inline]
    pub fn draw_ttl(&self, ttl: Time, random: &mut Random) -> Time {
        self.jitter.as_ref().map_or(ttl, |jitter| jitter.draw(ttl, random))
    }

    /// If not, the cache need not keep [`Entry::query_took`].
    pub fn need_query_times(&self) -> bool {
        self.xfetch.is_some()
    }

    /// Whether the misses of one key wait for one another on each server.
    pub fn guard_each_server(&self) -> bool {
        self.mutex.is_some() || self.coalescing.is_some()
    }
}

/// What to do about an attempt's first read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Verdict {
    Serve,
    ServeAndRefresh,
    #[default]
    Miss,
}

struct Lifetime {
    /// `None` if the group is never cached.
    ttl: Option<Time>,
    stale: Time,
}

/// A strategy's rules for reads and writes, with their state.
pub struct Pipeline {
    techniques: Techniques,
    groups: Vec<Lifetime>,
    /// `None` if a server may refresh a key many times at once.
    refreshes: Option<Refreshes>,
    jitter_random: Random,
    xfetch_random: Random,
}

impl Pipeline {
    /// `ttls` has each key group's TTL, or `None` for a group that is never cached.
    pub fn new(techniques: &Techniques, ttls: impl Iterator<Item = Option<Time>>, seed: u64) -> Self {
        let stale = |ttl: Option<Time>| techniques.swr.zip(ttl).map_or(Time::ZERO, |(swr, ttl)| swr.window(ttl));
        let dedupes = techniques.guard_each_server() || techniques.swr.is_some_and(|swr| swr.dedupe);
        Self {
            techniques: techniques.clone(),
            groups: ttls.map(|ttl| Lifetime { ttl, stale: stale(ttl) }).collect(),
            refreshes: dedupes.then(Refreshes::default),
            jitter_random: Random::new(seed, Stream::Jitter),
            xfetch_random: Random::new(seed, Stream::Xfetch),
        }
    }

    /// From when an entry counts as absent.
    #[inline]
    pub fn served_until(&self, key: Key, entry: &Entry) -> Time {
        entry.expires + self.groups[key.group as usize].stale
    }

    #[inline]
    pub fn judge(&mut self, key: Key, entry: &Entry, now: Time) -> Verdict {
        if now >= entry.expires {
            return if now < self.served_until(key, entry) { Verdict::ServeAndRefresh } else { Verdict::Miss };
        }
        match &self.techniques.xfetch {
            Some(xfetch) if xfetch.refreshes(entry, now, &mut self.xfetch_random) => Verdict::ServeAndRefresh,
            _ => Verdict::Serve,
        }
    }

    #[inline]
    pub fn is_cacheable(&self, key: Key) -> bool {
        self.groups[key.group as usize].ttl.is_some()
    }

    /// How long a value that is loaded now stays fresh; `None` if it is not written.
    #[inline]
    pub fn draw_ttl(&mut self, key: Key) -> Option<Time> {
        Some(self.techniques.draw_ttl(self.groups[key.group as usize].ttl?, &mut self.jitter_random))
    }

    pub fn refreshes_in_background(&self) -> bool {
        self.techniques.swr.is_some_and(|swr| swr.background)
    }

    /// False if the server skips this refresh, because it is running one for the key already.
    pub fn begin_refresh(&mut self, server: u32, key: Key) -> bool {
        self.refreshes.as_mut().is_none_or(|refreshes| refreshes.begin(server, key))
    }

    pub fn end_refresh(&mut self, server: u32, key: Key) {
        if let Some(refreshes) = &mut self.refreshes {
            refreshes.end(server, key);
        }
    }
}
