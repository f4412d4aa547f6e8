//! `latency.hlog` in HdrHistogram's own Java tool.

use crate::support::{Folder, number, rows};

#[test]
#[ignore = "needs Java and its HdrHistogram"]
fn the_java_log_processor_agrees_with_the_summary() {
    let folder = Folder::holding(
        "duration = '20s'\nruns = 2\nstrategies = ['swr+mutex', 'my row']\nclients.rate = 1_000\nvariants.'my row'.use = 'none'
         keys = [{ name = 'k', count = 5_000, ttl = '2s', query = { p50 = '10ms', p99 = '80ms' } }]\ncache.latency = { mean = '1ms' }",
    );
    let summary = rows(&folder.run("run s.toml --format csv").exits(0).out);
    for (row, (tag, start)) in
        summary.iter().zip([("swr+mutex", 0), ("swr+mutex", 20), ("my%20row", 40), ("my%20row", 60)])
    {
        let processor = "-cp /usr/share/java/hdrhistogram.jar org.HdrHistogram.HistogramLogProcessor";
        let run = format!("-tag {tag} -start {start} -end {}", start + 1);
        let table = folder.program("java", &format!("{processor} -i results/s/latency.hlog {run}")).exits(0).out;
        // Each line has a latency in milliseconds, a percentile, and how many requests were no slower.
        let lines = table.lines().filter_map(|line| {
            line.split_whitespace().take(3).map(|cell| cell.parse::<f64>().ok()).collect::<Option<Vec<_>>>()
        });
        let (lines, requests): (Vec<_>, _) =
            (lines.filter(|cells| cells.len() == 3).collect(), number(row, "requests"));
        assert_eq!(lines.last().unwrap()[2], requests, "{table}");
        for (column, share) in [("p50_ms", 0.5), ("p90_ms", 0.9), ("p99_ms", 0.99), ("p999_ms", 0.999), ("max_ms", 1.0)]
        {
            // Its table has some percentiles only, so ours must lie between the two nearest.
            let below = lines.iter().rfind(|cells| cells[1] <= share).unwrap()[0];
            let above = lines.iter().find(|cells| cells[1] >= share).unwrap()[0];
            let ours = number(row, column);
            assert!(0.999 * below - 0.000_5 <= ours && ours <= above + 0.000_5, "{tag}, {column}: {ours}\n{table}");
        }
    }
}
