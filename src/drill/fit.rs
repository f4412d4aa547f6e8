//! Names a service: the simplest strategy whose simulation fits all its trials, or else the nearest.

use super::predict::{Defence, Predictor, Size};
use super::{Difference, Figure, Reading, Trial, Tried};
use crate::scenario::{OnCancel, PRESETS, Preset, Scope};
use crate::units::Time;
use itertools::{Itertools, iproduct};
use toml::Value;

/// Those that people choose.
const CACHE_TIMEOUTS_MS: [i64; 8] = [10, 25, 50, 100, 200, 250, 500, 1_000];

#[derive(Clone)]
pub struct Fit {
    /// Techniques, or a preset.
    pub uses: String,
    pub preset: Option<&'static Preset>,
    /// A variant's other lines.
    pub settings: Vec<(&'static str, Value)>,
    /// Empty if it fits.
    pub differences: Vec<Difference>,
    /// Whether the trials could tell if the processes share their cache.
    pub knows_scope: bool,
    /// The sizes that the service may have, the largest last.
    pub(super) sizes: Vec<Size>,
}

impl Fit {
    pub(super) fn find(predictor: &Predictor, tried: &[Tried], scope: Option<Scope>) -> Self {
        let many_keys = &tried[0].reading;
        let sizes = Size::possible(&predictor.plan, many_keys);
        let shed_limit = (many_keys[Figure::Refused] > 0.0).then(|| {
            ((many_keys.requests - many_keys[Figure::Refused]) / predictor.plan.processes as f64).ceil() as i64
        });
        let (mut best, mut fitting): (Option<Self>, _) = (None, Vec::new());
        for candidate in candidates(shed_limit, scope) {
            let Some(defence) = candidate.defence(predictor).filter(|own| scope.is_none_or(|scope| own.scope == scope))
            else {
                continue;
            };
            for &size in sizes.iter().rev() {
                let to_beat = best.as_ref().map_or([usize::MAX; 2], Self::misfit);
                let Some(fit) = candidate.clone().compared(predictor, &defence, size, tried, to_beat.max([0, 1]))
                else {
                    continue;
                };
                fitting.extend(fit.differences.is_empty().then_some(size));
                if fit.misfit() < to_beat {
                    best = Some(fit);
                }
            }
        }
        // With one load at a time, a guard in each process and a single thread look alike.
        let is_narrowed = !fitting.is_empty() && sizes[0].threads != Some(1);
        let sizes = sizes.into_iter().filter(|size| !is_narrowed || fitting.contains(size)).collect();
        Self { sizes, knows_scope: scope.is_some(), ..best.expect("no defence is always a candidate") }
    }

    /// A variant's table, without its heading.
    pub fn lines(&self) -> String {
        let settings = self.settings.iter().map(|(field, value)| format!("{field} = {value}\n"));
        format!("use = \"{}\"\n{}", self.uses, settings.format(""))
    }

    fn new(parts: &[Part]) -> Self {
        let uses = parts.iter().map(|(name, _)| *name).filter(|name| !name.is_empty()).join("+");
        Self {
            uses: if uses.is_empty() { "none".into() } else { uses },
            preset: Preset::find(parts[0].0),
            settings: parts.iter().flat_map(|(_, settings)| settings.clone()).collect(),
            differences: Vec::new(),
            knows_scope: false,
            sizes: Vec::new(),
        }
    }

    fn defence(&self, predictor: &Predictor) -> Option<Defence> {
        let lines: toml::Table = self.lines().parse().expect("they are valid TOML");
        predictor.scenarios[Trial::Cold].variant("service", &lines.into()).map(|setup| Defence::of(&setup))
    }

    /// The trials that differ, and then those in which the guard does.
    fn misfit(&self) -> [usize; 2] {
        let of_guard = self.differences.iter().filter(|difference| difference.figure == Figure::AtOnce);
        [Difference::foremost(&self.differences).len(), of_guard.count()]
    }

