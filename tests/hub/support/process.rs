//! Processes that tests start.

use std::process::{Command, Stdio};

use rustix::process::Pid;

use super::FLEETGATE;

/// A command that is killed when its `Child` is waited for, or the tests end.
pub fn tethered(program: &str) -> Command {
    let mut command = Command::new(FLEETGATE);
    command.args(["sandbox-tether", "--", program]).stdin(Stdio::piped()).stdout(Stdio::null());
    command
}

fn run_ps(arguments: &[&str]) -> String {
    String::from_utf8(Command::new("ps").args(arguments).output().unwrap().stdout).unwrap()
}

/// One column of `ps` for a process; empty once it is gone.
pub fn ps(pid: Pid, column: &str) -> String {
    run_ps(&["-ww", "-o", &format!("{column}="), "-p", &pid.to_string()]).trim().to_owned()
}

/// Children first, then theirs.
pub fn descendants(ancestor: u32) -> Vec<Pid> {
    let numbers: Vec<u32> = run_ps(&["-A", "-o", "pid=,ppid="])
        .split_whitespace()
        .map(|number| number.parse().unwrap())
        .collect();
    let mut found = vec![ancestor];
    for _generation in 0..3 {
        let children = numbers.chunks(2).filter(|row| found.contains(&row[1]) && !found.contains(&row[0]));
        found.extend(children.map(|row| row[0]).collect::<Vec<_>>());
    }
    found[1..].iter().map(|&id| Pid::from_raw(id.try_into().unwrap()).unwrap()).collect()
}
