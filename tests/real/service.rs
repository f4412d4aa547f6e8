//! A tiny HTTP service that caches one key behind a lock, as a team's own code might.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

struct Service {
    origin: u16,
    ttl: Duration,
    /// Whether the lock's holder looks at the cache again. If not, every waiter queries in turn.
    reads_again: bool,
    entry: Mutex<Option<(Instant, String)>>,
    loading: Mutex<()>,
}

/// Gives its port. It serves until the tests end.
pub fn start(origin: u16, ttl: Duration, reads_again: bool) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let service = Arc::new(Service { origin, ttl, reads_again, entry: Mutex::default(), loading: Mutex::default() });
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let service = service.clone();
            std::thread::spawn(move || service.serve(&stream));
        }
    });
    port
}

impl Service {
    fn serve(&self, mut stream: &TcpStream) -> Option<()> {
        let head: Vec<String> =
            BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let value = self.get(head.first()?.split(' ').nth(1)?)?;
        write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{value}", value.len()).ok()
    }

    fn cached(&self) -> Option<String> {
        self.entry.lock().unwrap().clone().filter(|(written, _)| written.elapsed() < self.ttl).map(|(_, value)| value)
    }

    fn get(&self, path: &str) -> Option<String> {
        if let Some(value) = self.cached() {
            return Some(value);
        }
        let _turn = self.loading.lock().unwrap();
        if let Some(value) = self.cached().filter(|_| self.reads_again) {
            return Some(value);
        }
        let (mut origin, mut value) = (TcpStream::connect(("127.0.0.1", self.origin)).ok()?, String::new());
        origin.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
        origin.read_to_string(&mut value).ok()?;
        *self.entry.lock().unwrap() = Some((Instant::now(), value.clone()));
        Some(value)
    }
}
