//! What a run must do to each key group to have tested it. `docs/ci.md` states the rules.

use super::popularity::extra_requests;
use super::{Setup, Start, When};
use crate::metrics::Requirement;
use crate::units::Time;
use itertools::Itertools;
use std::ops::RangeInclusive;

/// A group is hot if this many requests for its hottest key can arrive during one query.
const HOT: f64 = 5.0;
/// A group is heavy if its steady misses would use this share of the database.
const HEAVY: f64 = 0.1;
/// A burst or a surge matters if it makes a key's herd this many times its usual size.
const RUSH: f64 = 10.0;
/// So that a figure that is exactly at a bound is not lost to rounding.
const SLACK: f64 = 1.0 - 1e-9;

impl Setup {
    /// One for each key group.
    pub fn requirements(&self) -> &[Requirement] {
        self.requirements.get_or_init(|| {
            let (fields, room) = (&self.fields, self.fields.database_room().0 as f64);
            // A log's misses are what they are.
            let rate = if self.replay().is_some() { 0.0 } else { self.highest_rate(Time::ZERO, fields.duration) };
            let groups = fields.keys.iter().zip(self.steady_groups(rate)).enumerate();
            let require = groups.map(|(index, (group, steady))| {
                if group.background {
                    return Requirement::default();
                }
                let is_hot = self.heat(index) >= HOT * SLACK;
                if !group.is_cached() {
                    return Requirement { is_hot, ..Requirement::default() };
                }
                Requirement {
                    applies: true,
                    is_hot,
                    loads_per_request: (steady.running >= HEAVY * room).then_some(steady.loads_per_request),
                    starts_warm: group.start == Start::Warm,
                    rushes: if is_hot { self.largest_rushes(index) } else { Vec::new() },
                }
            });
            require.collect()
        })
    }

    /// When a group's largest bursts and surges send their requests; none if they need no watching.
    fn largest_rushes(&self, index: usize) -> Vec<RangeInclusive<Time>> {
        let (group, duration) = (&self.fields.keys[index], self.fields.duration);
        let (query, share, hottest) = (group.query.mean(), self.share_of_traffic(index), group.bands()[0].share);
        let own = self.events.iter().filter(|event| event.group.is_none_or(|named| named == index));
        let sized = own.filter_map(|event| {
            let (requests, _) = extra_requests(event, query, duration)?;
            Some((requests * hottest * if event.group.is_some() { 1.0 } else { share }, event))
        });
        let sized = sized.collect_vec();
        let largest = sized.iter().map(|(extra, _)| *extra).fold(0.0, f64::max);
        let windows = sized.iter().filter(|(extra, _)| *extra >= largest * SLACK).map(|&(extra, event)| {
            let When::At(start) = event.at else { return None };
            let end = event.span(0).map_or(duration, |span| start + span);
            let usual_herd = 1.0 + self.highest_rate(start, end) * share * hottest * query.as_secs();
            (usual_herd + extra >= RUSH * usual_herd * SLACK).then_some(start..=end)
        });
        windows.collect::<Option<_>>().unwrap_or_default()
    }
}
