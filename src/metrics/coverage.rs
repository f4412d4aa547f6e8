//! Whether a run tested anything. A defence that never met its stampede has not stopped one.

use super::{Metric, Summary};
use crate::units::words::{listed, quoted};
use crate::units::{Key, Time};
use itertools::Itertools;
use std::ops::RangeInclusive;

/// A heavy group must have at least this share of its steady state's loads.
const FAIR_SHARE: f64 = 0.1;

/// What must happen to one key group for a run to have tested it. By default, nothing.
#[derive(Clone, Debug, Default)]
pub struct Requirement {
    /// Whether it can be tested at all: it is cached, and not `background`.
    pub applies: bool,
    /// If so, its hottest key must be loaded or invalidated.
    pub is_hot: bool,
    /// If its steady misses are a real load on the database: the loads that it then has for each request.
    pub loads_per_request: Option<f64>,
    /// If so, or if it is pre-warmed, those loads may be put off, and the run must have a fair share of them.
    pub starts_warm: bool,
    /// Its largest bursts and surges, if they matter. One of them must find the hottest key anything but fresh.
    pub rushes: Vec<RangeInclusive<Time>>,
}

/// What has happened to one key group since time 0.
#[derive(Default)]
struct Seen {
    required: Requirement,
    hottest_id: u32,
    any_key_loaded: bool,
    hottest_loaded: bool,
    rush_met_unfresh: bool,
    /// For each rush: whether the hottest key's latest load before its end was an early refresh.
    refreshed_for: Vec<bool>,
}

pub struct Coverage(Vec<Seen>);

impl Coverage {
    /// From the id of each group's hottest key, and what the group requires.
    pub fn new(groups: impl Iterator<Item = (u32, Requirement)>) -> Self {
        let seen = |(hottest_id, required): (u32, Requirement)| Seen {
            refreshed_for: vec![false; required.rushes.len()],
            required,
            hottest_id,
            ..Seen::default()
        };
        Self(groups.map(seen).collect())
    }

    /// The key was loaded or invalidated.
    #[inline]
    pub fn loaded(&mut self, key: Key) {
        let seen = &mut self.0[key.group as usize];
        seen.any_key_loaded = true;
        seen.hottest_loaded |= key.id == seen.hottest_id;
    }

    /// A request that began at some time in this span found the key stale or absent.
    #[inline]
    pub fn found_unfresh(&mut self, key: Key, began: RangeInclusive<Time>) {
        let seen = &mut self.0[key.group as usize];
        if key.id != seen.hottest_id {
            return;
        }
        for (rush, is_refreshed) in seen.required.rushes.iter().zip(&mut seen.refreshed_for) {
            seen.rush_met_unfresh |= began.start() <= rush.end() && rush.start() <= began.end();
            *is_refreshed &= began.start() > rush.end();
        }
    }

    pub fn refreshed_early(&mut self, key: Key, now: Time) {
        let seen = &mut self.0[key.group as usize];
        for (rush, is_refreshed) in seen.required.rushes.iter().zip(&mut seen.refreshed_for) {
            *is_refreshed |= key.id == seen.hottest_id && now <= *rush.end();
        }
    }

    /// Whether a check that names this group proves anything.
    pub fn has_tested(&self, group: usize) -> bool {
        !self.0[group].required.applies || self.0[group].any_key_loaded
    }

    /// `groups` has each one's name and figures, and `prewarmed` its queries before time 0.
    pub fn gap(&self, groups: &[(String, Summary)], prewarmed: &[u64]) -> Option<Gap> {
        if groups.iter().all(|(_, figures)| figures[Metric::Requests] == Some(0.0)) {
            return Some(Gap::NoRequest);
        }
        let each = itertools::izip!(&self.0, groups, prewarmed);
        let untested = each
            .filter_map(|(seen, (name, figures), &prewarmed)| Some((seen.untested(figures, prewarmed)?, name.clone())));
        let untested = untested.collect_vec();
        if !untested.is_empty() {
            return Some(Gap::Groups(untested));
        }
        self.0.iter().all(|seen| !seen.any_key_loaded).then_some(Gap::NothingLoaded)
    }
}

