//! The formats whose fields are parted by spaces and held together by quotes. Escapes are left as they are: a key
//! need only equal itself. A container's or syslog's prefix may stand before any of them.

use super::clock::Clock;
use super::format::{Access, Unread, effects, split_request, unless_refused};
use crate::units::Time;
use itertools::Itertools;
use memchr::{memchr, memchr2, memmem, memrchr};

/// Splits at the first `byte`.
fn split(text: &[u8], byte: u8) -> Option<(&[u8], &[u8])> {
    memchr(byte, text).map(|at| (&text[..at], &text[at + 1..]))
}

/// Takes the next field from `rest`. `None` at the end, or if its quote is never closed.
fn next_field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let text = rest.trim_ascii_start();
    let Some(text) = text.strip_prefix(b"\"") else {
        let field;
        (field, *rest) = split(text, b' ').unwrap_or((text, b""));
        return Some(field).filter(|field| !field.is_empty());
    };
    let mut from = 0;
    loop {
        let at = from + memchr2(b'"', b'\\', text.get(from..)?)?;
        if text[at] == b'"' {
            *rest = &text[at + 1..];
            return Some(&text[..at]);
        }
        from = at + 2;
    }
}

fn fields(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || next_field(&mut text))
}

/// A connection that sent nothing, or no HTTP, has no effect.
fn emit<'a>(
    access: Access<'a>,
    request: &'a [u8],
    status: impl FnOnce() -> Option<&'a [u8]>,
    take: &mut impl FnMut(Access),
) {
    let (method, target) = split_request(request);
    access.of_target(target).emit(unless_refused(effects(method), status), take);
}

/// `BEFORE [TIME] "REQUEST" AFTER`
fn time_and_request(line: &[u8]) -> Result<[&[u8]; 4], Unread> {
    const NO_REQUEST: Unread = Unread::Shape("a request in quotes");
    // An IPv6 address or a syslog prefix may have brackets too, so the time is found from the request's quote.
    let (before, mut after) = line.split_at(memchr(b'"', line).ok_or(NO_REQUEST)?);
    let bracket = before.strip_suffix(b"] ").and_then(|before| Some(before.split_at(memrchr(b'[', before)?)));
    let (before, time) = bracket.ok_or(Unread::Shape("a time in brackets, straight before the request"))?;
    Ok([before, &time[1..], next_field(&mut after).ok_or(NO_REQUEST)?, after])
}

/// `[HOST] ADDRESS - USER [TIME] "REQUEST" STATUS ...`
pub fn combined(
    line: &[u8],
    clock: &mut Clock,
    may_have_duration: bool,
    take: &mut impl FnMut(Access),
) -> Result<(), Unread> {
    let [before, time, request, after] = time_and_request(line)?;
    let (host, took) =
        (virtual_host(before).unwrap_or_default(), may_have_duration.then(|| request_time(after)).flatten());
    emit(Access { at: clock.read(time)?, took, host, ..Access::default() }, request, || fields(after).next(), take);
    Ok(())
}

/// A name such as `shop.example` or `localhost:80`, before the three fields of the client.
fn virtual_host(before: &[u8]) -> Option<&[u8]> {
    let host = before.rsplit(|&byte| byte == b' ').nth(4)?;
    let (name, port) = split(host, b':').map_or((host, None), |(name, port)| (name, Some(port)));
    let is_name = name.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(byte))
        && name.iter().any(u8::is_ascii_alphabetic);
    let is_marked = port.map_or(name.contains(&b'.'), |port| !port.is_empty() && port.iter().all(u8::is_ascii_digit));
    (is_name && is_marked).then_some(host)
}

