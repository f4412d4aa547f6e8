//! `herdsim strategies`.

use super::console::Format;
use super::{Status, print};
use crate::failure::Failure;
use crate::report::{Block, Table, Tone};
use crate::scenario::{PRESETS, Preset, unguarded_hint};
use crate::strategy::{Description, Techniques, identity};
use crate::units::words::unknown;

const NO_DEFENCE: &str = "No defence: every miss loads.";

/// List the techniques and presets, or show the settings of one
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  herdsim strategies
  herdsim strategies distributed-lock
  herdsim strategies varnish")]
pub struct Arguments {
    /// A technique or a preset
    name: Option<String>,
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status, Failure> {
        let Some(name) = self.name.as_deref().map(identity) else { return show(&list()) };
        if let Some(preset) = Preset::find(&name) {
            return print(preset.text.as_bytes());
        }
        if let Some(text) = unguarded_hint(&name).or((name == "none").then(|| NO_DEFENCE.into())) {
            return print(format!("{text}\n").as_bytes());
        }
        let known = [&["none"], Techniques::NAMES, &Preset::names()].concat();
        let technique = Description::all().into_iter().find(|technique| technique.name == name);
        show(&settings(
            technique.ok_or_else(|| Failure::Input(unknown("strategy", &name, &known, &Techniques::synonyms())))?,
        ))
    }
}

fn show(blocks: &[Block]) -> Result<Status, Failure> {
    Format::Table.show(blocks)?;
    Ok(Status::Done)
}

fn list() -> Vec<Block> {
    let (mut techniques, mut presets) =
        (Table::new(["technique", "what it is"], []), Table::new(["preset", "behaves as", "with"], []));
    techniques.rows.push(vec!["none".into(), NO_DEFENCE.into()]);
    techniques.rows.extend(Description::all().into_iter().map(|each| vec![each.name.into(), each.summary.into()]));
    presets
        .rows
        .extend(PRESETS.iter().map(|each| vec![each.name.into(), each.description().into(), each.uses().into()]));
    let next =
        "Join them with +, as in `swr+coalescing` or `rails+jitter`. `herdsim strategies NAME` shows one's settings.";
    vec![Block::Table(techniques), Block::Table(presets), Block::Text(next.into(), Tone::Faint)]
}

fn settings(Description { name, summary, settings }: Description) -> Vec<Block> {
    let heading = if settings.is_empty() {
        "It has no settings.".into()
    } else {
        format!("Settings and defaults, under [strategy.{name}]")
    };
    let lines = settings.into_iter().map(|(setting, default, meaning)| format!("`{setting} = {default}`: {meaning}"));
    vec![Block::Title(format!("{name}: {summary}")), Block::Heading(heading), Block::Bullets(lines.collect())]
}
