//! When and where a fault strikes: a short window of a settled system, at its busiest.

use super::round;
use crate::scenario::{Event, EventFields, Fields, Kind, Replay, Rush, Setup, Start, When};
use crate::units::{Count, Rate, Share, Time};
use itertools::Itertools;
use std::cmp::Reverse;

const LONGEST_LEAD: Time = Time::secs(5);
/// A mild overload takes a while to show.
const SHORTEST_FAULT: Time = Time::secs(20);
const LONGEST_FAULT: Time = Time::secs(3_600);
/// An early refresh comes up to a dozen queries before an expiry, and half of a fault lies before that.
const QUERIES_IN_A_FAULT: f64 = 30.0;
/// With thinner traffic a fault lasts longer.
const REQUESTS_IN_A_FAULT: f64 = 300.0;
const MOST_HOT_GROUPS: usize = 20;
/// A log's second that has this many times the reads of any other is struck even at the log's very end.
const RUSH: f64 = 1.5;
/// Among as many keys as a scenario can have, only the hottest is in this share.
const ONE_KEY: Share = Share { percent: 1e-7 };

pub struct Strike {
    /// The names of the groups that can stampede, or else of the one that comes nearest.
    pub hot: Vec<String>,
    /// The places of the scenario's largest burst or surge, and of each hot group's.
    pub rushes: Vec<usize>,
    pub at: Time,
    pub lasts: Time,
    /// Of the whole window, which goes on until recovery can be judged.
    pub duration: Time,
    /// With a log: where in the replay the window starts, and where a usual one does.
    pub busiest: Time,
    pub usual: Time,
}

impl Strike {
    pub fn on(today: &Setup) -> Self {
        let (fields, requirements) = (&*today.fields, today.requirements());
        let cached = (0..fields.keys.len()).filter(|&index| fields.keys[index].is_cached() && today.heat(index) > 0.0);
        let by_heat =
            cached.sorted_by_key(|&index| (fields.keys[index].background, Reverse(today.heat(index).to_bits())));
        let hot = by_heat.enumerate().filter(|&(rank, index)| rank == 0 || requirements[index].is_hot);
        let hot = hot.map(|(_, index)| index).take(MOST_HOT_GROUPS).collect_vec();
        let largest_rush = |group: Option<usize>| {
            let reaches = |event: &Event| group.is_none() || event.group.is_none() || event.group == group;
            let rushes = today.events.iter().enumerate().filter(|(_, event)| reaches(event));
            let sizes =
                rushes.filter_map(|(place, event)| Some((event.rush()?.per_second().to_bits(), Reverse(place))));
            sizes.max().map(|(_, Reverse(place))| place)
        };
        let rushes = hot.iter().copied().map(Some).chain([None]).filter_map(largest_rush).sorted().dedup().collect();

        let groups = || hot.iter().map(|&index| &fields.keys[index]);
        let query = groups().map(|group| group.query.mean()).max().unwrap_or_default();
        let eagerness = today.strategy.techniques.xfetch.map_or(1.0, |xfetch| xfetch.beta.0.max(1.0));
        let rate = today.highest_rate(Time::ZERO, fields.duration);
        let needs = [
            SHORTEST_FAULT,
            query.times(QUERIES_IN_A_FAULT * eagerness),
            if rate > 0.0 { Time::secs(1).times(REQUESTS_IN_A_FAULT / rate) } else { Time::ZERO },
            // Or the tier, which fills at time 0, would cover all of it.
            fields.cache.local.map_or(Time::ZERO, |local| local.ttl),
        ];
        let lasts = round::span_up(needs.into_iter().max().unwrap_or_default()).min(LONGEST_FAULT);
        let at = groups().map(|group| group.ttl).fold(LONGEST_LEAD, Time::min);
        let duration = Time::start_of((at + lasts.times(1.75)).seconds_begun());
        let (busiest, usual) = today.replay().map(|replay| in_log(replay, fields.duration, at, duration)).unzip();
        let hot = groups().map(|group| group.name.clone()).collect();
        Self {
            hot,
            rushes,
            at,
            lasts,
            duration,
            busiest: busiest.unwrap_or_default(),
            usual: usual.unwrap_or_default(),
        }
    }

    pub fn half_way(&self) -> Time {
        self.at + self.lasts.times(0.5)
    }

    /// The steady state at the highest rate, with no event. A log is replayed `from` there.
    pub fn settle(&self, fields: &mut Fields, from: Time) {
        let whole = std::mem::replace(&mut fields.duration, self.duration);
        fields.events.clear();
        fields.clients.rate = fields.clients.rate.as_ref().map(|rate| Rate::flat(rate.range(Time::ZERO, whole).1));
        match &mut fields.clients.log {
            Some(log) => log.warmup = (log.warmup + from.times(log.speed.0)).max(Time::ZERO),
            None => fields.keys.iter_mut().for_each(|group| (group.start, group.expires_in) = (Start::Staggered, None)),
        }
    }

    /// Has the hottest keys expire, or sooner if their TTL is shorter. No tier keeps a value past that.
    pub fn expire(&self, fields: &mut Fields, at: Time) {
        if fields.clients.log.is_some() {
            return fields.events.extend(self.hot.iter().map(|name| flush_hottest(name, at, true)));
        }
        for group in fields.keys.iter_mut().filter(|group| self.hot.contains(&group.name)) {
            group.expires_in = Some(at.min(group.ttl));
        }
    }

    /// The row's own largest bursts and surges, each at its height at this time.
    pub fn rushes_at(&self, row: &Setup, at: Time) -> Vec<EventFields> {
        let moved = |&place: &usize| {
            let (mut event, rush) = (row.fields.events.get(place)?.clone(), row.events[place].rush()?);
            let ramp = if let Rush::Surge { ramp, .. } = rush { Some(ramp.min(at)) } else { None };
            (event.at, event.before, event.ramp) = (When::At(at - ramp.unwrap_or_default()), None, ramp);
            Some(event)
        };
        self.rushes.iter().filter_map(moved).collect()
    }
}

pub fn flush_hottest(group: &str, at: Time, soft: bool) -> EventFields {
    EventFields {
        keys: Some(group.into()),
        share: Some(ONE_KEY),
        soft: Some(soft),
        ..EventFields::new(Kind::Flush, at)
    }
}

pub fn ask_for_hottest(group: &str, at: Time) -> EventFields {
    let (keys, requests, scan) = (Some(group.into()), Some(Count(1)), Some(true));
    EventFields { keys, requests, scan, ..EventFields::new(Kind::Burst, at) }
}

/// Where a window must start to have the busiest second `lead` into it, and where to have the median one.
fn in_log(replay: &Replay, length: Time, lead: Time, window: Time) -> (Time, Time) {
    // The log's own start is a cold one, and after its end nothing could be seen to recover.
    let (early, late) =
        (length.times(0.1).max(lead).min(length.times(0.5)), (length - window + lead).max(length.times(0.5)));
    let (inside, anywhere) = (replay.busiest(early, late), replay.busiest(Time::ZERO, length));
    let busiest = if anywhere.1 > RUSH * inside.1 { anywhere.0 } else { inside.0 };
    let steps = (0..=20).map(|step| early + (late - early).times(f64::from(step) / 20.0) - lead);
    let by_peak = steps.sorted_by_key(|&start| replay.busiest(start, start + window).1.to_bits()).collect_vec();
    (busiest - lead, by_peak[by_peak.len() / 2])
}
