//! Clocks, process counters and load.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::process::Pid;
use serde_json::Value;

use crate::support::{Gate, Hub, descendants, ps};

pub fn timed(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

pub fn patiently(what: &str, is_done: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < Duration::from_secs(900), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

pub fn percentile(samples: &[Duration], percent: usize) -> Duration {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[(sorted.len() - 1) * percent / 100]
}

/// Calls `work` with each number below `count`.
pub fn in_parallel<T: Send>(count: usize, threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&number| number < count);
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads)
            .map(|_| scope.spawn(|| std::iter::from_fn(take).map(&work).collect::<Vec<_>>()))
            .collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    })
}

/// User and system time together, which Linux counts in hundredths of a second.
pub fn cpu_time(pid: Pid) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    Duration::from_millis(
        10 * fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>(),
    )
}

/// Waits until the API server has digested what it was given.
pub fn settle(hub: &Hub) {
    let server = process_with(hub, "--etcd-servers=").0;
    patiently("a quiet API server", || {
        let before = cpu_time(server);
        std::thread::sleep(Duration::from_secs(2));
        cpu_time(server) - before < Duration::from_millis(200)
    });
}

/// Also says how much CPU fleetgate and each busy process of the hub took meanwhile.
pub fn with_cpu_shares<T>(hub: &Hub, gate: &Gate, work: impl FnOnce() -> T) -> (T, String) {
    let sandbox = Pid::from_raw(hub.pid().try_into().unwrap()).unwrap();
    let mut processes = vec![("fleetgate".to_owned(), gate.pid()), ("simulation".to_owned(), sandbox)];
    processes.extend(descendants(hub.pid()).into_iter().map(|pid| (ps(pid, "comm").trim().to_owned(), pid)));
    let before: Vec<_> = processes.iter().map(|(_, pid)| cpu_time(*pid)).collect();
    let outcome = work();
    let spent = processes.iter().zip(before).map(|((name, pid), before)| (name, cpu_time(*pid) - before));
    let busy = spent.filter(|(_, spent)| *spent >= Duration::from_millis(50));
    (outcome, busy.map(|(name, spent)| format!("{name} {spent:.1?}")).collect::<Vec<_>>().join(", "))
}

/// `line` is `VmRSS` for now, or `VmHWM` for the peak.
pub fn resident_mib(pid: Pid, line: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let found = status.lines().find_map(|text| text.strip_prefix(line)).unwrap();
    found.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
}

/// The process of the hub that has this flag, and the flag's value.
pub fn process_with(hub: &Hub, flag: &str) -> (Pid, String) {
    let found = descendants(hub.pid()).into_iter().rev().find_map(|pid| {
        let line = ps(pid, "args");
        Some((pid, line.split(' ').find_map(|word| word.strip_prefix(flag))?.to_owned()))
    });
    found.unwrap()
}

/// Sends reviews straight to a webhook on loopback, over connections that stay open.
pub struct Caller {
    agent: ureq::Agent,
    url: String,
}

impl Caller {
    pub fn new(address: &str, path: &str) -> Self {
        let tls = ureq::tls::TlsConfig::builder().disable_verification(true).build();
        let config = ureq::Agent::config_builder()
            .tls_config(tls)
            .proxy(None)
            .max_idle_connections(64)
            .max_idle_connections_per_host(64);
        Self { agent: config.build().new_agent(), url: format!("https://{address}{path}") }
    }

    pub fn answer(&self, review: &str) -> Result<Value, ureq::Error> {
        let mut response = self.agent.post(&self.url).content_type("application/json").send(review)?;
        Ok(serde_json::from_str::<Value>(&response.body_mut().read_to_string()?).unwrap()["response"].take())
    }

    pub fn allowed(&self, review: &str) -> Duration {
        timed(|| {
            let answer = self.answer(review).unwrap();
            assert_eq!(answer["allowed"], true, "{answer}");
        })
    }
}
