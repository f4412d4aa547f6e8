//! Holds advice to more than it was confirmed on: other seeds, ten times the duration, and faults at other times.

use super::score::{Harm, Suffering, harms};
use super::*;
use crate::experiment::Contender;
use crate::scenario::Scenario;
use crate::sim::random_scenario::{Dice, seeds};
use crate::units::Time;

fn shop(seed: u64) -> Scenario {
    let mut dice = Dice::new(seed);
    let mut text = dice.lines(&[
        ("duration", "'20s'|'40s'"),
        ("strategies", "['none']|['coalescing']|['mutex+swr']|['distributed-lock']|['caffeine']|['rails']"),
        ("clients.timeout", "'2s'|'5s'|"),
        ("clients.retries", "|2"),
        ("servers.count", "2|6"),
        ("servers.threads", "||8|50"),
        ("database.connections", "4|20"),
        ("database.cores", "2|8"),
    ]);
    text += dice.one("clients.rate = 60|clients.rate = 250|clients.count = 100\nclients.think = { mean = '700ms' }");
    text += "\n[[keys]]\nname = 'home'\n";
    text += &dice.lines(&[
        ("ttl", "'8s'|'15s'|'10m'"),
        ("query", "'50ms'|'300ms'"),
        ("weight", "20"),
        ("invalidations", "||0.1"),
    ]);
    text += "[[keys]]\nname = 'tail'\nstart = 'staggered'\nweight = 20\n";
    text += &dice.lines(&[
        ("count", "50|3000"),
        ("ttl", "'30s'|'5m'"),
        ("query", "'10ms'|{ p50 = '15ms', p99 = '150ms' }"),
    ]);
    text += "[[keys]]\nname = 'rare'\n";
    text += &dice.lines(&[
        ("ttl", "'1m'|'1h'"),
        ("query", "'100ms'|'800ms'|'1500ms'"),
        ("weight", "0.05|0.4"),
        ("cacheable", "|false"),
    ]);
    Scenario::parse("shop", &text).unwrap()
}

/// Of today's strategy and of the advice.
fn in_fault(brief: &Brief, advice: &Advice, strike: &Strike, fault: Fault, workers: &Workers) -> [Contender; 2] {
    let wanted = [Candidate::default(), advice.winner.clone()].map(|candidate| Wanted::new(&candidate, fault, 50..53));
    Runs::new(&brief.today, strike, workers).get(wanted).unwrap().into_iter().flatten().collect_array().unwrap()
}

fn describe(harms: &[Harm]) -> String {
    harms.iter().map(|harm| format!("{}: {} from {}", harm.group, harm.after, harm.before)).join(", ")
}

#[test]
fn no_key_group_is_harmed_in_a_longer_run_nor_unsaid_in_a_fault_that_is_moved() {
    let (workers, mut steps) = (Workers::new(None, true).unwrap(), 0);
    let bounds = || Bounds { max_stale: None, without: Vec::new(), checks: Vec::new() };
    for seed in seeds(12) {
        let scenario = shop(seed);
        let brief = Brief::new(Today::new(&scenario, scenario.setups[0].clone()), bounds(), &|_| ()).unwrap();
        let advice = brief.advise(&workers, |_| None, &|_| ()).unwrap();
        let context = format!("scenario {seed}, {:?}", brief.today.variant(&advice.winner));
        steps += advice.steps.len();

        let longer = scenario.with(&format!("duration={}", scenario.fields.duration.times(10.0))).unwrap();
        let long = Brief::new(Today::new(&longer, longer.setups[0].clone()), bounds(), &|_| ()).unwrap();
        let long_calm = Strike { duration: longer.fields.duration, ..Strike::on(&long.today.setup) };
        for fault in Fault::EVERYDAY {
            let [today, advised] = in_fault(&long, &advice, &long_calm, fault, &workers);
            assert_eq!(describe(&harms(&today, &advised)), "", "{context}, {}", fault.name());
        }

        let moved = Strike { at: brief.strike.at + Time::millis(2_700), ..Strike::on(&brief.today.setup) };
        for &fault in brief.faults.iter().filter(|fault| !fault.is_whole() && **fault != Fault::Calm) {
            let [today, advised] = in_fault(&brief, &advice, &moved, fault, &workers);
            let said = harms(advice.today.runs[fault].as_ref().unwrap(), advice.advised.runs[fault].as_ref().unwrap());
            // Three runs of a fault are few, so a handful of requests may differ by chance.
            let is_unsaid = |harm: &Harm| {
                harm.suffering != Suffering::FailedQueries
                    && harm.after > 1.25 * harm.before + 10.0
                    && said.iter().all(|other| other.group != harm.group)
            };
            let unsaid = harms(&today, &advised).into_iter().filter(is_unsaid).collect_vec();
            assert_eq!(describe(&unsaid), "", "{context}, {}", fault.name());
        }
    }
    assert!(steps >= 12, "there was too little advice to test");
}
