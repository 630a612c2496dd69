//! How the browser is led to the page.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::served::{Served, plain_agent};
use crate::admission::assert_says;
use crate::support::{FLEETGATE, driven, tethered, wait_until};

#[test]
fn the_browser_gets_a_private_file_that_leads_to_the_page_and_no_token_on_its_command_line() {
    let bin = tempfile::tempdir().unwrap();
    for name in ["xdg-open", "open"] {
        let opener = bin.path().join(name);
        fs::write(&opener, "#!/bin/sh\necho \"$@\" > \"$PATH/arguments\"\n").unwrap();
        fs::set_permissions(opener, Permissions::from_mode(0o700)).unwrap();
    }
    let mut command = tethered(FLEETGATE);
    command.args(["ui", "-n", "default"]).env("KUBECONFIG", driven().dir.join("kubeconfig"));
    let mut tether = command.env("PATH", bin.path()).stdout(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(tether.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let mut ui = Served { tether, address, agent: plain_agent() };

    let read_arguments = || fs::read_to_string(bin.path().join("arguments")).unwrap_or_default();
    let arguments = wait_until("the opener to run", read_arguments, |line| line.ends_with('\n'));
    let token = ui.address.split('/').nth(3).unwrap();
    assert!(!arguments.contains(token), "{arguments}");
    let file = Path::new(arguments.trim_end());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let redirect = format!(r#"http-equiv="refresh" content="0; url={}""#, ui.address);
    assert_says(&fs::read_to_string(file).unwrap(), &[&redirect]);
    ui.shows("", 200, &["<h1>Rollouts</h1>"]);

    // The tether passes this signal on. Waiting would close its pipe, which kills.
    let _pipe = ui.tether.stdin.take();
    kill_process(Pid::from_child(&ui.tether), Signal::TERM).unwrap();
    assert!(ui.tether.wait().unwrap().success());
    assert!(!file.exists());
}
