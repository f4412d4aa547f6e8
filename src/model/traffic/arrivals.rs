//! When the clients' requests begin.

use crate::executor::Calendar;
use crate::scenario::Traffic;
use crate::units::{Batched, Delay, Random, Time};

pub struct Arrivals {
    /// [`Time::NEVER`] if no more are in sight before `until`.
    pub next: Time,
    until: Time,
    /// Gaps between arrivals, or times spent thinking.
    pauses: Batched<Time>,
    process: Process,
}

enum Process {
    Open {
        mean_gap: f64,
    },
    /// Clients are all alike, so a thinking one is only the instant at which it stops.
    Closed {
        think: Delay,
        thinking: Box<Calendar>,
    },
}

impl Arrivals {
    pub fn new(traffic: Traffic, until: Time, mut random: Random) -> Self {
        let process = match traffic {
            Traffic::Open { rate } => Process::Open { mean_gap: 1e9 / rate },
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
            Process::Closed { think, thinking } => {
                let pause = self.pauses.next(|random| think.draw(random).max(Time::TICK));
                self.next = thinking.pop();
                Some(pause)
            }
        }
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
