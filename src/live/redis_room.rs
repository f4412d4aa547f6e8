//! Keeps a run from pushing other applications' keys out of a Redis that has a memory limit.

use crate::connect::Address;
use crate::failure::Failure;
use crate::units::words::{counted, significant};
use redis::aio::MultiplexedConnection;
use redis::{InfoDict, cmd};
use std::time::Duration;

/// About twice what an entry takes with its expiry, which leaves room for its lock.
const BYTES_A_KEY: u64 = 512;
/// For the connection's buffers and the lock's script.
const BYTES_BESIDES: u64 = 512 << 10;
/// The rest is left for the other applications to grow into.
const MOST_FULL: f64 = 0.9;
const WATCH_EVERY: Duration = Duration::from_millis(100);

pub struct Room {
    connection: MultiplexedConnection,
    address: Address,
    evicted_before: u64,
}

impl Room {
    /// Refuses unless there is ample room for `keys` more.
    pub async fn reserve(connection: MultiplexedConnection, address: Address, keys: usize) -> Result<Self, Failure> {
        let mut room = Self { connection, address, evicted_before: 0 };
        let [used, limit] = room.info("memory", ["used_memory", "maxmemory"]).await?;
        let needed = keys as u64 * BYTES_A_KEY + BYTES_BESIDES;
        if limit > 0 && (used + needed) as f64 > MOST_FULL * limit as f64 {
            let [used, limit, needed] = [used, limit, needed].map(|bytes| significant(bytes as f64 / 1_048_576.0));
            return Err(Failure::Run(format!(
                "{} has too little room: it uses {used} MiB of its `maxmemory` of {limit} MiB, and this run wants \
                 {needed} MiB with a tenth to spare, so that it evicts nobody's keys. Nothing was written. Use fewer \
                 keys, or another server",
                room.address.name
            )));
        }
        [room.evicted_before] = room.info("stats", ["evicted_keys"]).await?;
        Ok(room)
    }

    pub async fn unless_evicted(&self) -> Result<(), Failure> {
        let [evicted] = self.info("stats", ["evicted_keys"]).await?;
        if evicted <= self.evicted_before {
            return Ok(());
        }
        Err(Failure::Run(format!(
            "{} evicted {} during the run, so herdsim stopped: the result cannot be trusted, and the keys may have been \
             another application's. Use a server with more room",
            self.address.name,
            counted((evicted - self.evicted_before) as f64, "key", "keys")
        )))
    }

    /// Ends only when a key has been evicted, or the server is gone.
    pub async fn watch(&self) -> Failure {
        loop {
            tokio::time::sleep(WATCH_EVERY).await;
            if let Err(failure) = self.unless_evicted().await {
                return failure;
            }
        }
    }

    async fn info<const N: usize>(&self, section: &str, fields: [&str; N]) -> Result<[u64; N], Failure> {
        const DOING: &str = "cannot rule out evicting others' keys without INFO from";
        let info: InfoDict = cmd("INFO")
            .arg(section)
            .query_async(&mut self.connection.clone())
            .await
            .map_err(|cause| Failure::Run(self.address.complaint(DOING, &cause)))?;
        let mut values = [0; N];
        for (value, field) in values.iter_mut().zip(fields) {
            *value = info
                .get(field)
                .ok_or_else(|| Failure::Run(format!("{DOING} {}: it lacks `{field}`", self.address.name)))?;
        }
        Ok(values)
    }
}
