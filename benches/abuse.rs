//! Peak resident memory of one replica under the hostile traffic of the test suite. Linux only.

#[path = "../tests/hub/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;

use support::{Gate, Hub, abuse};

fn main() {
    let hub = Hub::start();
    let gate = Gate::start(&hub, &[]);
    let peak = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", gate.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
    };
    let idle = peak();
    abuse::while_writing(&hub, || (0..5).for_each(|_| abuse::everything(&hub, &gate)));
    println!("peak resident memory: {idle} MiB at start, {} MiB after 5 rounds of abuse", peak());
}
