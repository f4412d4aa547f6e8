//! What a scenario's starting traffic comes to in the long run with no defence, worked out and not simulated.
//!
//! Eviction follows Che's approximation (Che, Tung and Wang, 2002): an LRU cache drops an entry that has not been
//! read for a fixed time, which is however long it takes for `capacity` other keys to be read.

use super::error::FieldError;
use super::{Band, ChangedRows, KeyGroup, OnInvalidate, Setup};
use crate::units::words::percent;
use crate::units::{Delay, Time};
use itertools::Itertools;
use libm::{exp, expm1};

/// The `zipf`s that are tried first. Above the last, all the traffic is the hottest key's.
const ZIPFS: [f64; 9] = [0.0, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 4.0, 8.0];
/// How far a fitted hit ratio may be from the one asked for.
const CLOSE_ENOUGH: f64 = 0.000_5;

pub struct Steady {
    pub hit_ratio: f64,
    pub queries_a_second: f64,
    /// How many queries run at once, if the database has room for them.
    pub running: f64,
    /// Reads and writes. Those that a local tier would save are among them.
    pub cache_ops_a_second: f64,
}

/// One key group's part of it.
pub struct SteadyGroup {
    pub queries_a_second: f64,
    pub running: f64,
    /// The misses that start a herd, which no guard can merge, as a share of the requests.
    pub loads_per_request: f64,
}

/// One group's traffic, as one copy of the cache sees it. Rates are a second, and times in seconds.
struct Demand<'a> {
    group: &'a KeyGroup,
    rate: f64,
    load: LoadTime,
}

/// The time from a miss until its write.
struct LoadTime {
    mean: f64,
    /// For queries that vary, in steps of time: the step's part of the mean, and the writes that one miss a second
    /// has made by then.
    steps: Vec<(f64, f64)>,
}

impl LoadTime {
    fn new(query: Delay, cache_latency: Time) -> Self {
        let (mut steps, mut time, mut writes) = (Vec::new(), 0.0, 0.0);
        for end in (-40..=20).map(|step| query.mean().as_secs() * libm::pow(1.2, step.into())) {
            let (length, done) = (end - time, query.share_within(Time::from_nanos(1e9 * end.midpoint(time))));
            steps.push((length * (1.0 - done), writes + length * done / 2.0));
            (time, writes) = (end, writes + length * done);
        }
        steps.retain(|(part, _)| *part > 0.0 && !matches!(query, Delay::Fixed(_)));
        Self { mean: (query.mean() + cache_latency).as_secs(), steps }
    }

    /// Until the first write of a herd. Where queries vary, a later miss may be the first to finish.
    fn first_write(&self, rate: f64) -> f64 {
        if rate * self.mean < 0.01 {
            return self.mean;
        }
        self.mean + self.steps.iter().map(|(part, writes)| part * expm1(-rate * writes)).sum::<f64>()
    }
}

/// One key's stay in the cache after a load.
struct Stay {
    rate: f64,
    /// For this long it cannot be evicted.
    safe: f64,
    /// The chance that it is read by then, and how long it then stays on average if nothing but eviction ends that.
    survives: f64,
    lingers: f64,
}

impl Stay {
    fn new(rate: f64, idle_limit: f64) -> Self {
        let survives = -expm1(-rate * idle_limit);
        // A stay that only eviction ends has e^(rate * idle_limit) - 1 hits.
        let lingers = (expm1((rate * idle_limit).min(600.0)) / rate - idle_limit.min(600.0 / rate)) / survives;
        Self { rate, safe: idle_limit, survives, lingers: lingers.max(f64::MIN_POSITIVE) }
    }

    /// The hits to be expected within `ttl`, if the entry is also deleted `deletes` times a second.
    fn hits(&self, ttl: f64, deletes: f64) -> f64 {
        let time_alive = |span: f64, decay: f64| if decay * span > 1e-9 { -expm1(-decay * span) / decay } else { span };
        let safe = self.safe.min(ttl);
        let after = if ttl > safe {
            self.survives * exp(-deletes * safe) * time_alive(ttl - safe, deletes + 1.0 / self.lingers)
        } else {
            0.0
        };
        self.rate * (time_alive(safe, deletes) + after)
    }
}

