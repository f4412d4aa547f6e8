//! When the clients' requests begin.

use crate::executor::Calendar;
use crate::log::Line;
use crate::scenario::{Replay, Traffic};
use crate::units::{Batched, Delay, Random, Rate, Time};

pub struct Arrivals {
    /// [`Time::NEVER`] if no more are in sight before `until`.
    pub next: Time,
    until: Time,
    /// Gaps between arrivals, the times of arrivals along a curve, or times spent thinking.
    pauses: Batched<Time>,
    process: Process,
}

enum Process {
    Open {
        mean_gap: f64,
    },
    Curve(Climber),
    /// With the place of the line after the one at `next`.
    Log(Replay, usize),
    /// Clients are all alike, so a thinking one is only the instant at which it stops.
    Closed {
        think: Delay,
        thinking: Box<Calendar>,
    },
}

impl Arrivals {
    pub fn new(traffic: &Traffic, until: Time, mut random: Random) -> Self {
        let process = match *traffic {
            Traffic::Open { ref rate } => match *rate.points() {
                [(_, flat)] => Process::Open { mean_gap: 1e9 / flat },
                _ => Process::Curve(Climber { rate: rate.clone(), at: Time::ZERO, passed: 0 }),
            },
            Traffic::Log(ref replay) => Process::Log(replay.clone(), replay.first_played()),
            Traffic::Closed { clients, think } => {
                let mut thinking = Box::new(Calendar::new());
                for at in (0..clients).map(|_| think.draw_remainder(&mut random)).filter(|&at| at < until) {
                    thinking.push(at);
                }
                Process::Closed { think, thinking }
            }
        };
        let mut arrivals = Self { next: Time::ZERO, until, pauses: Batched::new(random), process };
        arrivals.advance();
        arrivals
    }

    /// Moves past the arrival at `next`. In a closed loop, gives how long that client thinks after its outcome:
    /// drawing it now keeps the draws in one order however the outcomes interleave.
    #[inline(always)]
    pub fn advance(&mut self) -> Option<Time> {
        match &mut self.process {
            Process::Open { mean_gap } => {
                let next = self.next + self.pauses.next(|random| Time::from_nanos(*mean_gap * random.exponential()));
                self.next = if next < self.until { next } else { Time::NEVER };
                None
            }
            Process::Curve(climber) => {
                let next = self.pauses.next(|random| climber.advance(random.exponential()));
                self.next = if next < self.until { next } else { Time::NEVER };
                None
            }
            Process::Log(replay, place) => {
                let next = replay.trace.lines.get(*place).map(|line| replay.time_of(line));
                (self.next, *place) = (next.filter(|&next| next < self.until).unwrap_or(Time::NEVER), *place + 1);
                None
            }
            Process::Closed { think, thinking } => {
                let pause = self.pauses.next(|random| think.draw(random).max(Time::TICK));
                self.next = thinking.pop();
                Some(pause)
            }
        }
    }

    /// If it replays a log: the line at `next`, and all that follow.
    #[inline]
    pub fn logged(&self) -> Option<&[Line]> {
        if let Process::Log(replay, place) = &self.process { Some(&replay.trace.lines[place - 1..]) } else { None }
    }

    /// A closed-loop client will send its next request at `at`.
    #[inline(always)]
    pub fn expect(&mut self, mut at: Time) {
        if let (Process::Closed { thinking, .. }, true) = (&mut self.process, at < self.until) {
            if at < self.next {
                std::mem::swap(&mut at, &mut self.next);
            }
            if at != Time::NEVER {
                thinking.push(at);
            }
        }
    }
}

/// Moves along a rate's curve, by the number of arrivals that is to be expected.
struct Climber {
    rate: Rate,
    at: Time,
    /// How many of the curve's points are not after `at`.
    passed: usize,
}

impl Climber {
    fn advance(&mut self, mut expected: f64) -> Time {
        let points = self.rate.points();
        while let Some(&(end, end_rate)) = points.get(self.passed) {
            let (start, start_rate) =
                self.passed.checked_sub(1).map_or((Time::ZERO, end_rate), |before| points[before]);
            let (slope, left) =
                ((end_rate - start_rate) / (end - start).max(Time::TICK).as_secs(), (end - self.at).as_secs());
            let rate = (end_rate - slope * left).max(0.0);
            let until_end = left * rate.midpoint(end_rate);
            if expected < until_end {
                // Solves rate × t + slope × t² / 2 = expected, in the form that is exact for a small slope.
                let seconds = 2.0 * expected / (rate + (rate * rate + 2.0 * slope * expected).max(0.0).sqrt());
                self.at = (self.at + Time::from_nanos(1e9 * seconds)).min(end);
                return self.at;
            }
            (expected, self.at, self.passed) = (expected - until_end, end, self.passed + 1);
        }
        self.at = (self.at + Time::from_nanos(1e9 * expected / points[points.len() - 1].1)).min(Time::LONGEST);
        self.at
    }
}
