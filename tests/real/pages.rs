//! The HTML reports in headless Chromium, wide and narrow, and printed.

use crate::servers::free_ports;
use crate::service;
use crate::support::{Folder, HOT_KEY};
use itertools::Itertools;
use serde::Deserialize;
use std::os::unix::fs::MetadataExt;

const PHONE: (f64, f64) = (360.0, 640.0);
const TABLET: (f64, f64) = (820.0, 1100.0);
const DESKTOP: (f64, f64) = (1280.0, 720.0);

/// Lays a page out in a frame of any size, and writes down the boxes of the elements that each selector finds.
const MEASURING: &str = r#"<body><iframe src="PAGE" style="border:0;width:WIDTHpx;height:HEIGHTpx" onload="
    const find = selector => [...this.contentDocument.querySelectorAll(selector)].filter(each => each.checkVisibility());
    const describe = each => ({ ...each.getBoundingClientRect().toJSON(), text: each.innerText ?? '' });
    document.body.textContent = JSON.stringify(SELECTORS.map(selector => find(selector).map(describe)))"></iframe>"#;

#[derive(Debug, Deserialize)]
struct Element {
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
    text: String,
}

impl Element {
    fn overlaps(&self, other: &Self) -> bool {
        self.left < other.right
            && other.left < self.right
            && self.top + 1.0 < other.bottom
            && other.top + 1.0 < self.bottom
    }
}

fn chromium(folder: &Folder, action: &str) -> String {
    // Chromium does not start as root with its sandbox on.
    let sandbox = if folder.path("").metadata().unwrap().uid() == 0 { "--no-sandbox" } else { "" };
    let offline =
        "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run";
    let options = "--headless --disable-gpu --hide-scrollbars --allow-file-access-from-files --user-data-dir=profile";
    folder.program("chromium", &format!("{options} {offline} {sandbox} {action}")).exits(0).out
}

fn lay_out<const N: usize>(
    folder: &Folder,
    page: &str,
    (width, height): (f64, f64),
    selectors: [&str; N],
) -> [Vec<Element>; N] {
    let selectors = format!("['{}']", selectors.join("', '"));
    let sized = MEASURING.replace("WIDTH", &width.to_string()).replace("HEIGHT", &height.to_string());
    folder.write("frame.html", sized.replace("SELECTORS", &selectors).replace("PAGE", page));
    let dom = chromium(folder, &format!("--dump-dom file://{}", folder.path("frame.html").display()));
    let boxes = dom.split_once("<body>").unwrap().1.split("</body>").next().unwrap();
    serde_json::from_str::<Vec<_>>(boxes).unwrap().try_into().unwrap()
}

/// A failed gate, with events close together, a long name, and strategies that give the very same figures.
fn with_pages() -> Folder {
    let events = "[{at='1s', kind='flush'}, {at='1.1s', kind='burst', requests=9}, {at='2s', kind='db-slowdown', factor=2, for='1s'}]";
    let strategies = "['none', 'mutex', 'coalescing', 'swr', 'stale-if-error+distributed-lock+negative-cache+jitter']";
    let folder = Folder::holding(&format!("{HOT_KEY}\nevents = {events}\nstrategies = {strategies}"));
    folder.run("run s.toml --out before").exits(0);
    folder
        .run("run s.toml --set keys.home.ttl=3s --baseline before/s/summary.csv --strategy coalescing --out failed")
        .exits(1);
    folder.run("run s.toml --runs 2").exits(0);
    let queries = (1..=20).rev().map(|step| format!("{}ms", 70 * step)).join(",");
    folder.run(&format!("sweep s.toml --strategy coalescing --vary keys.home.query={queries}")).exits(0);
    folder.run("sweep s.toml --vary servers.count=1,2,4,8 --vary database.cores=1,16 --out grid").exits(0);
    folder
}