impl<'a> Demand<'a> {
    /// At this many requests a second in all.
    fn all(setup: &'a Setup, rate: f64) -> Vec<Self> {
        let demand = |(index, group): (usize, &'a KeyGroup)| Self {
            group,
            rate: rate * setup.share_of_traffic(index) / setup.copies() as f64,
            load: LoadTime::new(group.query, setup.fields.cache.latency().mean()),
        };
        setup.fields.keys.iter().enumerate().map(demand).collect()
    }

    /// How many of its keys have been read within `idle_limit`.
    fn entries(&self, bands: &[Band], idle_limit: f64) -> f64 {
        let in_band = |band: &Band| f64::from(band.width) * -expm1(-self.rate * band.share * idle_limit);
        if self.group.is_cached() { bands.iter().map(in_band).sum() } else { 0.0 }
    }

    fn hit_ratio(&self, bands: &[Band], idle_limit: f64) -> f64 {
        self.shares(bands, idle_limit).0
    }

    /// Of its requests: the hits, and the misses that start a herd.
    fn shares(&self, bands: &[Band], idle_limit: f64) -> (f64, f64) {
        let (ttl, updates) = (self.group.ttl.as_secs(), self.group.on_invalidate == OnInvalidate::Update);
        let (mut hit_ratio, mut leaders) = (0.0, 0.0);
        for band in bands.iter().filter(|band| self.group.is_cached() && self.rate * band.share > 1e-30) {
            let (rate, changes) = (self.rate * band.share, self.group.changes_of(band.share));
            // Writes that are further apart than the TTL leave gaps, and so end the herd's hold on the key. This bound
            // is fitted to simulations of one key, and is within three points of them.
            let window = self.load.first_write(rate).min(ttl * (1.0 + (rate * ttl) * (rate * ttl) / 2.0));
            // Every read in that window misses too, and the last of their writes comes up to a window later.
            let herd = rate * window;
            let prolonged = if herd > 1e-9 { window * (1.0 + expm1(-herd) / herd) } else { 0.0 };
            let hits = Stay::new(rate, idle_limit).hits(ttl + prolonged, if updates { 0.0 } else { changes });
            let not_updated = if updates { exp(-changes * ttl.min(idle_limit)) } else { 1.0 };
            let (share, leading) = (f64::from(band.width) * band.share, not_updated / (1.0 + herd + hits));
            hit_ratio += share * (1.0 - leading * (1.0 + herd));
            leaders += share * leading;
        }
        (hit_ratio, leaders)
    }

    /// Its own `zipf`, or the one that comes closest to its `hit_ratio`.
    fn zipf(&self, idle_limit: f64) -> f64 {
        let Some(wanted) = self.group.hit_ratio.filter(|_| self.group.zipf.is_none()) else { return self.group.zipf() };
        let excess = |zipf| self.hit_ratio(&self.group.bands_with(zipf), idle_limit) - wanted.ratio();
        // A steeper curve usually hits more, but not where slow loads and invalidations meet on the hot keys.
        let tried = ZIPFS.map(|zipf| (zipf, excess(zipf)));
        let zipf = match tried.iter().tuple_windows().find(|((_, below), (_, above))| below * above < 0.0) {
            Some((&(low, at_low), &(high, _))) => bisect(low, high, 14, |zipf| excess(zipf) * at_low <= 0.0),
            None => tried.iter().min_by(|(_, a), (_, b)| a.abs().total_cmp(&b.abs())).map_or(0.0, |&(zipf, _)| zipf),
        };
        (zipf * 1e4).round() / 1e4
    }
}

/// Where `is_past` turns true between `low` and `high`.
fn bisect(mut low: f64, mut high: f64, steps: u32, is_past: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..steps {
        let middle = low.midpoint(high);
        if is_past(middle) { high = middle } else { low = middle }
    }
    low.midpoint(high)
}

/// How many seconds an entry stays unread before it is evicted, given how many have been read within any such time.
fn idle_limit(setup: &Setup, entries: impl Fn(f64) -> f64) -> f64 {
    match setup.evicting_capacity() {
        Some(capacity) => exp(bisect(-20.0, 28.0, 18, |log| entries(exp(log)) >= capacity as f64)),
        None => f64::INFINITY,
    }
}

