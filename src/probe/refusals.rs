//! What a scenario may ask for that cannot be done to a real system from outside.

use super::Probe;
use crate::scenario::{CacheFault, DatabaseFault, Effect, Event, KeyGroup, Setup, Start, When};
use crate::units::Time;

/// The field, and why.
pub fn obstacle(setup: &Setup, probe: &Probe) -> Option<(String, String)> {
    if setup.replay().is_some() {
        return Some(("clients.log".into(), "probe cannot replay a log: use `run`, or give a `rate`".into()));
    }
    let of_events = setup.events.iter().enumerate().find_map(|(index, event)| {
        in_event(event, setup, probe.cache.is_some()).map(|(field, cause)| (format!("events.{index}.{field}"), cause))
    });
    let mut cached = setup.fields.keys.iter().enumerate().filter(|(_, group)| group.is_cached());
    of_events.or_else(|| {
        cached.find_map(|(index, group)| {
            in_group(group, !probe.database.is_real())
                .map(|(field, cause)| (format!("keys.{index}.{field}"), cause.into()))
        })
    })
}

fn in_event(event: &Event, setup: &Setup, has_relay: bool) -> Option<(&'static str, String)> {
    let kind = event.kind;
    let only_whole =
        |field| Some((field, format!("probe can apply a {kind} only to the whole cache: remove `{field}`")));
    match event.effect {
        Effect::Traffic(_)
        | Effect::HangUp(_)
        | Effect::Database(
            DatabaseFault::Slowdown { .. } | DatabaseFault::Outage { .. } | DatabaseFault::Hang { .. },
        ) => {}
        Effect::Servers(_) => {
            return Some(("kind", format!("probe cannot apply a {kind} to the system under test: remove it")));
        }
        Effect::Cache(_) if !has_relay => {
            let remedy = "give --cache-origin with --redis or --memcached, or remove it";
            return Some(("kind", format!("probe cannot apply a {kind} unless it relays the cache: {remedy}")));
        }
        Effect::Cache(CacheFault::Flush { share: ..1.0, .. } | CacheFault::Outage { share: ..1.0, .. }) => {
            return only_whole("share");
        }
        Effect::Cache(CacheFault::Flush { .. }) if event.group.is_some() && setup.fields.keys.len() > 1 => {
            return only_whole("keys");
        }
        Effect::Cache(CacheFault::Flush { soft: true, .. }) => {
            return Some(("soft", "probe can empty a real cache, but not age its entries: remove it".into()));
        }
        Effect::Cache(CacheFault::Flush { .. } | CacheFault::Outage { .. }) => {}
    }
    let cause = "probe cannot know the instant of \"expiry\", because caches round it: give a time at least 1s past it";
    (event.at == When::Expiry).then(|| ("at", cause.into()))
}

/// With `is_http`, the origin tells the cache how long to keep an entry.
fn in_group(group: &KeyGroup, is_http: bool) -> Option<(&'static str, &'static str)> {
    let is_fractional = |span: Time| is_http && span.second() != span.seconds_begun();
    let whole_seconds = "Cache-Control counts whole seconds, so round it";
    let obstacles = [
        (group.invalidations.0 > 0.0, "invalidations", "probe cannot delete from the cache under test: remove it"),
        (group.start == Start::Staggered, "start", "probe cannot age entries: use \"warm\" or \"cold\""),
        (is_fractional(group.ttl), "ttl", whole_seconds),
        (group.expires_in.is_some_and(is_fractional), "expires_in", whole_seconds),
        (
            !is_http && group.first_expiry() != group.ttl,
            "expires_in",
            "on a real database the service gives each entry its whole TTL: remove this, and run past the `ttl`",
        ),
    ];
    obstacles.into_iter().find(|(applies, ..)| *applies).map(|(_, field, cause)| (field, cause))
}
