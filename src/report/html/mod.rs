//! Self-contained pages. They use no script, so they also work where a CI server forbids it.

mod advice;
mod banner;
mod drill;
mod glossary;
mod latency;
mod over_time;
mod run;
mod strips;
mod sweep;

pub use advice::advice_report;
pub use banner::withdraw_pass;
pub use drill::drill_report;
pub use run::run_report;
pub use sweep::sweep_report;

use super::{Block, Table, Tone};
use crate::scenario::Scenario;
use crate::strategy::{Strategy, identity};
use maud::{DOCTYPE, Markup, PreEscaped, html};

/// How many `style.css` has.
const COLOURS: u64 = 9;

/// A strategy's colour follows from its name alone, so it is the same on every page. The first is for `none`, and for today's.
fn colour(name: &str) -> String {
    let name = identity(name);
    let place = match Strategy::DEFAULTS.iter().position(|&usual| identity(usual) == name) {
        Some(place) => place as u64 % COLOURS,
        None if name == "today" => 0,
        None if name == crate::advice::ADVISED => 1,
        None => 1 + xxhash_rust::xxh3::xxh3_64(name.as_bytes()) % (COLOURS - 1),
    };
    format!("c{place}")
}

fn page(title: &str, body: Markup) -> String {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) " · herdsim" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main { (body) } footer { "herdsim " (env!("CARGO_PKG_VERSION")) } }
        }
    }
    .into_string()
}

fn reproduction(command: &str, scenario: &Scenario) -> Markup {
    html! {
        h2 { "Reproduce" }
        pre.command { (command) }
        details { summary { "The effective scenario, with every default" } pre { (scenario.to_shown_toml()) } }
    }
}

fn class(tone: Tone) -> Option<&'static str> {
    match tone {
        Tone::Plain => None,
        Tone::Faint => Some("faint"),
        Tone::Good => Some("good"),
        Tone::Bad => Some("bad"),
    }
}

fn with_code(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

/// A table's cell that is one of `strategies` gets that strategy's colour.
fn draw(blocks: &[Block], strategies: &[&str]) -> Markup {
    html! {
        @for block in blocks {
            @match block {
                Block::Title(text) => h1 { (text) },
                Block::Heading(text) => h2 { (text) },
                Block::Text(text, tone) => p class=[class(*tone)] { (text) },
                Block::Table(table) => (draw_table(table, strategies)),
                Block::Bullets(items) => ul { @for item in items { li { (with_code(item)) } } },
                Block::Steps(items) => ol { @for item in items { li { (with_code(item)) } } },
                Block::Drawing(lines) => pre { @for (line, _) in lines { (line) "\n" } },
            }
        }
    }
}

/// Each cell carries its column's name, which a narrow screen shows in place of the header.
fn draw_table(table: &Table, strategies: &[&str]) -> Markup {
    let is_words = |column| column < table.word_columns;
    html! {
        div.scroll { table.figures {
            thead { tr { @for (column, name) in table.header.iter().enumerate() { th.words[is_words(column)] { (name) } } } }
            tbody { @for (place, row) in table.rows.iter().enumerate() {
                @let is_picked = table.picked.contains(&place);
                tr.picked[is_picked] { @for (column, (cell, name)) in row.iter().zip(&table.header).enumerate() {
                    td.words[is_words(column)] data-name=(name) {
                        @match class(cell.tone) {
                            _ if cell.text.is_empty() => {},
                            _ if name == "strategy" && strategies.contains(&&*cell.text) => span.key.(colour(&cell.text)) { (cell.text) },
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
