//! Standard output and standard error.

use crate::report::records::Records;
use crate::report::{Block, markdown, terminal};
use std::io::{self, BufWriter, Stdout, Write};

/// Standard output. A reader that has left, such as `head`, is no error: the files and the exit status still count.
pub struct Console(BufWriter<anstream::AutoStream<Stdout>>);

impl Console {
    pub fn new() -> Self {
        Self(BufWriter::new(anstream::stdout()))
    }
}

fn forgive<T>(result: io::Result<T>, done: T) -> io::Result<T> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(done),
        other => other.map_err(|cause| io::Error::other(format!("cannot write to standard output: {cause}"))),
    }
}

impl Write for Console {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        forgive(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        forgive(self.0.flush(), ())
    }
}

/// Writes to standard error. If that fails there is nowhere left to say so.
pub fn note(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
    Markdown,
}

impl Format {
    /// Prints a report, if this is a format for people.
    pub fn show(self, blocks: &[Block]) -> io::Result<()> {
        let text = match self {
            Self::Table => terminal::render(blocks),
            Self::Markdown => markdown::render(blocks),
            Self::Csv | Self::Json => return Ok(()),
        };
        let mut console = Console::new();
        console.write_all(text.as_bytes()).and_then(|()| console.flush())
    }

    /// Starts printing rows, if this is a format for programs.
    pub fn records(self, columns: &[String]) -> io::Result<Option<Records<Console>>> {
        match self {
            Self::Csv => Records::csv(Console::new(), columns).map(Some),
            Self::Json => Records::json(Console::new(), columns).map(Some),
            Self::Table | Self::Markdown => Ok(None),
        }
    }

    /// Prints all the rows, if this is a format for programs.
    pub fn list(self, columns: &[String], rows: impl Iterator<Item = Vec<serde_json::Value>>) -> io::Result<()> {
        self.records(columns)?.map_or(Ok(()), |records| records.write_all(rows))
    }

    pub fn is_for_people(self) -> bool {
        matches!(self, Self::Table | Self::Markdown)
    }
}
