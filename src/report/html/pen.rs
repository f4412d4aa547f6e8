//! Draws a report's blocks as HTML.

use super::colour;
use super::glossary::{Term, anchor};
use crate::report::{Block, Table, Tone};
use maud::{Markup, html};

/// So many columns. On a narrow screen, a table with more becomes cards.
const FITS_A_PHONE: usize = 4;

#[derive(Default)]
pub struct Pen<'a> {
    /// A table's cell that is one of these gets that strategy's colour.
    pub strategies: &'a [&'a str],
    /// Each links to its meaning, where a sentence first has it.
    pub terms: &'a [Term],
}

fn class(tone: Tone) -> Option<&'static str> {
    match tone {
        Tone::Plain => None,
        Tone::Faint => Some("faint"),
        Tone::Good => Some("good"),
        Tone::Bad => Some("bad"),
    }
}

/// With its colour. It breaks only after a `+`.
pub fn strategy(name: &str) -> Markup {
    html! { span.key.(colour(name)) { @for part in name.split_inclusive('+') { span.whole { (part) } } } }
}

impl Pen<'_> {
    /// Backticks mark settings.
    pub fn text(&self, text: &str) -> Markup {
        // In a sentence, these two mostly have their everyday meanings.
        let is_term = |name: &&str| *name == text || !["none", "slow"].contains(name);
        let mut unlinked = self.terms.iter().map(|(name, _)| name.as_str()).filter(is_term).collect();
        html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (linked(part, &mut unlinked)) } } }
    }

    pub fn draw(&self, blocks: &[Block]) -> Markup {
        html! {
            @for block in blocks {
                @match block {
                    Block::Title(text) => h1 { (text) },
                    Block::Heading(text) => h2 { (self.text(text)) },
                    Block::Text(text, tone) => p class=[class(*tone)] { (self.text(text)) },
                    Block::Table(table) => (self.table(table)),
                    Block::Bullets(items) => ul { @for item in items { li { (self.text(item)) } } },
                    Block::Steps(items) => ol { @for item in items { li { (self.text(item)) } } },
                    Block::Drawing(lines) => pre { @for (line, _) in lines { (line) "\n" } },
                }
            }
        }
    }

    /// Each cell carries its column's name, which a narrow screen shows in place of the header.
    pub fn table(&self, table: &Table) -> Markup {
        let is_words = |column| column < table.word_columns;
        html! {
            div.scroll { table.figures[table.header.len() > FITS_A_PHONE] {
                thead { tr { @for (column, name) in table.header.iter().enumerate() { th.words[is_words(column)] { (self.text(name)) } } } }
                tbody { @for (place, row) in table.rows.iter().enumerate() {
                    @let is_picked = table.picked.contains(&place);
                    tr.picked[is_picked] { @for (column, (cell, name)) in row.iter().zip(&table.header).enumerate() {
                        td.words[is_words(column)] data-name=(name) {
                            @match class(cell.tone) {
                                _ if cell.text.is_empty() => {},
                                _ if name == "strategy" && self.strategies.contains(&&*cell.text) => (strategy(&cell.text)),
                                Some(tone) => span class=(tone) { (cell.text) },
                                None => (cell.text),
                            }
                            @if is_picked && column == 0 { " *" }
                        }
                    } }
                } }
            } }
        }
    }
}

/// Takes each term that it links out of `terms`.
fn linked(text: &str, terms: &mut Vec<&str>) -> Markup {
    let is_in_word = |letter: char| letter.is_alphanumeric() || "-_\"".contains(letter);
    let place = |term: &str| {
        let after = |start: usize| &text[start + term.len()..];
        let is_word = |&start: &usize| {
            !text[..start].ends_with(is_in_word)
                && !after(start).strip_prefix('s').unwrap_or(after(start)).starts_with(is_in_word)
        };
        text.match_indices(term).map(|(start, _)| start).find(is_word)
    };
    let found =
        terms.iter().enumerate().filter_map(|(index, term)| Some((place(term)?, usize::MAX - term.len(), index))).min();
    let Some((start, _, index)) = found else { return html! { (text) } };
    let term = terms.remove(index);
    html! { (&text[..start]) a href={ "#" (anchor(term)) } { (term) } (linked(&text[start + term.len()..], terms)) }
}
