//! `fleetgate doctor`.

mod agent;
mod auto_release;
mod endpoints;
mod examination;
mod installed;
mod snapshots;
mod version;
mod webhook;

use super::check::ServerFlags;
use super::connection::Connection;
use super::terminal::{self, Format, Screen};
use crate::api::{Key, names};
use crate::check::Lookup;
use crate::check::audit::{self, Topic};
use crate::check::report::{Outcome, Severity};
use crate::hub::inventory::{self, Extent};
use crate::hub::permissions::TLS_SECRET;
use crate::text::quoted;
use crate::webhook::trust::{HUB_AGENT_GROUP, Trust};
use examination::Examination;
use installed::Installed;

#[derive(clap::Args)]
#[command(after_help = "Exits with 0 if there are at most warnings, 1 on an error, and 2 if the hub or the \
    namespace cannot be read.")]
pub struct Args {
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// The hub agent's user name [default: that of its Deployment's service account]
    #[arg(long, value_name = "NAME")]
    hub_agent_user: Option<String>,
    /// Before install: a user that will be trusted (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    trusted_user: Vec<String>,
    /// Before install: a group that will be trusted (repeatable; replaces the default)
    #[arg(long, value_name = "NAME", value_delimiter = ',', default_value = HUB_AGENT_GROUP)]
    trusted_group: Vec<String>,
    /// The Secret with the serving certificate, in the webhook Service's namespace (else fleet-gate) unless
    /// one is given
    #[arg(long, value_name = "[NS/]NAME", default_value = TLS_SECRET, value_parser = secret)]
    tls_secret: Key,
    #[command(flatten)]
    server: ServerFlags,
    #[command(flatten)]
    connection: Connection,
}

fn secret(text: &str) -> Result<Key, &'static str> {
    let is_valid = |key: &Key| {
        names::is_dns_subdomain(&key.name) && key.namespace.as_deref().is_none_or(names::is_dns_label)
    };
    Some(Key::parse(text)).filter(is_valid).ok_or("give a Secret's name, such as fleet-gate/fleetgate-tls")
}

pub async fn run(args: &Args) -> anyhow::Result<Outcome> {
    let found = examine(args).await?;
    terminal::print(&match args.output {
        Format::Json => terminal::json(&serde_json::json!({"checks": found.sections()}))?,
        Format::Text => found.text(Screen::of_stdout()),
    })?;
    Ok(if found.count(Severity::Error) > 0 { Outcome::Denied } else { Outcome::Allowed })
}

async fn examine(args: &Args) -> anyhow::Result<Examination> {
    let hub = args.connection.impatient_hub().await?;
    let settings = args.server.settings(Some(&hub)).await;
    let namespace = args.connection.namespace.as_deref();
    let extent = namespace.map_or(Extent::Everything, |namespace| Extent::Only([Some(namespace)].into()));
    let stored = inventory::read(&hub, &extent).await?;
    let mut found = Examination::default();
    found.problems = audit::stored_objects(&stored, &settings, jiff::Timestamp::now());
    if let Some(namespace) = namespace {
        match inventory::look_up_namespace(&hub, namespace).await? {
            Lookup::Found => {}
            Lookup::Missing => anyhow::bail!("the hub has no namespace {}", quoted(namespace)),
            Lookup::Forbidden => found.unchecked(Topic::Objects, Lookup::unchecked(namespace)),
        }
    }
    let installed = Installed::read(&hub).await;
    snapshots::examine(&hub, &stored, !matches!(installed, Ok(None)), &mut found).await;
    auto_release::examine(&snapshots::decoded(&stored), &mut found);
    let trust = match installed {
        Ok(Some(installed)) => {
            webhook::examine(&hub, &installed, &args.tls_secret, &mut found).await;
            endpoints::examine(&hub, &mut found).await;
            endpoints::examine_checks(&hub, &mut found).await;
            installed.trust()
        }
        Ok(None) => {
            webhook::report_absent(&mut found);
            let users = args.trusted_user.clone();
            let groups = args.trusted_group.clone();
            Some(Trust { users, groups, own_user: None })
        }
        Err(error) => {
            for topic in [Topic::Registration, Topic::Reachability, Topic::Certificate] {
                found.unchecked(topic, &error);
            }
            None
        }
    };
    let agents = agent::find(&hub).await;
    agent::examine(&agents, args.hub_agent_user.as_deref(), trust.as_ref(), &settings, &mut found);
    version::examine(&hub, agents.as_deref().unwrap_or_default(), &mut found).await;
    Ok(found)
}
