//! `fleetgate sandbox` itself.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::admission::assert_says;
use crate::support::{Etcd, GROUP, Turn, descendants, guarded, ps, sandbox, wait_until};

fn is_running(pid: Pid) -> bool {
    ps(pid, "stat").chars().next().is_some_and(|state| state != 'Z')
}

#[test]
fn it_leaves_nothing_behind_after_ctrl_c_or_even_sigkill() {
    for signal in [Signal::INT, Signal::KILL] {
        let _turn = Turn::for_heavy_work();
        let mut sandbox = sandbox().stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(sandbox.stdout.take().unwrap()).lines().map(Result::unwrap);
        let kubeconfig =
            lines.find_map(|line| Some(line.trim().strip_prefix("export KUBECONFIG=")?.to_owned())).unwrap();
        let processes = descendants(sandbox.id());
        assert_eq!(processes.len(), 6, "etcd, kube-apiserver and fleetgate, each with its tether");

        kill_process(Pid::from_child(&sandbox), signal).unwrap();
        assert_eq!(sandbox.wait().unwrap().success(), signal == Signal::INT);
        wait_until(
            "its processes to end",
            || processes.iter().filter(|&&pid| is_running(pid)).collect::<Vec<_>>(),
            Vec::is_empty,
        );
        assert!(!Path::new(&kubeconfig).parent().unwrap().exists());
    }
}

#[test]
fn a_command_runs_against_the_simulated_fleet_and_gives_its_exit_status() {
    let script = "kubectl get memberclusters -o name | wc -l; exit 7";
    let _turn = Turn::for_heavy_work();
    let output = sandbox().args(["--", "sh", "-c", script]).output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stdout).trim()), (Some(7), "12"));
    assert_says(
        &String::from_utf8_lossy(&output.stderr),
        &["Simulated: KubeFleet's scheduler and 12 member clusters"],
    );
}

#[test]
fn the_tour_fails_when_a_verdict_is_not_as_expected() {
    let _turn = Turn::for_heavy_work();
    let output = sandbox().args(["--tour"]).env("FLEETGATE_RULE", "stage-wait=off").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_says(
        &String::from_utf8_lossy(&output.stderr),
        &["the tour expected a refusal under stage-name and stage-wait"],
    );
}

#[test]
fn its_tokens_and_etcd_are_in_a_folder_that_only_its_owner_may_enter() {
    let hub = guarded();
    assert_eq!(hub.dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    let mut command_lines = descendants(hub.pid()).into_iter().map(|pid| ps(pid, "args"));
    let etcd = command_lines.find(|line| line.contains("--listen-peer-urls")).unwrap();
    for flag in ["--listen-client-urls=", "--listen-peer-urls="] {
        let url = etcd.split(' ').find_map(|word| word.strip_prefix(flag)).unwrap();
        let socket = hub.dir.join(url.strip_prefix("unix://").expect("etcd listens on no port"));
        assert!(socket.metadata().unwrap().file_type().is_socket(), "{url}");
    }

    let envelope = json!({
        "apiVersion": format!("{GROUP}/v1beta1"),
        "kind": "ClusterResourceEnvelope",
        "metadata": {"name": "from-the-owner", "uid": "written-to-etcd"},
        "data": {},
    });
    Etcd::of(hub).put(&envelope);
    assert_eq!(hub.admin.get(&envelope)["metadata"]["uid"], "written-to-etcd");
    hub.break_glass().delete(&envelope).ok();
}

#[test]
fn a_wrong_folder_is_named() {
    let empty = tempfile::tempdir().unwrap();
    for variable in ["KUBEBUILDER_ASSETS", "KUBEFLEET_CRDS", "KUBEFLEET_HUB_AGENT"] {
        let output = sandbox().env(variable, empty.path()).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_says(&String::from_utf8_lossy(&output.stderr), &[variable, empty.path().to_str().unwrap()]);
    }
}
