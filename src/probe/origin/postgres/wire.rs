//! The framing of PostgreSQL's protocol, version 3. Libraries read only a client's half of it, and keep no raw bytes.

use std::io;
use tokio::io::{AsyncRead, AsyncReadExt};

// From the client.
pub const QUERY: u8 = b'Q';
pub const PARSE: u8 = b'P';
pub const BIND: u8 = b'B';
pub const EXECUTE: u8 = b'E';
pub const DESCRIBE: u8 = b'D';
pub const CLOSE: u8 = b'C';
pub const FLUSH: u8 = b'H';
pub const SYNC: u8 = b'S';
pub const FUNCTION_CALL: u8 = b'F';
pub const COPY_DONE: u8 = b'c';
pub const COPY_FAIL: u8 = b'f';
// From the server.
pub const AUTHENTICATION: u8 = b'R';
pub const CANCEL_SECRET: u8 = b'K';
pub const ROW: u8 = b'D';
pub const ERROR: u8 = b'E';
pub const READY: u8 = b'Z';
/// The last message of an answer to Parse, Bind, Close, Describe or Execute.
pub const COMPLETIONS: &[u8] = b"123TnCIs";

/// A TLS handshake starts with this byte.
const TLS_HANDSHAKE: u8 = 0x16;
const CANCEL_REQUEST: [u8; 4] = 80_877_102u32.to_be_bytes();
const TLS_REQUEST: [u8; 4] = 80_877_103u32.to_be_bytes();
const GSS_REQUEST: [u8; 4] = 80_877_104u32.to_be_bytes();
const SASL_MECHANISMS: [u8; 4] = 10u32.to_be_bytes();
/// The server's own limit.
const LONGEST_OPENING: usize = 10_000;
/// A byte for the kind, and four for the length.
const HEAD: usize = 5;

/// A connection's first message, which has no byte for its kind.
pub struct Opening(pub Vec<u8>);

impl Opening {
    /// A client that starts with TLS is unsupported.
    pub async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let length = from.read_u32().await?;
        if length.to_be_bytes()[0] == TLS_HANDSHAKE {
            return Err(io::ErrorKind::Unsupported.into());
        }
        if !(8..=LONGEST_OPENING).contains(&(length as usize)) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut bytes = length.to_be_bytes().to_vec();
        bytes.resize(length as usize, 0);
        from.read_exact(&mut bytes[4..]).await.map(|_| Self(bytes))
    }

    pub fn tls_request() -> Self {
        Self([8u32.to_be_bytes(), TLS_REQUEST].concat())
    }

    pub fn asks_to_encrypt(&self) -> bool {
        self.0[4..8] == TLS_REQUEST || self.0[4..8] == GSS_REQUEST
    }

    pub fn cancel_secret(&self) -> Option<&[u8]> {
        self.0[4..].strip_prefix(&CANCEL_REQUEST)
    }
}

#[derive(Clone, Copy)]
pub struct Message<'a>(pub &'a [u8]);

impl<'a> Message<'a> {
    pub fn kind(self) -> u8 {
        self.0[0]
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn body(self) -> &'a [u8] {
        &self.0[HEAD..]
    }
}

pub fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

/// A server offers to bind SCRAM to its TLS channel. The service is not on that channel, and libpq would give up.
pub fn without_channel_binding(request: Message) -> Option<Vec<u8>> {
    let names = request.body().strip_prefix(&SASL_MECHANISMS)?.split_inclusive(|&byte| byte == 0);
    let unbound = names.filter(|name| !name.ends_with(b"-PLUS\0")).flatten();
    Some(message(AUTHENTICATION, &SASL_MECHANISMS.iter().chain(unbound).copied().collect::<Vec<_>>()))
}

pub fn length(bytes: &[u8]) -> Option<usize> {
    Some((u32::from_be_bytes(*bytes.get(1..)?.first_chunk()?) as usize + 1).max(HEAD))
}

/// A message's body, read from its start. Each part is `None` if the body ends too soon.
pub struct Parts<'a>(pub &'a [u8]);

impl<'a> Parts<'a> {
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn text(&mut self) -> Option<&'a [u8]> {
        self.take(memchr::memchr(0, self.0)? + 1)?.strip_suffix(&[0])
    }

    pub fn short(&mut self) -> Option<usize> {
        Some(u16::from_be_bytes(self.take(2)?.try_into().ok()?).into())
    }

    pub fn long(&mut self) -> Option<i32> {
        Some(i32::from_be_bytes(self.take(4)?.try_into().ok()?))
    }

    /// A parameter or an array's element. NULL is empty.
    pub fn value(&mut self) -> Option<&'a [u8]> {
        let length = self.long()?;
        self.take(length.max(0) as usize)
    }
}
