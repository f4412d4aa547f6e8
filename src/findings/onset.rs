//! What began a spell of bad requests.
//!
//! An event is named only if what the first bad requests met is something that it does, so one that merely came at
//! the same time is left out.

use super::observed::Observed;
use crate::metrics::{Cause, Guard, Metric, Source, Spell};
use crate::scenario::{CacheFault, DatabaseFault, Effect, Event, Kind, OnInvalidate, Rush, Scope, Start};
use crate::units::words::{grouped, listed, names_by_fact, percent, significant};
use crate::units::{Number, Time};
use itertools::Itertools;

/// An event this long before a spell's first second may still have begun it.
const JUST_BEFORE: Time = Time::secs(2);
/// Traffic has risen if it is this many times what it was.
const RISE: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    /// With its place in the scenario.
    Event(usize),
    /// These three have their key group.
    Expiry(usize),
    ColdStart(usize),
    Invalidation(usize),
    RisingTraffic,
}

/// One sentence, or two.
pub fn describe(run: &Observed) -> String {
    let (spells, total) = (&run.evidence.spells, run.get(Metric::BadRequests));
    let onsets = spells
        .iter()
        .map(|spell| (in_words(run, spell), format!("at {}", Time::start_of(spell.first).on_clock())))
        .collect_vec();
    let onsets = names_by_fact(&onsets).map(|(what, times)| format!("{times}, {what}")).join("; and again ");
    match spells.iter().map(|spell| spell.bad).sum::<u64>() as f64 / total {
        0.9.. => format!("It began {onsets}."),
        share => {
            let (all, worst) = (grouped(run.evidence.spell_count as f64), spells.len());
            let worst = if worst == 1 { "worst".into() } else { format!("worst {worst}") };
            format!("They came in {all} spells. The {worst}, with {} of them, began {onsets}.", percent(share))
        }
    }
}

fn in_words(run: &Observed, spell: &Spell) -> String {
    let of_trigger = |trigger| match trigger {
        Trigger::Event(index) => {
            let (event, start) = (&run.setup.events[index], run.evidence.event_times[index].on_clock());
            match event.rush() {
                Some(Rush::Burst { requests, .. }) => format!("the burst of {} at {start}", grouped(requests as f64)),
                _ => format!("the {} at {start}", event.kind),
            }
        }
        Trigger::Expiry(group) if run.setup.fields.keys[group].count.0 == 1 => {
            format!("the expiry of {}", run.group_name(group))
        }
        Trigger::Expiry(group) => format!("expiries in {}", run.group_name(group)),
        Trigger::ColdStart(group) => format!("the cold start of {}", run.group_name(group)),
        Trigger::Invalidation(group) => format!("invalidations in {}", run.group_name(group)),
        Trigger::RisingTraffic => {
            format!("a rise from {} to {} requests a second", significant(spell.earlier_rate), significant(spell.rate))
        }
    };
    match triggers(run, spell) {
        triggers if !triggers.is_empty() => format!("with {}", listed(triggers.into_iter().map(of_trigger))),
        _ if was_too_much(run, spell) => "as the load was too much from the start".into(),
        _ => "under the usual traffic".into(),
    }
}

fn was_too_much(run: &Observed, Spell { blame, opening, .. }: &Spell) -> bool {
    let needs_more =
        |Number(throughput)| run.setup.steady().is_some_and(|steady| steady.cache_ops_a_second >= throughput);
    match blame.cause {
        Cause::CacheSaturated => run.setup.fields.cache.throughput.0.is_some_and(needs_more),
        cause => opening.start <= 1 && (cause.is_contention() || blame.guard == Guard::Turns),
    }
}

pub fn triggers(run: &Observed, spell: &Spell) -> Vec<Trigger> {
    let (group, source) = match spell.build_up.heaviest() {
        Some((group, source, _)) => (group.into(), source),
        None => (spell.blame.group.into(), spell.blame.source),
    };
    let opening = Opening { run, spell, group };
    let all = [opening.why_it_loaded(source), opening.fault(), opening.rush()];
    all.into_iter().flatten().dedup().collect()
}

