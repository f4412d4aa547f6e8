//! The formats with columns.

use super::clock::Clock;
use super::format::{Access, Format, Names, READ, effects, emit};
use crate::units::words::quoted;
use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

/// `TIME,KEY,KEY SIZE,VALUE SIZE,CLIENT,OPERATION,TTL`, with no quotes. A key may hold commas.
#[inline]
pub fn twitter(line: &[u8], clock: &mut Clock, take: &mut impl FnMut(Access)) -> Option<()> {
    let mut from_end = line.rsplitn(6, |&byte| byte == b',');
    let (operation, start) = (from_end.nth(1)?, from_end.nth(3)?);
    let comma = start.iter().position(|&byte| byte == b',')?;
    emit(clock.read(&start[..comma])?, 0, &start[comma + 1..], effects(operation), take);
    Some(())
}

/// Splits one line at a time, so that a stray quote spoils only its own.
pub struct Cells {
    reader: Box<Reader>,
    text: Vec<u8>,
    ends: Vec<usize>,
    count: usize,
}

impl Cells {
    /// In many countries a spreadsheet's CSV has semicolons, which its header shows.
    pub fn of_header(header: &[u8], format: Format) -> Self {
        let count = |delimiter: &u8| header.iter().filter(|byte| *byte == delimiter).count();
        let delimiter =
            if format == Format::Tsv { b'\t' } else { b"\t;,".iter().copied().max_by_key(count).unwrap_or(b',') };
        let reader = Box::new(ReaderBuilder::new().delimiter(delimiter).build());
        let mut cells = Self { reader, text: Vec::new(), ends: Vec::new(), count: 0 };
        cells.split(header);
        cells
    }

    fn split(&mut self, line: &[u8]) {
        self.text.resize(self.text.len().max(line.len() + 1), 0);
        self.ends.resize(self.ends.len().max(line.len() + 2), 0);
        self.reader.reset();
        let (result, _, written, ended) = self.reader.read_record(line, &mut self.text, &mut self.ends);
        self.count = ended;
        if result != ReadRecordResult::Record {
            // No input tells the reader that the last cell has ended.
            self.count += self.reader.read_record(&[], &mut self.text[written..], &mut self.ends[ended..]).3;
        }
    }

    fn get(&self, column: usize) -> Option<&[u8]> {
        let end = *self.ends[..self.count].get(column)?;
        self.text.get(column.checked_sub(1).map_or(0, |before| self.ends[before])..end)
    }

    /// The column with this name, in any case.
    pub fn find(&self, name: &str) -> Option<usize> {
        let is_named = |cell: &[u8]| cell.trim_ascii().eq_ignore_ascii_case(name.as_bytes());
        (0..self.count).find(|&column| self.get(column).is_some_and(is_named))
    }
}

pub struct Columns {
    cells: Cells,
    time: usize,
    key: usize,
    operation: Option<usize>,
}

impl Columns {
    pub fn new(header: &[u8], format: Format, names: &Names) -> Result<Self, String> {
        let (cells, [time, key, operation]) = (Cells::of_header(header, format), names.or_defaults());
        // The first line is not shown, since without a header it would be a request.
        let need = |name, role| {
            let cause = || {
                format!("its header has no column {}: name yours with `fields = {{ {role} = \"...\" }}`", quoted(name))
            };
            cells.find(name).ok_or_else(cause)
        };
        let (time, key) = (need(time, "time")?, need(key, "key")?);
        let operation = if names.op.is_some() { Some(need(operation, "op")?) } else { cells.find(operation) };
        Ok(Self { cells, time, key, operation })
    }

    pub fn parse(&mut self, line: &[u8], clock: &mut Clock, take: &mut impl FnMut(Access)) -> Option<()> {
        // A spreadsheet writes its empty rows too.
        if line.iter().all(|byte| b",;\t".contains(byte)) {
            return Some(());
        }
        self.cells.split(line);
        let effects =
            self.operation.map_or(Some(READ), |column| Some(effects(self.cells.get(column)?.trim_ascii())))?;
        emit(clock.read(self.cells.get(self.time)?)?, 0, self.cells.get(self.key)?, effects, take);
        Some(())
    }
}
