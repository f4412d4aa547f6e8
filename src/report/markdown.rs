//! Draws a report as GitHub-flavoured Markdown, for a pull-request comment or a job summary.

use super::{Block, Cell, Table, Tone};
use crate::units::words::printable;
use itertools::Itertools;

pub fn render(blocks: &[Block]) -> String {
    let draw = |block: &Block| match block {
        Block::Title(text) => format!("## {}", escape(text)),
        Block::Heading(text) => format!("### {}", escape(text)),
        Block::Text(text, tone) => cell(&Cell::new(text, *tone)),
        Block::Table(table) => draw_table(&table.starred()),
        Block::Bullets(items) => items.iter().map(|item| format!("- {}", with_code(item))).join("\n"),
        Block::Steps(items) => {
            (1..).zip(items).map(|(number, item)| format!("{number}. {}", with_code(item))).join("\n")
        }
        Block::Drawing(lines) => lines.iter().map(|(line, _)| format!("    {}", printable(line))).join("\n"),
    };
    blocks.iter().map(draw).join("\n\n") + "\n"
}

fn draw_table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let rule =
        (0..table.header.len()).map(|column| if column < table.word_columns { "---" } else { "--:" }.into()).collect();
    let head = [table.header.iter().map(|name| escape(name)).collect(), rule];
    head.into_iter().chain(table.rows.iter().map(|row| row.iter().map(cell).collect())).map(line).join("\n")
}

fn cell(Cell { text, tone }: &Cell) -> String {
    if *tone == Tone::Bad && !text.is_empty() { format!("**{}**", escape(text)) } else { escape(text) }
}

fn with_code(text: &str) -> String {
    let part = |(index, part): (usize, &str)| {
        if index % 2 == 1 && !part.is_empty() { format!("`{}`", printable(part)) } else { escape(part) }
    };
    text.split('`').enumerate().map(part).collect()
}

/// Escapes only what could become markup, so that the text also reads well in a log.
fn escape(text: &str) -> String {
    let characters = printable(text).chars().collect_vec();
    let mut escaped = String::new();
    for (at, &character) in characters.iter().enumerate() {
        let (before, after) = (at.checked_sub(1).map(|at| characters[at]), characters.get(at + 1).copied());
        let opens_line = characters[..at].iter().all(|c| *c == ' ');
        let in_word = [before, after].iter().all(|neighbour| neighbour.is_some_and(char::is_alphanumeric));
        match character {
            '<' if after.is_some_and(|next| !" =0".contains(next)) => escaped.push_str("&lt;"),
            '&' => escaped.push_str("&amp;"),
            // A zero-width space keeps a name from notifying anyone, and an address from becoming a link.
            '@' => escaped.push_str("@&#8203;"),
            ':' if after == Some('/') => escaped.push_str(":&#8203;"),
            '\\' | '`' | '*' | '[' | ']' | '|' | '~' | '$' | '#' => escaped.extend(['\\', character]),
            '_' if !in_word => escaped.push_str("\\_"),
            '>' if opens_line => escaped.push_str("&gt;"),
            '-' | '+' if opens_line && matches!(after, Some(' ' | '-')) => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}
