//! `--keys`: the ids that a real service knows, hottest first. No error here repeats one.

use crate::units::text::read_text;
use crate::units::words::{counted, grouped, printable};
use itertools::{Either, Itertools};
use rustc_hash::FxHashMap;
use std::path::Path;

const MOST_IDS: usize = 1_000_000;
const FILE_BYTES: u64 = 128 << 20;
const LONGEST_ID: usize = 1_000;

pub struct Ids {
    all: Vec<String>,
    places: FxHashMap<String, u32>,
    /// Those that are UUIDs, which a service may spell in another way.
    uuids: FxHashMap<u128, u32>,
}

impl Ids {
    /// Takes a range such as `1..1000`, or a file in `folder` with an id on each line.
    pub fn read(text: &str, folder: &Path) -> Result<Self, String> {
        let all: Vec<String> = match range(text.trim()) {
            Some(ids) => ids.take(MOST_IDS).collect(),
            None if !folder.join(text).exists() => {
                return Err("give a range such as 1..1000, or a file that exists, with one id on each line".into());
            }
            None => listed(&read_text(&folder.join(text), FILE_BYTES)?)
                .map_err(|cause| format!("{}:{cause}", printable(text)))?,
        };
        let uuids = all.iter().zip(0..).filter_map(|(id, place)| Some((uuid(id)?, place))).collect();
        Ok(Self { places: all.iter().cloned().zip(0..).collect(), uuids, all })
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// `owner` is what has the keys that are `wanted`.
    pub fn unless_fewer_than(&self, wanted: usize, owner: &str) -> Result<(), String> {
        let (ids, keys) = (counted(self.all.len() as f64, "id", "ids"), counted(wanted as f64, "key", "keys"));
        Err(match wanted {
            _ if wanted <= self.all.len() => return Ok(()),
            ..=MOST_IDS => format!("gives {ids}, and {owner} has {keys}: give more, or lower `count`"),
            _ => format!("cannot name {keys}, which is past the limit of {}", grouped(MOST_IDS as f64)),
        })
    }

    pub fn at(&self, place: u32) -> &str {
        &self.all[place as usize]
    }

    pub fn place_of(&self, id: &str) -> Option<u32> {
        self.places.get(id).or_else(|| self.uuids.get(&uuid(id)?)).copied()
    }
}

/// In either case, with dashes or without, and perhaps as a binary constant.
fn uuid(text: &str) -> Option<u128> {
    let digits = (32..=38)
        .contains(&text.len())
        .then(|| text.trim_start_matches("\\x").replacen("0x", "", 1).replace('-', ""))?;
    u128::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 32)
}

/// Both ends are included, and it may count down. `001..100` keeps its zeros.
fn range(text: &str) -> Option<impl Iterator<Item = String>> {
    let (from, to) = text.split_once("..")?;
    let [from, to] = [from, to.trim_start_matches('=')].map(|end| end.trim().replace('_', ""));
    let width = [&from, &to].map(|end| if end.starts_with('0') { end.len() } else { 0 }).into_iter().max()?;
    let (from, to) = (from.parse::<u64>().ok()?, to.parse::<u64>().ok()?);
    let numbers = if from <= to { Either::Left(from..=to) } else { Either::Right((to..=from).rev()) };
    Some(numbers.map(move |number| format!("{number:0width$}")))
}

/// An error starts with its line's number.
fn listed(text: &str) -> Result<Vec<String>, String> {
    let text = text.replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r']).map(str::trim));
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let ids = lines.map(|(number, id)| (number, id.trim_matches('"'))).take(MOST_IDS).collect_vec();
    let has_digit = |(_, id): &(usize, &str)| id.contains(|c: char| c.is_ascii_digit());
    let is_number = |(_, id): &(usize, &str)| id.parse::<u64>().is_ok();
    if let [first @ (number, name), rest @ ..] = &ids[..]
        && !rest.is_empty()
        && (name.eq_ignore_ascii_case("id") || (!has_digit(first) && rest.iter().all(is_number)))
    {
        return Err(format!(
            "{number}: this looks like a column's heading, and not an id: remove it, or start it with #"
        ));
    }
    if let Some((number, _)) = ids.iter().find(|(_, id)| id.len() > LONGEST_ID || id.contains(char::is_control)) {
        return Err(format!("{number}: put one id on each line, with no tab, and of at most {LONGEST_ID} bytes"));
    }
    if let Some((number, _)) = ids.iter().duplicates_by(|(_, id)| id).next() {
        return Err(format!("{number}: this id is on an earlier line too: remove one"));
    }
    Ok(ids.into_iter().map(|(_, id)| id.into()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_has_both_its_ends() {
        let ids = |text| range(text).map(|mut ids| ids.join(" "));
        for (text, expected) in
            [("1..3", "1 2 3"), ("0..=1", "0 1"), ("1_001..999", "1001 1000 999"), ("09..10", "09 10")]
        {
            assert_eq!(ids(text).as_deref(), Some(expected));
        }
        assert_eq!(ids("../ids.txt"), None);
    }

    #[test]
    fn a_list_is_read_as_people_save_it() {
        assert_eq!(listed("# hottest first\r\n 7 \r\n\r\n\"a b\"\r8").unwrap(), ["7", "a b", "8"]);
        for (text, line) in [("sku\n1\n2", "1: this looks"), ("a\r\nb\r\na", "3: this id"), ("1\n2\t40", "2: put one")]
        {
            assert!(listed(text).unwrap_err().starts_with(line), "{text}");
        }
    }
}
