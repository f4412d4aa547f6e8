//! Tells whether anyone else uses the cache, by holding the server's own counters against what herdsim has sent it.
//!
//! A list of its clients would miss one that comes and goes, and behind a forwarded port they all have one address.

use std::cell::Cell;

/// Health checks that take no argument, and so have a known length.
const BARE_CHECKS: [&str; 5] = ["ping", "quit", "time", "role", "dbsize"];
/// What else clients send on connecting, and what monitors and replicas send.
const CHECKS: [&str; 10] =
    ["hello", "client", "select", "command", "info", "echo", "config", "replconf", "slowlog", "latency"];
const SCRIPTS: [&str; 6] = ["eval", "evalsha", "eval_ro", "evalsha_ro", "fcall", "fcall_ro"];
pub const MOST_CHECK_BYTES: u64 = 256;
const BINARY_MAGIC: u8 = 0x80;
const BINARY_HEAD: usize = 24;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub bytes: u64,
    /// Commands that read or write data.
    pub uses: u64,
    /// The most bytes that the others can have had, but for `logins`.
    pub check_bytes: u64,
    pub logins: u64,
    pub scripts: u64,
}

impl Usage {
    pub fn add_redis_calls(&mut self, command: &[u8], calls: u64) {
        let is = |name: &&str| command.eq_ignore_ascii_case(name.as_bytes());
        if is(&"auth") {
            self.logins += calls;
        } else if BARE_CHECKS.iter().any(is) {
            self.check_bytes += calls * ("*1\r\n$4\r\n\r\n".len() + command.len()) as u64;
        } else if CHECKS.iter().any(is) {
            self.check_bytes += calls * MOST_CHECK_BYTES;
        } else {
            self.uses += calls;
            self.scripts += if SCRIPTS.iter().any(is) { calls } else { 0 };
        }
    }

    pub fn beyond(self, other: Self) -> Self {
        let less = |count: fn(Self) -> u64| count(self).saturating_sub(count(other));
        Self {
            bytes: less(|usage| usage.bytes),
            uses: less(|usage| usage.uses),
            check_bytes: less(|usage| usage.check_bytes),
            logins: less(|usage| usage.logins),
            scripts: less(|usage| usage.scripts),
        }
    }

    /// Whether a server that counted this had more than health checks besides what was `sent`.
    pub fn shows_other_users(self, sent: Self, login_bytes: u64) -> bool {
        let others = self.beyond(sent);
        match sent.scripts {
            0 => others.uses > 0,
            // Redis also counts the commands that a script runs, so only the bytes can tell.
            _ => others.uses > 0 && others.bytes > others.check_bytes + others.logins * login_bytes,
        }
    }
}

/// Counts the commands in one connection's bytes, as the server will.
pub struct Scanner {
    is_memcached: bool,
    /// The start of a line that the last bytes cut off.
    partial: Vec<u8>,
    /// Bytes of data still to come.
    skip: usize,
    awaits_name: bool,
}

impl Scanner {
    pub fn new(is_memcached: bool) -> Self {
        Self { is_memcached, partial: Vec::new(), skip: 0, awaits_name: false }
    }

    pub fn scan(&mut self, bytes: &[u8], total: &Cell<Usage>) {
        let (mut usage, mut joined) = (total.get(), std::mem::take(&mut self.partial));
        usage.bytes += bytes.len() as u64;
        let mut rest = if joined.is_empty() {
            bytes
        } else {
            joined.extend(bytes);
            &joined
        };
        loop {
            let skipped = self.skip.min(rest.len());
            (rest, self.skip) = (&rest[skipped..], self.skip - skipped);
            let length = match rest.first() {
                Some(&BINARY_MAGIC) if self.is_memcached => Some(BINARY_HEAD),
                _ => rest.iter().position(|&byte| byte == b'\n').map(|end| end + 1),
            };
            let Some(line) = length.and_then(|length| rest.split_off(..length)) else { break };
            if self.is_memcached { self.memcached(line, &mut usage) } else { self.redis(line.trim_ascii(), &mut usage) }
        }
        self.partial = rest.into();
        total.set(usage);
    }

    fn redis(&mut self, line: &[u8], usage: &mut Usage) {
        match line {
            [] => {}
            [b'*', ..] => self.awaits_name = true,
            [b'$', ..] if self.awaits_name => self.awaits_name = false,
            [b'$', length @ ..] => self.skip = data_length(length),
            _ => usage.add_redis_calls(words(line).next().unwrap_or_default(), 1),
        }
    }

    /// As in `cmd_get`, `cmd_touch` and `cmd_set`.
    fn memcached(&mut self, line: &[u8], usage: &mut Usage) {
        if let [BINARY_MAGIC, opcode, _, _, _, _, _, _, a, b, c, d, ..] = *line {
            self.skip = u32::from_be_bytes([a, b, c, d]) as usize;
            let is_counted = matches!(opcode, 0x00..=0x03 | 0x09 | 0x0c..=0x0f | 0x11..=0x13 | 0x19 | 0x1a | 0x1c..=0x1e | 0x23 | 0x24);
            return usage.uses += u64::from(is_counted);
        }
        let mut words = words(line);
        usage.uses += match words.next().unwrap_or_default() {
            b"get" | b"gets" => words.count() as u64,
            b"gat" | b"gats" => words.skip(1).count() as u64,
            b"mg" | b"touch" => 1,
            name @ (b"ms" | b"set" | b"add" | b"replace" | b"append" | b"prepend" | b"cas") => {
                self.skip = words.nth(if name == b"ms" { 1 } else { 3 }).map_or(0, data_length);
                1
            }
            _ => 0,
        };
    }
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// With the line end after the data.
fn data_length(digits: &[u8]) -> usize {
    str::from_utf8(digits).ok().and_then(|digits| digits.parse::<u32>().ok()).map_or(0, |length| length as usize + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_counted_wherever_the_bytes_are_cut() {
        let redis =
            b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$10\r\n*1\r\nPING\r\n\r\nping\r\n*2\r\n$4\r\nAUTH\r\n$0\r\n\r\nEVAL a 0\n";
        let binary = [&[0x80, 1][..], &[0; 9], &[6], &[0; 12], b"get a\n"].concat();
        let memcached =
            [b"set k 0 0 7\r\nget a b\r\nget a b c\r\nversion\r\nms k 2 T1\r\nmg\r\n", &binary[..]].concat();
        let cases = [(&redis[..], false, [2, 14, 1, 1]), (&memcached, true, [6, 0, 0, 0])];
        for (bytes, is_memcached, [uses, check_bytes, logins, scripts]) in cases {
            for size in 1..=bytes.len() {
                let (mut scanner, total) = (Scanner::new(is_memcached), Cell::default());
                bytes.chunks(size).for_each(|chunk| scanner.scan(chunk, &total));
                assert_eq!(
                    total.get(),
                    Usage { bytes: bytes.len() as u64, uses, check_bytes, logins, scripts },
                    "{size}"
                );
            }
        }
    }
}
