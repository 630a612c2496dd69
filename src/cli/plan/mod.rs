//! `fleetgate plan`.

mod text;

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use serde::Serialize;
use serde_json::json;

use super::check::input::{self, Input};
use super::check::{ServerFlags, render};
use super::target::{Depth, Target};
use super::terminal::{self, Format, Screen};
use crate::api::keys::FIELD_MANAGER;
use crate::api::{Key, Kind, names};
use crate::check::preview::Preview;
use crate::check::report::{Outcome, Place, Report};
use crate::check::{Bundle, Inventory, Review};
use crate::hub::Hub;
use crate::hub::inventory::{self, Extent};
use crate::model::proposal::ProposedRun;
use crate::text::{listed_names, quoted};

/// The name of the run that flags describe.
const PROPOSED: &str = "fleetgate-plan";
const PROPOSED_SOURCE: &str = "<the proposed run>";
const TOO_LITTLE: &str = "there is too little to plan from";

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if the run would be admitted, 1 if it, its placement, its strategy or a \
    policy would be denied, and 2 if there is too little to plan from."
)]
pub struct Args {
    /// A placement on the hub, or files with the run, or with a placement and a strategy. Write
    /// placement/NAME if a file has the same name
    #[arg(value_name = "PLACEMENT|PATH", required_unless_present = "placement")]
    paths: Vec<PathBuf>,
    /// The run to plan, if the files have several
    #[arg(long, value_name = "NAME", conflicts_with_all = ["placement", "strategy", "snapshot"])]
    run: Option<String>,
    /// Plan a new run of this placement
    #[arg(long, value_name = "NAME")]
    placement: Option<String>,
    /// Plan a new run with this strategy [default: the one that all the placement's releases have used]
    #[arg(long, value_name = "NAME")]
    strategy: Option<String>,
    /// The resource snapshot that the new run releases [default: what is on the hub now]
    #[arg(long, value_name = "N")]
    snapshot: Option<u64>,
    /// The form of the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    server: ServerFlags,
    #[command(flatten)]
    input: Input,
}

#[derive(Serialize)]
struct Answer {
    plan: Option<Preview>,
    #[serde(flatten)]
    report: Report,
}

pub async fn run(args: &Args) -> anyhow::Result<Outcome> {
    let named = find_on_hub(args).await?;
    let paths = if named.is_some() { &[] } else { &args.paths[..] };
    let (mut bundle, hub) = args.input.gather(paths).await?;
    let is_described = args.placement.is_some() || args.strategy.is_some() || args.snapshot.is_some();
    let is_proposed = is_described || (args.run.is_none() && bundle.keys(Kind::Run).next().is_none());
    let proposed = is_proposed.then(|| propose(args, named, &mut bundle)).transpose();
    let stored = match (&hub, &proposed) {
        (Some(hub), Ok(Some(placement))) if paths.is_empty() => {
            Some(inventory_for(placement, hub, &bundle).await?)
        }
        _ => input::inventory(hub.as_ref(), &bundle).await?,
    };
    let name = if is_proposed { Some(PROPOSED) } else { args.run.as_deref() };
    let preview = |review: Review| match proposed
        .as_ref()
        .map_err(|error| anyhow!("{error}"))
        .and_then(|_| choose(&review, name))
    {
        Ok(run) => Ok(review.preview(&run)),
        // A broken manifest is the likelier reason, and the more useful thing to show.
        Err(error) => review.malformed().map(|report| (None, report)).ok_or(error),
    };
    let (plan, mut report) = args.server.review(&bundle, hub.as_ref().zip(stored.as_ref()), preview).await?;
    // Nobody has written that manifest, so there is nothing to point at.
    for note in
        report.findings.iter_mut().chain(&mut report.unchecked).filter(|it| it.place.file == PROPOSED_SOURCE)
    {
        note.place = Place::default();
    }
    let outcome = report.verdict;
    let is_planned = plan.is_some();
    terminal::print(&match args.output {
        Format::Json => terminal::json(&Answer { plan, report })?,
        Format::Text => {
            let screen = Screen::of_stdout();
            let plan = plan.map(|plan| text::of_plan(&plan, screen)).unwrap_or_default();
            (plan + &render::text(&report, screen)).trim_end().to_owned() + "\n"
        }
    })?;
    if outcome == Outcome::Allowed && !is_planned {
        ensure!(
            hub.is_none(),
            "{TOO_LITTLE}. Try again once the placement is scheduled and the strategy exists"
        );
        bail!(
            "{TOO_LITTLE}. Give the placement, the strategy and the MemberClusters (for PickN, the \
            bindings too), or add --live"
        );
    }
    Ok(outcome)
}

