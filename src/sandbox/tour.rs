//! The tour: applies the examples with real kubectl, shows each verdict, and checks it.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Sandbox;
use crate::rules::Rule;

macro_rules! examples {
    ($($name:literal),+ $(,)?) => {
        /// Built in, so that an installed binary has them too.
        const EXAMPLES: &[(&str, &str)] = &[$(($name, include_str!(concat!("../../examples/", $name)))),+];
    };
}

examples![
    "app.yaml",
    "placement.yaml",
    "strategy.yaml",
    "run-v1.yaml",
    "approve.yaml",
    "policy.yaml",
    "checks.yaml",
    "refused/run-ungated.yaml",
    "refused/placement.yaml",
    "refused/strategy.yaml",
    "refused/run-index.yaml",
    "refused/run-overlap.yaml",
    "refused/second-run.yaml",
    "refused/typo.yaml",
    "next.yaml"
];

struct Step {
    /// Empty for a step that continues the previous one.
    story: &'static str,
    /// As typed into a shell. They are kubectl's, unless they begin with `fleetgate`.
    arguments: &'static str,
    /// Empty for a command that must succeed.
    refused_under: &'static [Rule],
    /// For `diff`, which exits with 1 if something changes.
    summary: Option<&'static str>,
}

const fn passes(story: &'static str, arguments: &'static str) -> Step {
    refused(story, arguments, &[])
}

const fn refused(story: &'static str, arguments: &'static str, refused_under: &'static [Rule]) -> Step {
    Step { story, arguments, refused_under, summary: None }
}

const STEPS: &[Step] = &[
    refused(
        "A placement with three mistakes is refused with all three, each with its field and the way out.",
        "apply -f examples/refused/placement.yaml",
        &[Rule::SelectorUnknownKind, Rule::PropertyContradiction, Rule::RollingUpdateLimit],
    ),
    refused(
        "KubeFleet would store this strategy, and fail every run that uses it.",
        "apply -f examples/refused/strategy.yaml",
        &[Rule::StageName, Rule::StageWait],
    ),
    passes(
        "Good ones go through.",
        "apply -f examples/app.yaml -f examples/placement.yaml -f examples/strategy.yaml",
    ),
    passes("", "wait --for=create csps/web-0"),
    passes("", "wait --for=condition=Scheduled csps/web-0"),
    refused(
        "A run is checked against the fleet as it is now.",
        "apply -f examples/refused/run-overlap.yaml",
        &[Rule::RunStageOverlap, Rule::RunClusterUnstaged],
    ),
    passes(
        "From now on each change releases itself. The first goes through staging and canary, and waits for an approval.",
        "annotate crp web fleetgate.dev/auto-release=three-stages",
    ),
    passes("", "wait --for=create careq/web-run-1-before-prod --timeout=2m"),
    passes("", "get clusterresourcebindings"),
    refused(
        "A second run would overwrite the first one's clusters.",
        "apply -f examples/refused/second-run.yaml",
        &[Rule::RunConflict],
    ),
    refused(
        "So would this rollback, which also names a snapshot that does not exist.",
        "apply -f examples/refused/run-index.yaml",
        &[Rule::RunSnapshotMissing],
    ),
    passes(
        "Approve production. One of its clusters is slow today.",
        "annotate membercluster prod-1 sandbox.fleetgate.dev/delay=6s",
    ),
    passes(
        "",
        "patch careq web-run-1-before-prod --subresource=status --type=merge --patch-file=examples/approve.yaml",
    ),
    passes(
        "",
        "wait csur/web-run-1 --for=jsonpath='{.status.stagesStatus[2].clusters[0].conditions[0].type}'=Started",
    ),
    passes(
        "Stop. Clusters in flight finish, and no other starts.",
        r#"patch csur web-run-1 --type=merge -p '{"spec":{"state":"Stop"}}'"#,
    ),
    passes(
        "",
        "wait csur/web-run-1 \
         --for=jsonpath='{.status.conditions[?(@.type==\"Progressing\")].reason}'=UpdateRunStopped",
    ),
    refused(
        "The approval has been acted on, and cannot be taken back.",
        "patch careq web-run-1-before-prod --subresource=status --type=merge \
         -p '{\"status\":{\"conditions\":[]}}'",
        &[Rule::ApprovalWithdrawn],
    ),
    passes(
        "Resume, and let it finish.",
        r#"patch csur web-run-1 --type=merge -p '{"spec":{"state":"Run"}}'"#,
    ),
    passes("", "wait csur/web-run-1 --for=condition=Succeeded --timeout=2m"),
    passes(
        "",
        "get events --field-selector=involvedObject.name=web-run-1 \
         -o custom-columns=REASON:.reason,MESSAGE:.message",
    ),
    refused(
        "One mistyped letter would take the application off every cluster.",
        "apply -f examples/refused/typo.yaml",
        &[Rule::PlacementLeavesNothing],
    ),
    Step {
        summary: Some(
            "staging, canary, 5 clusters: settings.version; prod, 7 clusters: settings.replicas and settings.version",
        ),
        ..passes(
            "See what the next release would do to each cluster, before it is applied.",
            "fleetgate diff web -f examples/next.yaml",
        )
    },
    passes(
        "A change on the hub flows to production's gate, and nobody writes a run.",
        r#"patch configmap settings -n web -p '{"data":{"version":"2"}}'"#,
    ),
    passes("", "wait --for=create careq/web-run-2-before-prod --timeout=2m"),
    passes("", "fleetgate status web"),
];

pub fn write_examples(dir: &Path) -> Result<()> {
    std::fs::create_dir_all(dir.join("examples/refused"))?;
    for (name, text) in EXAMPLES {
        std::fs::write(dir.join("examples").join(name), text)?;
    }
    Ok(())
}

pub async fn run(sandbox: &Sandbox) -> Result<()> {
    let mut out = std::io::stdout();
    for step in STEPS {
        if !step.story.is_empty() {
            writeln!(out, "\n# {}", step.story)?;
        }
        let (program, arguments) = step
            .arguments
            .strip_prefix("fleetgate ")
            .map_or(("kubectl", step.arguments), |rest| ("fleetgate", rest));
        writeln!(out, "$ {program} {arguments}")?;
        let mut command = sandbox.command(program.as_ref())?;
        command.args(shlex::Shlex::new(arguments)).current_dir(sandbox.dir());
        let output = command.output().await.with_context(|| format!("cannot run {program}"))?;
        let shown = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        write!(out, "{shown}")?;
        let ids: Vec<_> = step.refused_under.iter().map(|rule| rule.id()).collect();
        if let Some(summary) = step.summary {
            ensure!(
                output.status.code() == Some(1) && shown.contains(summary),
                "the tour expected {summary}"
            );
        } else if ids.is_empty() {
            ensure!(output.status.success(), "the tour expected this command to succeed");
        } else {
            let is_refused =
                !output.status.success() && ids.iter().all(|id| shown.contains(&format!("[{id}]")));
            ensure!(is_refused, "the tour expected a refusal under {}", ids.join(" and "));
        }
    }
    Ok(writeln!(out, "\nEvery verdict was as expected. To try things yourself: fleetgate sandbox")?)
}
