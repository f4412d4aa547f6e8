//! What reports say of hit ratios, eviction, the local tier and deploys, and where those are refused.

use crate::support::Folder;

const TAIL: &str = "duration = '30s'\nstrategies = ['none']\nclients = { rate = 2_000, timeout = '2s' }
    keys = [{ name = 'tail', count = 20_000, ttl = '10m', query = '20ms', start = 'staggered' }]";

#[test]
fn the_header_gives_the_steady_state_that_the_run_then_shows() {
    let (folder, changes) = (Folder::holding(TAIL), "--set keys.tail.hit_ratio=90% --set cache.capacity=2000");
    let ran = folder.run(&format!("run s.toml {changes}")).exits(0);
    ran.says("90% hits, 200 queries a second, 25% of 16 cores").says("implies zipf = 1.");
    let queries = folder.run(&format!("run s.toml {changes} --format csv")).get("none", "db_queries");
    assert!((queries / 6_000.0 - 1.0).abs() < 0.05, "{queries}");
}

#[test]
fn the_headers_hit_ratio_holds_whatever_the_query_is_beside_the_ttl() {
    for (rate, ttl, query) in [
        (0.2, "1s", "'30s'"),
        (1.0, "1s", "'10s'"),
        (10.0, "1s", "'3s'"),
        (0.2, "1s", "{ mean = '30s' }"),
        (100.0, "2s", "{ mean = '200ms' }"),
        (100.0, "2s", "{ p50 = '100ms', p99 = '800ms' }"),
        (50.0, "3s", "{ min = '100ms', max = '1s' }"),
    ] {
        let folder = Folder::holding(&format!(
            "duration = '{}s'\nstrategies = ['none']\nclients = {{ rate = {rate}, timeout = '1h' }}
             database = {{ connections = 10_000, cores = 'unlimited' }}\nkeys = [{{ name = 'k', ttl = '{ttl}', query = {query} }}]",
            20_000.0 / rate
        ));
        let header = folder.run("run s.toml").exits(0).out;
        let said: f64 = header.split("% hits").next().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
        let run = &crate::support::rows(&folder.read("results/s/summary.csv"))[0];
        let measured = 100.0 * crate::support::number(run, "hits") / crate::support::number(run, "requests");
        assert!((said - measured).abs() < 2.0, "{rate}, {ttl}, {query}: {said} and {measured}");
    }
}

#[test]
fn a_hit_ratio_out_of_reach_is_refused_with_the_range() {
    let ran = Folder::holding(TAIL).run("run s.toml --set keys.tail.hit_ratio=5% --set cache.capacity=2000");
    ran.exits(2).says("keys.tail.hit_ratio").says("can be from 9.98% to 99.");
}

#[test]
fn eviction_is_named_only_when_it_causes_the_misses() {
    let run = |capacity| Folder::holding(TAIL).run(&format!("run s.toml --set cache.capacity={capacity}")).exits(0);
    run(2_000).says("the cache evicted entries that were still wanted").omits("overloaded");
    run(19_990).omits("evicted");
    let small = "run s.toml --set cache.capacity=2000 --set keys.tail.zipf=0.5 --set database.queue=100";
    Folder::holding(TAIL).run(small).says("Evicted keys of \"tail\" were");
}

#[test]
fn the_local_tier_is_blamed_for_the_invalidations_that_it_hides() {
    let run = |more| Folder::holding(TAIL).run(&format!("run s.toml --set keys.tail.invalidations=5 {more}")).exits(0);
    run("--set cache.local.ttl=5s").says("the local tier hid invalidations").says("for up to 5s");
    run("").omits("local tier");
}

#[test]
fn a_deploy_is_blamed_for_the_caches_that_it_empties() {
    let deploy = "\nevents = [{ at = '1s', kind = 'deploy', batch = 10, every = '1s', down = '1s' }]";
    let folder = Folder::holding(&format!("{TAIL}{deploy}"));
    let own = "run s.toml --set cache.scope=per-server --set keys.tail.start=warm --set events.0.batch=2";
    folder.run(own).exits(0).says("a deploy emptied the servers'");
    folder.run("run s.toml").exits(0).says("a deploy had them all down at once").omits("emptied");
}

