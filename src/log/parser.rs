//! Reads one file's lines, in order, with the reader of its format.

use super::clock::Clock;
use super::delimited::{self, Cells};
use super::format::{Access, Format, Names, Unread};
use super::layout::{Layout, Role};
use super::lines::{each_line, name};
use super::sample::Sample;
use super::{json, quoted};
use enum_map::EnumMap;
use std::path::Path;

/// A log in which so many requests in a row have no duration is not searched for more.
const WITHOUT_DURATION: u32 = 1_000;

pub struct Parser {
    format: Format,
    clock: Clock,
    /// `None` for a format without names, or a file without requests.
    pub layout: Option<Layout>,
    /// Once the header has been read.
    columns: Option<(Cells, EnumMap<Role, Option<usize>>)>,
    joined: Vec<u8>,
    since_duration: u32,
    has_seen_duration: bool,
}

impl Parser {
    pub fn new(format: Format, time_format: Option<String>, layout: Option<Layout>) -> Self {
        let clock = Clock::new(time_format);
        Self { format, clock, layout, columns: None, joined: Vec::new(), since_duration: 0, has_seen_duration: false }
    }

    /// Looks at the file first, if its fields have names. Unless it `is_guessing`, the default names settle a doubt.
    pub fn for_file(path: &Path, format: Format, names: &Names, is_guessing: bool) -> Result<Self, String> {
        let in_file = |cause| format!("{}: {cause}", name(path));
        let sample = if format.has_names() { Sample::take(path, format, names)? } else { None };
        let Some(layout) = sample.map(|sample| Layout::of(&sample, names, is_guessing)).transpose().map_err(in_file)?
        else {
            return Ok(Self::new(format, names.time_format.clone(), None));
        };
        let with = |time_format: Option<String>| {
            let names = Names { time_format: time_format.clone(), ..layout.names.clone() };
            Self::new(format, time_format, Some(layout.with_names(names)))
        };
        let (own, Some(rival)) = (layout.names.time_format.clone(), layout.rival_format.clone()) else {
            return Ok(with(layout.names.time_format.clone()));
        };
        match with(own.clone()).count_unread(path)?.cmp(&with(Some(rival.clone())).count_unread(path)?) {
            std::cmp::Ordering::Less => Ok(with(own)),
            std::cmp::Ordering::Greater => Ok(with(Some(rival))),
            std::cmp::Ordering::Equal => Err(in_file(layout.doubt(&rival))),
        }
    }

    fn count_unread(mut self, path: &Path) -> Result<u64, String> {
        let mut count = 0;
        each_line(path, |_, line| {
            count += u64::from(self.parse(line, &mut |_| ()).is_err());
            Ok(true)
        })?;
        Ok(count)
    }

    /// Whether its times may be the ends of requests whose lengths are not known.
    pub fn lacks_durations(&self) -> bool {
        (self.format == Format::Combined && !self.has_seen_duration)
            || self.layout.as_ref().is_some_and(|layout| layout.lacks_duration)
    }

    /// Gives `take` the line's accesses.
    pub fn parse(&mut self, line: &[u8], take: &mut impl FnMut(Access)) -> Result<(), Unread> {
        let (line, clock) = (&*json::unwrapped(line), &mut self.clock);
        match self.format {
            Format::Combined => quoted::combined(
                line,
                clock,
                self.has_seen_duration || self.since_duration < WITHOUT_DURATION,
                &mut |access| {
                    (self.since_duration, self.has_seen_duration) =
                        (self.since_duration.saturating_add(1), self.has_seen_duration || access.took.is_some());
                    take(access);
                },
            ),
            Format::Envoy => quoted::envoy(line, clock, take),
            Format::Haproxy => quoted::haproxy(line, clock, take),
            Format::Alb => quoted::alb(line, clock, take),
            Format::RedisMonitor => quoted::monitor(line, clock, take),
            Format::Twitter => delimited::twitter(line, clock, take),
            Format::Json => self.object(line, take),
            Format::W3c | Format::Csv | Format::Tsv => self.row(line, take),
        }
    }

    fn object(&mut self, line: &[u8], take: &mut impl FnMut(Access)) -> Result<(), Unread> {
        let (text, mut picked) = (String::from_utf8_lossy(line), json::Picked::default());
        let names = EnumMap::from_fn(|role| self.layout.as_ref()?.fields[role].as_deref());
        json::pick(&text, names, &mut picked).ok_or(Unread::Shape("a whole JSON object"))?;
        // A line with no key is one of the server's own messages.
        let Some(layout) = self.layout.as_ref().filter(|_| picked[Role::Key].is_some()) else { return Ok(()) };
        layout.read(|role| picked[role].as_deref().map(str::as_bytes), &mut self.clock, &mut self.joined, take)
    }

    fn row(&mut self, line: &[u8], take: &mut impl FnMut(Access)) -> Result<(), Unread> {
        let Some(layout) = &self.layout else { return Ok(()) };
        // A W3C log names its fields again when they change.
        if self.columns.is_none() || (self.format == Format::W3c && line.starts_with(b"#")) {
            let header = Cells::of_header(line, self.format).map(|cells| {
                let places = EnumMap::from_fn(|role| cells.texts().position(|name| Some(name) == layout.fields[role]));
                (cells, places)
            });
            let header = header.filter(|(_, places)| places[Role::Key].and(places[Role::Time]).is_some());
            self.columns = header.or(self.columns.take());
        } else if let Some((cells, places)) = &mut self.columns
            && cells.split_row(line)
        {
            return layout.read(|role| cells.get(places[role]?), &mut self.clock, &mut self.joined, take);
        }
        Ok(())
    }
}
