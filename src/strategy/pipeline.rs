//! Where each technique acts: on the first read, on the way to the query, or on the write. The model asks only this
//! file, and so knows no technique by name.

use super::refreshing::{OnError, Refreshes};
use super::techniques::Swr;
use super::{Caching, Entry, Host, Layer, Locking, StartingCache, Techniques, Waiting, Warming};
use crate::units::{Key, Random, Stream, Time};

/// Takes a strategy's layers, which are all of different types.
pub trait LayerList<'a, H: Host> {
    /// `layer` is `None` if the strategy lacks it.
    fn add<L: Layer<H> + 'a>(&mut self, layer: Option<L>);
}

impl Techniques {
    /// The layers on the way to the query, the outermost first.
    pub fn list_layers<'a, H: Caching + Locking + Waiting + Warming + 'a>(&self, list: &mut impl LayerList<'a, H>) {
        list.add(self.prewarm.map(|prewarm| prewarm.layer()));
        list.add(self.mutex.map(|mutex| mutex.layer()));
        list.add(self.coalescing.map(|coalescing| coalescing.layer()));
        list.add(self.distributed_lock.map(|lock| lock.layer()));
        list.add(self.swr.and_then(|swr| swr.claims()));
        list.add(self.shed.map(|shed| shed.layer()));
        list.add(self.breaker.map(|breaker| breaker.layer()));
    }

    pub fn before_start(&self, cache: &mut impl StartingCache) {
        if let Some(prewarm) = &self.prewarm {
            prewarm.before_start(cache);
        }
    }

    /// How many loads a flush or a restart starts, with the purpose of warming.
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

    /// If not, the cache need not keep [`Entry::claimed_until`].
    pub fn need_claims(&self) -> bool {
        self.swr.is_some_and(|swr| swr.claims().is_some())
    }

    /// The furthest past `ttl` that a value can be when a client gets it, given the client's timeout.
    pub fn most_staleness(&self, ttl: Time, timeout: Time, cache_latency: Time) -> Time {
        let renews = |swr: &Swr| swr.claims().is_some_and(|claims| claims.lasts < Time::NEVER);
        let served = self.swr.map(|swr| if renews(&swr) { Time::NEVER } else { swr.window(ttl) });
        let stands_in = self
            .stale_if_error
            .map(|fallback| fallback.stale.of(ttl) + (fallback.timeout.get() + cache_latency).min(timeout));
        // A request that waits for a refresh gets the old value if that fails, however late.
        let keeps_old = |on_error| on_error != OnError::Fail;
        let waits_then_keeps = !self.swr.is_some_and(|swr| swr.background)
            && (self.swr.is_some_and(|swr| keeps_old(swr.on_error))
                || self.xfetch.is_some_and(|xfetch| keeps_old(xfetch.on_error)));
        let served = served.unwrap_or_default() + if waits_then_keeps { timeout } else { Time::ZERO };
        self.ttl_bounds(ttl).1 - ttl + served.max(stands_in.unwrap_or_default())
    }

    /// The TTL with which a row that does not exist is stored, if it is.
    pub fn ttl_of_missing(&self) -> Option<Time> {
        self.negative_cache.map(|negative| negative.ttl)
    }

    /// Whether a lock crosses the network even where entries do not.
    pub fn share_locks(&self) -> bool {
        self.distributed_lock.is_none_or(|lock| lock.shared)
    }

    pub fn lock_spans_servers(&self) -> bool {
        self.distributed_lock.is_some_and(|lock| lock.shared)
    }

    pub fn share_mutexes(&self) -> bool {
        self.mutex.is_some_and(|mutex| mutex.slots.0.is_some())
    }

    /// Whether one load may wait for another.
    pub fn have_guard(&self) -> bool {
        self.guard_each_server() || self.distributed_lock.is_some()
    }

