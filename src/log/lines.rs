//! A file's lines, through any compression.

use crate::units::words::printable;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::OnceLock;

pub const LONGEST_LINE: usize = 16 << 20;
const BUFFER: usize = 1 << 17;

/// Whether to show progress, and how to tell that the user wants to stop. The library does neither.
static WATCH: OnceLock<(bool, fn() -> bool)> = OnceLock::new();

pub fn watch(shows_progress: bool, is_interrupted: fn() -> bool) {
    WATCH.get_or_init(|| (shows_progress, is_interrupted));
}

fn open(path: &Path) -> io::Result<impl BufRead> {
    let file = File::open(path)?;
    let style = ProgressStyle::with_template("reading {msg} {bar:40} {percent:>3}%  {eta} left").expect("it is valid");
    // indicatif draws it only when standard error is a terminal.
    let bar = match WATCH.get() {
        Some((true, _)) => ProgressBar::new(file.metadata()?.len()).with_style(style).with_message(name(path)),
        _ => ProgressBar::hidden(),
    };
    let file = bar.with_finish(ProgressFinish::AndClear).wrap_read(file);
    let bytes: Box<dyn Read> = match path.extension().map(|ending| ending.to_ascii_lowercase()) {
        Some(ending) if ending == "gz" => Box::new(flate2::read::MultiGzDecoder::new(file)),
        Some(ending) if ending == "zst" => Box::new(zstd::Decoder::new(file)?),
        _ => Box::new(file),
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Ok(BufReader::with_capacity(BUFFER, text))
}

pub fn name(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// Gives `take` each line that is not empty, with its number, for as long as it says to go on.
pub fn each_line(path: &Path, mut take: impl FnMut(u64, &[u8]) -> Result<bool, String>) -> Result<(), String> {
    let cannot_read = |cause: io::Error| match cause.kind() {
        io::ErrorKind::UnexpectedEof => format!("{} is cut short, so its end is missing: {cause}", name(path)),
        _ => format!("cannot read {}: {cause}", name(path)),
    };
    let (mut reader, mut number) = (open(path).map_err(cannot_read)?, 0);
    let mut give = |number, line: &[u8]| if line.is_empty() { Ok(true) } else { take(number, line) };
    let mut last_end = b'\n';
    // The start of a line whose end is in the next chunk.
    let mut begun = Vec::new();
    loop {
        let chunk = reader.fill_buf().map_err(cannot_read)?;
        if chunk.is_empty() {
            return give(number + 1, &begun).map(drop);
        }
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', chunk) {
            let mut line = &chunk[start..end];
            if !begun.is_empty() {
                begun.extend(line);
                line = &begun;
            }
            let ends_crlf = line.is_empty() && [last_end, chunk[end]] == *b"\r\n";
            (number, start, last_end) = (number + u64::from(!ends_crlf), end + 1, chunk[end]);
            if !give(number, line)? {
                return Ok(());
            }
            begun.clear();
        }
        begun.extend(&chunk[start..]);
        if begun.len() > LONGEST_LINE {
            return Err(format!(
                "{}:{}: this line is past the limit of {} MiB",
                name(path),
                number + 1,
                LONGEST_LINE >> 20
            ));
        }
        if WATCH.get().is_some_and(|(_, is_interrupted)| is_interrupted()) {
            return Err("interrupted".into());
        }
        let length = chunk.len();
        reader.consume(length);
    }
}
