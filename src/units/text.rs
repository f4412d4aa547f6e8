//! Users' text on its way in from a file, and out to a spreadsheet.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::{fs::File, io::Read, path::Path};

/// The text of a file of at most `limit` bytes, in UTF-8 or in the encoding that its byte-order mark names.
pub fn read_text(path: &Path, limit: u64) -> Result<String, String> {
    let (name, mut bytes) = (super::words::printable(&path.to_string_lossy()), Vec::new());
    let read = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| format!("cannot read {name}: {cause}"))? as u64 > limit {
        return Err(format!("{name} is past the limit of {} MiB", limit >> 20));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, _, true) => {
            let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
            Err(format!("{name}:{line}: this is not UTF-8 text: save the file as UTF-8"))
        }
    }
}

/// Text as one part of a URL or of a file's name: all but letters, digits and `-._~` is percent-encoded.
pub fn escaped(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// A name as a CSV cell. A spreadsheet would run one that starts like a formula, so that gets an apostrophe.
pub fn to_cell(name: &str) -> String {
    if needs_guard(name) { format!("'{name}") } else { name.into() }
}

/// The name that [`to_cell`] made this cell from.
pub fn from_cell(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|name| needs_guard(name)).unwrap_or(cell)
}

fn needs_guard(name: &str) -> bool {
    name.trim_start_matches(['\'', ' ']).starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
}
