//! The three things that herdsim itself asks of memcached.

use super::usage::Usage;
use crate::connect::{PATIENCE, Stream};
use std::{io, time::Duration};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufStream};

const ASK_AGAIN: Duration = Duration::from_millis(50);

pub struct Memcached(BufStream<Box<dyn Stream>>);

impl Memcached {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self(BufStream::new(stream))
    }

    pub async fn usage(&mut self) -> io::Result<Usage> {
        let [bytes, gets, touches, sets] = self.stats(["bytes_read", "cmd_get", "cmd_touch", "cmd_set"]).await?;
        Ok(Usage { bytes, uses: gets + touches + sets, ..Usage::default() })
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        match self.ask("flush_all").await?.as_str() {
            "OK" => Ok(()),
            refusal => Err(io::Error::other(refusal)),
        }
    }

    /// Its count includes entries that have expired or been flushed, and its listing does not. After `true` the
    /// connection is of no more use.
    pub async fn has_keys(&mut self) -> io::Result<bool> {
        for _ in 0..PATIENCE.div_duration_f32(ASK_AGAIN) as u32 {
            if self.stats(["curr_items"]).await? == [0] {
                return Ok(false);
            }
            match self.ask("lru_crawler metadump all").await? {
                line if line.starts_with("BUSY") => tokio::time::sleep(ASK_AGAIN).await,
                line => return Ok(line != "END"),
            }
        }
        Ok(true)
    }

    async fn stats<const N: usize>(&mut self, names: [&str; N]) -> io::Result<[u64; N]> {
        let (mut values, mut line) = ([0; N], self.ask("stats").await?);
        while let Some((name, value)) = line.strip_prefix("STAT ").and_then(|stat| stat.split_once(' ')) {
            if let Some(place) = names.iter().position(|wanted| *wanted == name) {
                values[place] = value.parse().map_err(io::Error::other)?;
            }
            line = self.line().await?;
        }
        if line == "END" { Ok(values) } else { Err(io::Error::other("it does not answer `stats` as memcached does")) }
    }

    /// Gives the first line of the answer.
    async fn ask(&mut self, command: &str) -> io::Result<String> {
        self.0.write_all(format!("{command}\r\n").as_bytes()).await?;
        self.0.flush().await?;
        self.line().await
    }

    async fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        match tokio::time::timeout(PATIENCE, self.0.read_line(&mut line)).await?? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(line.trim_end().into()),
        }
    }
}
