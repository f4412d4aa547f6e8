//! What a report is made of, whatever draws it. All text in it is plain, and may be a user's.

use crate::metrics::{Metric, Summary};

pub enum Block {
    Title(String),
    Heading(String),
    Text(String, Tone),
    Table(Table),
    /// Sentences in which backticks mark settings.
    Bullets(Vec<String>),
    /// Lines in a fixed-width font.
    Drawing(Vec<(String, Tone)>),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Tone {
    #[default]
    Plain,
    Faint,
    Good,
    Bad,
}

#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    pub tone: Tone,
}

impl Cell {
    pub fn new(text: impl Into<String>, tone: Tone) -> Self {
        Self { text: text.into(), tone }
    }

    /// A metric's value, marked if it is bad in itself.
    pub fn metric(summary: &Summary, metric: Metric) -> Self {
        let bad = match metric {
            Metric::ErrorRate | Metric::BadSeconds => summary.or_zero(metric) > 0.0,
            Metric::Recovered => summary[metric] == Some(0.0),
            _ => false,
        };
        Self::new(summary.show(metric), if bad { Tone::Bad } else { Tone::Plain })
    }
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::new(text, Tone::Plain)
    }
}

pub struct Table {
    pub header: Vec<String>,
    /// This many columns on the left hold words. The rest hold figures, and align to the right.
    pub word_columns: usize,
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn new<'a>(words: impl IntoIterator<Item = &'a str>, figures: impl IntoIterator<Item = &'a str>) -> Self {
        let mut header: Vec<String> = words.into_iter().map(String::from).collect();
        let word_columns = header.len();
        header.extend(figures.into_iter().map(String::from));
        Self { header, word_columns, rows: Vec::new() }
    }
}

/// A metric's name at the head of a column.
pub fn heading(metric: Metric) -> &'static str {
    match metric {
        Metric::DbQueries => "db queries",
        Metric::DbPeakLoad => "peak load",
        Metric::ErrorRate => "errors",
        Metric::WorstP99 => "worst p99",
        Metric::BadSeconds => "bad secs",
        other => other.name(),
    }
}
