//! The trials of `presets/trials/`, and when a prediction agrees with a measurement.

use crate::support::{Folder, number};

pub const METRICS: [&str; 3] = ["db_queries", "failed", "p99_ms"];

/// With the trial in it, as `s.toml`.
pub fn folder(trial: &str) -> Folder {
    Folder::holding(&std::fs::read_to_string(format!("presets/trials/{trial}.toml")).unwrap())
}

/// The median of five runs for each of [`METRICS`], with a cache as near as one on loopback.
pub fn predict(preset: &str, servers: &str, trial: &str) -> [f64; 3] {
    let options = format!("--strategy {preset} --set servers.count={servers} --set cache.latency=200us --runs 5");
    let rows = folder(trial).run(&format!("run s.toml {options} --format csv")).exits(0).rows();
    METRICS.map(|metric| {
        let mut values: Vec<f64> = rows.iter().map(|row| number(row, metric)).collect();
        values.sort_by(f64::total_cmp);
        values[2]
    })
}

pub fn agrees(metric: &str, predicted: f64, measured: f64) -> bool {
    let allowed = match metric {
        "p99_ms" => (0.3 * measured).max(200.0),
        _ if measured > 2.0 => (0.15 * measured).max(2.0),
        _ => 0.0,
    };
    (predicted - measured).abs() <= allowed
}
