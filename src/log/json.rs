//! One JSON object in each line.

use super::clock::Clock;
use super::format::{Access, Names, READ, effects, emit, path_of};
use rustc_hash::FxHashMap;
use serde_json::value::RawValue;
use std::borrow::Cow;

/// The time, the target and the method, as Traefik and Cloudflare name them.
const PROXIES: [[&str; 3]; 2] =
    [["StartUTC", "RequestPath", "RequestMethod"], ["EdgeStartTimestamp", "ClientRequestURI", "ClientRequestMethod"]];

/// Its values stay as they were written, so that a time in nanoseconds keeps every digit.
pub struct Object<'a>(FxHashMap<String, &'a RawValue>);

impl<'a> Object<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok().map(Self)
    }

    /// A string's text, or a number's. A name with a dot may lead into an inner object.
    pub fn get(&self, name: &str) -> Option<Cow<'a, str>> {
        let Some(raw) = self.0.get(name).map(|value| value.get()) else {
            let (outer, inner) = name.split_once('.')?;
            return Self::parse(self.0.get(outer)?.get())?.get(inner);
        };
        match raw.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
            Some(text) if text.contains('\\') => serde_json::from_str::<String>(raw).ok().map(Cow::from),
            text => Some(text.unwrap_or(raw).into()).filter(|_| raw != "null"),
        }
    }
}

pub fn parse(line: &[u8], names: &Names, clock: &mut Clock, take: &mut impl FnMut(Access)) -> Option<()> {
    let line = String::from_utf8_lossy(line);
    let object = Object::parse(&line)?;
    let mut request =
        |at, target: &str, method: &str| emit(at, 0, path_of(target.as_bytes()), effects(method.as_bytes()), take);
    if *names == Names::default() && object.get("key").is_none() {
        if let Some([time, target, method]) = PROXIES.iter().find(|[_, target, _]| object.0.contains_key(*target)) {
            request(clock.read(object.get(time)?.as_bytes())?, &object.get(target)?, &object.get(method)?);
            return Some(());
        }
        // The rest is Caddy's, whose other messages may name a request too.
        object.get("ts").and(object.get("msg"))?;
        if object.get("logger").is_some_and(|logger| logger.starts_with("http.log.access")) {
            let took = object.get("duration").and_then(|seconds| seconds.parse::<f64>().ok()).unwrap_or(0.0);
            let at =
                clock.read(object.get("ts")?.as_bytes())?.checked_sub((took * 1e9) as i64).filter(|&at| at >= 0)?;
            let asked = Object::parse(object.0.get("request")?.get())?;
            request(at, &asked.get("uri")?, &asked.get("method")?);
        }
        return Some(());
    }
    let [time, key, operation] = names.or_defaults().map(|name| object.get(name));
    let effects = operation.map(|operation| effects(operation.as_bytes())).or(names.op.is_none().then_some(READ))?;
    emit(clock.read(time?.as_bytes())?, 0, key?.as_bytes(), effects, take);
    Some(())
}
