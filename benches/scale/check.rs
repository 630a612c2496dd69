//! How the time of `fleetgate check` grows with the number of documents.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::measure::percentile;
use crate::support::FLEETGATE;

const RELEASE: [&str; 3] = [
    include_str!("../../examples/placement.yaml"),
    include_str!("../../examples/strategy.yaml"),
    include_str!("../../examples/run-v1.yaml"),
];

fn separate_releases(at: usize) -> String {
    RELEASE[at % 3]
        .replace("web", &format!("web{}", at / 3))
        .replace("three-stages", &format!("stages{}", at / 3))
}

fn rival_runs(at: usize) -> String {
    RELEASE[2].replace("web-v1", &format!("web-v{at}"))
}

fn cluster(at: usize) -> String {
    let env = ["staging", "canary", "prod"][(at % 10).min(2)];
    format!(
        "apiVersion: cluster.kubernetes-fleet.io/v1\nkind: MemberCluster\n\
metadata: {{name: member-{at}, labels: {{env: {env}, order: '{at}'}}}}\n"
    )
}

fn time(input: &str, expected_code: i32) -> Duration {
    let began = Instant::now();
    let mut check = Command::new(FLEETGATE);
    let mut check = check.args(["check", "-"]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    check.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    assert_eq!(check.wait().unwrap().code(), Some(expected_code));
    began.elapsed()
}

fn measure(name: &str, document: fn(usize) -> String, expected_code: i32) {
    for count in [2_500, 5_000, 10_000, 20_000] {
        let input = (0..count).map(document).collect::<Vec<_>>().join("---\n");
        let took = percentile(&[(); 3].map(|()| time(&input, expected_code)), 50);
        println!("{name}: {count} documents in {took:.2?} (median of 3)");
    }
}

pub fn growth() {
    measure("placements, strategies and runs", separate_releases, 0);
    measure("active runs of one placement", rival_runs, 1);
    let releases = (0..3000).map(separate_releases);
    let input = (0..1000).map(cluster).chain(releases).collect::<Vec<_>>().join("---\n");
    let took = percentile(&[(); 3].map(|()| time(&input, 0)), 50);
    println!(
        "1,000 placements, strategies and runs, each over all of 1,000 clusters: {took:.2?} (median of 3)"
    );
}
