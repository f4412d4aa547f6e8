//! Arguments in, exit status out. Each subcommand has its own file.

mod capacity;
mod compare;
mod console;
mod init;
mod live;
mod options;
mod probe;
mod run;
mod session;
mod sweep;
mod validate;

use crate::failure::{Failure, interrupt};
use crate::scenario::Fields;
use clap::{CommandFactory, Parser, Subcommand};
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
3 the run could not be completed or trusted; 130 interrupted."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Arguments),
    Compare(compare::Arguments),
    Sweep(sweep::Arguments),
    Capacity(capacity::Arguments),
    Live(live::Arguments),
    Probe(probe::Arguments),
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
}

/// How a command that did its work ends.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Done,
    GateFailed,
}

/// Runs the `herdsim` command with this process's arguments.
pub fn command_line() -> ExitCode {
    match execute(Arguments::parse().command) {
        Ok(Status::Done) => ExitCode::SUCCESS,
        Ok(Status::GateFailed) => ExitCode::from(1),
        Err(failure) => {
            let red = anstyle::AnsiColor::Red.on_default().bold();
            note(&format!("{red}error:{red:#} {failure}\n"));
            ExitCode::from(failure.exit_status())
        }
    }
}

fn execute(command: Command) -> Result<Status, Failure> {
    // Commands that have drafts or a server's keys to remove stop by themselves, unless Ctrl-C comes twice.
    let tidies_up = !matches!(command, Command::Compare(_) | Command::Validate(_));
    let on_interrupt = move || {
        if interrupt() || !tidies_up {
            std::process::exit(Failure::Interrupted.exit_status().into());
        }
    };
    ctrlc::set_handler(on_interrupt).map_err(|cause| Failure::Run(format!("cannot watch for Ctrl-C: {cause}")))?;
    match command {
        Command::Run(arguments) => arguments.execute(),
        Command::Compare(arguments) => arguments.execute(),
        Command::Sweep(arguments) => arguments.execute(),
        Command::Capacity(arguments) => arguments.execute(),
        Command::Live(arguments) => arguments.execute(),
        Command::Probe(arguments) => arguments.execute(),
        Command::Init(arguments) => arguments.execute(),
        Command::Validate(arguments) => arguments.execute(),
        Command::Schema => print(format!("{:#}\n", Fields::schema()).as_bytes()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "herdsim", &mut script);
            print(&script)
        }
    }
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
