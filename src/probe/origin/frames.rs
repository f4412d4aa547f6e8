//! Cuts a stream into a protocol's messages, and keeps their bytes as they came.

use std::io;
use tokio::io::{AsyncRead, AsyncReadExt};

pub struct Frames<R> {
    from: R,
    /// The length of the message at the start of some bytes, once they show it.
    length: fn(&[u8]) -> Option<usize>,
    buffer: Vec<u8>,
    taken: usize,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    pub fn new(from: R, length: fn(&[u8]) -> Option<usize>) -> Self {
        Self { from, length, buffer: Vec::new(), taken: 0 }
    }

    /// The length of the next message, if all of it has come.
    fn whole(&self) -> Option<usize> {
        let rest = &self.buffer[self.taken..];
        (self.length)(rest).filter(|&length| length <= rest.len())
    }

    pub fn has_more(&self) -> bool {
        self.whole().is_some()
    }

    /// The end of the stream is an error. Nothing is lost if the wait is given up.
    pub async fn next(&mut self) -> io::Result<&[u8]> {
        loop {
            if let Some(length) = self.whole() {
                self.taken += length;
                return Ok(&self.buffer[self.taken - length..self.taken]);
            }
            self.buffer.drain(..std::mem::take(&mut self.taken));
            self.buffer.reserve(8_192);
            if self.from.read_buf(&mut self.buffer).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}
