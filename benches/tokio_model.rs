//! Races herdsim against the usual way to write such a simulation: a task for each request, on tokio's paused clock.
//!
//! That model has no timeouts, faults or timeline, so it does less. `cargo bench --bench tokio_model` prints the
//! table of `docs/performance.md`.

use herdsim::{Metric, Scenario, simulate};
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, weighted::WeightedAliasIndex};
use rand_xoshiro::Xoshiro256PlusPlus;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep, sleep_until};

const ROUNDS: usize = 3;
const SERVERS: u32 = 20;
/// These are herdsim's defaults.
const CACHE_LATENCY: Duration = Duration::from_millis(1);
const POLL: Duration = Duration::from_millis(50);

struct Workload {
    name: &'static str,
    seconds: u64,
    rate: f64,
    /// If there are any, each waits for its answer and then thinks, so that together they have about that rate.
    clients: u32,
    keys: usize,
    ttl_ms: u64,
    query_ms: u64,
    strategy: &'static str,
}

const WORKLOADS: [Workload; 3] = [
    Workload {
        name: "20 million requests, nearly all hits, over 10,000 keys",
        seconds: 200,
        rate: 1e5,
        clients: 0,
        keys: 10_000,
        ttl_ms: 30_000,
        query_ms: 5,
        strategy: "coalescing",
    },
    Workload {
        name: "A million closed-loop clients on one key",
        seconds: 100,
        rate: 1e5,
        clients: 1_000_000,
        keys: 1,
        ttl_ms: 30_000,
        query_ms: 200,
        strategy: "coalescing",
    },
    Workload {
        name: "3 million requests, most of which miss and poll a lock",
        seconds: 60,
        rate: 5e4,
        clients: 0,
        keys: 1,
        ttl_ms: 100,
        query_ms: 500,
        strategy: "distributed-lock",
    },
];

impl Workload {
    fn scenario(&self) -> Scenario {
        let Self { seconds, rate, clients, keys, ttl_ms, query_ms, .. } = self;
        let traffic = match clients {
            0 => format!("rate = {rate}"),
            _ => format!("count = {clients}, think.mean = '{}s'", f64::from(*clients) / rate),
        };
        let text = format!(
            "duration = '{seconds}s'\nclients = {{ {traffic} }}\nservers.count = {SERVERS}
             database = {{ connections = 10_000, cores = 'unlimited' }}
             keys = [{{ name = 'k', count = {keys}, ttl = '{ttl_ms}ms', query = '{query_ms}ms', start = 'cold' }}]"
        );
        Scenario::parse("s", &text).unwrap()
    }
}

/// Those who wait for one load.
type Flight = Vec<oneshot::Sender<()>>;

struct Model {
    workload: &'static Workload,
    began: Instant,
    random: RefCell<Xoshiro256PlusPlus>,
    popularity: WeightedAliasIndex<f64>,
    fresh_until: Vec<Cell<Instant>>,
    is_locked: Vec<Cell<bool>>,
    /// Under each server and key.
    flights: RefCell<FxHashMap<(u32, usize), Flight>>,
    /// Requests by the milliseconds that they took.
    latencies: Vec<Cell<u64>>,
    queries: Cell<u64>,
}

impl Model {
    fn new(workload: &'static Workload) -> Self {
        Self {
            workload,
            began: Instant::now(),
            random: Xoshiro256PlusPlus::seed_from_u64(1).into(),
            popularity: WeightedAliasIndex::new((1..=workload.keys).map(|rank| 1.0 / rank as f64).collect()).unwrap(),
            fresh_until: vec![Instant::now().into(); workload.keys],
            is_locked: vec![false.into(); workload.keys],
            flights: RefCell::default(),
            latencies: vec![0.into(); 10_000],
            queries: 0.into(),
        }
    }

    /// A random time after `from`, unless that is past the end.
    fn next_time(&self, from: Instant, mean_seconds: f64) -> Option<Instant> {
        let at = from + Duration::from_secs_f64(mean_seconds * self.random.borrow_mut().sample::<f64, _>(Exp1));
        (at < self.began + Duration::from_secs(self.workload.seconds)).then_some(at)
    }

