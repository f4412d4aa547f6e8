//! `herdsim init`.

use super::console::Format;
use super::{Status, print};
use crate::failure::Failure;
use crate::log::{Names, Survey};
use crate::report::files::{Draft, Kind, relative};
use crate::report::{Block, Table, Tone, log_scenario};
use crate::scenario::Scenario;
use crate::scenario::templates::{self, TEMPLATES};
use std::io::Write;
use std::path::{Path, PathBuf};

/// Write a scenario to start from: a bundled one, or one that replays your log
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  herdsim init
  herdsim init --list
  herdsim init --from access.log access.log.1.gz
  herdsim init retry-storm --path load/checkout.toml")]
pub struct Arguments {
    /// Which one; --list names them
    #[arg(default_value = "starter")]
    template: String,
    /// Where to write it [default: TEMPLATE.toml, or replay.toml]
    #[arg(long, value_name = "FILE")]
    path: Option<PathBuf>,
    /// Access logs or cache traces to replay, plain, .gz or .zst
    #[arg(long, value_name = "LOG", num_args = 1.., conflicts_with = "template")]
    from: Vec<PathBuf>,
    /// Say which field of the log is which, such as time=created_at or time_format=%d/%m/%Y %H:%M
    #[arg(long, value_name = "NAME=VALUE", requires = "from")]
    field: Vec<String>,
    /// List the bundled scenarios
    #[arg(long, conflicts_with_all = ["template", "path", "from"])]
    list: bool,
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status, Failure> {
        if self.list {
            let mut table = Table::new(["template", "shows"], []);
            for (name, text) in TEMPLATES {
                table.rows.push(vec![(*name).into(), Scenario::parse(name, text)?.fields.description.as_str().into()]);
            }
            Format::Table.show(&[Block::Table(table)])?;
            return Ok(Status::Done);
        }
        let (name, text) = templates::find(&self.template).map_err(Failure::Input)?;
        let path =
            self.path.unwrap_or_else(|| format!("{}.toml", if self.from.is_empty() { name } else { "replay" }).into());
        let exists = || {
            Failure::Input(format!("{} exists, and init never overwrites: choose another with --path", path.display()))
        };
        if path.symlink_metadata().is_ok() {
            return Err(exists());
        }
        let mut file = Draft::open(path.clone(), Kind::Scenario)?;
        let text = if self.from.is_empty() { text.into() } else { from_logs(self.from, &self.field, &path)? };
        file.write_all(text.as_bytes())?;
        if !file.publish_if_new()? {
            return Err(exists());
        }
        let typed = path.to_string_lossy();
        print(
            format!("Wrote {typed}. Next: herdsim run {}\n", shlex::try_quote(&typed).unwrap_or(typed.clone()))
                .as_bytes(),
        )
    }
}

/// Says what the logs hold, and gives the scenario that is to be written at `path`.
fn from_logs(logs: Vec<PathBuf>, fields: &[String], path: &Path) -> Result<String, Failure> {
    let refuse = |cause: &str| Failure::Input(format!("--field: {cause}"));
    let pairs =
        fields.iter().map(|field| field.split_once('=').map(|(name, value)| (name.trim().into(), value.into())));
    let names: toml::Table = pairs.collect::<Option<_>>().ok_or_else(|| refuse("write NAME=VALUE, such as key=url"))?;
    let names: Names = names.try_into().map_err(|error| refuse(error.message()))?;
    let survey = Survey::of(logs, &names).map_err(Failure::Input)?;
    if names.has_any_name() && !survey.input.format.has_names() {
        return Err(refuse(&format!(
            "{} has no named fields, so only `time_format` applies",
            survey.input.format.spelt()
        )));
    }
    let home = path.parent().unwrap_or(path);
    let files = survey.input.files.iter().map(|file| relative(file, home)).collect::<Result<_, _>>()?;
    let [format, contents] = log_scenario::findings(&survey);
    let lines =
        [format, contents, "A log holds no TTLs or query times, so replace the guesses in the scenario.".into()];
    Format::Table.show(&lines.map(|line| Block::Text(line, Tone::Plain)))?;
    Ok(log_scenario::text(&survey, files))
}
