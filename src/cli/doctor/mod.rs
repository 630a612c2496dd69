//! `fleetgate doctor`.

mod agent;
mod install;

use std::process::ExitCode;

use serde::Serialize;

use super::check::{Server, exit_code};
use super::connection::Connection;
use super::terminal::{self, Format, Screen, Tone};
use crate::api::meta::Key;
use crate::api::names;
use crate::check::Lookup;
use crate::check::audit::{self, Problem, Topic};
use crate::check::report::{Outcome, Severity};
use crate::hub::inventory::{self, Extent};
use crate::hub::permissions::TLS_SECRET;
use crate::text::{counted, quoted};
use crate::webhook::inspect::Installed;
use crate::webhook::trust::{HUB_AGENT_GROUP, Trust};

const PROBLEMS_SHOWN: usize = 20;

const TOPICS: [(Topic, &str); 8] = [
    (Topic::Objects, "Stored objects"),
    (Topic::Conflicts, "Conflicts between runs"),
    (Topic::Approvals, "Approvals"),
    (Topic::Controllers, "Run controllers"),
    (Topic::HubAgent, "Trust in the hub agent"),
    (Topic::Registration, "Webhook registration"),
    (Topic::Reachability, "Reachability from the API server"),
    (Topic::Certificate, "Certificates"),
];

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if there are at most warnings, 1 on an error, and 2 if the hub or the namespace cannot be read."
)]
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
    /// The Secret with the serving certificate, in the webhook Service's namespace (else fleet-gate) unless one is given
    #[arg(long, value_name = "[NS/]NAME", default_value = TLS_SECRET, value_parser = secret)]
    tls_secret: Key,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    connection: Connection,
}

fn secret(text: &str) -> Result<Key, &'static str> {
    let is_valid = |key: &Key| {
        names::is_dns_subdomain(&key.name) && key.namespace.as_deref().is_none_or(names::is_dns_label)
    };
    Some(Key::parse(text)).filter(is_valid).ok_or("give a Secret's name, such as fleet-gate/fleetgate-tls")
}

struct Examination {
    problems: Vec<Problem>,
    /// What could not be looked at, and why.
    gaps: Vec<(Topic, String)>,
}

#[derive(Serialize)]
struct Section<'a> {
    check: Topic,
    #[serde(skip)]
    title: &'static str,
    status: Status,
    findings: Vec<&'a Problem>,
    unchecked: Vec<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Unchecked,
    Warning,
    Error,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    Ok(exit_code(doctor(&args).await))
}

async fn doctor(args: &Args) -> anyhow::Result<Outcome> {
    let examination = examine(args).await?;
    let sections = TOPICS.map(|(topic, title)| examination.section(topic, title));
    super::print(&match args.output {
        Format::Json => terminal::json(&serde_json::json!({"checks": sections}))?,
        Format::Text => text(&sections, Screen::of_stdout()),
    })?;
    Ok(if sections.iter().any(|section| section.status == Status::Error) {
        Outcome::Denied
    } else {
        Outcome::Allowed
    })
}

async fn examine(args: &Args) -> anyhow::Result<Examination> {
    let (hub, settings) = (args.connection.hub().await?, args.server.settings());
    let namespace = args.connection.namespace.as_deref();
    let extent = namespace.map_or(Extent::Everything, |namespace| Extent::Only([Some(namespace)].into()));
    let problems =
        audit::stored_objects(&inventory::read(&hub, &extent).await?, &settings, jiff::Timestamp::now());
    let mut found = Examination { problems, gaps: Vec::new() };
    if let Some(namespace) = namespace {
        match inventory::look_up_namespace(&hub, namespace).await? {
            Lookup::Found => {}
            Lookup::Missing => anyhow::bail!("the hub has no namespace {}", quoted(namespace)),
            Lookup::Forbidden => found.gaps.push((Topic::Objects, Lookup::unchecked(namespace))),
        }
    }
    let trust = match Installed::read(&hub).await {
        Ok(Some(installed)) => {
            install::examine(&hub, &installed, &args.tls_secret, &mut found).await;
            installed.trust()
        }
        Ok(None) => {
            install::report_absent(&mut found);
            Some(Trust {
                users: args.trusted_user.clone(),
                groups: args.trusted_group.clone(),
                own_user: None,
            })
        }
        Err(error) => {
            found.gaps.extend(install::TOPICS.map(|topic| (topic, error.to_string())));
            None
        }
    };
    agent::examine(&hub, args.hub_agent_user.as_deref(), trust.as_ref(), &settings, &mut found).await;
    Ok(found)
}

impl Examination {
    fn section(&self, check: Topic, title: &'static str) -> Section<'_> {
        let mut findings: Vec<_> = self.problems.iter().filter(|problem| problem.topic == check).collect();
        findings.sort_by_key(|problem| problem.severity);
        let unchecked: Vec<_> =
            self.gaps.iter().filter(|(topic, _)| *topic == check).map(|(_, why)| &**why).collect();
        let status = match findings.first().map(|problem| problem.severity) {
            Some(Severity::Error) => Status::Error,
            Some(Severity::Warning) => Status::Warning,
            None if unchecked.is_empty() => Status::Ok,
            None => Status::Unchecked,
        };
        Section { check, title, status, findings, unchecked }
    }
}

fn text(sections: &[Section], screen: Screen) -> String {
    const INDENT: &str = "           ";
    let paragraph = |tone, text: String| screen.table(INDENT, &[vec![(tone, text)]]);
    let mut out = String::new();
    for section in sections {
        let (tone, word) = match section.status {
            Status::Ok => (Tone::Good, "ok"),
            Status::Unchecked => (Tone::Faint, "unchecked"),
            Status::Warning => (Tone::Attention, "warning"),
            Status::Error => (Tone::Bad, "error"),
        };
        out += &format!(
            "{}  {}\n",
            screen.paint(tone, &format!("{word:9}")),
            screen.paint(Tone::Strong, section.title)
        );
        for problem in section.findings.iter().take(PROBLEMS_SHOWN) {
            let tone = if problem.severity == Severity::Error { Tone::Bad } else { Tone::Attention };
            let rule = problem.rule.map(|rule| format!(" [{rule}]")).unwrap_or_default();
            out += &paragraph(tone, format!("{}{rule}", problem.object));
            let rows = [("  What:", &problem.message), ("  Fix:", &problem.fix)];
            out += &screen.table(
                INDENT,
                &rows.map(|(label, text)| vec![(Tone::Faint, label.into()), (Tone::Plain, text.clone())]),
            );
        }
        if let Some(rest @ 1..) = section.findings.len().checked_sub(PROBLEMS_SHOWN) {
            out += &paragraph(Tone::Plain, format!("and {rest} more, which -o json lists"));
        }
        out.extend(section.unchecked.iter().map(|why| paragraph(Tone::Faint, (*why).to_owned())));
    }
    let count = |severity| {
        sections
            .iter()
            .flat_map(|section| &section.findings)
            .filter(|problem| problem.severity == severity)
            .count()
    };
    format!(
        "{out}\n{}, {}\n",
        counted(count(Severity::Error), "error"),
        counted(count(Severity::Warning), "warning")
    )
}