/// nginx's `$request_time`, which always has three decimals: the first after the user agent, bare or with its name.
fn request_time(after: &[u8]) -> Option<Time> {
    let seconds = |field: &[u8]| {
        let text = str::from_utf8(field).ok()?;
        let text =
            ["rt=", "request_time="].iter().find_map(|name| text.strip_prefix(name)).unwrap_or(text).trim_matches('"');
        text.split_once('.').filter(|(_, fraction)| fraction.len() == 3).and(text.parse::<f64>().ok())
    };
    fields(after).skip(2).find_map(seconds).map(|seconds| Time::from_millis(1e3 * seconds.max(0.0)))
}

/// `[START] "REQUEST" STATUS ... "AUTHORITY" "UPSTREAM"`, after which Istio has more, but not in quotes.
pub fn envoy(line: &[u8], clock: &mut Clock, take: &mut impl FnMut(Access)) -> Result<(), Unread> {
    let [before, time, request, after] = time_and_request(line)?;
    let quoted = after.rsplit(|&byte| byte == b'"').skip(1).step_by(2).collect_vec();
    if before.ends_with(b"- ") || !time.contains(&b'T') || quoted.len() < 5 {
        return Err(Unread::Shape("Envoy's start time, or its five fields in quotes"));
    }
    let host = Some(quoted[1]).filter(|host| *host != b"-").unwrap_or_default();
    emit(Access { at: clock.read(time)?, host, ..Access::default() }, request, || fields(after).next(), take);
    Ok(())
}

/// `CLIENT [START] FRONTEND BACKEND TIMERS STATUS ... "REQUEST"`
pub fn haproxy(line: &[u8], clock: &mut Clock, take: &mut impl FnMut(Access)) -> Result<(), Unread> {
    let bracket = memmem::find(line, b" [").and_then(|start| split(&line[start + 2..], b']'));
    let (time, after) = bracket.ok_or(Unread::Shape("a time in brackets"))?;
    let at = clock.read(time)?;
    // A failed handshake is logged in this form too, with no request.
    let Some(quote) = memchr(b'"', after) else { return Ok(()) };
    let Some([_, _, _, status]) =
        fields(&after[..quote]).next_array().filter(|[_, _, timers, _]| timers.contains(&b'/'))
    else {
        return Err(Unread::Shape("HAProxy's timers and status"));
    };
    // A long line is cut short, with its closing quote.
    let request = &after[quote + 1..];
    emit(Access { at, ..Access::default() }, request.strip_suffix(b"\"").unwrap_or(request), || Some(status), take);
    Ok(())
}

/// The 9th field is the status, the 13th the request, and the 22nd when it began.
pub fn alb(line: &[u8], clock: &mut Clock, take: &mut impl FnMut(Access)) -> Result<(), Unread> {
    let mut fields = fields(line);
    let mut skipping = |count| fields.nth(count).ok_or(Unread::Shape("a load balancer's 22 fields"));
    let (status, request, began) = (skipping(8)?, skipping(3)?, skipping(8)?);
    emit(Access { at: clock.read(began)?, ..Access::default() }, request, || Some(status), take);
    Ok(())
}

/// `TIME [DATABASE CLIENT] "COMMAND" "ARGUMENT" ...`
pub fn monitor(line: &[u8], clock: &mut Clock, take: &mut impl FnMut(Access)) -> Result<(), Unread> {
    if line == b"OK" {
        return Ok(());
    }
    let parts = || {
        let (time, rest) = split(line, b' ')?;
        let (database, rest) =
            split(rest.strip_prefix(b"[")?, b' ').filter(|(number, _)| number.iter().all(u8::is_ascii_digit))?;
        let mut words = fields(&rest[memchr(b'"', rest)?..]);
        Some((time, database, words.next()?, words))
    };
    let (time, host, command, keys) =
        parts().ok_or(Unread::Shape("a time, a database in brackets and a command in quotes"))?;
    let (at, has_many) =
        (clock.read(time)?, ["mget", "del", "unlink"].iter().any(|name| command.eq_ignore_ascii_case(name.as_bytes())));
    for key in keys.take(if has_many { usize::MAX } else { 1 }) {
        Access { at, host, key, ..Access::default() }.emit(effects(command), take);
    }
    Ok(())
}
