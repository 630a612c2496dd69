//! Runs the commands of docs/tutorial.md, and compares what they print with what the page shows.

use std::process::Command;

use crate::support::{Hub, Printed, eventually};

/// Each command of the `console` blocks, with the output that follows it.
fn steps(page: &str) -> Vec<(&str, &str)> {
    let blocks = page.split("```console").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    blocks.flat_map(|block| block.split("\n$ ").skip(1)).map(|step| step.split_once('\n').unwrap()).collect()
}

/// Without line breaks and ages, which differ from one terminal and moment to the next.
fn words(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().collect();
    let is_age = |at: usize| words.get(at + 1).is_some_and(|next| next.starts_with("ago"));
    (0..words.len()).map(|at| if is_age(at) { "AGE" } else { words[at] }).collect::<Vec<_>>().join(" ")
}

/// `...` in `shown` stands for any text.
fn matches(shown: &str, printed: &str) -> bool {
    let pattern: Vec<_> = words(shown).split("...").map(|part| glob::Pattern::escape(part.trim())).collect();
    glob::Pattern::new(&pattern.join("*")).unwrap().matches(&words(printed))
}

#[test]
fn each_command_prints_what_the_tutorial_shows() {
    let hub = Hub::as_shipped();
    let steps = steps(include_str!("../../docs/tutorial.md"));
    assert!(steps.len() > 10, "{steps:?}");
    for (command, shown) in steps {
        let run = || {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("PATH=\"$0:$PATH\"; {command} 2>&1")]).arg(hub.dir.join("bin"));
            shell.current_dir(env!("CARGO_MANIFEST_DIR")).env("KUBECONFIG", hub.dir.join("kubeconfig"));
            let printed = Printed::of(shell.env("KUBECACHEDIR", hub.dir.join("kubectl-cache"))).out;
            if matches(shown, &printed) { Ok(()) } else { Err(printed) }
        };
        // A reader would look again.
        if command.contains("fleetgate status") {
            eventually(command, run);
        } else if let Err(printed) = run() {
            panic!("{command} printed:\n{printed}\nbut the tutorial shows:\n{shown}");
        }
    }
}
