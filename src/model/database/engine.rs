//! What runs the queries that have a connection.

use super::PoolId;
use crate::model::Ticket;
use crate::strategy::Value;
use crate::units::{Key, Time};

#[derive(Clone, Copy)]
pub struct Query {
    pub ticket: Ticket,
    pub key: Key,
    /// The row as it was when the query began to run.
    pub value: Value,
    /// The server's pool that it has a connection of.
    pub pool: Option<PoolId>,
}

/// The fake database's cores, or a real database.
pub trait Engine {
    /// `work` is how long the query takes on an idle database.
    fn start(&mut self, now: Time, query: Query, work: Time);

    /// [`Time::NEVER`] for a real database, whose driver ends its queries.
    fn next_end(&self) -> Time;

    /// The query that ends at [`Self::next_end`].
    fn take_next(&mut self, now: Time) -> Option<Query>;

    fn is_oversubscribed(&self) -> bool;

    /// From now on, work takes `factor` times as long.
    fn slow_down(&mut self, now: Time, factor: f64);

    fn stop_all(&mut self) -> Vec<Query>;
}

/// For real time, where a call through a pointer costs nothing beside a round trip.
impl Engine for Box<dyn Engine> {
    fn start(&mut self, now: Time, query: Query, work: Time) {
        (**self).start(now, query, work);
    }

    fn next_end(&self) -> Time {
        (**self).next_end()
    }

    fn take_next(&mut self, now: Time) -> Option<Query> {
        (**self).take_next(now)
    }

    fn is_oversubscribed(&self) -> bool {
        (**self).is_oversubscribed()
    }

    fn slow_down(&mut self, now: Time, factor: f64) {
        (**self).slow_down(now, factor);
    }

    fn stop_all(&mut self) -> Vec<Query> {
        (**self).stop_all()
    }
}
