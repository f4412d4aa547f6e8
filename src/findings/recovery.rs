//! Whether the strategies that had trouble got over it, and when.

use crate::experiment::Contender;
use crate::metrics::Metric;
use crate::units::Time;
use crate::units::words::{listed, names_by_fact};
use itertools::Itertools;

/// `None` if no run had a bad second.
pub fn recovery(all: &[Contender]) -> Option<String> {
    let endings = all.iter().filter_map(|contender| Some((ending(contender)?, name(contender)))).collect_vec();
    let clauses = names_by_fact(&endings).map(|(ending, names)| format!("{names} {ending}")).join("; ");
    let backlogged = listed(all.iter().filter(|contender| is_backlogged(contender)).map(name));
    let backlog = if backlogged.is_empty() {
        backlogged
    } else {
        let when = if all[0].runs.len() > 1 { "of some run" } else { "of the run" };
        format!(" With {backlogged}, the database still had a backlog at the end {when}.")
    };
    (!clauses.is_empty()).then(|| format!("Recovery: {clauses}.{backlog}"))
}

/// "none recovered" would say the opposite.
fn name(contender: &Contender) -> String {
    if contender.label == "none" { "`none`".into() } else { contender.label.clone() }
}

fn ending(contender: &Contender) -> Option<String> {
    let last_bad = contender.runs.iter().filter_map(|(_, evidence)| evidence.last_bad_second).max()?;
    let (good_from, runs) = (Time::start_of(last_bad + 1), contender.runs.len());
    Some(match contender.summaries().filter(|run| run[Metric::Recovered] == Some(0.0)).count() {
        0 if good_from >= contender.setup.fields.duration => {
            "ended on a bad second, though the last tenth of the run was mostly good".into()
        }
        0 => format!("recovered, with no bad second from {} on", good_from.on_clock()),
        stuck if stuck < runs => format!("had not recovered by the end in {stuck} of {runs} runs"),
        _ => "had not recovered by the end".into(),
    })
}

/// Users may be served again from the cache, while the database still works through what they left behind.
fn is_backlogged(contender: &Contender) -> bool {
    let connections = contender.setup.fields.database.connections.0;
    contender.runs.iter().any(|(row, evidence)| {
        evidence.last_bad_second.is_some()
            && row.summary[Metric::Recovered] == Some(1.0)
            && evidence.lasting_load > connections
    })
}