    async fn send_traffic(&'static self) {
        let Workload { rate, clients, .. } = *self.workload;
        for _ in 0..clients {
            spawn_local(async move {
                while let Some(at) = self.next_time(Instant::now(), f64::from(clients) / rate) {
                    sleep_until(at).await;
                    self.request().await;
                }
            });
        }
        let mut last = self.began;
        while let Some(at) = self.next_time(last, 1.0 / rate).filter(|_| clients == 0) {
            if at > Instant::now() {
                sleep_until(at).await;
            }
            spawn_local(self.request());
            last = at;
        }
    }

    async fn request(&self) {
        let (began, key) = (Instant::now(), self.random.borrow_mut().sample(&self.popularity));
        if !self.read(key).await {
            if self.workload.strategy == "coalescing" { self.coalesce(key).await } else { self.lock(key).await }
        }
        self.latencies[began.elapsed().as_millis() as usize].update(|count| count + 1);
    }

    async fn read(&self, key: usize) -> bool {
        let is_fresh = Instant::now() < self.fresh_until[key].get();
        sleep(CACHE_LATENCY).await;
        is_fresh
    }

    async fn load(&self, key: usize) {
        self.queries.update(|count| count + 1);
        sleep(Duration::from_millis(self.workload.query_ms)).await;
        self.fresh_until[key].set(Instant::now() + Duration::from_millis(self.workload.ttl_ms));
        sleep(CACHE_LATENCY).await;
    }

    async fn coalesce(&self, key: usize) {
        let (flight, (wake, woken)) = ((self.random.borrow_mut().random_range(0..SERVERS), key), oneshot::channel());
        let place = {
            let mut flights = self.flights.borrow_mut();
            let members = flights.entry(flight).or_default();
            members.push(wake);
            members.len()
        };
        if place == 1 {
            self.load(key).await;
            // Dropping the senders wakes them all.
            self.flights.borrow_mut().remove(&flight);
        }
        let _ = woken.await;
    }

    async fn lock(&self, key: usize) {
        while self.is_locked[key].replace(true) {
            sleep(CACHE_LATENCY + POLL).await;
            if self.read(key).await {
                return;
            }
        }
        sleep(CACHE_LATENCY).await;
        if !self.read(key).await {
            self.load(key).await;
        }
        self.is_locked[key].set(false);
        sleep(CACHE_LATENCY).await;
    }
}

/// Its requests and its queries.
fn on_tokio(workload: &'static Workload) -> [f64; 2] {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        // Leaking it spares every task a reference count.
        let (model, tasks): (&Model, _) = (Box::leak(Model::new(workload).into()), LocalSet::new());
        tasks.spawn_local(model.send_traffic());
        tasks.await;
        [model.latencies.iter().map(Cell::get).sum(), model.queries.get()].map(|count| count as f64)
    })
}

fn on_herdsim(workload: &'static Workload) -> [f64; 2] {
    let outcome = simulate(&workload.scenario(), workload.strategy, 1).unwrap();
    [Metric::Requests, Metric::DbQueries].map(|metric| outcome.get(metric).unwrap())
}

fn main() {
    println!("| Workload | herdsim, million requests a second | Times the tokio model |\n|---|--:|--:|");
    for workload in &WORKLOADS {
        let round = |_| {
            let [(ours, our_time), (theirs, their_time)] = [on_herdsim, on_tokio].map(|run| {
                let began = std::time::Instant::now();
                (run(workload), began.elapsed().as_secs_f64())
            });
            assert!((0..2).all(|figure| (ours[figure] / theirs[figure] - 1.0).abs() < 0.05), "{ours:?} {theirs:?}");
            (their_time / our_time, ours[0] / our_time / 1e6)
        };
        let mut rounds: [(f64, f64); ROUNDS] = std::array::from_fn(round);
        rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (ratio, speed) = rounds[ROUNDS / 2];
        println!("| {} | {speed:.1} | {ratio:.0} |", workload.name);
    }
}
