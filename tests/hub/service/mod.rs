//! `check`, `plan`, `doctor` and `/v1/check`.

mod doctor;
mod files;
mod hidden;
mod live;
mod output;
mod plan;
mod rules;
mod schema;
mod secrets;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{FLEETGATE, Printed, items, text};

const PLACEMENT: &str = include_str!("../../../examples/placement.yaml");
const STRATEGY: &str = include_str!("../../../examples/strategy.yaml");
const RUN: &str = include_str!("../../../examples/run-v1.yaml");
const CLUSTERS: &str = include_str!("../../../examples/clusters.yaml");

/// In the project's folder, and with no hub to reach.
fn offline(arguments: &[&str]) -> Command {
    let mut command = Command::new(FLEETGATE);
    command.args(arguments).current_dir(env!("CARGO_MANIFEST_DIR")).env("KUBECONFIG", "/nonexistent");
    command
}

fn fed(mut command: Command, input: impl AsRef<[u8]>) -> Printed {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_ref()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Printed { code: output.status.code(), out, err }
}

/// The JSON report, whose verdict must agree with the exit code.
#[track_caller]
fn report_of(printed: Printed) -> Value {
    let report: Value = serde_json::from_str(&printed.out).unwrap_or_else(|_| panic!("{printed:#?}"));
    let code = ["allowed", "denied", "unusable"].iter().position(|verdict| report["verdict"] == *verdict);
    assert_eq!(printed.code, code.map(|code| code as i32), "{printed:#?}");
    report
}

#[track_caller]
fn check(input: impl AsRef<[u8]>) -> Value {
    report_of(fed(offline(&["check", "-o", "json", "-"]), input))
}

fn joined(documents: &[&str]) -> String {
    documents.join("---\n")
}

fn stream(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect()
}

/// `rule field` of each finding of this severity.
fn found(report: &Value, severity: &str) -> Vec<String> {
    let findings = items(&report["findings"]).iter().filter(|finding| finding["severity"] == severity);
    findings.map(|finding| format!("{} {}", text(&finding["rule"]), text(&finding["field"]))).collect()
}

fn messages(notes: &Value) -> Vec<&str> {
    items(notes).iter().map(|note| text(&note["message"])).collect()
}

const NONE: [&str; 0] = [];
