//! The schedule of a scenario's events, and the requests and invalidations that come on top of the clients'.

use super::stage::{Signal, Stage};
use crate::scenario::{Effect, Event};
use crate::units::{Key, Random, Stream, Time};
use itertools::Itertools;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// At one instant, events end before others start.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edge {
    End,
    Start,
}

pub struct Events {
    stage: Rc<Stage>,
    /// Each event's start and end, in the order in which they apply.
    edges: Vec<(Time, Edge, usize)>,
    applied: Cell<usize>,
    senders: RefCell<Vec<Sender>>,
    /// For each key group: when its next invalidation is due, and its stream.
    invalidators: RefCell<Vec<(Time, Random)>>,
}

/// The progress of a burst or a surge.
struct Sender {
    random: Random,
    /// The instant whose requests are being sent.
    current: Time,
    /// The next request, once it is drawn.
    next: Option<Time>,
    /// Requests so far for a burst; for a surge, the number that was to be expected by now.
    progress: f64,
}

impl Events {
    pub fn new(stage: Rc<Stage>) -> Self {
        let mut edges = Vec::new();
        for (index, (event, &start)) in stage.scenario.events.iter().zip(&stage.event_times).enumerate() {
            edges.push((start, Edge::Start, index));
            edges.extend(event.lasts.map(|lasts| (start + lasts, Edge::End, index)));
        }
        edges.sort();
        // These are the run's first timers, so each fires before any other of its instant.
        edges.iter().map(|(at, ..)| *at).dedup().for_each(|at| stage.executor.signal_at(at, Signal::Events));

        let random = |stream, number| Random::numbered(stage.seed, stream, number);
        let sender =
            |(index, &current)| Sender { random: random(Stream::Event, index), current, next: None, progress: 0.0 };
        let groups = 0..stage.scenario.fields.keys.len();
        let events = Self {
            edges,
            applied: Cell::new(0),
            senders: stage.event_times.iter().enumerate().map(sender).collect_vec().into(),
            invalidators: groups
                .clone()
                .map(|group| (Time::ZERO, random(Stream::Invalidations, group)))
                .collect_vec()
                .into(),
            stage,
        };
        groups.for_each(|group| events.schedule_invalidation(group));
        events
    }

    /// The edges of the next instant that has any.
    pub fn due(&self) -> &[(Time, Edge, usize)] {
        let due = self.edges[self.applied.get()..].chunk_by(|a, b| a.0 == b.0).next().unwrap_or_default();
        self.applied.set(self.applied.get() + due.len());
        due
    }

    /// A request of a burst or surge that is due now. When there is none, it sets the timer for the next.
    pub fn extra_request(&self, index: usize) -> Option<(Time, Key)> {
        let (event, start) = (&self.stage.scenario.events[index], self.stage.event_times[index]);
        let sender = &mut self.senders.borrow_mut()[index];
        let at = sender.next.take().or_else(|| sender.draw(event).map(|offset| start + offset));
        let at = at.filter(|&at| at < self.stage.duration)?;
        if at > sender.current {
            (sender.current, sender.next) = (at, Some(at));
            self.stage.executor.signal_at(at, Signal::ExtraRequests(index as u32));
            return None;
        }
        Some((at, self.stage.keys.pick(event.group, &mut sender.random)))
    }

    /// The key that is invalidated now.
    pub fn invalidation(&self, group: usize) -> Key {
        self.schedule_invalidation(group);
        self.stage.keys.pick(Some(group), &mut self.invalidators.borrow_mut()[group].1)
    }

    fn schedule_invalidation(&self, group: usize) {
        let rate = self.stage.scenario.fields.keys[group].invalidations.0;
        let (due, random) = &mut self.invalidators.borrow_mut()[group];
        *due = *due + Time::from_nanos(1e9 * random.exponential() / rate);
        if rate > 0.0 && *due < self.stage.duration {
            self.stage.executor.signal_at(*due, Signal::Invalidation(group as u32));
        }
    }
}

impl Sender {
    /// How long after the event's start its next request comes.
    fn draw(&mut self, event: &Event) -> Option<Time> {
        match event.effect {
            Effect::Burst { requests, over } if self.progress < requests as f64 => {
                self.progress += 1.0;
                Some(Time((i128::from(over.0) * (self.progress as i128 - 1) / i128::from(requests)) as i64))
            }
            Effect::Surge { rate, ramp } if rate > 0.0 => {
                // Inverts the expected count, which grows as a square during the ramp and then in a line.
                self.progress += self.random.exponential();
                let (at_full_rate, ramp) = (1e9 * self.progress / rate, ramp.as_nanos());
                let offset = if at_full_rate < ramp / 2.0 {
                    (2.0 * ramp * at_full_rate).sqrt()
                } else {
                    at_full_rate + ramp / 2.0
                };
                Some(Time::from_nanos(offset)).filter(|&offset| event.lasts.is_none_or(|lasts| offset < lasts))
            }
            _ => None,
        }
    }
}
