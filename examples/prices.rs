//! A small service that caches prices in Redis, for the guide to `herdsim drill`. It knows nothing of herdsim.
//!
//! `prices PORT BACKEND REDIS_URL [--fixed]` serves `/prices/ID`, which it loads from the HTTP server at BACKEND.
//! Requests for one price share a load. Without `--fixed` they stop doing so when Redis fails.

use redis::{Cmd, FromRedisValue, RedisResult};
use std::collections::HashMap;
use std::error::Error;
use std::io::{BufRead, BufReader, Write, read_to_string};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

const TTL_SECONDS: u64 = 2;
const REDIS_TIMEOUT: Duration = Duration::from_millis(100);

/// `None` if it could not be loaded.
type Price = Option<String>;

struct Prices {
    backend: String,
    redis: redis::Client,
    loads: Mutex<HashMap<String, Arc<OnceLock<Price>>>>,
    is_fixed: bool,
}

impl Prices {
    fn get(&self, id: &str) -> Price {
        match self.ask_redis(&Cmd::get(id)) {
            Ok(Some(price)) => Some(price),
            // The bug: when Redis fails, every request goes straight to the backend.
            Err(_) if !self.is_fixed => self.load(id),
            Ok(None) | Err(_) => self.share_load(id),
        }
    }

    /// The first caller loads, and the others wait for it.
    fn share_load(&self, id: &str) -> Price {
        let shared = self.loads.lock().unwrap().entry(id.into()).or_default().clone();
        let lead = || {
            let price = self.load(id);
            self.loads.lock().unwrap().remove(id);
            price
        };
        shared.get_or_init(lead).clone()
    }

    fn load(&self, id: &str) -> Price {
        let mut backend = TcpStream::connect(&self.backend).ok()?;
        backend.write_all(format!("GET /{id} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
        let answer = read_to_string(backend).ok()?;
        let (_, price) = answer.split_once("\r\n\r\n").filter(|(head, _)| head.contains(" 200 "))?;
        let _ = self.ask_redis::<()>(&Cmd::set_ex(id, price, TTL_SECONDS));
        Some(price.into())
    }

    fn ask_redis<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        // The limit is for each of the two commands with which the client greets the server.
        let mut connection = self.redis.get_connection_with_timeout(REDIS_TIMEOUT / 2)?;
        connection.set_read_timeout(Some(REDIS_TIMEOUT))?;
        command.query(&mut connection)
    }

    fn answer(&self, mut client: TcpStream) -> Option<()> {
        let head: Vec<_> =
            BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let (status, body) = match head.first()?.split(' ').nth(1)?.strip_prefix("/prices/").map(|id| self.get(id)) {
            Some(Some(price)) => (200, price),
            Some(None) => (503, String::new()),
            None => (404, String::new()),
        };
        client.write_all(format!("HTTP/1.1 {status} \r\nConnection: close\r\n\r\n{body}").as_bytes()).ok()
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, port, backend, redis, rest @ ..] = &arguments[..] else {
        return Err("usage: prices PORT BACKEND REDIS_URL [--fixed]".into());
    };
    let redis = redis::Client::open(redis.as_str())?;
    let prices = &Prices { backend: backend.clone(), redis, loads: Mutex::default(), is_fixed: rest == ["--fixed"] };
    let listener = TcpListener::bind(("127.0.0.1", port.parse()?))?;
    std::thread::scope(|threads| {
        for client in listener.incoming().flatten() {
            threads.spawn(|| prices.answer(client));
        }
    });
    Ok(())
}
