//! Self-contained pages. They use no script, so they also work where a CI server forbids it.

mod advice;
mod banner;
mod drill;
mod glossary;
mod latency;
mod over_time;
mod pen;
mod run;
mod strips;
mod sweep;

pub use advice::advice_report;
pub use banner::withdraw_pass;
pub use drill::drill_report;
pub use run::run_report;
pub use sweep::sweep_report;

use crate::scenario::Scenario;
use crate::strategy::{Strategy, identity};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use pen::Pen;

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
