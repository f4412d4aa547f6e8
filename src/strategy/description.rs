//! The techniques in words, taken from the comments on their settings.

use super::{Settings, Techniques};
use itertools::Itertools;
use schemars::generate::SchemaSettings;
use serde_json::Value;

pub struct Description {
    pub name: &'static str,
    pub summary: String,
    /// Each one's name, its default in TOML, and its meaning.
    pub settings: Vec<(String, String, String)>,
}

impl Description {
    pub fn all() -> Vec<Self> {
        let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
        let schema = generator.into_root_schema_for::<Settings>().to_value();
        let defaults = toml::Table::try_from(Settings::default()).expect("every setting has a TOML form");
        let describe = |&name: &&'static str| {
            let own = &schema["properties"][name];
            let setting = |(setting, default): (&String, &toml::Value)| {
                (setting.clone(), default.to_string(), meaning(&own["properties"][setting]))
            };
            let settings = defaults[name].as_table().into_iter().flatten().map(setting).collect();
            Self { name, summary: meaning(own), settings }
        };
        Techniques::NAMES.iter().map(describe).collect()
    }
}

/// A description, and those of the words that may be chosen.
fn meaning(schema: &Value) -> String {
    let text = |schema: &Value| schema["description"].as_str().unwrap_or_default().replace('\n', " ");
    let explained =
        schema["oneOf"].as_array().into_iter().flatten().map(|word| format!("{}: {}", word["const"], text(word)));
    let plain = schema["enum"].as_array().map(|words| format!("One of {}.", words.iter().join(", ")));
    [text(schema)].into_iter().chain(explained).chain(plain).join(" ")
}
