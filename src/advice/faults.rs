//! The faults that advice must survive. Each turns any row of the scenario into the setup of a run.

use super::round;
use super::strike::{Strike, ask_for_hottest, flush_hottest};
use crate::scenario::{EventFields, Fields, Kind, Scope, Setup};
use crate::units::words::{counted, grouped, listed, quoted};
use crate::units::{Count, Limit, Number, Share, Time};
use enum_map::{Enum, EnumMap};
use itertools::Itertools;

const SLOWDOWN: f64 = 10.0;
const SMALLEST_BURST: f64 = 100.0;
const A_THIRD: Option<Share> = Some(Share { percent: 33.0 });
/// With fewer requests for its hottest key in half a window, a group might not be loaded.
const SURE_TO_LOAD: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enum)]
pub enum Fault {
    Calm,
    AsWritten,
    BurstAtExpiry,
    CacheLost,
    CacheThirdDead,
    CacheHung,
    CrashDuringLoad,
    QueryHung,
    SlowDatabase,
    DeadDatabase,
    DoubleTraffic,
    Deploy,
}

use Fault::*;

impl Fault {
    /// In these, advice must do no harm, and hold the user's checks.
    pub const EVERYDAY: [Self; 2] = [Calm, AsWritten];

    pub fn all() -> impl Iterator<Item = Self> + Clone {
        EnumMap::from_fn(|fault| fault).into_values().collect_vec().into_iter()
    }

    pub fn name(self) -> &'static str {
        match self {
            Calm => "calm",
            AsWritten => "as-written",
            BurstAtExpiry => "burst-at-expiry",
            CacheLost => "cache-lost",
            CacheThirdDead => "cache-third-dead",
            CacheHung => "cache-hung",
            CrashDuringLoad => "crash-during-load",
            QueryHung => "query-hung",
            SlowDatabase => "slow-database",
            DeadDatabase => "dead-database",
            DoubleTraffic => "double-traffic",
            Deploy => "deploy",
        }
    }

    /// Whether it is the whole scenario, and not a window.
    pub fn is_whole(self) -> bool {
        matches!(self, AsWritten | DoubleTraffic)
    }

    /// Whether the hottest keys are not there to be served stale.
    pub fn takes_entries(self) -> bool {
        matches!(self, CacheLost | CacheThirdDead | CacheHung | CrashDuringLoad)
    }

    pub fn can_strike(self, today: &Setup, strike: &Strike, may_add_tier: bool) -> bool {
        let is_shared = today.fields.cache.scope == Scope::Shared;
        match self {
            CacheThirdDead | CacheHung => is_shared,
            Deploy => !is_shared || today.fields.cache.local.is_some() || may_add_tier,
            QueryHung => !strike.hot.is_empty(),
            _ => true,
        }
    }

    /// The error says why the row is not valid in it.
    pub fn apply(self, row: &Setup, strike: &Strike) -> Result<Setup, String> {
        row.changed(|fields| match self {
            AsWritten => {}
            DoubleTraffic => double(fields),
            Calm => {
                strike.settle(fields, strike.usual);
                fields.events = loads_of_every_group(row, strike);
            }
            _ => {
                strike.settle(fields, strike.busiest);
                fields.events = self.events(row, strike);
                strike.expire(fields, self.expiry(strike));
                let worst_moment = if self.takes_entries() { strike.at } else { self.expiry(strike) };
                fields.events.extend(strike.rushes_at(row, worst_moment));
                if self == DeadDatabase && row.replay().is_none() {
                    fields.keys.iter_mut().for_each(|group| group.invalidations = Number(0.0));
                }
            }
        })
    }

    /// When the hottest keys expire. What lasts must begin well before that, or an early refresh would dodge it.
    fn expiry(self, strike: &Strike) -> Time {
        if matches!(self, BurstAtExpiry | CrashDuringLoad | QueryHung) { strike.at } else { strike.half_way() }
    }

    fn events(self, row: &Setup, strike: &Strike) -> Vec<EventFields> {
        let (Strike { at, lasts, hot, .. }, servers) = (strike, row.fields.servers.count);
        let lasting = |kind| EventFields { lasts: Some(*lasts), ..EventFields::new(kind, *at) };
        let deploy = |batch, every| EventFields {
            batch: Some(batch),
            every: Some(every),
            ..EventFields::new(Kind::Deploy, *at)
        };
        match self {
            Calm | AsWritten | DoubleTraffic => Vec::new(),
            BurstAtExpiry => {
                let each = Some(Count(burst_size(row).div_ceil(hot.len().max(1) as u64)));
                let burst = |keys| EventFields { keys, requests: each, ..EventFields::new(Kind::Burst, *at) };
                hot.iter().cloned().map(Some).pad_using(1, |_| None).map(burst).collect()
            }
            CacheLost => vec![EventFields::new(Kind::Flush, *at)],
            CacheThirdDead => vec![
                EventFields { share: A_THIRD, ..lasting(Kind::CacheOutage) },
                EventFields { share: A_THIRD, ..EventFields::new(Kind::Flush, *at + *lasts) },
            ],
            CacheHung => vec![EventFields { latency: Some(Limit(None)), ..lasting(Kind::CacheOutage) }],
            CrashDuringLoad => {
                let groups = row.fields.keys.iter().filter(|group| hot.contains(&group.name));
                let half_a_query = groups.map(|group| group.query.median().times(0.5)).min().unwrap_or_default();
                let crash = EventFields::new(Kind::ServerCrash, *at + half_a_query.min(*lasts));
                // A log's keys expire only in the shared cache, and a tier would put the load off until after the crash.
                let emptied = (row.replay().is_some() && row.fields.cache.scope == Scope::Shared)
                    .then(|| deploy(servers, Time::ZERO));
                let lost = hot.iter().map(|name| flush_hottest(name, *at, false)).chain(emptied);
                lost.chain([EventFields { lasts: Some(downtime(row, strike)), ..crash }]).collect()
            }
            QueryHung => {
                // From the start, for an early refresh to meet it too.
                let hang = EventFields { lasts: Some(*lasts), ..EventFields::new(Kind::QueryHang, Time::ZERO) };
                let hangs = hot.iter().map(|name| EventFields { keys: Some(name.clone()), ..hang.clone() });
                // Even a group's hottest key may be too rare for anyone to ask for it in time.
                hangs.chain(hot.iter().map(|name| ask_for_hottest(name, *at + Time::millis(1)))).collect()
            }
            SlowDatabase => vec![EventFields { factor: Some(Number(SLOWDOWN)), ..lasting(Kind::DbSlowdown) }],
            DeadDatabase => vec![lasting(Kind::DbOutage)],
            Deploy => {
                let (batch, every) = batches(row, strike);
                // One server alone must stay up.
                vec![EventFields { down: Some(every).filter(|_| servers.0 > 1), ..deploy(batch, every) }]
            }
        }
    }

    pub fn description(self, today: &Setup, strike: &Strike) -> String {
        let (Strike { at, lasts, hot, .. }, expiry) = (strike, self.expiry(strike));
        let hottest = format!("the hottest key of {}", listed(hot.iter().map(|name| quoted(name))));
        let what = match self {
            Calm => return "Nothing: the usual traffic, in which every cached group is loaded.".into(),
            AsWritten => return "The scenario, with its own events.".into(),
            DoubleTraffic => return "The scenario with twice the traffic, bursts and surges included.".into(),
            BurstAtExpiry => format!("{} more requests arrive at once", grouped(burst_size(today) as f64)),
            CacheLost => "the whole cache is emptied".into(),
            CacheThirdDead => {
                format!("a third of the cache dies, with the hottest keys. It is back after {lasts}, empty")
            }
            CacheHung => format!("the cache stops answering, for {lasts}"),
            CrashDuringLoad if hot.is_empty() => format!("a server crashes for {}", downtime(today, strike)),
            CrashDuringLoad => {
                let tiers = if today.replay().is_some() { ", with all of any local tier" } else { " from every tier" };
                let down = downtime(today, strike);
                return format!(
                    "At {at} {hottest} is lost{tiers}, and a server that is loading it crashes for {down}."
                );
            }
            QueryHung => return format!("At {at} {hottest} expires, and its first load hangs for {lasts}."),
            SlowDatabase => format!("queries become {SLOWDOWN} times slower, for {lasts}"),
            DeadDatabase if today.has_invalidations() && today.replay().is_none() => {
                format!("the database goes down for {lasts}, so no row changes")
            }
            DeadDatabase => format!("the database goes down for {lasts}"),
            Deploy => {
                let (batch, every) = batches(today, strike);
                format!("a deploy begins, of {} every {every}", counted(batch.0 as f64, "server", "servers"))
            }
        };
        match expiry {
            _ if hot.is_empty() || self.takes_entries() => format!("At {at} {what}."),
            _ if expiry == *at => format!("At {at} {what}, as {hottest} expires."),
            _ => format!("At {at} {what}. Meanwhile {hottest} expires."),
        }
    }
}

