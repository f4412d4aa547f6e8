//! Arguments in, exit status out. Each subcommand has its own file.

mod advise;
mod capacity;
mod compare;
mod console;
mod drill;
mod ending;
mod init;
mod live;
mod options;
mod probe;
mod run;
mod service;
mod session;
mod strategies;
mod sweep;
mod validate;

use crate::failure::{Failure, unless_interrupted, watch_signals};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use console::{Console, note};
use std::io::Write;
use std::process::ExitCode;

/// Shows what a cache stampede does to a database, and which defence stops it.
#[derive(Parser)]
#[command(
    name = "herdsim",
    bin_name = "herdsim",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  herdsim init concert
  herdsim run concert.toml

Exit status: 0 done; 1 a check failed or a baseline regressed; 2 bad usage or input;
3 the run could not be completed, trusted or tested; 129 SIGHUP; 130 Ctrl-C; 143 SIGTERM."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Arguments),
    Drill(drill::Arguments),
    Advise(advise::Arguments),
    Compare(compare::Arguments),
    Sweep(sweep::Arguments),
    Capacity(capacity::Arguments),
    Live(live::Arguments),
    Probe(probe::Arguments),
    Strategies(strategies::Arguments),
    Init(init::Arguments),
    Validate(validate::Arguments),
    /// Print the JSON Schema of scenario files, for editor completion
    #[command(after_help = "\
Examples:
  herdsim schema > herdsim.schema.json
Then start a scenario with the line:  #:schema ./herdsim.schema.json")]
    Schema,
    /// Print a shell's completion script
    #[command(after_help = "\
Examples:
  source <(herdsim completions bash)
  herdsim completions fish > ~/.config/fish/completions/herdsim.fish")]
    Completions {
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    #[command(after_help = "\
Examples:
  herdsim manual > herdsim.1")]
    Manual,
}

/// How a command that did its work ends. Over several scenarios, the greatest decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Done,
    NothingJudged,
    NotTested,
    GateFailed,
}

/// Runs the `herdsim` command with this process's arguments.
pub fn command_line() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    let junit_file = ending::junit_path(&words);
    let matches = Arguments::command().try_get_matches_from(words).unwrap_or_else(|error| {
        if error.use_stderr() {
            // The error is not copied, since it may quote a secret.
            ending::withdraw_junit(junit_file.as_ref(), "the command line is not valid");
        }
        error.exit()
    });
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let is_quiet = matches.subcommand().is_some_and(|(_, own)| matches!(own.try_get_one("quiet"), Ok(Some(true))));
    crate::log::watch(!is_quiet, || unless_interrupted().is_err());
    // From here on, not even a kill can leave an earlier pass behind.
    ending::withdraw_junit(junit_file.as_ref(), "herdsim was stopped before it had a verdict");
    ExitCode::from(match execute(arguments.command).map_err(|failure| unless_interrupted().err().unwrap_or(failure)) {
        Ok(Status::Done) => 0,
        Ok(Status::GateFailed) => 1,
        Ok(Status::NothingJudged) => 2,
        Ok(Status::NotTested) => 3,
        Err(failure) => {
            let red = anstyle::AnsiColor::Red.on_default().bold();
            note(&format!("{red}error:{red:#} {failure}\n"));
            ending::withdraw_junit(junit_file.as_ref(), &failure.to_string());
            failure.exit_status()
        }
    })
}

fn execute(command: Command) -> Result<Status, Failure> {
    let has_nothing_to_remove = matches!(command, Command::Compare(_) | Command::Validate(_));
    watch_signals(has_nothing_to_remove).map_err(|cause| Failure::Run(format!("cannot watch for Ctrl-C: {cause}")))?;
    match command {
        Command::Run(arguments) => arguments.execute(),
        Command::Drill(arguments) => arguments.execute(),
        Command::Advise(arguments) => arguments.execute(),
        Command::Compare(arguments) => arguments.execute(),
        Command::Sweep(arguments) => arguments.execute(),
        Command::Capacity(arguments) => arguments.execute(),
        Command::Live(arguments) => arguments.execute(),
        Command::Probe(arguments) => arguments.execute(),
        Command::Strategies(arguments) => arguments.execute(),
        Command::Init(arguments) => arguments.execute(),
        Command::Validate(arguments) => arguments.execute(),
        Command::Schema => print(format!("{:#}\n", crate::scenario::schema()).as_bytes()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "herdsim", &mut script);
            print(&script)
        }
        Command::Manual => print(manual().as_bytes()),
    }
}

/// One page, with a section for each subcommand.
fn manual() -> String {
    let (mut command, mut page) = (Arguments::command().disable_help_subcommand(true), roff::Roff::new());
    command.build();
    page.control("TH", ["HERDSIM", "1", "\"\"", concat!("herdsim ", env!("CARGO_PKG_VERSION"))]);
    page.control("SH", ["NAME"]).text([concat!("herdsim - ", env!("CARGO_PKG_DESCRIPTION")).into()]);
    for each in [&command].into_iter().chain(command.get_subcommands()) {
        let help = each.clone().term_width(72).render_long_help().to_string();
        page.control("SH", [&*each.get_name().to_uppercase()]).control("nf", []).text([help.into()]).control("fi", []);
    }
    page.render()
}

fn print(text: &[u8]) -> Result<Status, Failure> {
    let mut console = Console::new();
    console.write_all(text)?;
    console.flush()?;
    Ok(Status::Done)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The examples that need servers or a CI system cannot be run here, but their options can be checked.
    #[test]
    fn every_command_in_the_help_and_the_docs_parses() {
        let command = Arguments::command();
        let helps = command.get_subcommands().map(|sub| sub.get_after_help().expect("it has examples").to_string());
        let pages = std::fs::read_dir("docs").unwrap().map(|page| page.unwrap().path()).chain(["README.md".into()]);
        let pages = pages.filter(|page| page.extension().is_some_and(|ending| ending == "md"));
        let text = helps.chain(pages.map(|page| std::fs::read_to_string(page).unwrap())).collect::<Vec<_>>().join("\n");
        let text = text.replace("\\\n", " ");
        let lines = text.lines().map(|line| line.trim_start_matches([' ', '-']).trim_start_matches("run: "));
        let examples: Vec<_> =
            lines.filter(|line| line.starts_with("herdsim ")).map(|line| (line, shlex::split(line))).collect();
        let is_example = |words: &[String]| command.find_subcommand(&words[1]).is_some();
        let mut checked = 0;
        for (line, words) in
            examples.into_iter().filter_map(|(line, words)| Some((line, words.filter(|words| is_example(words))?)))
        {
            let words = words.into_iter().take_while(|word| !word.starts_with('>'));
            assert!(Arguments::try_parse_from(words).is_ok(), "{line}");
            checked += 1;
        }
        assert!(checked > 30);
    }
}