#[test]
fn a_local_tier_needs_a_shared_cache_behind_it() {
    let ran = Folder::holding(TAIL).run("run s.toml --set cache.scope=per-server --set cache.local.ttl=1s");
    ran.exits(2).says("cache.local: a local tier stands in front of a shared cache");
}

#[test]
fn a_harmless_rush_at_one_time_is_not_blamed_for_the_failures_at_another() {
    let scenario = "duration = '60s'\nstrategies = ['none']\nclients.rate = 0\ncache.scope = 'per-server'
        keys = [{ name = 'tail', count = 20_000, zipf = 0, ttl = '1h', query = '20ms' },
                { name = 'sale', ttl = '1h', query = '200ms', start = 'cold', weight = 0 }]
        events = [{ at = '0s', kind = 'deploy', batch = 10, every = '1s' },
                  { at = '1s', kind = 'surge', keys = 'tail', rate = 820, for = '10s' },
                  { at = '50s', kind = 'burst', keys = 'sale', requests = 300 }]";
    Folder::holding(scenario).run("run s.toml").exits(0).says("A herd on \"sale\" was 99").omits("the deploy at");
}

#[test]
fn the_figures_of_an_ordinary_shop_can_all_be_said() {
    let folder = Folder::holding(
        "duration = '1m'\nstrategies = ['none']\nclients.rate = 3_000\nservers = { count = 30, pool = 10 }\ncache.throughput = 80_000
         keys = [{ name = 'p', count = 200_000, hit_ratio = '96%', ttl = '5m', query = '15ms', start = 'staggered', invalidations = 40 }]",
    );
    folder.run("validate s.toml").exits(2).says("`invalidations`").says("changed_rows = \"any\"");
    let any = "s.toml --set keys.p.changed_rows=any";
    folder.run(&format!("validate {any}")).exits(0);
    folder.run(&format!("run {any}")).exits(0).says("96% hits").says("3.9% of the cache's 80,000 operations a second");
    let ran = folder.run(&format!("run {any} --format csv"));
    assert!((ran.get("none", "hits") / ran.get("none", "requests") - 0.96).abs() < 0.005);
    folder.run(&format!("run {any} --set servers={{count=2}} --set servers.pool=1")).says("of 2 pooled connections");
    folder.run(&format!("sweep {any} --vary cache.throughput=2000,unlimited --vary servers.pool=1,10")).exits(0);
}

#[test]
fn the_findings_name_the_limit_that_was_met() {
    let cold = "--set keys.tail.start=cold --set keys.tail.zipf=0 --set clients.rate=500";
    for (options, finding) in [
        (
            format!("{cold} --set servers={{count=2}} --set servers.pool=2"),
            "a connection of their server's pool, with room on the database",
        ),
        (format!("{cold} --set servers.pool=5 --set database.cores=2"), "They waited for an overloaded database"),
        (
            format!("{cold} --strategy mutex --set strategy.mutex.slots=1 --set servers.count=2"),
            "a mutex that keys share",
        ),
        ("--set cache.throughput=1500".into(), "too much from the start. They waited for a saturated cache"),
        ("--set cache.throughput=1500 --set cache.timeout=20ms".into(), "The cache was saturated: it does 1,500"),
        (
            "--set \"events=[{at='5s', kind='cache-outage', for='5s', latency='unlimited'}]\"".into(),
            "it hung, and no `cache.timeout` ended that",
        ),
        ("--set keys.tail.zipf=0 --set \"events=[{at='5s', kind='flush', soft=true}]\"".into(), "with the flush at 5s"),
    ] {
        let options: String = options;
        Folder::holding(TAIL).run(&format!("run s.toml {options}")).exits(0).says(finding);
    }
}

#[test]
fn what_a_real_redis_cannot_follow_is_refused_by_name() {
    for setting in ["cache.throughput=1000", "cache.timeout=1s"] {
        let ran = Folder::holding(TAIL).run(&format!("live s.toml --redis redis://127.0.0.1:1 --set {setting}"));
        ran.exits(2).says(setting.split('=').next().unwrap()).says("leave out --redis");
    }
}
