//! The JSON Schema of scenario files.

use super::Fields;
use schemars::{Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

/// Draft 7, which is what editors' TOML support reads. It has no `$ref`, on which taplo recurses without end.
pub fn schema() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let generator = settings.with_transform(RecursiveTransform(forbid_null)).into_generator();
    let mut schema = generator.into_root_schema_for::<Fields>().to_value();
    // Only with a log may `duration` be left out.
    schema["required"] = json!(["clients", "keys"]);
    schema["if"] = json!({ "properties": { "clients": { "required": ["log"] } } });
    schema["else"] = json!({ "required": ["duration"] });
    schema
}

/// TOML has no null: a field without a value is left out.
fn forbid_null(schema: &mut Schema) {
    if let Some(Value::Object(fields)) = schema.get_mut("default") {
        fields.retain(|_, value| !value.is_null());
    }
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    for (keyword, null) in [("type", json!("null")), ("anyOf", json!({ "type": "null" })), ("enum", Value::Null)] {
        if let Some(choices) = schema.get_mut(keyword).and_then(Value::as_array_mut) {
            choices.retain(|choice| *choice != null);
        }
    }
}
