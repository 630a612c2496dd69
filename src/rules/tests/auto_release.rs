//! The annotations of release on change.

use serde_json::{Value, json};

use super::hub::*;
use super::objects::Progress::*;
use super::objects::*;
use super::table::*;
use crate::api::keys::{APPROVAL_WINDOW, AUTO_RELEASE, AUTOMATIC, CREATED_BY, ROLLING_UPDATE, STARTED_BY};
use crate::rules::Rule;
use crate::rules::auto_release::forbidden;

fn automatic(strategy: &str) -> Value {
    placement().annotate(AUTO_RELEASE, strategy)
}

pub fn pairs(t: &mut Table) {
    let field = &annotation(AUTO_RELEASE);
    let turn_on = |hub: &Hub, new: Value| hub.update(&placement(), new);
    let retention = |age| hub().create(rollout_policy(json!({"retention": {"succeeded": age}})));
    t.denies("auto-release-forbidden", field, r#"user "eve" may not"#)
        .when(Some(forbidden("eve", None)))
        .but_not(None);
    if !t.has_loops {
        t.denies("auto-release-off", field, "autoRelease")
            .when(turn_on(&hub(), automatic("staged")))
            .but_not(turn_on(&hub(), placement().label("a", "b")));
        t.warns("auto-release-off", "spec.retention", "autoRelease")
            .when(retention("400d"))
            .but_not(hub().create(rollout_policy(json!({"fleetChanges": "Abort"}))));
        return;
    }
    let sound = || turn_on(&hub(), automatic("staged"));
    for name in ["true", "", "Three Stages"] {
        t.denies("auto-release-field", field, "is no strategy's name")
            .when(turn_on(&hub(), automatic(name)))
            .but_not(sound());
    }
    let rolled = placement().annotate(ROLLING_UPDATE, "{}");
    t.denies("auto-release-field", field, "both staged and rolled")
        .when(hub().update(&rolled, rolled.annotate(AUTO_RELEASE, "staged")))
        .but_not(sound());
    t.denies("auto-release-field", field, "Set spec.strategy.type to External")
        .when(hub().create(rolling_placement().annotate(AUTO_RELEASE, "staged")))
        .but_not(sound());
    let window = |text| turn_on(&hub(), automatic("staged").annotate(APPROVAL_WINDOW, text));
    t.denies("auto-release-field", &annotation(APPROVAL_WINDOW), "is not a duration")
        .when(window("5"))
        .but_not(window("5m"));
    t.denies("rollout-policy-field", "spec.retention.succeeded", "such as 400d")
        .when(retention("1y"))
        .but_not(retention("400d"));

    let missing = || warning("auto-release-strategy", field, "does not exist");
    let from_flux = automatic("stagd").label("kustomize.toolkit.fluxcd.io/name", "shop");
    for excused in [turn_on(&hub(), automatic("stagd")).dry_run(), turn_on(&hub(), from_flux)] {
        t.denies("auto-release-strategy", field, r#"did you mean "staged""#)
            .when(turn_on(&hub(), automatic("stagd")))
            .but(excused, [missing()]);
    }

    let under = |entry: Value| hub().with(rollout_policy(json!({"approvals": [entry.set("stage", "*")]})));
    let says = "a count of 2 or more, or allowStarter";
    for two_sided in [json!({"count": 2}), json!({"allowStarter": true})] {
        let [alone, two_sided] = [json!({}), two_sided].map(under);
        t.denies("auto-release-approver", field, says)
            .when(turn_on(&alone, automatic("staged")))
            .but_not(turn_on(&two_sided, automatic("staged")));
        let own = || {
            run("first", "Run")
                .annotate(AUTOMATIC, "digest")
                .annotate(STARTED_BY, FLEETGATE)
                .annotate(CREATED_BY, FLEETGATE)
        };
        t.denies("auto-release-approver", "spec.state", says)
            .when(alone.create(own()).by(FLEETGATE))
            .but_not(two_sided.create(own()).by(FLEETGATE));
    }

    let edit =
        |old: Value| hub_with_run("Run", AtGate).edit(&old, "spec.strategy.applyStrategy.type", "ReportDiff");
    t.denies("placement-edit-during-run", "spec.strategy.applyStrategy", "would abort")
        .when(edit(placement()))
        .but(
            edit(automatic("staged")),
            [warning(Rule::EditAbortsRun.id(), "spec.strategy.applyStrategy", "a new run takes its place")],
        );
}