/// About a second's traffic.
fn burst_size(row: &Setup) -> u64 {
    let rushes = row.events.iter().filter_map(|event| Some(event.rush()?.per_second()));
    let most = rushes.fold(row.highest_rate(Time::ZERO, row.fields.duration), f64::max);
    // Thinking clients fall just short of their round rate.
    round::down(1.01 * most.max(SMALLEST_BURST)) as u64
}

fn downtime(row: &Setup, strike: &Strike) -> Time {
    if row.fields.servers.count.0 > 1 { strike.lasts } else { Time::secs(1) }
}

fn batches(row: &Setup, strike: &Strike) -> (Count, Time) {
    (Count(row.fields.servers.count.0.div_ceil(10)), round::span(strike.lasts.times(0.1)))
}

/// In the steady state each group's hottest key expires in the first half of a run, but in a rare group nobody may ask for it.
fn loads_of_every_group(row: &Setup, strike: &Strike) -> Vec<EventFields> {
    let (half, is_log) = (strike.duration.times(0.5), row.replay().is_some());
    let requests = row.highest_rate(Time::ZERO, row.fields.duration) * half.as_secs();
    let mut events = Vec::new();
    for (index, group) in row.fields.keys.iter().enumerate().filter(|(_, group)| group.count.0 > 0) {
        events.extend(is_log.then(|| flush_hottest(&group.name, half, true)));
        let is_rare = is_log || requests * row.share_of_traffic(index) * group.bands()[0].share < SURE_TO_LOAD;
        events.extend(is_rare.then(|| ask_for_hottest(&group.name, half)));
    }
    events
}

fn double(fields: &mut Fields) {
    let (clients, twice) = (&mut fields.clients, |Count(count)| Count(2 * count));
    (clients.rate, clients.count) = (clients.rate.as_ref().map(|rate| rate.times(2.0)), clients.count.map(twice));
    if let Some(log) = &mut clients.log {
        log.speed.0 *= 2.0;
    }
    for event in &mut fields.events {
        (event.requests, event.rate) = (event.requests.map(twice), event.rate.map(|Number(rate)| Number(2.0 * rate)));
    }
}
