//! `fleetgate render`.

use std::process::ExitCode;

use anyhow::{Context as _, anyhow};
use serde_json::json;

use super::impact::{Inputs, Sources};
use super::{target, terminal};
use crate::api::Manifest;
use crate::content::masked;
use crate::release::content::Destination;
use crate::text::{did_you_mean, quoted};
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "PLACEMENT|RUN", help = target::HELP)]
    target: String,
    /// The member cluster to render for
    #[arg(long, value_name = "NAME")]
    cluster: String,
    /// For a placement, this resource snapshot [default: what is on the hub now]
    #[arg(long, value_name = "N")]
    snapshot: Option<u64>,
    /// The form of the v1 List that is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    /// Print the values of Secrets, in place of ***
    #[arg(long)]
    show_secrets: bool,
    #[command(flatten)]
    sources: Sources,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

pub async fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (rendered, unread) = args.sources.decide(&args.target, |known| render(args, known)).await?;
    let (objects, doubts) = rendered?;
    for doubt in
        doubts.into_iter().chain(unread.iter().map(|cause| format!("overrides are left out: {cause}")))
    {
        terminal::warn(&doubt);
    }
    let list = Manifest(json!({"apiVersion": "v1", "kind": "List", "items": objects}));
    terminal::print(&match args.output {
        Format::Yaml => view::yaml(&list),
        Format::Json => terminal::json(&list)?,
    })
}

/// The objects, and what a person should know about them.
fn render(
    args: &Args,
    Inputs { model, run, content, settings }: Inputs,
) -> anyhow::Result<(Vec<Manifest>, Vec<String>)> {
    anyhow::ensure!(
        run.is_none() || args.snapshot.is_none(),
        "a run has its own snapshot. Name its placement"
    );
    let name = quoted(&args.cluster);
    let cluster = model.clusters.get(&args.cluster).with_context(|| {
        format!("there is no member cluster {name}{}", did_you_mean(&args.cluster, model.clusters.names()))
    })?;
    let release = view::release_of(run, args.snapshot, model, content, settings)?;
    let destinations =
        run.map_or_else(|| Destination::of_placement(model), |run| Destination::of_run(run, model));

    let mut doubts = Vec::new();
    let destination =
        destinations.into_iter().find(|it| it.member.name == args.cluster).unwrap_or_else(|| {
            doubts.push(format!("cluster {name} is not selected, so this is what it would get if it were"));
            Destination::new(cluster, None, None)
        });
    let (version, doubt) = release.assumed_version(settings.envelopes);
    doubts.extend(doubt);
    if !release.objects.from_files.is_empty() {
        doubts.push("what only the files have lacks the defaults that the hub would add".into());
    }

    let objects = release
        .renderer(version)
        .render(destination.member)
        .map_err(|failure| anyhow!("on cluster {name}, {failure}"))?;
    let shown = objects
        .iter()
        .map(|object| if args.show_secrets { (**object).clone() } else { masked(object, None, "") });
    Ok((shown.collect(), doubts))
}
