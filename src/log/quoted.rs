//! The formats whose fields are parted by spaces and held together by quotes. Escapes are left as they are: a key
//! need only equal itself.

use super::clock::Clock;
use super::format::{Access, effects, emit, path_of};
use memchr::{memchr, memchr2, memrchr};

/// Splits at the first `byte`.
#[inline]
fn split(text: &[u8], byte: u8) -> Option<(&[u8], &[u8])> {
    memchr(byte, text).map(|at| (&text[..at], &text[at + 1..]))
}

/// Takes the next field from `rest`. `None` at the end, or if its quote is never closed.
#[inline]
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

/// `METHOD TARGET PROTOCOL`, of which the last may be missing.
#[inline]
fn request(at: i64, request: &[u8], take: &mut impl FnMut(Access)) -> Option<()> {
    let (method, rest) = split(request, b' ')?;
    let target =
        memrchr(b' ', rest).filter(|&space| rest[space..].starts_with(b" HTTP/")).map_or(rest, |space| &rest[..space]);
    emit(at, 0, path_of(target), effects(method), take);
    Some(())
}

/// `ADDRESS - USER [TIME] "REQUEST" ...`
#[inline]
pub fn combined(line: &[u8], clock: &mut Clock, take: &mut impl FnMut(Access)) -> Option<()> {
    // An IPv6 address or a syslog prefix may have brackets too, so the time is found from the request's quote.
    let quote = memchr(b'"', line)?;
    let before = line[..quote].strip_suffix(b"] ")?;
    let at = clock.read(&before[memrchr(b'[', before)? + 1..])?;
    request(at, next_field(&mut &line[quote..])?, take)
}

/// The 13th field is the request, and the 22nd is when it began.
pub fn alb(mut line: &[u8], clock: &mut Clock, take: &mut impl FnMut(Access)) -> Option<()> {
    let mut fields = std::iter::from_fn(|| next_field(&mut line));
    let (asked, began) = (fields.nth(12)?, fields.nth(8)?);
    request(clock.read(began)?, asked, take)
}

/// `TIME [DATABASE CLIENT] "COMMAND" "ARGUMENT" ...`
pub fn monitor(line: &[u8], clock: &mut Clock, take: &mut impl FnMut(Access)) -> Option<()> {
    if line == b"OK" {
        return Some(());
    }
    let (time, rest) = split(line, b' ')?;
    let (database, rest) = split(rest.strip_prefix(b"[")?, b' ')?;
    let (at, space) = (clock.read(time)?, str::from_utf8(database).ok()?.parse().ok()?);
    let mut rest = &rest[memchr(b'"', rest)?..];
    let command = next_field(&mut rest)?;
    let has_many = ["mget", "del", "unlink"].iter().any(|name| command.eq_ignore_ascii_case(name.as_bytes()));
    for key in std::iter::from_fn(|| next_field(&mut rest)).take(if has_many { usize::MAX } else { 1 }) {
        emit(at, space, key, effects(command), take);
    }
    Some(())
}
