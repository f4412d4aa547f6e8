//! A cache-aside service on Redis, with a choice of defences and of the mistakes that people make in them.

use crate::service::{self, READY};
use redis::{Cmd, Connection, FromRedisValue, RedisResult, cmd};
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub const TTL: Duration = Duration::from_secs(2);
pub const CACHE_TIMEOUT: Duration = Duration::from_millis(100);
pub const SHED_LIMIT: usize = 4;

/// `None` is a failure.
type Value = Option<String>;

struct Process {
    /// Techniques by their names, and `forgets-to-reread`, `fails-open`, `fails-closed`, `waits-for-ever`,
    /// `keeps-errors`, `keeps-lock`, `threads=N` and `pool=N`.
    traits: Vec<String>,
    origin: u16,
    redis: redis::Client,
    idle: Mutex<Vec<Connection>>,
    threads: Semaphore,
    pool: Semaphore,
    loads: AtomicUsize,
    flights: Mutex<HashMap<String, Arc<OnceLock<Value>>>>,
    mutexes: Mutex<HashMap<String, Arc<Mutex<()>>>>,
    refreshing: Mutex<HashSet<String>>,
}

/// Starts one process's worth of state, and gives its port.
pub fn start(traits: &str, origin: u16, redis_url: &str) -> u16 {
    let traits: Vec<String> = traits.split([' ', '+']).map(String::from).collect();
    let limit = |name| Semaphore::new(traits.iter().find_map(|word| word.strip_prefix(name)?.parse().ok()));
    let (threads, pool, redis) = (limit("threads="), limit("pool="), redis::Client::open(redis_url).unwrap());
    let (idle, loads, flights, mutexes, refreshing) = Default::default();
    let process = Arc::new(Process { traits, origin, redis, idle, threads, pool, loads, flights, mutexes, refreshing });
    service::serve(move |path| {
        if path == READY || path.ends_with("-0") {
            return Some((200, String::new()));
        }
        Some(process.threads.with(|| process.get(path)).map_or((503, String::new()), |value| (200, value)))
    })
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap()
}

impl Process {
    fn has(&self, word: &str) -> bool {
        self.traits.iter().any(|own| own == word)
    }

    fn ask<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        let timeout = if self.has("waits-for-ever") { Duration::from_secs(600) } else { CACHE_TIMEOUT };
        let kept = self.idle.lock().unwrap().pop();
        let mut connection = kept.map_or_else(|| self.redis.get_connection_with_timeout(timeout / 2), Ok)?;
        connection.set_read_timeout(Some(timeout))?;
        let answer = command.query(&mut connection).inspect_err(|_| self.idle.lock().unwrap().clear())?;
        self.idle.lock().unwrap().push(connection);
        Ok(answer)
    }

    /// The entry, and whether it is fresh.
    fn read(&self, key: &str) -> RedisResult<Option<(String, bool)>> {
        let entry: Option<String> = self.ask(cmd("GET").arg(key))?;
        let parts = entry.as_ref().and_then(|entry| entry.split_once(' '));
        Ok(parts.map(|(expires, value)| (value.into(), now().as_millis() < expires.parse().unwrap())))
    }

    fn read_again(&self, key: &str) -> Value {
        let entry = (!self.has("forgets-to-reread")).then(|| self.read(key).ok())???;
        entry.1.then_some(entry.0)
    }

    fn get(self: &Arc<Self>, key: &str) -> Value {
        let old = match self.read(key) {
            Ok(Some((value, true))) => return Some(value),
            Err(_) if self.has("fails-closed") => return None,
            Err(_) if self.has("fails-open") => return self.load(key),
            other => other.ok().flatten().map(|(value, _)| value),
        };
        if old.is_none() || !self.has("swr") {
            return self.guarded(key).or(old.filter(|_| self.has("stale-if-error")));
        }
        if self.refreshing.lock().unwrap().insert(key.into()) {
            let (process, key) = (self.clone(), key.to_string());
            std::thread::spawn(move || {
                process.locked(&key, false);
                process.refreshing.lock().unwrap().remove(&key);
            });
        }
        old
    }

    fn guarded(&self, key: &str) -> Value {
        if self.has("mutex") {
            let mutex = self.mutexes.lock().unwrap().entry(key.into()).or_default().clone();
            let _turn = mutex.lock().unwrap();
            return self.read_again(key).or_else(|| self.locked(key, true));
        }
        if !self.has("coalescing") {
            return self.locked(key, true);
        }
        let flight = self.flights.lock().unwrap().entry(key.into()).or_default().clone();
        let lead = || {
            let value = self.locked(key, true);
            if value.is_some() || !self.has("keeps-errors") {
                self.flights.lock().unwrap().remove(key);
            }
            value
        };
        flight.get_or_init(lead).clone()
    }

    fn locked(&self, key: &str, waits: bool) -> Value {
        let lock = format!("lock:{key}");
        while self.has("distributed-lock") {
            match self.ask(cmd("SET").arg(&lock).arg(1).arg("NX").arg("EX").arg(10)) {
                Err(_) => break,
                Ok(true) => {
                    let value = self.read_again(key).or_else(|| self.load(key));
                    if value.is_some() || !self.has("keeps-lock") {
                        let _: RedisResult<()> =
                            self.ask(cmd("EVAL").arg("redis.call('del', KEYS[1])").arg(1).arg(lock));
                    }
                    return value;
                }
                Ok(false) if !waits => return None,
                Ok(false) => std::thread::sleep(Duration::from_millis(50)),
            }
            if let Some(value) = self.read_again(key) {
                return Some(value);
            }
        }
        self.load(key)
    }

    fn load(&self, key: &str) -> Value {
        let is_shed = self.loads.fetch_add(1, SeqCst) >= SHED_LIMIT && self.has("shed");
        let answer = (!is_shed).then(|| self.pool.with(|| service::load(self.origin, key))).flatten();
        self.loads.fetch_sub(1, SeqCst);
        let value = answer.filter(|answer| answer.contains(" 200 "))?;
        let entry = format!("{} {value}", (now() + TTL).as_millis());
        let _: RedisResult<()> = self.ask(cmd("SET").arg(key).arg(entry).arg("EX").arg(2 * TTL.as_secs()));
        Some(value)
    }
}

struct Semaphore(Mutex<usize>, Condvar);

impl Semaphore {
    fn new(permits: Option<usize>) -> Self {
        Self(permits.unwrap_or(1 << 30).into(), Condvar::new())
    }

    fn with<T>(&self, work: impl FnOnce() -> T) -> T {
        *self.1.wait_while(self.0.lock().unwrap(), |free| *free == 0).unwrap() -= 1;
        let result = work();
        *self.0.lock().unwrap() += 1;
        self.1.notify_one();
        result
    }
}
