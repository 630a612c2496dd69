//! What `check` and `plan` print.

use insta::assert_snapshot;

use super::{CLUSTERS, PLACEMENT, RUN, STRATEGY, fed, joined, offline};
use crate::admission::assert_says;
use crate::support::Printed;

#[test]
fn a_denial_in_each_format() {
    for format in ["text", "json", "github"] {
        let files =
            ["examples/refused/placement.yaml", "examples/refused/run-index.yaml", "examples/app.yaml"];
        let printed = Printed::of(offline(&["check", "-o", format]).args(files));
        assert_eq!((printed.code, &*printed.err), (Some(1), ""));
        assert_snapshot!(format, printed.out);
    }
}

#[test]
fn text_from_files_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let hostile = format!("{RUN}  \"x\\n::error::%0A\\e[2J\\x9b\": 1 # \u{202e}\n");
    std::fs::write(folder.path().join("a,b:\n::stop\u{1b}.yaml"), hostile).unwrap();
    for format in ["text", "json", "github"] {
        let out = Printed::of(offline(&["check", "-o", format, "."]).current_dir(&folder)).out;
        assert!(out.contains("field-unknown"), "{out}");
        assert!(!out.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{out:?}");
        let mut commands = out.lines().filter(|line| line.trim_start().starts_with("::"));
        assert!(
            commands.all(|line| line.contains(" file=a%2Cb%3A %3A%3Astop .yaml,") && !line.contains("%0A")),
            "{out}"
        );
    }
}

#[test]
fn a_plan_from_files_in_each_format() {
    let release = joined(&[PLACEMENT, STRATEGY, CLUSTERS, RUN]);
    for format in ["text", "json"] {
        assert_snapshot!(format!("plan-{format}"), fed(offline(&["plan", "-o", format, "-"]), &release).ok());
    }
}

#[test]
fn a_plan_needs_no_run_but_says_what_else_it_lacks() {
    let plan = |documents: &[&str]| fed(offline(&["plan", "-"]), joined(documents));
    assert_says(&plan(&[PLACEMENT, STRATEGY, CLUSTERS]).ok(), &["3. prod: 3 clusters, 2 at a time"]);
    let other = RUN.replace("web-v1", "web-v2");
    let lacking = [
        (&[PLACEMENT, STRATEGY][..], "MemberClusters"),
        (&[PLACEMENT, CLUSTERS], "--strategy"),
        (&[RUN, &other], "Choose one with --run"),
    ];
    for (documents, advice) in lacking {
        let printed = plan(documents);
        assert!(printed.code == Some(2) && printed.err.contains(advice), "{printed:#?}");
    }
    let unfit = plan(&[PLACEMENT, &STRATEGY.replace("env: prod", "env: live"), CLUSTERS]);
    assert!(unfit.code == Some(1) && unfit.out.contains("run-cluster-unstaged"), "{unfit:#?}");
}
