//! The formats with columns.

use super::clock::Clock;
use super::format::{Access, Format, Unread, effects};
use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

const W3C_HEADER: &[u8] = b"#Fields:";

/// `TIME,KEY,KEY SIZE,VALUE SIZE,CLIENT,OPERATION,TTL`, with no quotes. A key may hold commas.
pub fn twitter(line: &[u8], clock: &mut Clock, take: &mut impl FnMut(Access)) -> Result<(), Unread> {
    const SHAPE: Unread = Unread::Shape("seven columns");
    let mut from_end = line.rsplitn(6, |&byte| byte == b',');
    let (operation, start) = (from_end.nth(1).ok_or(SHAPE)?, from_end.nth(3).ok_or(SHAPE)?);
    let comma = start.iter().position(|&byte| byte == b',').ok_or(SHAPE)?;
    Access { at: clock.read(&start[..comma])?, key: &start[comma + 1..], ..Access::default() }
        .emit(effects(operation), take);
    Ok(())
}

/// Splits one line at a time, so that a stray quote spoils only its own.
pub struct Cells {
    /// `None` for the W3C format, which has white space between its fields and no quotes.
    reader: Option<Box<Reader>>,
    text: Vec<u8>,
    ends: Vec<usize>,
    count: usize,
}

impl Cells {
    /// `None` if the line cannot be a header. In many countries a spreadsheet's CSV has semicolons, which its header shows.
    pub fn of_header(line: &[u8], format: Format) -> Option<Self> {
        let count = |delimiter: &u8| line.iter().filter(|byte| *byte == delimiter).count();
        let (header, delimiter) = match format {
            Format::W3c => (line.strip_prefix(W3C_HEADER)?.trim_ascii(), None),
            Format::Tsv => (line, Some(b'\t')),
            _ => (line, b"|\t;,".iter().copied().max_by_key(count)),
        };
        let reader = delimiter.map(|delimiter| Box::new(ReaderBuilder::new().delimiter(delimiter).build()));
        let mut cells = Self { reader, text: Vec::new(), ends: Vec::new(), count: 0 };
        cells.split(header);
        Some(cells)
    }

    /// Says whether it is a row. A spreadsheet writes its empty ones too, and a W3C log has remarks.
    pub fn split_row(&mut self, line: &[u8]) -> bool {
        let is_row =
            !line.iter().all(|byte| b",;\t| \"".contains(byte)) && (self.reader.is_some() || !line.starts_with(b"#"));
        is_row.then(|| self.split(line)).is_some()
    }

    fn split(&mut self, line: &[u8]) {
        let Some(reader) = &mut self.reader else {
            let between = if line.contains(&b'\t') { b'\t' } else { b' ' };
            self.text.clear();
            self.ends.clear();
            for cell in line.split(|&byte| byte == between) {
                self.text.extend(cell);
                self.ends.push(self.text.len());
            }
            return self.count = self.ends.len();
        };
        self.text.resize(self.text.len().max(line.len() + 1), 0);
        self.ends.resize(self.ends.len().max(line.len() + 2), 0);
        reader.reset();
        let (result, _, written, ended) = reader.read_record(line, &mut self.text, &mut self.ends);
        self.count = ended;
        if result != ReadRecordResult::Record {
            // No input tells the reader that the last cell has ended.
            self.count += reader.read_record(&[], &mut self.text[written..], &mut self.ends[ended..]).3;
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn get(&self, column: usize) -> Option<&[u8]> {
        let end = *self.ends[..self.count].get(column)?;
        self.text.get(column.checked_sub(1).map_or(0, |before| self.ends[before])..end)
    }

    pub fn texts(&self) -> impl Iterator<Item = String> {
        (0..self.count).map(|column| String::from_utf8_lossy(self.get(column).unwrap_or_default()).trim().into())
    }
}