fn idle_limit_with(setup: &Setup, demands: &[Demand], bands: &[Vec<Band>]) -> f64 {
    idle_limit(setup, |limit| demands.iter().zip(bands).map(|(demand, bands)| demand.entries(bands, limit)).sum())
}

/// Each group's `zipf`. Those with a `hit_ratio` share the cache's room, so they are found together.
pub(super) fn fit_zipfs(setup: &Setup) -> Result<Vec<f64>, FieldError> {
    let demands = Demand::all(setup, setup.starting_rate());
    let entries =
        |limit| demands.iter().map(|demand| demand.entries(&demand.group.bands_with(demand.zipf(limit)), limit)).sum();
    let limit = idle_limit(setup, entries);
    let zipfs = demands.iter().map(|demand| demand.zipf(limit)).collect_vec();
    let mut bands = demands.iter().zip(&zipfs).map(|(demand, &zipf)| demand.group.bands_with(zipf)).collect_vec();
    for (index, demand) in demands.iter().enumerate() {
        let is_missed = |wanted: f64| (demand.hit_ratio(&bands[index], limit) - wanted).abs() > CLOSE_ENOUGH;
        let Some(wanted) = demand.group.hit_ratio.map(|share| share.ratio()).filter(|&wanted| is_missed(wanted)) else {
            continue;
        };
        let mut reached = ZIPFS.map(|zipf| {
            bands[index] = demand.group.bands_with(zipf);
            demand.hit_ratio(&bands[index], idle_limit_with(setup, &demands, &bands))
        });
        reached.sort_by(f64::total_cmp);
        let [lowest, .., highest] = reached.map(percent);
        let (group, is_too_low) = (demand.group, reached[reached.len() - 1] < wanted);
        let changes = if group.invalidations.0 > 0.0 { ", `invalidations`" } else { "" };
        let hint = if is_too_low && group.invalidations.0 > 0.0 && group.changed_rows == ChangedRows::Popular {
            ". The invalidations fall on the popular rows: if all rows change equally often, add `changed_rows = \"any\"`"
        } else {
            ""
        };
        let cause = format!(
            "no `zipf` gives {}: with this group's `count`, `ttl`{changes} and starting rate, and this `cache.capacity`, the \
             hit ratio can be from {lowest} to {highest}{hint}",
            percent(wanted)
        );
        return Err(FieldError::new("hit_ratio", cause).within("keys", index));
    }
    Ok(zipfs)
}

impl Setup {
    /// `None` if there is no traffic at time 0.
    pub fn steady(&self) -> Option<Steady> {
        let rate = Some(self.starting_rate()).filter(|&rate| rate > 0.0)?;
        let groups = self.steady_groups(rate);
        let queries_a_second: f64 = groups.iter().map(|group| group.queries_a_second).sum();
        let stored = groups.iter().zip(&self.fields.keys).filter(|(_, group)| group.is_cached());
        let writes: f64 = stored.map(|(steady, _)| steady.queries_a_second).sum();
        let running = groups.iter().map(|group| group.running).sum();
        Some(Steady {
            hit_ratio: (1.0 - queries_a_second / rate).max(0.0),
            queries_a_second,
            running,
            cache_ops_a_second: rate + writes,
        })
    }

    /// At this many requests a second in all.
    pub fn steady_groups(&self, rate: f64) -> Vec<SteadyGroup> {
        let (demands, bands) = (Demand::all(self, rate), self.fields.keys.iter().map(KeyGroup::bands).collect_vec());
        let limit = idle_limit_with(self, &demands, &bands);
        let of_group = |(demand, bands): (&Demand, &Vec<Band>)| {
            let (hit_ratio, loads_per_request) = demand.shares(bands, limit);
            let queries_a_second = demand.rate * self.copies() as f64 * (1.0 - hit_ratio).max(0.0);
            SteadyGroup {
                queries_a_second,
                running: queries_a_second * demand.group.query.mean().as_secs(),
                loads_per_request,
            }
        };
        demands.iter().zip(&bands).map(of_group).collect()
    }
}
