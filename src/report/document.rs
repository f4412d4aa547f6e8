//! What a report is made of, whatever draws it. All text in it is plain, and may be a user's.

use crate::metrics::{Figure, Metric, Spread};
use itertools::Itertools;

pub enum Block {
    Title(String),
    Heading(String),
    Text(String, Tone),
    Table(Table),
    /// Sentences in which backticks mark settings.
    Bullets(Vec<String>),
    /// The same, numbered.
    Steps(Vec<String>),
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

    /// A figure's typical value, marked if it is bad in itself.
    pub fn figure(figure: Figure, spread: Option<Spread>) -> Self {
        let value = spread.map(|spread| spread.typical);
        let bad = match figure {
            Figure::Of(Metric::ErrorRate | Metric::BadSeconds) => value > Some(0.0),
            Figure::Of(Metric::Recovered) => value == Some(0.0),
            _ => false,
        };
        Self::new(figure.show(value), if bad { Tone::Bad } else { Tone::Plain })
    }
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::new(text, Tone::Plain)
    }
}

#[derive(Clone)]
pub struct Table {
    pub header: Vec<String>,
    /// This many columns on the left hold words. The rest hold figures, and align to the right.
    pub word_columns: usize,
    pub rows: Vec<Vec<Cell>>,
    /// The places of the rows that did best.
    pub picked: Vec<usize>,
}

impl Table {
    pub fn new<'a>(words: impl IntoIterator<Item = &'a str>, figures: impl IntoIterator<Item = &'a str>) -> Self {
        let mut header: Vec<String> = words.into_iter().map(String::from).collect();
        let word_columns = header.len();
        header.extend(figures.into_iter().map(String::from));
        Self { header, word_columns, rows: Vec::new(), picked: Vec::new() }
    }

    /// Adds a faint row about the one above, with `cells` at its right end.
    pub fn add_aside(&mut self, label: &str, cells: impl Iterator<Item = String>) {
        let cells = cells.collect_vec();
        let mut row = vec![String::new(); self.header.len() - cells.len()];
        row[self.word_columns - 1] = format!("  {label}");
        self.rows.push(row.into_iter().chain(cells).map(|text| Cell::new(text, Tone::Faint)).collect());
    }

    /// Adds how far the runs behind the row above differ, if they do. `stacked` takes two narrow rows for one wide one.
    pub fn add_range(&mut self, spreads: &[(Figure, Option<Spread>)], stacked: bool) {
        let ends = |&(figure, spread): &(Figure, Option<Spread>)| {
            let spread = spread?;
            Some([spread.lowest, spread.highest].map(|end| figure.show(Some(end)))).filter(|[low, high]| low != high)
        };
        let ranges = spreads.iter().map(ends).collect_vec();
        let each = |text: fn(&[String; 2]) -> String| {
            ranges.iter().map(move |ends| ends.as_ref().map(text).unwrap_or_default())
        };
        match (ranges.iter().any(Option::is_some), stacked) {
            (false, _) => {}
            (true, false) => self.add_aside("range", each(|ends| ends.join("–"))),
            (true, true) => {
                self.add_aside("lowest", each(|[lowest, _]| lowest.clone()));
                self.add_aside("highest", each(|[_, highest]| highest.clone()));
            }
        }
    }

    /// A copy with only these columns, in rising order.
    pub fn with_columns(&self, columns: &[usize]) -> Self {
        Self {
            header: columns.iter().map(|&column| self.header[column].clone()).collect(),
            word_columns: columns.iter().filter(|&&column| column < self.word_columns).count(),
            rows: self.rows.iter().map(|row| columns.iter().map(|&column| row[column].clone()).collect()).collect(),
            picked: self.picked.clone(),
        }
    }

    pub fn without_empty_columns(&self) -> Self {
        let is_used =
            |&column: &usize| column == 0 || self.rows.iter().any(|row| !["", "-"].contains(&&*row[column].text));
        self.with_columns(&(0..self.header.len()).filter(is_used).collect_vec())
    }

    /// Plain text marks a picked row with a star after its name.
    pub fn starred(&self) -> Self {
        let mut table = self.clone();
        for &row in &self.picked {
            table.rows[row][0].text += " *";
        }
        table
    }
}
