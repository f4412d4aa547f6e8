//! `herdsim init`.

use super::console::Format;
use super::{Status, print};
use crate::failure::Failure;
use crate::report::files::{Draft, Kind};
use crate::report::{Block, Table};
use crate::scenario::Scenario;
use crate::scenario::templates::{self, TEMPLATES};
use std::io::Write;
use std::path::PathBuf;

/// Write a bundled scenario to start from
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  herdsim init
  herdsim init --list
  herdsim init retry-storm --path load/checkout.toml")]
pub struct Arguments {
    /// Which one; --list names them
    #[arg(default_value = "starter")]
    template: String,
    /// Where to write it [default: TEMPLATE.toml]
    #[arg(long, value_name = "FILE")]
    path: Option<PathBuf>,
    /// List the bundled scenarios
    #[arg(long, conflicts_with_all = ["template", "path"])]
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
        let path = self.path.unwrap_or_else(|| format!("{name}.toml").into());
        let exists = || {
            Failure::Input(format!("{} exists, and init never overwrites: choose another with --path", path.display()))
        };
        if path.symlink_metadata().is_ok() {
            return Err(exists());
        }
        let mut file = Draft::open(path.clone(), Kind::Scenario)?;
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
