//! Self-contained pages. They use no script, so they also work where a CI server forbids it: the toggles and
//! the values on hover are CSS.

mod chart;
mod run;
mod sweep;

pub use run::{run_report, withdraw_pass};
pub use sweep::sweep_report;

use super::{Block, Table, Tone};
use crate::scenario::Scenario;
use maud::{DOCTYPE, Markup, PreEscaped, html};

/// Okabe and Ito's colour-blind-safe palette, and two of Paul Tol's; for light and for dark pages.
const COLOURS: [(&str, &str); 10] = [
    ("#d55e00", "#f07a2a"),
    ("#0072b2", "#3d9be0"),
    ("#009e73", "#1fc495"),
    ("#e69f00", "#f0b429"),
    ("#cc79a7", "#e292bf"),
    ("#56b4e9", "#a5dcf7"),
    ("#999933", "#f0e442"),
    ("#332288", "#a595f5"),
    ("#111111", "#f2f2f2"),
    ("#882255", "#cc6677"),
];
/// Once the colours run out, they come again with another line.
const DASHES: [&str; 4] = ["none", "7 3", "2 3", "9 3 2 3"];

fn page(title: &str, strategies: usize, body: Markup) -> String {
    let strategy_style = |index: usize| {
        let ((light, dark), dash) = (COLOURS[index % COLOURS.len()], DASHES[index / COLOURS.len() % DASHES.len()]);
        // Strategies often give the very same line, so each is moved a little aside.
        let nudge = (index as f64 - (strategies - 1) as f64 / 2.0) * (9.0 / strategies as f64).min(1.6);
        format!(
            ".s{index}{{--light:{light};--dark:{dark};--dash:{dash};--nudge:{nudge:.1}px}}\
             body:has(#show{index}:not(:checked)) .plots .s{index}{{display:none}}\
             body:has(.legend .s{index}:hover) svg:not(.s{index}){{opacity:.15}}"
        )
    };
    let style = include_str!("style.css").to_string() + &(0..strategies).map(strategy_style).collect::<String>();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) " · herdsim" }
                style { (PreEscaped(style)) }
            }
            body { main { (body) } footer { "herdsim " (env!("CARGO_PKG_VERSION")) } }
        }
    }
    .into_string()
}

/// A page with nothing but a report's blocks.
pub fn plain_report(scenario: &Scenario, blocks: &[Block], command: &str) -> String {
    page(scenario.name(), 0, html! { (draw(blocks, &[])) (reproduction(command, &scenario.to_toml())) })
}

fn legend(names: &[&str]) -> Markup {
    html! {
        div.legend role="group" aria-label="Strategies to show" {
            @for (index, name) in names.iter().enumerate() {
                label class={ "s" (index) } { input type="checkbox" id={ "show" (index) } checked; (name) }
            }
        }
    }
}

fn reproduction(command: &str, scenario: &str) -> Markup {
    html! {
        h2 { "Reproduce" }
        pre.command { (command) }
        details { summary { "The effective scenario, with every default" } pre { (scenario) } }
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

/// A table's cell that is one of `strategies` gets that strategy's colour.
fn draw(blocks: &[Block], strategies: &[&str]) -> Markup {
    html! {
        @for block in blocks {
            @match block {
                Block::Title(text) => h1 { (text) },
                Block::Heading(text) => h2 { (text) },
                Block::Text(text, tone) => p class=[class(*tone)] { (text) },
                Block::Table(table) => (draw_table(table, strategies)),
                Block::Bullets(items) => ul { @for item in items { li {
                    @for (index, part) in item.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } }
                } } },
                Block::Drawing(lines) => pre { @for (line, _) in lines { (line) "\n" } },
            }
        }
    }
}

fn draw_table(table: &Table, strategies: &[&str]) -> Markup {
    let words = |column| (column < table.word_columns).then_some("words");
    html! {
        div.scroll { table {
            thead { tr { @for (column, name) in table.header.iter().enumerate() { th class=[words(column)] { (name) } } } }
            tbody { @for row in &table.rows { tr { @for (column, cell) in row.iter().enumerate() {
                @let strategy = strategies.iter().position(|name| *name == cell.text).filter(|_| table.header[column] == "strategy");
                td class=[words(column)] {
                    @match (strategy, class(cell.tone)) {
                        (Some(index), _) => span class={ "key s" (index) } { (cell.text) },
                        (None, Some(tone)) => span class=(tone) { (cell.text) },
                        (None, None) => (cell.text),
                    }
                }
            } } } }
        } }
    }
}
