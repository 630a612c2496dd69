//! The hub agent: whether fleetgate trusts it, and whether both of them drive runs.

use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;

use super::examination::Examination;
use crate::check::audit::{ONE_CONTROLLER, Topic};
use crate::hub::{Collection, Error, Hub};
use crate::rules::Settings;
use crate::text::{listed_names, quoted, shell_word};
use crate::webhook::trust::Trust;

pub struct Agent {
    pub title: String,
    pub image: Option<String>,
    user: String,
    drives_runs: bool,
}

pub fn examine(
    agents: &Result<Vec<Agent>, Error>,
    user: Option<&str>,
    trust: Option<&Trust>,
    settings: &Settings,
    found: &mut Examination,
) {
    let (agents, why_none) = match agents {
        Ok(agents) => (&agents[..], "no Deployment is labelled app.kubernetes.io/name=hub-agent".to_owned()),
        Err(error) => (&[][..], error.to_string()),
    };
    if settings.mode.drives_runs() {
        let message = "the hub agent's run controller is on, and so is fleetgate's";
        for agent in agents.iter().filter(|agent| agent.drives_runs) {
            found.error(Topic::Controllers, &agent.title, message, ONE_CONTROLLER);
        }
    }
    let Some(trust) = trust else {
        let why = "the trusted list cannot be read from the webhook configuration";
        return found.unchecked(Topic::HubAgent, why);
    };
    let users = user.map_or_else(|| agents.iter().map(|agent| &*agent.user).collect(), |user| vec![user]);
    if users.is_empty() {
        found.unchecked(Topic::HubAgent, format!("{why_none}. Name the agent's user with --hub-agent-user"));
    }
    for user in users.into_iter().filter(|user| !is_trusted(user, trust)) {
        let trusted: Vec<_> = trust.users.iter().chain(&trust.groups).collect();
        let message = format!(
            "it is not among the trusted writers ({}), so while fleetgate is down its writes to bindings \
             and runs are refused",
            if trusted.is_empty() { "none".into() } else { listed_names(trusted) }
        );
        let flag = format!("--trusted-user {}", shell_word(user));
        let fix = format!("Start fleetgate with {flag}, or add that name to the chart's trustedUsers.");
        found.error(Topic::HubAgent, &format!("User {}", quoted(user)), &message, &fix);
    }
}

/// Only a service account's groups follow from its name.
fn is_trusted(user: &str, trust: &Trust) -> bool {
    let account = user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
    let mut groups = vec!["system:authenticated".to_owned()];
    if let Some((namespace, _)) = account {
        groups.extend(["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")]);
    }
    trust.users.iter().any(|trusted| trusted == user)
        || groups.iter().any(|group| trust.groups.contains(group))
}

pub async fn find(hub: &Hub) -> Result<Vec<Agent>, Error> {
    let everywhere = Collection::built_in::<Deployment>(None);
    let deployments: Vec<Deployment> =
        hub.list_whole(&everywhere, "app.kubernetes.io/name=hub-agent").await?;
    let agent = |deployment: &Deployment| {
        let namespace = deployment.namespace()?;
        let pod = deployment.spec.as_ref()?.template.spec.as_ref()?;
        let mut flags =
            pod.containers.iter().flat_map(|each| each.command.iter().chain(&each.args)).flatten();
        let account = pod.service_account_name.as_deref().unwrap_or("default");
        Some(Agent {
            title: format!("Deployment {namespace}/{}", deployment.name_any()),
            image: pod
                .containers
                .iter()
                .find(|each| each.name == "hub-agent")
                .and_then(|each| each.image.clone()),
            user: format!("system:serviceaccount:{namespace}:{account}"),
            drives_runs: !flags.any(|flag| flag.ends_with("-enable-staged-update-run-apis=false")),
        })
    };
    Ok(deployments.iter().filter_map(agent).collect())
}