/// The first seconds of a spell, and the key group whose loads they are put down to.
struct Opening<'a> {
    run: &'a Observed<'a>,
    spell: &'a Spell,
    group: usize,
}

impl Opening<'_> {
    /// The latest event that fits, had started by the opening's end, and was on `within` this long before it.
    fn latest(&self, within: Time, fits: impl Fn(&Event) -> bool) -> Option<Trigger> {
        let (setup, [from, until]) =
            (self.run.setup, [self.spell.opening.start, self.spell.opening.end].map(Time::start_of));
        let was_on = |event: &Event, start: Time| {
            let span = event.span(setup.fields.servers.count.get());
            start < until && span.is_none_or(|span| start + span.max(Time::TICK) + within > from)
        };
        let on = self.events().filter(|&(_, event, start)| fits(event) && was_on(event, start));
        on.max_by_key(|&(.., start)| start).map(|(index, ..)| Trigger::Event(index))
    }

    /// For a fault that also fails the requests that began just before it.
    fn current_or_next(&self, kind: Kind) -> Option<Trigger> {
        let soon = Time::start_of(self.spell.first)..Time::start_of(self.spell.opening.end) + self.run.setup.fields.slo;
        let next = self.events().find(|(_, event, start)| event.kind == kind && soon.contains(start));
        self.latest(Time::ZERO, |event| event.kind == kind).or(next.map(|(index, ..)| Trigger::Event(index)))
    }

    /// Each with its place and its start.
    fn events(&self) -> impl Iterator<Item = (usize, &Event, Time)> {
        itertools::izip!(0.., self.run.setup.events.iter(), self.run.evidence.event_times.iter().copied())
    }

    fn current(&self, kind: Kind) -> Option<Trigger> {
        self.latest(JUST_BEFORE, |event| event.kind == kind)
    }

    fn why_it_loaded(&self, source: Source) -> Option<Trigger> {
        let (fields, index) = (&self.run.setup.fields, self.group);
        let (group, since) = (&fields.keys[index], Time::start_of(self.spell.opening.start));
        let empties = |event: &Event| match event.kind {
            Kind::Flush => event.group.is_none_or(|named| named == index),
            Kind::ServerCrash | Kind::Deploy => fields.cache.scope == Scope::PerServer,
            _ => false,
        };
        let is_soft = |event: &Event| matches!(event.effect, Effect::Cache(CacheFault::Flush { soft: true, .. }));
        // A tail in the steady state expires all the time, so that begins nothing.
        let is_steady = group.start == Start::Staggered
            && self.spell.blame.cause.is_contention()
            && self.run.herd(&self.spell.build_up).is_none();
        // Whether a key is invalidated more often than it expires.
        let is_changed = |how| {
            group.on_invalidate == how
                && group.changes_of(group.bands()[0].share) * group.ttl.min(fields.duration).as_secs() >= 1.0
        };
        // One key may stay absent until a rush comes, but a tail refills all the while.
        let stays_absent = if group.count.0 == 1 { group.ttl } else { JUST_BEFORE };
        let expiry = (!is_steady).then_some(Trigger::Expiry(index));
        match source {
            Source::Hit | Source::Uncacheable | Source::Evicted | Source::CacheTimeout => None,
            Source::DeadCache => self.current(Kind::CacheOutage),
            Source::Deployed => self.latest(stays_absent, |event| event.kind == Kind::Deploy),
            Source::Warmer => self.latest(Time::NEVER, empties),
            Source::Expired | Source::Refresh if is_changed(OnInvalidate::Expire) => Some(Trigger::Invalidation(index)),
            Source::Expired | Source::Refresh => {
                self.latest(stays_absent, |event| is_soft(event) && empties(event)).or(expiry)
            }
            Source::Absent => {
                let is_cold =
                    group.start == Start::Cold && (since < group.ttl || group.count.0 > 1 || group.weight.0 == 0.0);
                let cold = is_cold.then_some(Trigger::ColdStart(index));
                (self.latest(JUST_BEFORE, empties))
                    .or(cold.filter(|_| since <= JUST_BEFORE || group.weight.0 == 0.0))
                    .or(is_changed(OnInvalidate::Delete).then_some(Trigger::Invalidation(index)))
                    .or(self.latest(stays_absent, empties))
                    .or(cold)
                    // A real cache drops an entry that has expired.
                    .or(expiry.filter(|_| self.latest(group.ttl, empties).is_none()))
            }
        }
    }

    fn fault(&self) -> Option<Trigger> {
        let fields = &self.run.setup.fields;
        let slowdown = |least: f64| {
            let is_enough = move |event: &Event| matches!(event.effect, Effect::Database(DatabaseFault::Slowdown { factor }) if factor >= least);
            self.latest(Time::ZERO, is_enough)
        };
        match self.spell.blame.cause {
            Cause::DatabaseDown => self.current_or_next(Kind::DbOutage),
            Cause::Slowdown => {
                slowdown(RISE.min(fields.slo.as_secs() / fields.keys[self.group].query.mean().as_secs()))
            }
            Cause::HungQuery => self.latest(Time::NEVER, |event| event.kind == Kind::QueryHang),
            // At full speed, it would have carried that.
            Cause::Overload | Cause::Pool => slowdown(RISE).filter(|_| self.run.usage(&self.spell.build_up, 0.0) < 1.0),
            Cause::HungUp => self.current_or_next(Kind::HangUp),
            Cause::SharedCancellation if self.run.evidence.client_timeouts == 0 => self.current_or_next(Kind::HangUp),
            Cause::Rejected | Cause::Crowded | Cause::GaveUp | Cause::SharedCancellation => {
                self.latest(Time::ZERO, |event| event.kind == Kind::DbOutage).or(slowdown(2.0))
            }
            Cause::Crash => self.current_or_next(Kind::ServerCrash),
            // Its servers may be warming long after its last batch.
            Cause::Deploy => self.latest(Time::NEVER, |event| event.kind == Kind::Deploy),
            Cause::StuckLock => {
                [Kind::ServerCrash, Kind::CacheOutage, Kind::HangUp].into_iter().find_map(|kind| self.current(kind))
            }
            Cause::Cache => self.latest(Time::ZERO, |event| event.kind == Kind::CacheOutage),
            Cause::BadAnswer => self.latest(Time::ZERO, |event| event.rush().is_none()),
            Cause::Query | Cause::Polling | Cause::CacheSaturated => None,
        }
    }

    /// A burst or a surge that was much of the group's traffic, or else a rise in the clients' own.
    fn rush(&self) -> Option<Trigger> {
        let (setup, spell) = (self.run.setup, self.spell);
        let (share, since) = (setup.share_of_traffic(self.group), Time::start_of(spell.opening.start));
        let usual = setup.highest_rate(since, since) * share;
        let is_large = |event: &Event| {
            let part = event.group.map_or(share, |named| f64::from(named == self.group));
            // Its requests must also be a fair part of the spell's, unless they fed an overload.
            let is_many = |requests| requests * part >= 0.2 * spell.bad as f64 || spell.blame.cause.is_contention();
            event.rush().is_some_and(|rush| {
                let extra = rush.per_second() * part;
                extra > (RISE - 1.0) * usual
                    && !matches!(rush, Rush::Burst { requests, .. } if !is_many(requests as f64))
            })
        };
        let has_risen =
            spell.opening.start > 0 && spell.rate > RISE * spell.earlier_rate + 5.0 * spell.earlier_rate.sqrt();
        let may_rise =
            setup.replay().is_some() || setup.fields.clients.rate.as_ref().is_some_and(|rate| rate.points().len() > 1);
        self.latest(Time::ZERO, is_large).or((has_risen && may_rise).then_some(Trigger::RisingTraffic))
    }
}
