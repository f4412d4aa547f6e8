//! One flight for each server and key, as in Go's singleflight: later misses share the leader's result.
//!
//! It leaves one query for each server, and the followers share the leader's fate: its error, or its cancellation.

use super::host::LocalKey;
use super::{Answer, Failed, Host};
use crate::units::{Key, Time};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use tokio::sync::Semaphore;

#[derive(Default)]
pub struct Flights(RefCell<FxHashMap<LocalKey, Rc<Flight>>>);

struct Flight {
    answer: Cell<Answer>,
    /// It has no permits: closing it wakes the followers.
    landed: Semaphore,
}

impl Flights {
    /// `None` if the leader did not answer within `wait`.
    pub async fn run(
        &self,
        host: &impl Host,
        key: Key,
        wait: Time,
        load: impl AsyncFnOnce() -> Answer,
    ) -> Option<Answer> {
        let name = (host.server(), key);
        let under_way = self.0.borrow().get(&name).cloned();
        if let Some(flight) = under_way {
            return host.within(wait, flight.landed.acquire()).await.map(|_closed| flight.answer.get());
        }
        let flight = Rc::new(Flight { answer: Cell::new(Err(Failed)), landed: Semaphore::new(0) });
        self.0.borrow_mut().insert(name, flight.clone());
        let leader = Leader { flights: self, name, flight };
        leader.flight.answer.set(load().await);
        Some(leader.flight.answer.get())
    }
}

/// Ends the flight however the leader ends. If it was dropped, the answer is still an error.
struct Leader<'a> {
    flights: &'a Flights,
    name: LocalKey,
    flight: Rc<Flight>,
}

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        self.flights.0.borrow_mut().remove(&self.name);
        self.flight.landed.close();
    }
}
