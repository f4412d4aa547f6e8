//! `probe -- COMMAND`.

use crate::servers::free_ports;
use crate::support::{Folder, signal, wait_until};

/// Has two children, one of them in a session of its own.
const FAMILY: &str = "sleep 600 & echo $! >> pids; setsid sleep 600 & echo $! >> pids; echo $$ >> pids";

/// The origin is its own target, so that the command need serve nothing.
fn probe(options: &str, script: &str) -> String {
    let [port] = free_ports();
    format!(
        "probe s.toml --url 'http://127.0.0.1:{port}/{{key}}' --origin 127.0.0.1:{port} {options} -- sh -c '{script}'"
    )
}

fn folder() -> Folder {
    Folder::holding(
        "duration = '1s'\nclients.rate = 20\nkeys = [{ name = 'k', ttl = '1s', query = '1ms', start = 'cold' }]",
    )
}

fn started(folder: &Folder) -> usize {
    std::fs::read_to_string(folder.path("pids")).map_or(0, |pids| pids.lines().count())
}

fn alive(folder: &Folder) -> usize {
    let states = folder.program("ps", &format!("-o stat= -p {}", folder.read("pids").trim().replace('\n', ",")));
    states.out.lines().filter(|state| !state.starts_with('Z')).count()
}

#[test]
fn the_service_and_its_children_are_stopped_however_the_run_ends() {
    let ended = folder();
    let stubborn = format!("trap \"\" TERM; {FAMILY}; wait # hunter2");
    ended.run(&probe("", &stubborn)).exits(0);
    assert_eq!((started(&ended), alive(&ended)), (3, 0));
    assert!(!ended.read("results/s-probe/report.html").contains("hunter2"));

    for (name, status) in [("INT", 130), ("TERM", 143), ("KILL", -1)] {
        let folder = folder();
        let long = folder.command(&probe("--set duration=1h", &format!("{FAMILY}; wait")));
        signal(long, name, || started(&folder) == 3).exits(status);
        wait_until(|| alive(&folder) == 0);
    }
}

#[test]
fn a_service_that_dies_shows_the_end_of_its_output_but_files_none_of_it() {
    let folder = folder();
    let dying = "sleep 600 & echo $! > pids; seq 1000 1100; echo hunter2 is wrong >&2; sleep 0.3; exit 7";
    folder.write("gate.xml", "");
    let ran = folder.run(&probe("--check 'failed == 0' --junit gate.xml", dying)).exits(3);
    ran.says("1100 hunter2 is wrong").says("exit status: 7").omits("1050");
    assert!(folder.read("gate.xml").contains("the service ended") && !folder.read("gate.xml").contains("hunter2"));
    assert_eq!(alive(&folder), 0);

    folder.run(&probe("", "true")).exits(3).says("stay in the foreground");
    folder.run(&probe("", "").replace("sh -c", "PASSWORD=hunter2")).exits(2).says("env NAME=VALUE").omits("hunter2");
}
