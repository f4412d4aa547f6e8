//! Fits a table into the terminal's width: it folds the header, then the words, and at last splits the columns.

use super::{WIDTH, paint, style};
use crate::report::{Cell, Table};
use crate::units::words::printable;
use anstyle::Style;
use itertools::Itertools;
use textwrap::core::display_width;

const GAP: &str = "  ";
/// Columns of words are not folded narrower than this.
const NARROWEST: usize = 12;

/// The pieces between which a cell may be folded. A name breaks only after a `+`, and a field's path after a dot.
fn pieces(text: &str, is_header: bool) -> impl Iterator<Item = &str> {
    text.split_inclusive(move |c| c == ' ' || c == '+' || (c == '.' && is_header))
}

fn fold(text: &str, width: usize, is_header: bool) -> Vec<String> {
    let mut lines = vec![String::new()];
    for piece in pieces(&printable(text), is_header) {
        match lines.last_mut() {
            Some(line) if line.is_empty() || display_width(line) + display_width(piece.trim_end()) <= width => {
                *line += piece
            }
            _ => lines.push(piece.into()),
        }
    }
    lines.into_iter().map(|line| line.trim_end().into()).collect()
}

/// Each column's width, if the header and the cells are folded as far as they can be, or not at all.
fn widths(table: &Table, folds_header: bool, folds_words: bool) -> Vec<usize> {
    let width = |text: &str, folds: bool, is_header| match folds {
        true => pieces(&printable(text), is_header).map(|piece| display_width(piece.trim_end())).max().unwrap_or(0),
        false => display_width(&printable(text)),
    };
    let of_column = |(column, name): (usize, &String)| {
        let cells =
            table.rows.iter().map(|row| width(&row[column].text, folds_words && column < table.word_columns, false));
        cells.fold(width(name, folds_header, true), usize::max)
    };
    table.header.iter().enumerate().map(of_column).collect()
}

fn total(widths: &[usize]) -> usize {
    widths.iter().map(|width| width + GAP.len()).sum::<usize>() - GAP.len()
}

/// Whether it fits with no more than its header folded.
pub fn fits(table: &Table) -> bool {
    total(&widths(&table.starred(), true, false)) <= WIDTH
}

fn fitting_widths(table: &Table) -> Vec<usize> {
    let natural = widths(table, false, false);
    if total(&natural) <= WIDTH {
        return natural;
    }
    let (mut fitted, least) = (widths(table, true, false), widths(table, true, true));
    while total(&fitted) > WIDTH {
        let foldable = (0..table.word_columns).filter(|&column| fitted[column] > least[column].max(NARROWEST));
        let Some(widest) = foldable.max_by_key(|&column| fitted[column]) else { break };
        fitted[widest] -= 1;
    }
    // Room that is left over unfolds the headers of the words.
    for column in 0..table.word_columns {
        if total(&fitted) + natural[column] - fitted[column] <= WIDTH {
            fitted[column] = natural[column];
        }
    }
    fitted
}

/// Figures that do not fit go in a further table, under the same words.
pub fn draw(table: &Table) -> Vec<String> {
    let (words, columns) = (table.word_columns, table.header.len());
    if total(&fitting_widths(table)) <= WIDTH || columns <= words + 1 {
        return draw_whole(table);
    }
    let part = |figures: std::ops::Range<usize>| table.with_columns(&(0..words).chain(figures).collect_vec());
    let end = (words + 2..columns).take_while(|&end| total(&widths(&part(words..end), true, false)) <= WIDTH).last();
    match end {
        Some(end) => [draw_whole(&part(words..end)), vec![String::new()], draw(&part(end..columns))].concat(),
        // The words alone take all the room, so splitting would not help.
        None => draw_whole(table),
    }
}

fn draw_whole(table: &Table) -> Vec<String> {
    let (widths, header, mut lines) =
        (fitting_widths(table), table.header.iter().map(Cell::from).collect_vec(), Vec::new());
    for (index, row) in [&header].into_iter().chain(&table.rows).enumerate() {
        let is_header = index == 0;
        let cells = row.iter().zip(&widths).map(|(cell, &width)| fold(&cell.text, width, is_header)).collect_vec();
        let height = cells.iter().map(Vec::len).max().unwrap_or(0);
        for line in 0..height {
            let mut drawn = cells.iter().enumerate().map(|(column, parts)| {
                // A heading sits just above its column.
                let place = if is_header { (line + parts.len()).checked_sub(height) } else { Some(line) };
                let text = place.and_then(|place| parts.get(place)).map_or("", String::as_str);
                let padding = " ".repeat(widths[column].saturating_sub(display_width(text)));
                let text = paint(text, if is_header { Style::new().bold() } else { style(row[column].tone) });
                if column < table.word_columns { text + &padding } else { padding + &text }
            });
            lines.push(drawn.join(GAP).trim_end().into());
        }
    }
    lines
}