#[test]
#[ignore = "needs Chromium"]
fn every_page_fits_its_screen_and_no_label_hides_another() {
    let folder = with_pages();
    folder.run("advise s.toml --set clients.rate=50 --set events=[]").exits(0);
    let [origin] = free_ports();
    let port = service::serve(move |path| service::load(origin, path).map(|answer| (200, answer)));
    let target = format!("--url 'http://127.0.0.1:{port}/{{key}}' --origin 127.0.0.1:{origin}");
    folder.run(&format!("drill {target} --query 200ms --expect coalescing")).exits(1);
    let pages = ["s/report.html", "s/sweep.html", "../grid/s/sweep.html", "s-advice/report.html", "drill/report.html"];
    for (page, screen) in pages.map(|page| format!("results/{page}")).iter().cartesian_product([PHONE, TABLET, DESKTOP])
    {
        let [labels, rest, terms] = lay_out(
            &folder,
            page,
            screen,
            ["figure span:not(.whole), figure b", "td, caption, li, p, pre, dl, svg", "dt"],
        );
        assert!(!rest.is_empty() && terms.iter().any(|term| term.text == "gate"), "{page}");
        for element in labels.iter().chain(&rest) {
            assert!(element.left >= 0.0 && element.right <= screen.0, "{page} at {screen:?}: {element:?}");
        }
        // A name and its remark wrap as one paragraph on a phone.
        let placed = labels.iter().filter(|label| label.bottom - label.top < 20.0);
        let clash = placed.tuple_combinations().find(|(a, b)| a.overlaps(b));
        assert!(clash.is_none(), "{page} at {screen:?}: {clash:?}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn what_matters_can_be_read_with_no_pointer() {
    let folder = with_pages();
    for screen in [PHONE, DESKTOP] {
        let [verdict] = lay_out(&folder, "failed/s/report.html", screen, [".verdict"]);
        assert!(verdict[0].top < 50.0 && verdict[0].bottom < screen.1, "{verdict:?}");
        for words in ["The gate failed", "db_queries from 20 to 50", "keys.home.ttl from 10s to 3s"] {
            assert!(verdict[0].text.contains(words), "{verdict:?}");
        }
    }

    let [page, picked, plots] = lay_out(&folder, "results/s/report.html", PHONE, ["main", ".picked", "svg"]);
    for words in
        ["flush at 1s", "burst at 1.1s", "1–2", "peak 10, first at 1s", "all 2 runs are counted together", "0% over 1s"]
    {
        assert!(page[0].text.contains(words), "{words} is not in {page:?}");
    }
    assert!(
        picked.iter().any(|row| row.text.contains(" *"))
            && plots.len() > 15
            && plots.iter().tuple_combinations().all(|(a, b)| !a.overlaps(b))
    );

    let [answer, ticks] = lay_out(&folder, "results/s/sweep.html", PHONE, ["li", "figure:first-of-type .axis span"]);
    let first_bad = answer[0].text.split("some at each value from ").nth(1).unwrap().split(' ').next().unwrap();
    let values = ticks.iter().map(|tick| tick.text.trim_end_matches("ms").parse::<u32>().unwrap()).collect_vec();
    assert!(values.is_sorted() && ticks.iter().any(|tick| tick.text == first_bad), "{answer:?} {ticks:?}");
}

#[test]
#[ignore = "needs Chromium"]
fn the_first_screen_has_the_answer_and_a_picture() {
    let folder = Folder::with(&["concert", "cache-restart"]);
    folder.run("run concert.toml cache-restart.toml").exits(0);
    folder.run("advise concert.toml --set clients.count=5000").exits(0);
    let is_in_sight = |element: &Element| element.bottom < DESKTOP.1;

    let [title, plots, links, meanings, commands] =
        lay_out(&folder, "results/concert/report.html", DESKTOP, ["h1", "svg", "a", "dt", "pre"]);
    assert!(title[0].text.starts_with("Best here: serve the old value while") && plots[..3].iter().all(is_in_sight));
    assert!(["swr", "seed", "gate"].iter().all(|term| links.iter().any(|link| link.text == *term)), "{links:?}");
    assert!(links.iter().all(|link| meanings.iter().any(|meaning| meaning.text == link.text)));
    assert_eq!(commands[0].text, "herdsim advise concert.toml");

    let [title, verdict] = lay_out(&folder, "results/cache-restart/report.html", DESKTOP, ["h1", ".verdict"]);
    assert!(
        title[0].text.starts_with("Nothing")
            && verdict[0].top > title[0].bottom
            && verdict[0].text.contains("It checked")
    );

    let [headings, stairs, plots] =
        lay_out(&folder, "results/concert-advice/report.html", DESKTOP, ["h2", ".stair", "svg"]);
    let seen = headings.iter().filter(|heading| is_in_sight(heading)).map(|heading| &heading.text).join(", ");
    assert!(
        ["What to deploy", "worst fault", "Its price", "What still breaks"].iter().all(|words| seen.contains(words)),
        "{seen}"
    );
    assert!(stairs.len() >= 3 && stairs.iter().all(is_in_sight) && is_in_sight(&plots[0]));
}

#[test]
#[ignore = "needs Chromium and Poppler"]
fn printing_keeps_the_table_and_the_histograms() {
    let folder = Folder::holding(HOT_KEY);
    folder.run("run s.toml --strategy none").exits(0);
    chromium(&folder, &format!("--print-to-pdf=a.pdf file://{}", folder.path("results/s/report.html").display()));
    let text = folder.program("pdftotext", "-layout a.pdf -").exits(0).says("errors").says("worst p99").out;
    let page = text.split('\x0c').position(|page| page.contains("Histograms")).unwrap() + 1;
    let words = folder.program("pdftotext", &format!("-bbox -f {page} -l {page} a.pdf -")).out;
    let caption = words.lines().find(|line| line.contains(">Histograms")).unwrap();
    let top = caption.split("yMax=\"").nth(1).unwrap().split('.').next().unwrap();
    // Under the caption, and to the right of the strategy's coloured dot.
    folder
        .program("pdftoppm", &format!("-r 72 -f {page} -singlefile -x 150 -y {top} -W 450 -H 60 a.pdf bars"))
        .exits(0);
    let pixels = std::fs::read(folder.path("bars.ppm")).unwrap();
    assert!(pixels.windows(3).filter(|pixel| *pixel == [0xd5, 0x5e, 0x00]).count() > 50);
}
