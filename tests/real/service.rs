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

/// What herdsim asks for until a service is ready.
pub const READY: &str = "/herdsim-ready";

pub struct Request {
    pub method: String,
    pub path: String,
    pub head: String,
    pub body: String,
}

impl Request {
    /// `None` if the client has closed the connection.
    pub fn read(from: &mut impl BufRead) -> Option<Self> {
        let head: Vec<String> = from.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let (mut words, mut body) = (head.first()?.split(' ').map(String::from), String::new());
        from.take(length.unwrap_or(0)).read_to_string(&mut body).ok()?;
        Some(Self { method: words.next()?, path: words.next()?, head: head.join("\n"), body })
    }
}

/// Gives each connection a thread. Gives its port, and serves until the tests end.
pub fn accept<T>(serve: impl Fn(TcpStream) -> T + Send + Sync + 'static) -> u16 {
    let (listener, serve) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(serve));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            std::thread::spawn(move || drop(serve(stream)));
        }
    });
    port
}

/// Answers each request with a status and a body.
pub fn serve_requests(answer: impl Fn(Request) -> Option<(u16, String)> + Send + Sync + 'static) -> u16 {
    accept(move |mut stream| {
        let (status, body) = answer(Request::read(&mut BufReader::new(&stream))?)?;
        let head = format!("HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok()
    })
}

pub fn serve(answer: impl Fn(&str) -> Option<(u16, String)> + Send + Sync + 'static) -> u16 {
    serve_requests(move |request| answer(&request.path))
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
