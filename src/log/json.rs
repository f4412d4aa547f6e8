//! One JSON object in each line, which a container's name or time may stand before.

use super::layout::Role;
use enum_map::EnumMap;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::collections::HashMap;

/// Google Cloud's and Elastic's fields lie no deeper.
const DEPTH: usize = 3;

#[derive(PartialEq, Eq, Hash, Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// Its values stay as they were written, so that a time in nanoseconds keeps every digit.
type Object<'a> = FxHashMap<Name<'a>, &'a RawValue>;

fn object(text: &str) -> Option<Object<'_>> {
    serde_json::from_str(&text[text.find('{')?..]).ok()
}

/// A string's text, or a number's.
fn text_of(value: &RawValue) -> Option<Cow<'_, str>> {
    let raw = value.get();
    match raw.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
        Some(text) if text.contains('\\') => serde_json::from_str::<String>(raw).ok().map(Cow::from),
        Some(text) => Some(text.into()),
        None => Some(raw.into()).filter(|_| raw != "null" && !raw.starts_with(['{', '['])),
    }
}

/// The line that a container wrote, where Docker has put it in an object of its own.
pub fn unwrapped(line: &[u8]) -> Cow<'_, [u8]> {
    #[derive(Deserialize)]
    struct Wrapped {
        log: String,
    }
    let wrapped = line.starts_with(b"{\"log\":").then(|| serde_json::from_slice::<Wrapped>(line).ok()).flatten();
    wrapped.map_or(line.into(), |Wrapped { log }| log.trim_end().as_bytes().to_vec().into())
}

/// Every value under its name, in which a dot leads into an inner object.
pub fn flattened(line: &[u8]) -> Option<HashMap<String, String>> {
    fn add(text: &str, within: &str, depth: usize, all: &mut HashMap<String, String>) -> Option<()> {
        for (Name(name), value) in object(text)? {
            match text_of(value) {
                Some(text) => drop(all.insert(format!("{within}{name}"), text.into())),
                None if depth < DEPTH && value.get().starts_with('{') => {
                    add(value.get(), &format!("{within}{name}."), depth + 1, all)?
                }
                None => {}
            }
        }
        Some(())
    }
    let mut all = HashMap::new();
    add(&String::from_utf8_lossy(line), "", 1, &mut all).map(|()| all)
}

pub type Picked<'a> = EnumMap<Role, Option<Cow<'a, str>>>;

/// The values with these names. Each inner object is parsed once. `None` if the text is no object.
pub fn pick<'a>(text: &'a str, mut names: EnumMap<Role, Option<&str>>, picked: &mut Picked<'a>) -> Option<()> {
    let object = object(text)?;
    let get = |name: &str| object.iter().find(|(own, _)| own.0 == name).map(|(_, value)| *value);
    while let Some((role, name)) = names.iter_mut().find_map(|(role, name)| Some((role, name.take()?))) {
        match (get(name), name.match_indices('.').find_map(|(dot, _)| Some((&name[..=dot], get(&name[..dot])?)))) {
            (Some(value), _) => picked[role] = text_of(value),
            (None, Some((outer, inner))) => {
                names[role] = Some(name);
                let within = EnumMap::from_fn(|role| {
                    names[role].take_if(|name| name.starts_with(outer)).map(|name| &name[outer.len()..])
                });
                pick(inner.get(), within, picked);
            }
            (None, None) => {}
        }
    }
    Some(())
}
