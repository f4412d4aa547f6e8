//! Draws a report in 100 columns. anstream removes the colours for pipes and `NO_COLOR`.

mod table;

pub use table::fits;

use super::{Block, Tone};
use crate::units::words::printable;
use anstyle::{AnsiColor, Style};

const WIDTH: usize = 100;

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
    let options = options.word_separator(textwrap::WordSeparator::AsciiSpace).break_words(false);
    let options = options.initial_indent(indents[0]).subsequent_indent(indents[1]);
    textwrap::wrap(&printable(text), options).into_iter().map(Into::into).collect()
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
            Block::Table(table) => lines.extend(table::draw(&table.starred())),
            Block::Bullets(items) => lines.extend(items.iter().flat_map(|item| wrap(item, WIDTH, ["- ", "  "]))),
            Block::Steps(items) => {
                for (number, item) in (1..).zip(items) {
                    let number = format!("{number}. ");
                    lines.extend(wrap(item, WIDTH, [&number, &" ".repeat(number.len())]));
                }
            }
            Block::Drawing(drawing) => {
                lines.extend(drawing.iter().map(|(line, tone)| paint(&printable(line), style(*tone))))
            }
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}
