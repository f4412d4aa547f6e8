//! One FIFO lock for each server and key. Each holder reads the cache again, so only the first loads.
//!
//! It leaves one query for each server, and it serialises a key that is never cached: every holder misses in turn.

use super::host::LocalKey;
use super::{Answer, Host};
use crate::units::{Key, Time};
use rustc_hash::FxHashMap;
use std::{cell::RefCell, rc::Rc};
use tokio::sync::Mutex;

#[derive(Default)]
pub struct Mutexes(RefCell<FxHashMap<LocalKey, Rc<Mutex<()>>>>);

impl Mutexes {
    /// `None` if the lock did not come within `wait`.
    pub async fn run(
        &self,
        host: &impl Host,
        key: Key,
        wait: Time,
        load: impl AsyncFnOnce() -> Answer,
    ) -> Option<Answer> {
        let name = (host.server(), key);
        let user = User { mutexes: self, name, mutex: self.0.borrow_mut().entry(name).or_default().clone() };
        let _held = host.within(wait, user.mutex.lock()).await?;
        Some(if host.read(key).await.is_some() { Ok(()) } else { load().await })
    }
}

/// The last to hold or await a mutex removes it, even if its task is dropped.
struct User<'a> {
    mutexes: &'a Mutexes,
    name: LocalKey,
    mutex: Rc<Mutex<()>>,
}

impl Drop for User<'_> {
    fn drop(&mut self) {
        if Rc::strong_count(&self.mutex) == 2 {
            self.mutexes.0.borrow_mut().remove(&self.name);
        }
    }
}