impl Seen {
    fn untested(&self, figures: &Summary, prewarmed: u64) -> Option<Untested> {
        // Whatever the defence, a load shows as a query or as a read that was not fresh.
        let unfresh = figures.or_zero(Metric::Misses) + figures.or_zero(Metric::Stale);
        let loads = unfresh.max(figures.or_zero(Metric::DbQueries) - prewarmed as f64);
        let is_too_few = |ratio: f64| {
            let is_put_off = self.required.starts_warm || prewarmed > 0;
            !self.any_key_loaded
                || (is_put_off && loads < (FAIR_SHARE * ratio * figures.or_zero(Metric::Requests)).floor())
        };
        if self.required.is_hot && !self.hottest_loaded {
            Some(if prewarmed > 0 { Untested::OnlyPrewarmed } else { Untested::HotKeyNeverLoaded })
        } else if self.required.loads_per_request.is_some_and(is_too_few) {
            Some(Untested::SteadyMissesNeverCame)
        } else {
            let is_met = self.required.rushes.is_empty() || self.rush_met_unfresh || self.refreshed_for.contains(&true);
            (!is_met).then_some(Untested::RushMetFreshKey)
        }
    }
}

/// Why a key group was not tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Untested {
    HotKeyNeverLoaded,
    OnlyPrewarmed,
    SteadyMissesNeverCame,
    RushMetFreshKey,
    HangNeverStruck,
    /// For a check that names it.
    NeverLoaded,
    /// For a probe: the hottest key was asked for after its TTL, and no query followed.
    ExpiryNeverSeen,
}

/// What a run left untested.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Gap {
    NoRequest,
    /// For a check on one group.
    NoRequestForGroup,
    NothingLoaded,
    /// With their names.
    Groups(Vec<(Untested, String)>),
    /// For a check on latency.
    MostRequestsFailed,
    /// A summary says only that there was a gap.
    Unrecorded,
}

impl Gap {
    pub const WAYS_OUT: &str =
        "Run past the TTL, set `expires_in` or `start = \"cold\"`, or add a flush. With a log, shorten `warmup`";

    pub fn of_groups(why: Untested, names: impl IntoIterator<Item = String>) -> Self {
        Self::Groups(names.into_iter().map(|name| (why, name)).collect())
    }

    pub fn groups(&self) -> &[(Untested, String)] {
        if let Self::Groups(groups) = self { groups } else { &[] }
    }

    /// What was not tested, and the ways out.
    pub fn explain(&self) -> String {
        match self {
            Self::Unrecorded => "the summary has a run that missed its stampede. That run's report says why".into(),
            Self::NoRequest => "no request was made. Raise the traffic in `[clients]`, or add a burst".into(),
            Self::NoRequestForGroup => {
                "no request asked for the check's key group. Raise its `weight`, or add a burst".into()
            }
            Self::NothingLoaded => format!("no key was loaded or invalidated during the run. {}", Self::WAYS_OUT),
            Self::MostRequestsFailed => {
                "over half of the requests failed, so their latency says nothing of an answer's. Check `error_rate` too"
                    .into()
            }
            Self::Groups(groups) => {
                let explain = |why: Untested| {
                    let names =
                        groups.iter().filter(|(own, _)| *own == why).map(|(_, name)| quoted(name)).collect_vec();
                    let more = (names.len() > 5).then(|| format!("{} more", names.len() - 5));
                    why.explain(&listed(names.into_iter().take(5).chain(more)))
                };
                let reasons = groups.iter().map(|(why, _)| *why).unique().map(explain).join(". Also, ");
                format!("{reasons}. If a group is not under test, give it `background = true`")
            }
        }
    }
}

impl Untested {
    fn explain(self, names: &str) -> String {
        let ways_out = Gap::WAYS_OUT;
        match self {
            Self::HotKeyNeverLoaded => format!(
                "the hottest key of {names} is busy enough to stampede, but was never loaded or invalidated during the run. {ways_out}"
            ),
            Self::OnlyPrewarmed => format!(
                "the hottest key of {names} is busy enough to stampede, but was in the cache from before time 0 to the end. \
                 Pre-warming only puts its expiry off: run past the TTL, or add a flush"
            ),
            Self::SteadyMissesNeverCame => format!(
                "the steady misses of {names} would use a tenth of the database or more, but the run had few of them or \
                 none. Run past the TTL, or without pre-warming set `start = \"staggered\"`"
            ),
            Self::RushMetFreshKey => format!(
                "the largest burst or surge for {names} found its hottest key fresh throughout, so it made no herd. Give \
                 the event `at = \"expiry\"`, or a time at which the key is stale or absent"
            ),
            Self::HangNeverStruck => format!(
                "no query for the hottest key of {names} came after its query-hang, so none hung. Put the event before \
                 the key is loaded"
            ),
            Self::NeverLoaded => {
                format!(
                    "a check names {names}, but none of its keys was loaded or invalidated during the run. {ways_out}"
                )
            }
            Self::ExpiryNeverSeen => format!(
                "the hottest key of {names} was asked for after its `ttl` had passed, and no query followed, so that expiry \
                 never reached the origin. Give the scenario the longest TTL that the system really uses, and ask for \
                 the key after that"
            ),
        }
    }
}
