//! Runs the binary in a temporary folder.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::{Command, Output};

/// One key that expires once, under enough traffic to stampede.
pub const HOT_KEY: &str = "duration = '15s'\nclients = { rate = 1_000, timeout = '2s' }
    keys = [{ name = 'home', ttl = '10s', query = '300ms' }]";

pub struct Folder(tempfile::TempDir);

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

pub type Row = HashMap<String, String>;

impl Folder {
    /// With these bundled scenarios in it.
    pub fn with(templates: &[&str]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for name in templates {
            folder.run(&format!("init {name}")).exits(0);
        }
        folder
    }

    /// With this scenario in it, as `s.toml`.
    pub fn holding(scenario: &str) -> Self {
        let folder = Self::with(&[]);
        folder.write("s.toml", scenario);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_herdsim"));
        command.args(shlex::split(arguments).unwrap()).current_dir(self.0.path());
        for (name, _) in std::env::vars_os() {
            if ["HERDSIM_", "PG", "CLICOLOR", "NO_COLOR"].iter().any(|start| name.to_string_lossy().starts_with(start))
            {
                command.env_remove(name);
            }
        }
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().unwrap_or(-1), out, err }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.out, self.err);
        self
    }

    /// Both streams, with wrapping and alignment taken out.
    fn words(&self) -> String {
        self.out.split_whitespace().chain(self.err.split_whitespace()).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.words().contains(text), "{text:?} is not in:\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn omits(self, text: &str) -> Self {
        assert!(!self.words().contains(text), "{text:?} is in:\n{}{}", self.out, self.err);
        self
    }

    pub fn rows(&self) -> Vec<Row> {
        rows(&self.out)
    }

    /// From `--format csv`: a metric of a strategy's first run.
    #[track_caller]
    pub fn get(&self, strategy: &str, column: &str) -> f64 {
        number(self.rows().iter().find(|row| row["strategy"] == strategy).unwrap(), column)
    }
}

pub fn rows(csv: &str) -> Vec<Row> {
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[track_caller]
pub fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap_or_else(|_| row[column].parse::<bool>().unwrap().into())
}

/// Sends signals, such as `INT` for Ctrl-C, once `ready` holds, and gives the result.
#[cfg(unix)]
pub fn signal(mut command: Command, names: &str, ready: impl Fn() -> bool) -> Ran {
    use std::process::Stdio;
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until(ready);
    let script = format!("for name in {names}; do kill -$name {}; done", child.id());
    assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    child.wait_with_output().unwrap().into()
}

#[track_caller]
pub fn wait_until(ready: impl Fn() -> bool) {
    let is_ready = |_| {
        ready() || {
            std::thread::sleep(std::time::Duration::from_millis(10));
            false
        }
    };
    assert!((0..3_000).any(is_ready), "it never happened");
}
