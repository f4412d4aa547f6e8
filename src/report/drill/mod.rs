//! What `drill` reports.

pub mod files;
pub mod sentences;

use super::{Block, Cell, Table, Tone};
use crate::drill::{Difference, Drill, Figure, Fit, Judgement, Reading, Trial};
use crate::gate::Standing;
use crate::units::Time;
use crate::units::words::{counted, grouped, listed};
use itertools::Itertools;

/// The whole report, as the terminal and Markdown show it.
pub fn blocks(drill: &Drill) -> Vec<Block> {
    let trials = Trial::ALL.map(|trial| format!("{}: {}", trial.name(), what_happened(drill, trial)));
    let mut blocks = vec![Block::Title(title(drill)), Block::Bullets(trials.into())];
    blocks.extend(naming(&drill.fit));
    if let Some(judgement) = &drill.judgement {
        blocks.extend([Block::Heading(headline(judgement)), Block::Table(table(drill)), table_note(judgement)]);
        blocks.extend(Some(caveats(drill, judgement)).filter(|caveats| !caveats.is_empty()).map(Block::Bullets));
    }
    blocks
}

pub fn title(drill: &Drill) -> String {
    let (plan, trials) = (&drill.plan, counted(drill.tried.len() as f64, "trial", "trials"));
    let processes = counted(plan.processes as f64, "process", "processes");
    format!(
        "drill: {trials} of {processes}, with {} requests at once and a query of {}",
        plan.requests(Trial::Cold),
        plan.query
    )
}

pub fn what_happened(drill: &Drill, trial: Trial) -> String {
    match (drill.of(trial), drill.plan.lacks(trial)) {
        (Some(tried), _) => sentences::of_trial(&drill.plan, tried),
        (None, Some(option)) => format!("Not run: it needs {option}."),
        (None, None) => "Not run: the service had not recovered.".into(),
    }
}

pub fn name_in_a_sentence(fit: &Fit) -> String {
    let library = fit.preset.map(|preset| format!(" ({})", preset.description())).unwrap_or_default();
    match (fit.differences.is_empty(), fit.uses.as_str()) {
        (true, "none") => "The service showed no defence".into(),
        (true, uses) => format!("The service behaves as {uses}{library}"),
        (false, uses) => format!("No strategy fits every trial. The nearest is {uses}{library}"),
    }
}

pub fn naming(fit: &Fit) -> Vec<Block> {
    let differences = Difference::foremost(&fit.differences).into_iter();
    let differences =
        differences.map(|each| format!("{}: {}", each.trial.name(), sentences::of_difference(each, &fit.uses)));
    let differences = differences.collect_vec();
    let lines = files::variant(fit).lines().map(|line| (line.into(), Tone::Plain)).collect();
    [
        Some(Block::Heading(name_in_a_sentence(fit))),
        (!differences.is_empty()).then_some(Block::Bullets(differences)),
        Some(Block::Text("To simulate it at production's size, add this to your scenario:".into(), Tone::Plain)),
        Some(Block::Drawing(lines)),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub fn headline(judgement: &Judgement) -> String {
    let name = &judgement.name;
    match judgement.standing() {
        Standing::Passed => format!("The gate passed: in each trial that ran, the service did as well as {name}"),
        Standing::Failed => format!("The gate failed: the service did worse than {name}"),
        Standing::NotTested | Standing::Skipped => format!("The gate cannot pass: a guard of {name} could not be seen"),
    }
}

/// What the service lost in a trial, if anything.
pub fn failure(drill: &Drill, judgement: &Judgement, trial: Trial) -> Option<String> {
    let tried = drill.of(trial)?;
    let loss = judgement.losses.iter().find(|loss| loss.trial == trial);
    let loss = loss.map(|loss| {
        format!("{} {}", sentences::of_difference(loss, &judgement.name), sentences::of_loss(loss, &tried.reading))
    });
    let parts = loss.into_iter().chain(tried.stayed_broken.as_deref().map(sentences::stayed_broken)).join(" ");
    Some(parts).filter(|parts| !parts.is_empty())
}

pub fn failures(drill: &Drill, judgement: &Judgement) -> Vec<String> {
    Trial::ALL
        .into_iter()
        .filter_map(|trial| Some(format!("{}: {}", trial.name(), failure(drill, judgement, trial)?)))
        .collect()
}

/// What a pass says nothing about.
pub fn caveats(drill: &Drill, judgement: &Judgement) -> Vec<String> {
    let unseen = judgement.unseen.iter().map(|&(name, why)| sentences::of_unseen(name, why, &drill.tried[0].reading));
    let not_run = Trial::ALL.into_iter().filter(|&trial| drill.of(trial).is_none()).map(Trial::name).collect_vec();
    let not_run = (!not_run.is_empty()).then(|| format!("These were not run, and so not judged: {}.", listed(not_run)));
    let timeout = (drill.of(Trial::CacheHung).is_some() && !judgement.has_cache_timeout).then(|| {
        "No cache timeout was expected, so a hang would have passed. To demand one, set `cache.timeout`.".into()
    });
    let others_may_pay = (drill.tried.iter().zip(&judgement.predicted))
        .any(|(tried, predicted)| tried.trial == Trial::LeaderLeaves && predicted[Figure::Failed] > 0.0);
    let leaving = others_may_pay.then(|| {
        "Others were allowed to fail when the first client left. To forbid that, set `servers.on_cancel` to `finish`.".into()
    });
    unseen.chain(not_run).chain(timeout).chain(leaving).collect()
}

/// Each trial's figures, and with a gate those of the expected strategy in brackets.
pub fn table(drill: &Drill) -> Table {
    const COLUMNS: [(&str, Figure); 5] = [
        ("queries", Figure::Queries),
        ("at once", Figure::AtOnce),
        ("failed", Figure::Failed),
        ("waited or failed", Figure::Waited),
        ("slowest", Figure::Slowest),
    ];
    let show = |reading: &Reading, figure| match figure {
        Figure::Slowest => Time::from_millis(reading[figure]).rounded(),
        _ => grouped(reading[figure]),
    };
    let mut table = Table::new(["trial", "result"], COLUMNS.map(|(name, _)| name));
    for (place, tried) in drill.tried.iter().enumerate() {
        let result = drill.judgement.as_ref().map(|judgement| match failure(drill, judgement, tried.trial) {
            Some(_) => Cell::new("FAIL", Tone::Bad),
            None => Cell::new("pass", Tone::Good),
        });
        let cell = |(_, figure)| match &drill.judgement {
            Some(Judgement { predicted, losses, .. }) if tried.trial.figures().contains(&figure) => {
                let is_lost = losses.iter().any(|loss| loss.trial == tried.trial && loss.figure == figure);
                let text = format!("{} ({})", show(&tried.reading, figure), show(&predicted[place], figure));
                Cell::new(text, if is_lost { Tone::Bad } else { Tone::Plain })
            }
            _ => show(&tried.reading, figure).into(),
        };
        table.rows.push(
            [tried.trial.name().into(), result.unwrap_or_default()].into_iter().chain(COLUMNS.map(cell)).collect(),
        );
    }
    table.without_empty_columns()
}

pub fn table_note(judgement: &Judgement) -> Block {
    Block::Text(format!("What is judged has the simulated figure of {} in brackets.", judgement.name), Tone::Faint)
}
