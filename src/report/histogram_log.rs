//! `latency.hlog`: HdrHistogram's interval log, which its tools in any language can read.

use crate::metrics::Latencies;
use crate::scenario::Setup;
use crate::units::text::escaped;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use std::io::{self, Write};
use std::time::Duration;

pub const FIRST_LINE: &str = "#[Latencies in nanoseconds, written by herdsim: one interval for each strategy and run]";
/// The log's own column of maxima is in milliseconds, as the format's readers expect.
const NANOS_PER_MILLI: f64 = 1e6;

pub struct HistogramLog<W> {
    pub out: W,
    /// Readers stop at the first interval past their range, so the runs follow one another in time.
    next_starts: Duration,
}

impl<W: Write> HistogramLog<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        writeln!(out, "{FIRST_LINE}\n#[Histogram log format version 1.3]")?;
        writeln!(out, r#""StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram""#)?;
        Ok(Self { out, next_starts: Duration::ZERO })
    }

    pub fn add(&mut self, setup: &Setup, latencies: &Latencies) -> io::Result<()> {
        let (start, length) = (self.next_starts, Duration::from(setup.fields.duration));
        self.next_starts += length;
        // A tag cannot hold a comma or a space.
        let tag = escaped(setup.name()).replace("%2B", "+");
        let (mut text, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
        IntervalLogWriterBuilder::new()
            .with_max_value_divisor(NANOS_PER_MILLI)
            .begin_log_with(&mut text, &mut serializer)?
            .write_histogram(&latencies.histogram, start, length, Tag::new(&tag))
            .map_err(io::Error::other)?;
        // The library starts each log with a comment, which need not be repeated.
        self.out.write_all(text.split_inclusive(|&byte| byte == b'\n').next_back().unwrap_or_default())
    }
}
