//! The files of a run.

use super::files::{Draft, Kind};
use super::histogram_log::HistogramLog;
use super::records::{Records, group_columns, group_values, summary_columns, summary_values};
use crate::experiment::{Results, Run};
use crate::failure::{Failure, unless_interrupted};
use crate::metrics::{Metric, Row, Second};
use crate::units::text::to_cell;
use std::io::Write;
use std::path::Path;

pub const PAGE: &str = "report.html";
pub const FILES: [(&str, Kind); 6] = [
    ("summary.csv", Kind::Table("seed")),
    ("groups.csv", Kind::Table("group")),
    ("timeline.csv", Kind::Table("second")),
    ("latency.csv", Kind::Table("latency")),
    ("latency.hlog", Kind::HistogramLog),
    (PAGE, Kind::Page),
];

pub struct RunFiles {
    summary: Draft,
    groups: Draft,
    timeline: Draft,
    latency: Draft,
    histogram_log: HistogramLog<Draft>,
    report: Draft,
}

impl RunFiles {
    pub fn open(folder: &Path) -> Result<Self, Failure> {
        let [summary, groups, timeline, latency, histogram_log, report] =
            FILES.map(|(name, kind)| Draft::open(folder.join(name), kind));
        let mut files = Self {
            summary: summary?,
            groups: groups?,
            timeline: timeline?,
            latency: latency?,
            histogram_log: HistogramLog::new(histogram_log?)?,
            report: report?,
        };
        let columns =
            "second,requests,failed,hits,stale,misses,db_queries,db_peak_load,cache_ops,p50_ms,p99_ms,max_ms,retries";
        writeln!(files.timeline, "scenario,strategy,seed,{columns}")?;
        writeln!(files.latency, "scenario,strategy,seed,latency_ms,count")?;
        Ok(files)
    }

    /// Writes a run's timeline and histogram, so that they need not be kept.
    pub fn add(&mut self, results: &Results, Run { setup, seed, outcome }: &Run) -> Result<(), Failure> {
        // Only these three cells can need quoting, and they are the same in up to millions of rows.
        let mut names = csv::Writer::from_writer(Vec::new());
        names
            .write_record([to_cell(results.scenario.name()), to_cell(setup.name()), seed.to_string()])
            .map_err(std::io::Error::from)?;
        let mut names = names.into_inner().map_err(|cause| cause.into_error())?;
        names.pop();

        let [sees_cache, sees_stale] =
            [Metric::CacheOps, Metric::Stale].map(|metric| !results.mode.unmeasured.contains(&metric));
        let mut line = Line(Vec::new());
        for Second { second, begun, activity } in outcome.timeline.seconds() {
            unless_interrupted()?;
            let in_cache = |count| sees_cache.then_some(count);
            line.start(&names);
            for count in [second.into(), begun.requests, begun.failed] {
                line.count(Some(count));
            }
            line.count(in_cache(activity.hits));
            line.count(sees_stale.then_some(activity.stale));
            line.count(in_cache(activity.misses));
            line.count(Some(activity.db_queries));
            line.count(Some(activity.db_peak_load.into()));
            line.count(in_cache(activity.cache_ops));
            for time in [begun.p50, begun.p99, begun.max] {
                line.millis((begun.requests > 0).then_some(time));
            }
            line.count(Some(activity.retries));
            self.timeline.write_all(line.end())?;
        }
        for (latency, count) in outcome.latencies.buckets() {
            line.start(&names);
            line.millis(Some(latency));
            line.count(Some(count));
            self.latency.write_all(line.end())?;
        }
        Ok(self.histogram_log.add(setup, &outcome.latencies)?)
    }

    pub fn publish(mut self, rows: &[Row], html: &str) -> Result<(), Failure> {
        Records::csv(&mut self.summary, &summary_columns())?.write_all(rows.iter().map(summary_values))?;
        Records::csv(&mut self.groups, &group_columns())?.write_all(rows.iter().flat_map(group_values))?;
        self.report.write_all(html.as_bytes())?;
        unless_interrupted()?;
        Ok(Draft::publish([
            self.timeline,
            self.latency,
            self.histogram_log.out,
            self.groups,
            self.report,
            self.summary,
        ])?)
    }
}

/// A line of plain numbers. A week's timeline is mostly this, so it avoids `fmt`.
struct Line(Vec<u8>);

impl Line {
    fn start(&mut self, names: &[u8]) {
        self.0.clear();
        self.0.extend(names);
    }

    fn count(&mut self, count: Option<u64>) {
        self.0.push(b',');
        if let Some(count) = count {
            self.0.extend(itoa::Buffer::new().format(count).as_bytes());
        }
    }

    fn millis(&mut self, time: Option<crate::units::Time>) {
        self.count(time.map(|time| time.0 as u64 / 1_000_000));
        if let Some(nanos) = time.map(|time| time.0 % 1_000_000).filter(|&nanos| nanos > 0) {
            self.0.push(b'.');
            self.0.extend(itoa::Buffer::new().format(1_000_000 + nanos)[1..].trim_end_matches('0').as_bytes());
        }
    }

    fn end(&mut self) -> &[u8] {
        self.0.push(b'\n');
        &self.0
    }
}
