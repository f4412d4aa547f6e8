//! Whatever is written in a log comes back, and no bytes make a parser panic. The cases are seeded.

use super::format::{Format, Names};
use super::parser::Parser;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// A file's lines for one request.
fn write(format: Format, second: i64, key: &str, method: &str) -> String {
    let instant = jiff::Timestamp::from_second(second).unwrap();
    let escaped = key.replace('\\', "\\\\").replace('"', "\\\"");
    let local = jiff::tz::offset(-7).to_datetime(instant);
    match format {
        Format::Combined => {
            format!("::1 - al [{}] \"{method} {escaped} HTTP/1.1\" 200 1", local.strftime("%d/%b/%Y:%H:%M:%S -0700"))
        }
        Format::Envoy => {
            format!("[{instant}] \"{method} {escaped} HTTP/2\" 200 - 0 1 2 3 \"-\" \"a\" \"b\" \"c\" \"d\"")
        }
        Format::Haproxy => {
            let time = instant.strftime("%d/%b/%Y:%H:%M:%S.000");
            format!(
                "lb haproxy[9]: ::1:5 [{time}] a b/c 0/0/0/1/1 200 5 - - ---- 1/1/1/1/0 0/0 \"{method} {escaped} HTTP/1.1\""
            )
        }
        Format::W3c => {
            format!("#Fields: date time cs-method cs-uri-stem\n{}\t{method}\t{key}", instant.strftime("%F\t%T"))
        }
        Format::Alb => format!(
            "h2 {}\"{method} https://a:443{escaped} HTTP/2.0\" \"a b\" {}{instant} \"x\"",
            "- ".repeat(11),
            "- ".repeat(7)
        ),
        Format::Json => serde_json::json!({ "time": second * 1_000, "key": key, "op": method }).to_string(),
        Format::RedisMonitor => {
            format!("OK\n{second}.000000 [0 [::1]:5] \"{}\" \"{escaped}\"", method.replace("DELETE", "del"))
        }
        Format::Twitter => format!("{second},{key},1,1,1,{},0", method.to_lowercase()),
        Format::Csv => format!("Op;Time;Key\n{method};{second},0;\"{}\"", key.replace('"', "\"\"")),
        Format::Tsv => format!("key\ttime\top\n{key}\t{instant}\t{method}"),
    }
}

fn read(format: Format, text: &[u8]) -> Vec<(i64, Vec<u8>, bool)> {
    let (file, mut found) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
    std::fs::write(&file, text).unwrap();
    let Ok(mut parser) = Parser::for_file(file.path(), format, &Names::default(), false) else { return found };
    for line in text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
        _ = parser.parse(line, &mut |access| found.push((access.at.nanos, access.key.to_vec(), access.is_change)));
    }
    found
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_request_reads_back(
        format in select(&Format::ALL[..]),
        second in 1_000_000_000..4_000_000_000i64,
        key in r#"/[a-c é,;?=&"\\\[\]]{0,12}a"#,
        is_change: bool,
    ) {
        let text = write(format, second, &key, if is_change { "DELETE" } else { "GET" });
        let has_escapes = matches!(format, Format::Combined | Format::Envoy | Format::Haproxy | Format::Alb | Format::RedisMonitor);
        let key = if has_escapes { key.replace('\\', "\\\\").replace('"', "\\\"") } else { key };
        prop_assert_eq!(read(format, text.as_bytes()), [(second * 1_000_000_000, key.into_bytes(), is_change)]);
    }

    #[test]
    fn a_damaged_line_gives_at_most_its_one_request(
        [format, read_as] in [select(&Format::ALL[..]), select(&Format::ALL[..])],
        damage in prop::collection::vec((any::<Index>(), prop_oneof![select(&b"\"\\,;[] \t9\r"[..]), 11..=255u8]), 0..4),
        end: Index,
    ) {
        let mut text = write(format, 1_800_000_000, "/a", "GET").into_bytes();
        for (at, byte) in damage {
            *at.get_mut(&mut text) = byte;
        }
        for text in [&text[..], &text[..end.index(text.len())]] {
            prop_assert!(read(format, text).len().max(read(read_as, text).len()) <= 1);
        }
    }
}