    /// Whether its only guard gives all its waiters one load's result.
    pub fn never_take_turns(&self) -> bool {
        self.coalescing.is_some() && self.distributed_lock.is_none()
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
        let dedupes = (techniques.guard_each_server() || techniques.swr.is_some_and(|swr| swr.dedupe))
            && !techniques.mutex.is_some_and(|mutex| mutex.covers_refreshes);
        // A refresh that has outlasted its claim no longer holds others back.
        let patience = techniques.swr.and_then(|swr| swr.claims()).map_or(Time::NEVER, |claims| claims.lasts);
        Self {
            techniques: techniques.clone(),
            groups: ttls.map(|ttl| Lifetime { ttl, stale: stale(ttl) }).collect(),
            refreshes: dedupes.then(|| Refreshes::new(patience)),
            jitter_random: Random::new(seed, Stream::Jitter),
            xfetch_random: Random::new(seed, Stream::Xfetch),
        }
    }

    /// From when an entry counts as absent.
    #[inline]
    pub fn served_until(&self, key: Key, entry: &Entry) -> Time {
        Swr::window_starts(entry) + self.groups[key.group as usize].stale
    }

    /// Until when any technique would notice the entry.
    #[inline]
    pub fn wanted_until(&self, key: Key, entry: &Entry) -> Time {
        if self.techniques.distributed_lock.is_some_and(|lock| !lock.covers_expired) {
            return Time::NEVER;
        }
        self.served_until(key, entry).max(self.stands_in_until(key, entry))
    }

    /// Until when a miss that finds the entry may fall back on it.
    #[inline]
    pub fn stands_in_until(&self, key: Key, entry: &Entry) -> Time {
        let fallback = self.techniques.stale_if_error.as_ref();
        fallback.zip(self.ttl(key)).map_or(entry.expires, |(fallback, ttl)| fallback.stands_in_until(entry, ttl))
    }

    /// How long a miss that could fall back waits for its load, if not to the end.
    pub fn fallback_timeout(&self) -> Option<Time> {
        self.techniques.stale_if_error?.timeout.0
    }

    #[inline]
    pub fn judge(&mut self, key: Key, entry: &Entry, now: Time) -> Verdict {
        let wants_refresh = match &self.techniques.xfetch {
            _ if now >= entry.expires && now >= self.served_until(key, entry) => return Verdict::Miss,
            _ if now >= entry.expires => true,
            Some(xfetch) => xfetch.refreshes(entry, now, &mut self.xfetch_random),
            None => false,
        };
        if wants_refresh && now >= entry.claimed_until { Verdict::ServeAndRefresh } else { Verdict::Serve }
    }

    /// Before jitter; `None` if the key is never cached.
    #[inline]
    pub fn ttl(&self, key: Key) -> Option<Time> {
        self.groups[key.group as usize].ttl
    }

    /// Whether a write is refused if the row has changed since its query was sent.
    #[inline]
    pub fn checks_versions(&self) -> bool {
        self.techniques.versioned.is_some()
    }

    /// How long a value that is loaded now stays fresh; `None` if it is not written.
    #[inline]
    pub fn draw_ttl(&mut self, key: Key) -> Option<Time> {
        Some(self.techniques.draw_ttl(self.ttl(key)?, &mut self.jitter_random))
    }

    pub fn refreshes_in_background(&self) -> bool {
        self.techniques.swr.is_some_and(|swr| swr.background)
    }

    /// The technique that asked for a refresh decides what follows if it fails.
    pub fn on_refresh_error(&self, was_stale: bool) -> OnError {
        let Techniques { swr, xfetch, .. } = &self.techniques;
        swr.filter(|_| was_stale).map(|swr| swr.on_error).or(xfetch.map(|xfetch| xfetch.on_error)).unwrap_or_default()
    }

    /// False if the server skips this refresh, because it is running one for the key already.
    pub fn begin_refresh(&mut self, server: u32, key: Key, now: Time) -> bool {
        self.refreshes.as_mut().is_none_or(|refreshes| refreshes.begin(server, key, now))
    }

    pub fn end_refresh(&mut self, server: u32, key: Key) {
        if let Some(refreshes) = &mut self.refreshes {
            refreshes.end(server, key);
        }
    }
}
