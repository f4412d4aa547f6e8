//! `herdsim schema`, as an editor would use it.

use crate::support::Folder;
use herdsim::Scenario;
use serde_json::Value;

fn schema() -> Value {
    serde_json::from_str(&Folder::with(&[]).run("schema").exits(0).out).unwrap()
}

#[test]
fn it_has_neither_references_nor_nulls() {
    let schema = schema();
    assert_eq!(schema["properties"]["database"]["properties"]["connections"]["default"], 100);
    assert!(["$ref", "allOf", "null"].iter().all(|word| !schema.to_string().contains(word)), "{schema:#}");
}

/// Each field that takes a number or a duration: its path, its zero, and whether the schema refuses that.
fn zeros(schema: &Value, path: &str) -> Vec<(String, &'static str, bool)> {
    if let Some(fields) = schema["properties"].as_object() {
        return fields.iter().flat_map(|(name, field)| zeros(field, &format!("{path}.{name}"))).collect();
    }
    if schema["type"] == "array" {
        return zeros(&schema["items"], &format!("{path}.0"));
    }
    let kinds = schema.to_string();
    let zero = [("\"minimum\"", "0"), ("1h 30m", "0s")].into_iter().find(|(sign, _)| kinds.contains(sign));
    zero.map(|(_, zero)| (path[1..].into(), zero, schema.get("not").is_some())).into_iter().collect()
}

#[test]
fn it_refuses_a_zero_just_where_herdsim_does() {
    let base = "duration = '1s'\nclients = { count = 1, think = '1s' }\ncache.local.ttl = '1s'
        keys = [{ name = 'a', ttl = '1s', query = '1ms' }, { name = 'b', ttl = '1s', query = '1ms' }]";
    // Each of these is valid with some of the fields only.
    let settings = [
        "events=[{at='0s', kind='burst', requests=1}]",
        "events=[{at='0s', kind='surge', rate=1}]",
        "events=[{at='0s', kind='db-slowdown', factor=2}]",
        "events=[{at='0s', kind='db-outage'}]",
        "events=[{at='0s', kind='server-crash'}]",
        "events=[{at='0s', kind='deploy', every='1s'}]",
        "clients={rate=1}",
    ];
    let scenarios = settings.map(|setting| Scenario::parse("s", base).unwrap().with(setting).unwrap());
    let fields = zeros(&schema(), "");
    assert!(fields.len() > 50);
    for (path, zero, is_refused) in
        fields.iter().filter(|(path, ..)| !path.contains(".log.") && !path.ends_with("before"))
    {
        let is_valid = scenarios.iter().any(|scenario| scenario.with(&format!("{path}={zero}")).is_ok());
        assert_eq!(*is_refused, !is_valid, "{path}");
    }
}
