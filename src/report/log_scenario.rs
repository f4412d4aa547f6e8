//! The scenario that `init --from` writes for a log.

use crate::log::Survey;
use crate::units::Time;
use crate::units::words::percent;
use itertools::Itertools;
use toml::Value;

/// A longer log is replayed in part, since a run has a limit.
const LONGEST: Time = crate::scenario::limits::DURATION;
const LONGEST_WARMUP: Time = Time::secs(600);
const GUESSED_TTL: Time = Time::secs(300);

/// How the log was read, for the user to check.
pub fn findings(Survey { input, trace, .. }: &Survey) -> [String; 2] {
    let fields = toml::Table::try_from(&input.names)
        .expect("they are words")
        .into_iter()
        .filter(|(_, name)| name.as_str() != Some(""));
    let fields =
        Some(fields.map(|(field, name)| format!("{field} = {name}")).join(", ")).filter(|fields| !fields.is_empty());
    let fields = fields.map(|fields| format!(", with {fields}")).unwrap_or_default();
    let date = |at: Time| {
        jiff::Timestamp::from_nanosecond(at.0.into()).unwrap_or_default().strftime("%-d %B %Y %H:%M:%S").to_string()
    };
    let (first, last) = (date(trace.timing.start), date(trace.timing.start + trace.span()));
    [
        format!("Its format is {}{fields}. Its times run from {first} to {last}, as UTC.", input.format.spelt()),
        trace.summary(true),
    ]
}

/// `files` are the log's, as seen from the scenario.
pub fn text(survey: &Survey, files: Vec<String>) -> String {
    let (input, span) = (&survey.input, survey.trace.span());
    let before_rush = survey.trace.busiest_second().0.saturating_sub(1);
    let warmup = Time::start_of(span.times(0.1).min(LONGEST_WARMUP).second().min(before_rush));
    // A TTL that outlasted the log would show no stampede.
    let ttl = Time::start_of(span.times(0.25).min(GUESSED_TTL).second().max(1));
    let duration = if span - warmup >= LONGEST {
        "duration = \"31d\"               # The most that a run can last.\n"
    } else {
        ""
    };
    let names = Value::try_from(&input.names).ok().filter(|_| input.names != Default::default());
    let fields = names.map(|names| format!("fields = {names}\n")).unwrap_or_default();
    let rest = (1.0 - survey.prefixes.iter().map(|(_, share)| share).sum::<f64>()).max(0.0);
    let groups =
        survey.prefixes.iter().map(|(prefix, share)| (prefix.trim_matches(['/', ':']), format!("{prefix}*"), *share));
    let mut taken = Vec::new();
    let mut group = |(name, pattern, share): (&str, String, f64)| {
        let name = name.replace('.', "-");
        let twins = taken.iter().filter(|other| **other == name).count();
        taken.push(name.clone());
        let name = if twins == 0 { name } else { format!("{name}-{}", twins + 1) };
        let (pattern, ttl) = (format!("match = \"{pattern}\""), format!("ttl = \"{ttl}\""));
        format!(
            "[[keys]]\nname = \"{name}\"\n{pattern:30} # {} of the reads.\n{ttl:30} # A guess: put in your own.\n\
             query = \"50ms\"                 # A guess: what one load takes on an idle database.\n",
            percent(share)
        )
    };
    let groups = groups.chain([("other", "*".into(), rest)]).map(&mut group).join("\n");
    format!(
        "# The traffic is the log's. The rest is guessed, and no verdict is better than its TTLs and query times.
description = \"A replay of real traffic.\"
{duration}strategies = [\"none\", \"coalescing\", \"distributed-lock\", \"swr+coalescing\"]

[clients.log]
files = {}
format = {}
{fields}{:30} # This much only fills the cache.
speed = 1                      # 3 plays it as three times the traffic.

{groups}
[servers]
count = 10                     # A guess.

[database]
connections = 100              # A guess, over all servers.
cores = 16                     # A guess.
",
        Value::from(files),
        input.format.spelt(),
        format!("warmup = \"{warmup}\"")
    )
}
