//! The schedule of a scenario's events, and the requests and invalidations that come on top of the clients'.

use super::Keyspace;
use crate::executor::TimeQueue;
use crate::scenario::{ChangedRows, Effect, Event, Rush, ServerFault, Setup};
use crate::units::{Key, Random, Stream, Time};
use std::sync::Arc;

/// The start or the end of an event, or of one batch of a deploy. Edges sort in the order in which they happen.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    at: Time,
    /// At one instant, events end before others start.
    pub is_start: bool,
    pub event: usize,
    pub batch: usize,
}

#[derive(Clone, Copy)]
pub enum Extra {
    /// The next requests of this burst or surge.
    Requests(usize),
    /// Of a key in this group.
    Invalidation(usize),
}

pub struct Events {
    setup: Arc<Setup>,
    /// When each event starts, under this strategy and seed.
    pub starts: Vec<Time>,
    /// A stack of those still to come.
    edges: Vec<Edge>,
    extras: TimeQueue<Extra>,
    senders: Vec<Sender>,
    /// One stream for each key group.
    invalidations: Vec<Random>,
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
    pub fn new(setup: &Arc<Setup>, starts: Vec<Time>, seed: u64) -> Self {
        let (mut edges, mut senders) = (Vec::new(), Vec::new());
        for (index, (event, &start)) in setup.events.iter().zip(&starts).enumerate() {
            let (starts, lasts) = match event.effect {
                Effect::Servers(ServerFault::Deploy { every, batch, down }) => {
                    let starts = (0..setup.fields.servers.count.get().div_ceil(batch))
                        .map(|number| start + every.times(number as f64));
                    (
                        starts.take_while(|&at| at < setup.fields.duration).collect(),
                        Some(down).filter(|&down| down > Time::ZERO),
                    )
                }
                _ => (vec![start], event.lasts),
            };
            for (batch, start) in starts.into_iter().enumerate() {
                let edge = Edge { at: start, is_start: true, event: index, batch };
                edges.push(edge);
                edges.extend(lasts.map(|lasts| Edge { at: start + lasts, is_start: false, ..edge }));
            }
            let random = Random::numbered(seed, Stream::Event, index);
            senders.push(Sender { random, current: start, next: None, progress: 0.0 });
        }
        edges.sort_by(|a, b| b.cmp(a));
        let groups = 0..setup.fields.keys.len();
        let invalidations = groups.clone().map(|group| Random::numbered(seed, Stream::Invalidations, group)).collect();
        let mut events =
            Self { setup: setup.clone(), starts, edges, extras: TimeQueue::default(), senders, invalidations };
        // A log has its own.
        for group in groups.filter(|_| setup.replay().is_none()) {
            events.schedule_invalidation(group, Time::ZERO);
        }
        events
    }

    pub fn next_edge(&self) -> Time {
        self.edges.last().map_or(Time::NEVER, |edge| edge.at)
    }

    /// The next edge, if it is at `instant`.
    pub fn take_edge(&mut self, instant: Time) -> Option<Edge> {
        self.edges.pop_if(|edge| edge.at == instant)
    }

    pub fn next_extra(&self) -> Time {
        self.extras.first_time()
    }

    pub fn take_extra(&mut self) -> Option<(Time, Extra)> {
        self.extras.pop()
    }

    /// A request of a burst or surge that is due now. When there is none, it schedules the next.
    pub fn extra_request(&mut self, index: usize, keys: &Keyspace) -> Option<(Time, Key)> {
        let (event, start, sender) = (&self.setup.events[index], self.starts[index], &mut self.senders[index]);
        let at = sender.next.take().or_else(|| sender.draw(event).map(|offset| start + offset));
        let at = at.filter(|&at| at < self.setup.fields.duration)?;
        if at > sender.current {
            (sender.current, sender.next) = (at, Some(at));
            self.extras.push(at, Extra::Requests(index));
            return None;
        }
        if let Some(Rush::Burst { scan: true, .. }) = event.rush() {
            let group = event.group.unwrap_or(0);
            let rank = 1 + (sender.progress as usize - 1) % self.setup.fields.keys[group].count.get();
            return Some((at, keys.with_rank(group, rank)?));
        }
        Some((at, keys.pick(event.group, &mut sender.random)))
    }

    /// The key of the invalidation that was due `at`.
    pub fn invalidated_key(&mut self, group: usize, at: Time, keys: &Keyspace) -> Key {
        self.schedule_invalidation(group, at);
        let (own, random) = (&self.setup.fields.keys[group], &mut self.invalidations[group]);
        match own.changed_rows {
            ChangedRows::Popular => keys.pick(Some(group), random),
            ChangedRows::Any => {
                keys.with_rank(group, 1 + random.below(own.count.get())).expect("the group has that rank")
            }
        }
    }

    fn schedule_invalidation(&mut self, group: usize, after: Time) {
        let rate = self.setup.fields.keys[group].invalidations.0;
        let due = after + Time::from_nanos(1e9 * self.invalidations[group].exponential() / rate);
        if rate > 0.0 && due < self.setup.fields.duration {
            self.extras.push(due, Extra::Invalidation(group));
        }
    }
}

impl Sender {
    /// How long after the event's start its next request comes.
    fn draw(&mut self, event: &Event) -> Option<Time> {
        match event.rush()? {
            Rush::Burst { requests, over, .. } if self.progress < requests as f64 => {
                self.progress += 1.0;
                Some(Time((i128::from(over.0) * (self.progress as i128 - 1) / i128::from(requests)) as i64))
            }
            Rush::Surge { rate, ramp } if rate > 0.0 => {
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
