//! One `fleetgate serve` process, running under its own service account.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::client::agent_trusting;
use super::{FLEETGATE, Hub, descendants, eventually, free_address, tethered, wait_until};

pub struct Gate {
    /// Closing its standard input kills the replica with SIGKILL.
    tether: Child,
    pub listen: String,
    pub ops_address: String,
    log: PathBuf,
}

impl Gate {
    /// A single replica that registers its own address.
    pub fn start(hub: &Hub, flags: &[&str]) -> Self {
        let listen = free_address();
        let gate = Self::spawn_at(hub, listen.clone(), Some(&format!("https://{listen}")), flags);
        gate.wait_until_ready();
        hub.wait_until_consulted();
        gate
    }

    pub fn spawn(hub: &Hub, register_url: Option<&str>, flags: &[&str]) -> Self {
        Self::spawn_at(hub, free_address(), register_url, flags)
    }

    fn spawn_at(hub: &Hub, listen: String, register_url: Option<&str>, flags: &[&str]) -> Self {
        let suffix =
            |flag: &str, suffix| if flags.iter().any(|it| it.starts_with(flag)) { suffix } else { "" };
        let kubeconfig = hub.dir.join(format!(
            "fleetgate{}{}.kubeconfig",
            suffix("--loops", "-drive"),
            suffix("--auto-release", "-auto")
        ));
        let arguments = ["serve"]
            .iter()
            .chain(flags)
            .copied()
            .chain(register_url.into_iter().flat_map(|url| ["--register-url", url]));
        Self::run(&kubeconfig, listen, &arguments.into_iter().collect::<Vec<_>>())
    }

    /// Runs with exactly these credentials and arguments, but for the two addresses.
    pub fn run(kubeconfig: &Path, listen: String, arguments: &[&str]) -> Self {
        Self::run_build(FLEETGATE, kubeconfig, listen, arguments)
    }

    /// As [`Self::run`], with another build of fleetgate.
    pub fn run_build(binary: &str, kubeconfig: &Path, listen: String, arguments: &[&str]) -> Self {
        let ops = free_address();
        let log = kubeconfig.with_file_name(format!("fleetgate-{listen}.log"));
        let mut command = tethered(binary);
        command
            .args(arguments)
            .args(["--listen", &listen, "--ops-listen", &ops])
            .env("KUBECONFIG", kubeconfig);
        Self {
            tether: command.stderr(File::create(&log).unwrap()).spawn().unwrap(),
            listen,
            ops_address: ops,
            log,
        }
    }

    pub fn pid(&self) -> Pid {
        descendants(self.tether.id())[0]
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn exits_cleanly(&mut self) -> bool {
        eventually("the replica to exit", || self.tether.try_wait().unwrap().ok_or(())).success()
    }

    /// Ready, and with a current cache. The released build is ready only then, and has no such metric.
    pub fn wait_until_ready(&self) {
        let is_filling = || self.ops("/metrics").1.contains("fleetgate_cache_current 0");
        wait_until(
            "fleetgate to be ready",
            || (self.ops("/readyz"), is_filling(), self.log()),
            |((code, _), is_filling, _)| *code == 200 && !is_filling,
        );
    }

    /// The code and body of a GET on the plain port; 0 while nothing listens.
    pub fn ops(&self, path: &str) -> (u16, String) {
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        match agent.get(format!("http://{}{path}", self.ops_address)).call() {
            Ok(mut response) => (response.status().as_u16(), response.body_mut().read_to_string().unwrap()),
            Err(error) => (0, error.to_string()),
        }
    }

    /// The sum of the samples whose line holds all of `parts`.
    pub fn metric(&self, parts: &[&str]) -> f64 {
        let (_, metrics) = self.ops("/metrics");
        let samples = metrics
            .lines()
            .filter(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)));
        samples.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
    }

    pub fn leads(&self) -> bool {
        self.metric(&["fleetgate_leader"]) == 1.0
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    /// Waits for a line of the log that holds all of `parts`.
    #[track_caller]
    pub fn wait_until_logged(&self, parts: &[&str]) {
        let is_wanted = |line: &str| parts.iter().all(|part| line.contains(part));
        wait_until(&format!("{parts:?} to be logged"), || self.log(), |log| log.lines().any(is_wanted));
    }

    /// Posts straight to the TLS port, on a new connection, trusting the published `caBundle`.
    pub fn post(&self, hub: &Hub, path: &str, body: &[u8]) -> (u16, String) {
        let ca = Self::ca_bundle(hub);
        let request = agent_trusting(&ca)
            .post(format!("https://{}{path}", self.listen))
            .content_type("application/json");
        let mut response = request.send(body).unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    /// PEM in base64.
    pub fn ca_bundle(hub: &Hub) -> Value {
        hub.admin.get(&Self::configuration("Validating"))["webhooks"][0]["clientConfig"]["caBundle"].take()
    }

    pub fn secret() -> Value {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "fleetgate-tls", "namespace": "fleet-gate"}})
    }

    pub fn flow_schema() -> Value {
        let metadata = json!({"name": "fleetgate"});
        json!({"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "FlowSchema", "metadata": metadata})
    }

    /// `kind` is "Validating" or "Mutating".
    pub fn configuration(kind: &str) -> Value {
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{kind}WebhookConfiguration"), "metadata": {"name": "fleetgate"}})
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        let _ = self.tether.wait();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "the end of fleetgate's log:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(3000))..]
            );
        }
    }
}
