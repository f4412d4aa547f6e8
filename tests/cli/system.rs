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
