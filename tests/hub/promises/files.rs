//! `check` and `plan` on files from others.

use std::process::Command;

use crate::support::{FLEETGATE, Printed};

#[test]
fn no_reference_in_a_file_is_followed_and_no_file_is_written() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("given");
    let outside = root.path().join("outside.yaml");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(&outside, include_str!("../../../examples/refused/strategy.yaml")).unwrap();
    let references = [
        "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources: [../outside.yaml]\n",
        "apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: ConfigMap, $ref: ../outside.yaml}]\n",
        "!include ../outside.yaml\n",
    ];
    let run = |command| {
        let mut fleetgate = Command::new(FLEETGATE);
        let printed = Printed::of(
            fleetgate.args([command, "."]).current_dir(&folder).env("KUBECONFIG", "/nonexistent"),
        );
        printed.out + &printed.err
    };
    let path = folder.join("kustomization.yaml");
    for reference in references {
        std::fs::write(&path, reference).unwrap();
        for command in ["check", "plan"] {
            let said = run(command);
            assert!(!said.contains("spec.stages"), "{said}");
        }
        assert_eq!(std::fs::read_to_string(&path).unwrap(), reference);
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
    }

    std::os::unix::fs::symlink(&outside, folder.join("link.yaml")).unwrap();
    assert!(!run("check").contains("spec.stages"));
    // This is how it would have shown that the file was read.
    std::fs::copy(&outside, folder.join("copy.yaml")).unwrap();
    assert!(run("check").contains("spec.stages"));
}
