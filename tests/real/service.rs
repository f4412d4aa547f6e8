//! Tiny HTTP services, such as one that caches a key behind a lock, as a team's own code might.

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

/// Answers each path with a status and a body. Gives its port, and serves until the tests end.
pub fn serve(answer: impl Fn(&str) -> Option<(u16, String)> + Send + Sync + 'static) -> u16 {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || {
                let head: Vec<String> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let (status, body) = answer(head.first()?.split(' ').nth(1)?)?;
                let length = body.len();
                write!(stream, "HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}").ok()
            });
        }
    });
    port
}

/// The origin's whole answer, with its head.
pub fn load(origin: u16, path: &str) -> Option<String> {
    let (mut origin, mut value) = (TcpStream::connect(("127.0.0.1", origin)).ok()?, String::new());
    origin.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
    origin.read_to_string(&mut value).ok().map(|_| value)
}

pub fn start(origin: u16, ttl: Duration, reads_again: bool) -> u16 {
    let service = Service { origin, ttl, reads_again, entry: Mutex::default(), loading: Mutex::default() };
    serve(move |path| Some((200, if path.ends_with("-0-1") { service.get(path)? } else { String::new() })))
}

impl Service {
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
        let value = load(self.origin, path)?;
        *self.entry.lock().unwrap() = Some((Instant::now(), value.clone()));
        Some(value)
    }
}