/// The placement and the strategy, if a name is given that is no file.
async fn find_on_hub(args: &Args) -> anyhow::Result<Option<(Key, String)>> {
    let is_name = |text: &&str| text.starts_with("placement/") || names::is_dns_label(text);
    let name = match (&args.paths[..], &args.placement, &args.strategy) {
        ([path], None, _) if !path.exists() => path.to_str().filter(is_name),
        ([], Some(placement), None) => Some(placement.as_str()),
        _ => None,
    };
    let Some(name) = name.filter(|_| args.run.is_none()) else { return Ok(None) };
    let placement = format!("placement/{}", name.trim_start_matches("placement/"));
    let target = Target::find(&args.input.connection, &placement, Depth::Strategies).await;
    let target =
        target.with_context(|| format!("{} is no file, so it was looked for on the hub", quoted(name)))?;
    let model = target.model.seen();
    let strategy = args.strategy.as_deref().or(model.history().usual_strategy()).ok_or_else(|| {
        let message = match target.model.with_all(&[Kind::Strategy]) {
            Ok(model) => format!(
                "say which strategy to plan with --strategy ({})",
                listed_names(model.strategies.names())
            )
            .into(),
            Err(unread) => unread.into(),
        };
        target.refused(message)
    })?;
    Ok(Some((model.key.clone(), strategy.into())))
}

/// A run that only flags describe names no other run, so the hub's history does not bear on it.
async fn inventory_for(placement: &Key, hub: &Hub, bundle: &Bundle) -> anyhow::Result<Inventory> {
    let stored = inventory::read(hub, &Extent::NewRun(bundle.namespaces().collect(), placement)).await?;
    let namespaces = inventory::look_up_namespaces(hub, bundle.needed_namespaces()).await?;
    Ok(Inventory { namespaces, ..stored })
}

/// Adds the run that the flags describe, and returns its placement. A flag may be left out if the files leave
/// no choice.
fn propose(args: &Args, named: Option<(Key, String)>, bundle: &mut Bundle) -> anyhow::Result<Key> {
    let namespace = &args.input.connection.namespace;
    let pick = |kind, flag: &str, given: &Option<String>| {
        let fits = |key: &&Key| {
            given.as_ref().is_none_or(|name| *name == key.name)
                && (namespace.is_none() || *namespace == key.namespace)
        };
        let mut found = bundle.keys(kind).filter(fits);
        match (found.next(), found.next(), given) {
            (Some(only), None, _) => Ok(only.clone()),
            (.., Some(name)) => Ok(Key { namespace: namespace.clone(), name: name.clone() }),
            _ => Err(anyhow!("the files have no run, and not exactly one {flag}. Name it with --{flag}")),
        }
    };
    let (placement, strategy) = match named {
        Some(named) => named,
        None => (
            pick(Kind::Placement, "placement", &args.placement)?,
            pick(Kind::Strategy, "strategy", &args.strategy)?.name,
        ),
    };
    let proposed = ProposedRun::new(&placement, PROPOSED, strategy, args.snapshot);
    let run = json!({
        "apiVersion": Kind::Run.api_version(),
        "kind": Kind::Run.name(placement.scope()),
        "metadata": {
            "name": PROPOSED,
            "namespace": bundle.known_namespace(&placement),
            "managedFields": [{"manager": FIELD_MANAGER}],
        },
        "spec": proposed.spec,
    });
    bundle.add(PROPOSED_SOURCE, format!("{run:#}").as_bytes());
    Ok(placement)
}

fn choose(review: &Review, name: Option<&str>) -> anyhow::Result<Key> {
    let is_named = |run: &&Key| name.is_none_or(|name| run.name == name || run.to_string() == name);
    let runs: Vec<_> = review.unplanned_runs().filter(is_named).collect();
    let names = listed_names(runs.iter().map(ToString::to_string));
    match runs[..] {
        [run] => Ok(run.clone()),
        [] => bail!(
            "the files have no run {}that is yet to be initialized. For a new run, give --placement and \
             --strategy",
            name.map(|name| quoted(name) + " ").unwrap_or_default()
        ),
        _ => bail!("the files have several runs ({names}). Choose one with --run"),
    }
}
