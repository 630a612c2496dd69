//! Files as people save them, and input that cannot be used.

use serde_json::{Value, json};

use super::{NONE, PLACEMENT, RUN, STRATEGY, check, fed, found, joined, messages, offline, report_of};
use crate::admission::assert_says;
use crate::support::{Printed, items};

const FAULTY: &str = include_str!("../../../examples/refused/strategy.yaml");

#[test]
fn encodings_and_line_ends_change_nothing_in_the_report() {
    let clean = check(FAULTY);
    assert_eq!(clean["summary"]["errors"], 2);
    let windows = format!("\u{feff}{}", FAULTY.replace('\n', "\r\n"));
    let variants = [
        windows.clone().into_bytes(),
        FAULTY.replace('\n', "\r").into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        format!("{FAULTY}---\n---\n# Source: empty.yaml\n...\n").into_bytes(),
    ];
    for variant in variants {
        assert_eq!(check(variant), clean);
    }
}

#[test]
fn a_later_document_may_have_its_own_byte_order_mark() {
    let marked = check(joined(&[PLACEMENT, &format!("\u{feff}{FAULTY}")]));
    assert_eq!(marked["summary"]["errors"], 2);
    assert_eq!(marked, check(joined(&[PLACEMENT, FAULTY])));
}

#[test]
fn what_kubectl_cannot_decode_is_refused() {
    let unmarked = "line 1 is not text in UTF-8, or in UTF-16 with a byte order mark";
    let cases: [(Vec<u8>, _); 3] = [
        (STRATEGY.encode_utf16().flat_map(u16::to_le_bytes).collect(), unmarked),
        (STRATEGY.encode_utf16().flat_map(u16::to_be_bytes).collect(), unmarked),
        (format!("{STRATEGY}\u{1a}").into_bytes(), "this is not valid YAML"),
    ];
    for (input, words) in cases {
        assert_says(messages(&check(input)["unusable"])[0], &[words]);
    }
}

#[test]
fn json_lists_and_merge_keys_give_the_same_findings() {
    let object: Value = serde_saphyr::from_str(FAULTY).unwrap();
    let merging = FAULTY
        .replacen("    - name: prod\n", "    - &first\n      name: prod\n", 1)
        .replace("    - name: prod\n", "    - <<: *first\n");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [object]});
    let sorted = |input: &str| {
        std::collections::BTreeSet::from_iter(found(&check(input), "error")).into_iter().collect::<Vec<_>>()
    };
    for variant in [object.to_string(), format!("{list:#}"), format!("{object}{object}"), merging] {
        assert_eq!(sorted(&variant), sorted(FAULTY), "{variant}");
    }
}

#[test]
fn a_folder_is_walked_and_a_broken_file_does_not_hide_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("a.yaml", "a: 1\n b: 2\n"),
        ("deep/B.YML", FAULTY),
        (".git/c.yaml", "["),
        ("notes.txt", "["),
        ("values.yaml", "a: 1"),
    ];
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    std::os::unix::fs::symlink(".", folder.path().join("loop")).unwrap();
    let mut command = offline(&["check", "-o", "json", ".", "deep/B.YML", "missing.yaml"]);
    let report = report_of(Printed::of(command.current_dir(&folder)));
    let unusable: Vec<_> =
        items(&report["unusable"]).iter().map(|note| json!([note["file"], note["line"]])).collect();
    assert_eq!(unusable, [json!(["a.yaml", 2]), json!(["missing.yaml", null])]);
    assert_eq!(
        report["summary"],
        json!({"files": 4, "checked": 1, "context": 0, "skipped": 1, "errors": 2, "warnings": 0})
    );
}

