//! Draws a report in 100 columns. anstream removes the colours for pipes and `NO_COLOR`.

use super::{Block, Cell, Table, Tone};
use crate::units::words::printable;
use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use textwrap::core::display_width;

pub const WIDTH: usize = 100;
const GAP: &str = "  ";
/// Columns of words are not wrapped narrower than this, even if the table then runs over.
const NARROWEST: usize = 12;

fn paint(text: &str, style: Style) -> String {
    if text.is_empty() { String::new() } else { format!("{style}{text}{style:#}") }
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Faint => Style::new().dimmed(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
    }
}

fn wrap(text: &str, width: usize, indents: [&str; 2]) -> Vec<String> {
    let options = textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let options = options.initial_indent(indents[0]).subsequent_indent(indents[1]);
    textwrap::wrap(&printable(text), options).into_iter().map(Into::into).collect()
}

/// Wraps a cell, also after each `joint`.
fn fold(text: &str, width: usize, joint: &str) -> Vec<String> {
    let spaced = format!("{joint} ");
    wrap(&text.replace(joint, &spaced), width, ["", ""]).iter().map(|line| line.replace(&spaced, joint)).collect()
}

pub fn render(blocks: &[Block]) -> String {
    let mut lines = Vec::new();
    let prose = |text: &str, style| wrap(text, WIDTH, ["", ""]).into_iter().map(move |line| paint(&line, style));
    for (index, block) in blocks.iter().enumerate() {
        let follows_heading = index == 0 || matches!(blocks[index - 1], Block::Heading(_));
        if !follows_heading && !matches!(block, Block::Text(..)) {
            lines.push(String::new());
        }
        match block {
            Block::Title(text) | Block::Heading(text) => lines.extend(prose(text, Style::new().bold())),
            Block::Text(text, tone) => lines.extend(prose(text, style(*tone))),
            Block::Table(table) => draw_table(table, &mut lines),
            Block::Bullets(items) => lines.extend(items.iter().flat_map(|item| wrap(item, WIDTH, ["- ", "  "]))),
            Block::Drawing(drawing) => {
                lines.extend(drawing.iter().map(|(line, tone)| paint(&printable(line), style(*tone))))
            }
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

fn natural_widths(table: &Table) -> Vec<usize> {
    let width = |(column, name): (usize, &String)| {
        table.rows.iter().map(|row| &row[column].text).chain([name]).map(|text| display_width(&printable(text))).max()
    };
    table.header.iter().enumerate().filter_map(width).collect()
}

fn total(widths: &[usize]) -> usize {
    widths.iter().map(|width| width + GAP.len()).sum::<usize>() - GAP.len()
}

pub fn fits(table: &Table) -> bool {
    total(&natural_widths(table)) <= WIDTH
}

fn draw_table(table: &Table, lines: &mut Vec<String>) {
    let mut widths = natural_widths(table);
    // A field's path in the header is the first thing to fold, at its dots.
    if total(&widths) > WIDTH {
        for (column, width) in widths.iter_mut().enumerate().take(table.word_columns) {
            let cells = table.rows.iter().map(|row| row[column].text.as_str());
            *width = cells.chain(table.header[column].split_inclusive('.')).map(display_width).max().unwrap_or(0);
        }
    }
    while total(&widths) > WIDTH
        && let Some(widest) = widths[..table.word_columns].iter_mut().max().filter(|width| **width > NARROWEST)
    {
        *widest -= 1;
    }
    let header = table.header.iter().map(Cell::from).collect_vec();
    for (index, row) in [&header].into_iter().chain(&table.rows).enumerate() {
        let fit = |(cell, &width): (&Cell, &usize)| match printable(&cell.text) {
            text if display_width(&text) <= width => vec![text],
            text => fold(&text, width, if index == 0 { "." } else { "+" }),
        };
        let cells = row.iter().zip(&widths).map(fit).collect_vec();
        for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let mut drawn = cells.iter().enumerate().map(|(column, parts)| {
                let text = parts.get(line).map_or("", String::as_str);
                let padding = " ".repeat(widths[column].saturating_sub(display_width(text)));
                let text = paint(text, if index == 0 { Style::new().bold() } else { style(row[column].tone) });
                if column < table.word_columns { text + &padding } else { padding + &text }
            });
            lines.push(drawn.join(GAP).trim_end().into());
        }
    }
}
