//! Numbers and names as they appear in sentences.

use itertools::Itertools;
use std::{fmt::Display, hash::Hash};

/// Three significant digits, without trailing zeros; from 1,000 up, the whole number.
pub fn significant(value: f64) -> String {
    if value.abs() >= 999.5 {
        return grouped(value);
    }
    format!("{value:.2e}").parse::<f64>().unwrap_or(value).to_string()
}

/// The nearest whole number, with thousands separators.
pub fn grouped(value: f64) -> String {
    let digits = format!("{:.0}", value.abs());
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",");
    if value < 0.0 { format!("-{groups}") } else { groups }
}

/// A ratio as a percentage that reads 0% or 100% only when it is exactly that.
pub fn percent(ratio: f64) -> String {
    match ratio * 100.0 {
        value if value > 0.0 && value < 0.001 => "<0.001%".into(),
        value if value > 99.9 && value < 100.0 => format!("{}%", (value * 100.0).floor() / 100.0),
        value => format!("{}%", significant(value)),
    }
}

/// A relative change, such as "-12.5%".
pub fn signed_percent(change: f64) -> String {
    match (change.abs(), if change < 0.0 { '-' } else { '+' }) {
        (..0.000_5, _) => "0%".into(),
        (size @ ..0.1, sign) => format!("{sign}{}", percent((size * 1e3).round() / 1e3)),
        (size, sign) => format!("{sign}{}", percent(size)),
    }
}

/// "1 query", "2,000 queries".
pub fn counted(count: f64, one: &str, many: &str) -> String {
    format!("{} {}", significant(count), if count == 1.0 { one } else { many })
}

/// "a", "a and b", "a, b and c".
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    match items.into_iter().collect_vec().split_last() {
        Some((last, [])) => last.to_string(),
        Some((last, rest)) => format!("{} and {last}", rest.iter().join(", ")),
        None => String::new(),
    }
}

/// Each distinct fact, in order of first appearance, with the [`listed`] names that it holds for.
pub fn names_by_fact<F: Eq + Hash, N: Display>(pairs: &[(F, N)]) -> impl Iterator<Item = (&F, String)> {
    let names = move |fact: &F| listed(pairs.iter().filter(|(own, _)| own == fact).map(|(_, name)| name));
    pairs.iter().map(|(fact, _)| fact).unique().map(move |fact| (fact, names(fact)))
}

/// A user's text in quotes, cut short and safe for a terminal.
pub fn quoted(text: &str) -> String {
    let cut: String = text.chars().take(80).collect();
    format!("\"{}{}\"", printable(&cut), if cut.len() < text.len() { "..." } else { "" })
}

/// A user's text on one line, with no character that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Which of `names` is the first step of a dotted path. A name may hold dots, so the longest that fits is meant.
pub fn name_at_start(path: &str, names: &[&str]) -> Option<usize> {
    let fits = |name: &&str| path.strip_prefix(*name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    names.iter().positions(fits).max_by_key(|&index| names[index].len())
}

/// The known name that `typed` is most likely a slip for.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| name.chars().take(80).collect::<String>().to_lowercase().replace(['-', ' '], "_");
    let typed = plain(typed);
    let scored = known.into_iter().map(|name| (strsim::normalized_damerau_levenshtein(&typed, &plain(name)), name));
    scored.filter(|(score, _)| *score >= 0.6).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, name)| name)
}

/// Says that `typed` is not a known `kind`, and what to write instead.
pub fn unknown(kind: &str, typed: &str, known: &[&str], synonyms: &[(&str, &str)]) -> String {
    let usable = || synonyms.iter().filter(|(_, name)| known.contains(name));
    let nearest = closest(typed, known.iter().copied().chain(usable().map(|(synonym, _)| *synonym)));
    match nearest.map(|word| usable().find(|(synonym, _)| *synonym == word).map_or(word, |(_, name)| name)) {
        Some(name) => format!("unknown {kind} {}: did you mean `{name}`?", quoted(typed)),
        None => {
            format!("unknown {kind} {}: choose from {}", quoted(typed), printable(&known.iter().take(30).join(", ")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_never_round_to_perfect() {
        assert_eq!([0.5, 12.345, 999.7, 1_234_567.0].map(significant), ["0.5", "12.3", "1,000", "1,234,567"]);
        assert_eq!([0.0, 1e-9, 0.125, 0.999_999, 1.0].map(percent), ["0%", "<0.001%", "12.5%", "99.99%", "100%"]);
    }
}