#[test]
fn folders_that_link_to_one_another_are_read_once_and_an_excluded_one_never() {
    let root = tempfile::tempdir().unwrap();
    for own in 0..12 {
        let folder = root.path().join(format!("team{own}"));
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("placement.yaml"), PLACEMENT.replace("web", &format!("web{own}")))
            .unwrap();
        for other in 0..12 {
            std::os::unix::fs::symlink(format!("../team{other}"), folder.join(format!("to{other}"))).unwrap();
        }
    }
    std::fs::create_dir(root.path().join("vendor")).unwrap();
    std::fs::write(root.path().join("vendor/broken.yaml"), "{{").unwrap();
    let report = |flags: &[&str]| {
        report_of(Printed::of(offline(&["check", "-o", "json", "."]).args(flags).current_dir(&root)))
    };
    assert_eq!(report(&[])["unusable"][0]["file"], "vendor/broken.yaml");
    for pattern in ["vendor", "./vendor/", "vendor/*.yaml", "broken.*"] {
        let report = report(&["--exclude", pattern]);
        assert_eq!(
            (&report["verdict"], &report["summary"]["files"]),
            (&json!("allowed"), &json!(12)),
            "{report}"
        );
    }
}

#[test]
fn an_envelope_without_a_namespace_may_be_applied_in_that_of_its_entries() {
    let entry =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "shop"}});
    let envelope = json!({"apiVersion": "placement.kubernetes-fleet.io/v1beta1", "kind": "ResourceEnvelope", "metadata": {"name": "box"}, "data": {"a": entry}}).to_string();
    let report = check(&envelope);
    assert_eq!(
        (&report["verdict"], messages(&report["unchecked"]).len()),
        (&json!("allowed"), 1),
        "{report}"
    );
    let elsewhere = report_of(fed(offline(&["check", "-o", "json", "-n", "other", "-"]), &envelope));
    assert_eq!(found(&elsewhere, "error"), ["envelope-entry data[a]"]);
}

#[test]
fn unusable_input_is_refused_with_its_cause() {
    let levels = (1..30).map(|at| format!("a{at}: &a{at} [{}]\n", format!("*a{},", at - 1).repeat(9)));
    let cases = [
        (
            format!("a0: &a0 x\n{}", levels.collect::<String>()),
            "aliases expand past the limit of 100000 values",
        ),
        ("- ".repeat(50_000) + "x", "nested deeper than the limit of 100 levels"),
        ("[".repeat(50_000), "nested deeper than the limit of 100 levels"),
        ("#".repeat((64 << 20) + 1), "over the limit of 64 MiB"),
        ("name: {{ .Values.name }}\n".into(), "helm template"),
        ("a:\u{a0}1\nb: 2\n".into(), "this is not valid YAML"),
        (String::new(), "it is empty"),
    ];
    for (input, words) in cases {
        assert_says(messages(&check(input)["unusable"])[0], &[words]);
    }
}

#[test]
fn namespaces_that_tools_add_or_leave_out_are_no_fault() {
    let kustomized =
        PLACEMENT.replace("metadata:\n", "metadata:\n  namespace: shop\n  creationTimestamp: null\n");
    let rolling = kustomized.replace("External", "RollingUpdate");
    assert_eq!(
        found(&check(joined(&[&rolling, RUN, STRATEGY])), "error"),
        ["run-placement-type spec.placementName"]
    );

    let templated = RUN.replace("ClusterStaged", "Staged");
    let runs = joined(&[&templated, &templated.replace("name: web-v1", "name: web-v2\n  namespace: shop")]);
    assert_eq!(found(&check(&runs), "error"), NONE);
    let in_shop = report_of(fed(offline(&["check", "-o", "json", "-n", "shop", "-"]), &runs));
    assert_eq!(found(&in_shop, "error"), ["run-conflict spec.state"; 2]);
    assert_eq!(report_of(fed(offline(&["-n", "shop", "check", "-o", "json", "-"]), &runs)), in_shop);
}

#[test]
fn connection_flags_count_on_either_side_of_the_command() {
    for command in ["doctor", "serve"] {
        let ports = ["--listen=127.0.0.1:0", "--ops-listen=127.0.0.1:0"];
        let run = |words: &[&str]| {
            Printed::of(offline(words).args(if command == "serve" { &ports[..] } else { &[] })).err
        };
        assert_says(&run(&["--kubeconfig=/absent/a", command]), &["no usable kubeconfig", "/absent/a"]);
        assert_says(&run(&[command, "--kubeconfig=/absent/b"]), &["no usable kubeconfig", "/absent/b"]);
        assert_says(&run(&["--as=u", command, "--as-group=g"]), &["no usable kubeconfig"]);
        assert_says(&run(&[command, "--as-group=g"]), &["--as-group needs --as too"]);
    }
}
