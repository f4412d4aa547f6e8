//! Strategies with a name and settings of their own, in every command.

use crate::support::{Folder, HOT_KEY};

const VARIANTS: &str = "
[strategy.distributed-lock]
ttl = '5s'
poll = { min = '10ms', max = '20ms' }

[variants.'lock-0.1s']
use = 'distributed-lock'
strategy.distributed-lock = { ttl = '100ms', poll = { mean = '15ms' } }

[variants.Careful]
use = 'coalescing'
servers.count = 2
keys.home.query = '100ms'
";

fn folder() -> Folder {
    Folder::holding(&format!("{HOT_KEY}{VARIANTS}"))
}

#[test]
fn a_variant_is_the_scenario_with_its_own_lines_applied_last() {
    let folder = folder();
    let rows = |options: &str| folder.run(&format!("run s.toml --format csv {options}")).exits(0).rows();
    let all = rows("--set keys.home.query=400ms");
    assert_eq!(
        all[8..].iter().map(|row| &row["strategy"]).collect::<Vec<_>>(),
        ["swr+distributed-lock", "lock-0.1s", "Careful"]
    );
    for (place, same) in [
        (
            9,
            "distributed-lock --set keys.home.query=400ms --set \"strategy.distributed-lock={ttl='100ms', poll={mean='15ms'}}\"",
        ),
        (10, "coalescing --set servers.count=2 --set keys.home.query=100ms"),
    ] {
        let mut plain = rows(&format!("--strategy {same}")).remove(0);
        plain.insert("strategy".into(), all[place]["strategy"].clone());
        assert_eq!(plain, all[place]);
    }
    assert_eq!(
        rows("--strategy lock-0.1s --set variants.lock-0.1s.strategy.distributed-lock.ttl=1s")[0]["db_queries"],
        "1"
    );
    assert_eq!(
        rows("--strategy new --set variants.new.use=mutex --set variants.new.servers.count=3")[0]["db_queries"],
        "3"
    );
}

#[test]
fn reports_say_what_each_variant_changes() {
    let folder = folder();
    let careful = "Careful: coalescing, with `servers.count = 2` and `keys.home.query = \"100ms\"`";
    folder.run("run s.toml --strategy none,careful").exits(0).says(careful).says("Pick Careful").omits("lock-0.1s");
    assert!(folder.read("results/s/report.html").contains("<code>servers.count = 2</code>"));
    folder.run("capacity s.toml --strategy careful --vary clients.rate=10..100").exits(0).says(careful);
    let sweep = "sweep s.toml --strategy careful --vary variants.Careful.servers.count=1,4";
    folder.run(sweep).exits(0).says("`servers.count` varied").says("1 Careful 1 1").says("4 Careful 4 4");
}

#[test]
fn a_variant_stands_wherever_a_strategy_can_in_a_gate() {
    let folder = folder();
    let run = |options: &str| folder.run(&format!("run s.toml {options}"));
    run("--set strategies=Careful --set \"gate.Careful=db_queries == 2\"").exits(0).says("pass Careful");
    run("--strategy coalescing --check 'db_queries == 500% of careful'").exits(0).says("Careful * 2");
    run("--strategy lock-0.1s --check 'lock-0.1s: home.db_queries == 1'").exits(1);
    run("--strategy careful,coalescing --out base").exits(0);
    run("--strategy careful --baseline base/s/summary.csv").exits(0).says("same Careful");
    run("--strategy coalescing --baseline base/s/summary.csv --pair careful=coalescing").exits(1);
    let compare = "compare base/s/summary.csv base/s/summary.csv --strategy";
    folder.run(&format!("{compare} careful")).exits(0);
    folder.run(&format!("{compare} carefull")).exits(2).says("did you mean `Careful`?");
}

#[test]
fn a_mistake_in_a_variant_names_the_variant_and_the_line() {
    for (lines, message) in [
        ("[variants.a]\nuse = 'swr'\nduration = '1s'", "s.toml:6: variants.a.duration: a variant cannot change this"),
        ("[variants.a]\nuse = 'swr'\nkeys.home.ttl = 5", "s.toml:6: variants.a.keys.home.ttl: a duration needs a unit"),
        ("[variants.a]\nuse = 'swr'\nkeys.hom.ttl = '5s'", "did you mean `home`?"),
        ("[variants.a]\nuse = 'swr'\nclients.retrys = 1", "s.toml:6: variants.a.clients.retrys: unknown field"),
        (
            "[variants.a]\nuse = 'jitter'\nstrategy.jitter.spread = '1m'",
            "s.toml:6: variants.a.strategy.jitter.spread: could leave",
        ),
        ("[variants.a]\nuse = 'sw'", "s.toml:5: variants.a.use: unknown strategy"),
        ("[variants.a]\nservers.count = 1", "variants.a.use: name its techniques"),
        ("[variants.a]\nuse = 'swr'\n[variants.b]\nuse = 'a'", "cannot start from another"),
        ("[variants.a]\nuse = 'swr'\n[variants.A]\nuse = 'swr'", "another variant has this name"),
        ("[variants.swr]\nuse = 'mutex'", "a strategy already"),
        ("[variants.'a+b']\nuse = 'mutex'", "cannot be empty, start or end with a space, or hold"),
        ("[[variants]]\nuse = 'mutex'", "write [variants.NAME]"),
        ("strategies = ['a+jitter']\n[variants.a]\nuse = 'swr'", "`a` stands alone"),
    ] {
        Folder::holding(&format!("{HOT_KEY}\n{lines}")).run("validate s.toml").exits(2).says(message);
    }
}

#[test]
fn the_library_runs_a_variant_by_its_name() {
    let scenario = herdsim::Scenario::parse("s", &format!("strategies = ['none']\n{HOT_KEY}{VARIANTS}")).unwrap();
    assert_eq!(herdsim::simulate(&scenario, "careful", 1).unwrap().get(herdsim::Metric::DbQueries), Some(2.0));
}