    /// `None` once its misfit is `too_much`.
    fn compared(
        mut self,
        predictor: &Predictor,
        defence: &Defence,
        size: Size,
        tried: &[Tried],
        too_much: [usize; 2],
    ) -> Option<Self> {
        for Tried { trial, reading, .. } in tried {
            let attempt = |(setting, defence): (Option<Setting>, Defence)| {
                let simulated = predictor.range(*trial, &defence, size, 1);
                let differences = Difference::all(*trial, reading, &simulated, predictor.plan.query).collect_vec();
                (setting, differences, distance(*trial, reading, &simulated[0]))
            };
            let attempts = adjustments(*trial, defence).into_iter().map(attempt);
            let (setting, differences, _) =
                attempts.min_by_key(|(_, differences, distance)| (differences.len(), *distance))?;
            self.settings.extend(setting);
            self.differences.extend(differences);
            if self.misfit() >= too_much {
                return None;
            }
        }
        Some(self)
    }
}

type Setting = (&'static str, Value);
/// A technique or a preset, which may be empty, and its settings.
type Part = (&'static str, Vec<Setting>);

/// The simplest first. A preset says more than the trials can show, so it comes after all that is made of techniques.
fn candidates(shed_limit: Option<i64>, scope: Option<Scope>) -> Vec<Fit> {
    let choice = |names: &[&'static str]| names.iter().map(|&name| (name, Vec::new())).collect::<Vec<Part>>();
    let (waits, fails) = (("strategy.swr.background", Value::from(false)), ("strategy.swr.on_error", "fail".into()));
    let refreshes = [choice(&["", "swr"]), vec![("swr", vec![waits.clone()]), ("swr", vec![waits, fails])]].concat();
    let shed = shed_limit.map(|limit| ("shed", vec![("strategy.shed.limit", limit.max(1).into())]));
    let sheds = choice(&[""]).into_iter().chain(shed).collect_vec();
    let own_cache =
        ("", Vec::from_iter((scope == Some(Scope::PerServer)).then(|| ("cache.scope", "per-server".into()))));
    let (guards, locks, fallbacks) =
        (choice(&["", "coalescing", "mutex"]), choice(&["", "distributed-lock"]), choice(&["", "stale-if-error"]));
    let of_techniques =
        [guards, locks, refreshes, fallbacks, sheds.clone(), vec![own_cache]].into_iter().multi_cartesian_product();
    let complexity =
        |parts: &Vec<Part>| parts.iter().map(|part| 2 * usize::from(!part.0.is_empty()) + part.1.len()).sum::<usize>();
    let presets = iproduct!(PRESETS, sheds).map(|(preset, shed)| vec![(preset.name, Vec::new()), shed]);
    of_techniques.sorted_by_key(complexity).chain(presets).map(|parts| Fit::new(&parts)).collect()
}

/// The defence, and then with each other value of the setting that only this trial shows.
fn adjustments(trial: Trial, own: &Defence) -> Vec<(Option<Setting>, Defence)> {
    let on_cancel = |on_cancel| {
        let word = Value::try_from(on_cancel).expect("it is a word");
        (Some(("servers.on_cancel", word)), Defence { on_cancel, ..own.clone() })
    };
    let timeout = |time: Time| {
        (Some(("cache.timeout", time.to_string().into())), Defence { cache_timeout: Some(time), ..own.clone() })
    };
    let others = match trial {
        Trial::LeaderLeaves => [OnCancel::Finish, OnCancel::Discard, OnCancel::Drop].map(on_cancel).into(),
        Trial::CacheHung => CACHE_TIMEOUTS_MS.map(Time::millis).map(timeout).into(),
        _ => Vec::new(),
    };
    [vec![(None, own.clone())], others].concat()
}

/// Among timeouts that fit equally well, the time of the slowest answer and the number of turns decide.
fn distance(trial: Trial, real: &Reading, simulated: &Reading) -> [u64; 2] {
    [Figure::Queries, Figure::Slowest]
        .map(|figure| if trial == Trial::CacheHung { (real[figure] - simulated[figure]).abs() as u64 } else { 0 })
}
