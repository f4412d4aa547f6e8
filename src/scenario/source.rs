//! A scenario file's text, and the way from it to a [`Scenario`] or to an error with a line number.

use super::error::FieldError;
use super::selection::Selected;
use super::{Override, Scenario, ScenarioError, Selection, limits, replay, validate, variants, with_routes_hidden};
use crate::units::text::read_text;
use crate::units::words::printable;
use crate::units::{Share, Time};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use toml::Table;
use toml::de::{DeTable, DeValue};

#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    /// How errors name the file.
    file: String,
    /// The folder that it is in.
    home: PathBuf,
    text: Arc<str>,
    overrides: Vec<Override>,
}

impl Source {
    pub fn new(name: &str, file: &str, text: &str) -> Self {
        Self {
            name: name.into(),
            file: printable(file),
            home: PathBuf::new(),
            text: text.into(),
            overrides: Vec::new(),
        }
    }

    pub fn read(path: &Path) -> Result<Self, ScenarioError> {
        let text = read_text(path, limits::FILE_BYTES).map_err(ScenarioError::unplaced)?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        // The name becomes a folder under --out, and `..` would climb out of it.
        if name.trim_matches(['.', ' ']).is_empty() {
            return Err(ScenarioError::unplaced(format!(
                "{}: a scenario is named after its file, so rename it",
                path.display()
            )));
        }
        Ok(Self { home: path.parent().unwrap_or(path).into(), ..Self::new(&name, &path.to_string_lossy(), &text) })
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn with(&self, overrides: impl IntoIterator<Item = Override>) -> Self {
        let mut source = self.clone();
        source.overrides.extend(overrides);
        source
    }

    /// For varying a field: the keys' popularity stays what the scenario's own `hit_ratio` makes it.
    pub fn with_popularity_held(&self, selection: &Selection) -> Self {
        // A scenario may be valid only with the varied field, and any other error comes again later.
        self.with(self.scenario(selection).iter().flat_map(|scenario| scenario.plain.fitted_zipfs()))
    }

    pub fn scenario(&self, selection: &Selection) -> Result<Scenario, ScenarioError> {
        let mut given: Table = self.text.parse().map_err(|error| self.syntax_error(&error))?;
        for change in &self.overrides {
            let refuse = |cause| ScenarioError::unplaced(format!("{}: {}: {cause}", self.file, change.origin));
            change.apply(&mut given).map_err(refuse)?;
        }
        replay::resolve_folder(&mut given, &self.home);
        self.build(&given, selection).map_err(|error| self.place(error, &given))
    }

    /// Each field that the command line changed: its value in the file if it has one there, and its new value.
    pub fn changes(&self) -> Vec<(&str, Option<String>, String)> {
        let written: Table = self.text.parse().unwrap_or_default();
        let in_file = |field: &str| {
            let path = Override::path(field, &written).ok()?;
            let first = written.get(path.first()?)?;
            let value = path[1..]
                .iter()
                .try_fold(first, |within, step| within.get(step).or_else(|| within.get(step.parse::<usize>().ok()?)))?;
            Some(with_routes_hidden(field, &value.as_str().map_or_else(|| value.to_string(), String::from)))
        };
        self.overrides.iter().map(|change| (&*change.field, in_file(&change.field), change.shown_value())).collect()
    }

    fn build(&self, given: &Table, selection: &Selection) -> Result<Scenario, FieldError> {
        let plain = validate::tables(given)?;
        let common = variants::common_values(&plain, given)?;
        let variants = variants::resolve_all(&plain, &common)?;
        for setup in [&plain].into_iter().chain(&variants) {
            validate::whole(setup).map_err(|error| error.of(setup))?;
        }
        let narrowed = self.overrides.iter().any(|change| change.field.starts_with("strategies"));
        let Selected { setups, asked, rules, gate } = selection.apply(&plain, &common, &variants, narrowed)?;
        for setup in setups.iter().filter(|setup| !setup.variation.as_ref().is_some_and(|own| own.is_declared)) {
            validate::whole(setup).map_err(|error| error.of(setup))?;
        }
        let setups = setups.into_iter().map(Arc::new).collect();
        Ok(Scenario {
            source: self.clone(),
            fields: plain.fields.clone(),
            plain: plain.into(),
            setups,
            asked,
            rules,
            gate,
            is_probed: selection.label.is_some(),
            given: given.clone(),
        })
    }

    fn syntax_error(&self, error: &toml::de::Error) -> ScenarioError {
        let offset = error.span().map(|span| span.start);
        let line = offset.map_or("", |offset| self.line_at(offset).1);
        let value =
            line.split('#').next().unwrap_or("").rsplit('=').next().unwrap_or("").trim_matches([' ', '}', '\t']);
        let hint = if line.contains(['“', '”', '‘', '’']) {
            ": use straight quotes (\"), not curly ones".into()
        } else if line.contains(['\u{a0}', '\u{200b}']) {
            ": this line has an invisible or non-breaking space, so type it again".into()
        } else if line.starts_with("```") {
            ": remove the Markdown fence".into()
        } else if line.contains('\r') {
            ": save the file with LF or CRLF line ends".into()
        } else if value.parse::<Time>().is_ok() || value.parse::<Share>().is_ok() {
            format!(": put the value in quotes, as in \"{value}\"")
        } else if value.contains(',') && value.replace(',', "").parse::<f64>().is_ok() {
            ": write numbers like 50_000 or 1.5, with no comma".into()
        } else if line.contains('+') && error.message().contains("key") {
            ": a name with `+` needs quotes".into()
        } else {
            String::new()
        };
        self.error_at(offset, &format!("{}{hint}", error.message().trim_end()))
    }

    /// Traces an error to the override or the line that caused it.
    pub(super) fn place(&self, error: FieldError, given: &Table) -> ScenarioError {
        let (spelt, FieldError { path, message }) = (error.clone().with_group_name(given).path.join("."), error);
        let message = if path.is_empty() { message } else { format!("{spelt}: {message}") };
        let touches = |change: &&Override| {
            Override::path(&change.field, given)
                .is_ok_and(|changed| !path.is_empty() && (path.starts_with(&changed) || changed.starts_with(&path)))
        };
        match self.overrides.iter().rev().find(touches) {
            Some(change) => self.error_at(None, &format!("{}: {message}", change.origin)),
            None => self.error_at(self.offset_of(&path), &message),
        }
    }

    /// Where the field is written or, if it is not, the nearest table around it.
    fn offset_of(&self, path: &[String]) -> Option<usize> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let (mut place, mut offset) = (&root, None);
        for step in path {
            let next = place.get(step.as_str()).or_else(|| place.get(step.parse::<usize>().ok()?));
            let Some(next) = next else { break };
            (place, offset) = (next.get_ref(), Some(next.span().start));
        }
        offset
    }

    fn line_at(&self, offset: usize) -> (usize, &str) {
        let index = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        (index + 1, self.text.lines().nth(index).unwrap_or(""))
    }

    fn error_at(&self, offset: Option<usize>, message: &str) -> ScenarioError {
        let (file, message) = (&self.file, printable(message));
        ScenarioError::unplaced(match offset.map(|offset| self.line_at(offset)) {
            // Errors are filed, and such a line may hold an id or a secret.
            Some((number, line)) if line.contains("route") || line.trim_start().starts_with("body") => {
                format!("{file}:{number}: {message}")
            }
            Some((number, line)) => {
                let line: String = printable(line).chars().take(120).collect();
                format!("{file}:{number}: {message}\n{number:>5} | {line}")
            }
            None => format!("{file}: {message}"),
        })
    }
}
