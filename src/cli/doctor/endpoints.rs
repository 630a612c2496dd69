//! The sources, sinks and checks, as the leader has found them.

use super::examination::Examination;
use crate::check::audit::Topic;
use crate::hub::Hub;
use crate::hub::settings::{self, Health};
use crate::hub::trials::{self, Outcome, Trial};
use crate::text::{counted, one_line};

/// Whether the sources and sinks work, as the leader has found them. `doctor` itself calls none.
pub async fn examine(hub: &Hub, found: &mut Examination) {
    let Some(report) = settings::read_endpoints(hub).await else {
        return found
            .unchecked(Topic::Endpoints, "no leader has reported any, or you may not read its Lease");
    };
    if report.is_file_faulty {
        let message =
            "it has a fault, so the last good one is in use. A replica that restarts will not come up";
        found.error(
            Topic::Endpoints,
            "the endpoints file",
            message,
            "Repair it. fleetgate's log has the fault.",
        );
    }
    let kinds =
        [("source", report.sources, "Its checks wait"), ("sink", report.sinks, "Its notices are not sent")];
    for (kind, endpoints, effect) in kinds {
        for (name, health) in endpoints {
            let object = format!("{kind} {}", one_line(&name, 63));
            match health {
                Health::Usable => found.note(Topic::Endpoints, format!("{object} is usable")),
                Health::Untried => {
                    found.unchecked(Topic::Endpoints, format!("{object} has not answered yet"))
                }
                Health::Failing(fault) => {
                    let message = format!("it {}. {effect}", one_line(&fault, 200));
                    let fix =
                        "Check its entry in the endpoints file, and that fleetgate's pods can reach it.";
                    found.error(Topic::Endpoints, &object, &message, fix);
                }
            }
        }
    }
}

pub async fn examine_checks(hub: &Hub, found: &mut Examination) {
    let trials = match trials::read(hub).await {
        Ok(trials) => trials,
        Err(error) => return found.unchecked(Topic::Endpoints, &error),
    };
    for Trial { policy, check, placement, outcome } in trials {
        let tried_for = placement.map(|key| format!(", tried for placement {key}")).unwrap_or_default();
        let object = format!("check {check} of policy {policy}{tried_for}");
        let (members, answering, silent, ambiguous, strangers) = match outcome {
            Outcome::Answered { members, answering, silent, ambiguous, strangers } => {
                (members, answering, silent, ambiguous, strangers)
            }
            Outcome::Failed(fault) => {
                found.error(
                    Topic::Endpoints,
                    &object,
                    &format!("it cannot pass: {fault}"),
                    "Fix its query, or its source.",
                );
                continue;
            }
        };
        let mut message = format!("it answers for {answering} of {}", counted(members, "cluster"));
        for (what, names) in [
            ("no value", &silent),
            ("several series", &ambiguous),
            ("label values that name no member", &strangers),
        ] {
            message.extend((!names.is_empty()).then(|| format!("; {what}: {names}")));
        }
        // A cluster that does not have the application has no value either.
        if answering == 0 || !ambiguous.is_empty() || (!silent.is_empty() && !strangers.is_empty()) {
            let fix =
                "Give one series for each cluster, with the member's name in the source's clusterLabel.";
            found.warning(Topic::Endpoints, &object, &message, fix);
        } else {
            found.note(Topic::Endpoints, format!("{object}: {message}"));
        }
    }
}
