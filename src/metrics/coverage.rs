//! Whether a run tested anything. A defence that never met its stampede has not stopped one.

use crate::units::words::{listed, quoted};

/// The most that happened to some keys during a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exercise {
    #[default]
    Untouched,
    /// Loaded before time 0 only. That is enough for a gate, but not for a pick.
    Prewarmed,
    /// Loaded or invalidated during the run.
    Tested,
}

/// What a run left untested. The names are those of key groups.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Gap {
    NoRequest,
    /// For a check on one group.
    NoRequestForGroup,
    NothingLoaded,
    HotKeysNeverLoaded(Vec<String>),
    /// For a probe: the hottest key was asked for after its TTL, and no query followed.
    ExpiryNeverSeen(Vec<String>),
    /// A summary says only that there was a gap.
    Unrecorded,
}

impl Gap {
    pub const WAYS_OUT: &str =
        "Run past the TTL, set `expires_in` or `start = \"cold\"`, or add a flush. With a log, shorten `warmup`";

    /// What was not tested, and the ways out.
    pub fn explain(&self) -> String {
        let names = |groups: &[String]| {
            let more = groups.len().checked_sub(5).filter(|&more| more > 0).map(|more| format!("{more} more"));
            listed(groups.iter().take(5).map(|name| quoted(name)).chain(more))
        };
        let ways_out = Self::WAYS_OUT;
        const BACKGROUND: &str = "If a group is not under test, give it `background = true`";
        match self {
            Self::Unrecorded => "the summary has a run that missed its stampede. That run's report says why".into(),
            Self::NoRequest => "no request was made. Raise the traffic in `[clients]`, or add a burst".into(),
            Self::NoRequestForGroup => {
                "no request asked for the check's key group. Raise its `weight`, or add a burst".into()
            }
            Self::NothingLoaded => format!("no key was loaded or invalidated during the run. {ways_out}"),
            Self::HotKeysNeverLoaded(groups) => format!(
                "the hottest key of {} is busy enough to stampede, but was never loaded or invalidated during the run. \
                 {ways_out}. {BACKGROUND}",
                names(groups)
            ),
            Self::ExpiryNeverSeen(groups) => format!(
                "the hottest key of {} was asked for after its `ttl` had passed, and no query followed, so that expiry \
                 never reached the origin. Give the scenario the longest TTL that the system really uses, and ask for \
                 the key after that. {BACKGROUND}",
                names(groups)
            ),
        }
    }
}
