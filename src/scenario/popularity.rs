//! How a scenario's requests fall on its keys.

use super::{Event, KeyGroup, Rush, Setup, Traffic, When};
use crate::units::Time;
use std::ops::Range;

/// A band spans at most this fraction of its first rank.
const BAND_RATIO: u32 = 128;

/// Neighbouring ranks of nearly equal popularity. A million keys make about a thousand bands.
#[derive(Clone, Copy, Debug)]
pub struct Band {
    pub first_rank: u32,
    pub width: u32,
    /// Each key's share of its group's requests.
    pub share: f64,
}

impl Band {
    /// Bands that cover `count` ranks, each with the heat that `heat` gives its ranks, and the heat of all the keys.
    fn cover(count: u32, heat: impl Fn(Range<u32>) -> f64) -> (Vec<Self>, f64) {
        let (mut bands, mut first_rank) = (Vec::new(), 1);
        while first_rank <= count {
            let width = (1 + first_rank / BAND_RATIO).min(count - first_rank + 1);
            bands.push(Self { first_rank, width, share: heat(first_rank..first_rank + width) });
            first_rank += width;
        }
        let total: f64 = bands.iter().map(|band| f64::from(band.width) * band.share).sum();
        for band in &mut bands {
            band.share /= total.max(f64::MIN_POSITIVE);
        }
        (bands, total)
    }

    /// From each key's reads, hottest first. It also gives their sum.
    pub fn of_reads(reads: &[u32]) -> (Vec<Self>, f64) {
        let of_ranks = |ranks: Range<u32>| &reads[ranks.start as usize - 1..ranks.end as usize - 1];
        Self::cover(reads.len() as u32, |ranks| {
            of_ranks(ranks.clone()).iter().map(|&count| f64::from(count)).sum::<f64>() / ranks.len() as f64
        })
    }
}

impl KeyGroup {
    /// All the ranks, hottest first.
    pub fn bands(&self) -> Vec<Band> {
        self.logged.as_ref().map_or_else(|| self.bands_with(self.zipf()), |bands| bands.to_vec())
    }

    pub(super) fn bands_with(&self, zipf: f64) -> Vec<Band> {
        let middle = |ranks: Range<u32>| f64::from(ranks.start) + (ranks.len() - 1) as f64 / 2.0;
        Band::cover(self.count.0 as u32, |ranks| libm::pow(middle(ranks), -zipf)).0
    }
}

impl Setup {
    /// A group's share of the requests that name no group.
    pub fn share_of_traffic(&self, group: usize) -> f64 {
        if self.total_weight > 0.0 { self.fields.keys[group].weight.0 / self.total_weight } else { 0.0 }
    }

    /// The clients' requests a second at time 0, while every read is a hit.
    pub fn starting_rate(&self) -> f64 {
        self.highest_rate(Time::ZERO, Time::ZERO)
    }

    pub fn highest_rate(&self, from: Time, to: Time) -> f64 {
        match self.traffic {
            Traffic::Open { ref rate } => rate.range(from, to).1,
            Traffic::Log(ref replay) => replay.busiest(from, to).1,
            Traffic::Closed { clients, think } => {
                clients as f64 / (think.mean() + self.fields.cache.latency().mean()).as_secs()
            }
        }
    }

    /// The most requests that a group's hottest key gets during one query.
    pub fn heat(&self, group: usize) -> f64 {
        self.most_requests_in_a_query(group) * self.fields.keys[group].bands()[0].share
    }

    /// The group's highest request rate, times its mean query.
    pub fn most_requests_in_a_query(&self, group: usize) -> f64 {
        let (query, duration) = (self.fields.keys[group].query.mean(), self.fields.duration);
        let mut changes = Vec::new();
        for event in self.events.iter().filter(|event| event.group.is_none_or(|named| named == group)) {
            let share = if event.group.is_some() { 1.0 } else { self.share_of_traffic(group) };
            let Some((requests, lasts)) = extra_requests(event, query, duration) else { continue };
            // An expiry moves with the strategy and the seed, so it could meet any other event.
            let (from, to) = match event.at {
                When::At(at) => (at, at + lasts),
                When::Expiry => (Time::ZERO, duration),
            };
            changes.extend([(from, requests * share), (to, -requests * share)]);
        }
        changes.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let (mut extra, mut since, mut most) = (0.0, Time::ZERO, 0.0f64);
        for (at, change) in changes.into_iter().chain([(duration, 0.0)]) {
            let at = at.min(duration);
            if at > since {
                most = most.max(extra + self.highest_rate(since, at) * self.share_of_traffic(group) * query.as_secs());
            }
            (extra, since) = (extra + change, at);
        }
        most
    }
}

/// The most requests that an event sends during one query, and for how long it sends.
pub(super) fn extra_requests(event: &Event, query: Time, duration: Time) -> Option<(f64, Time)> {
    let part = |part: Time, whole: Time| (part.as_nanos() / whole.max(Time::TICK).as_nanos()).min(1.0);
    Some(match event.rush()? {
        Rush::Burst { requests, over, .. } => (requests as f64 * part(query, over), over.max(query)),
        Rush::Surge { rate, ramp } => {
            let left = if let When::At(at) = event.at { duration - at } else { duration };
            let lasts = event.lasts.map_or(left, |lasts| lasts.min(left));
            (rate * part(lasts, ramp) * query.as_secs(), lasts)
        }
    })
}
