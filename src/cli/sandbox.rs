//! `fleetgate sandbox`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use crate::api::text::shell_word;
use crate::sandbox::{self, Mode, Options, Sandbox, tour};

/// What a shell reports for a command ended by Ctrl-C.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Args {
    /// Apply the examples with kubectl, show each verdict, and exit
    #[arg(long, conflicts_with_all = ["command", "clusters", "guard", "no_fleetgate"])]
    tour: bool,
    /// How many member clusters to simulate
    #[arg(long, value_name = "N", default_value_t = 12, value_parser = clap::value_parser!(u16).range(..=5000))]
    clusters: u16,
    /// Run fleetgate without its loop
    #[arg(long, conflicts_with = "no_fleetgate")]
    guard: bool,
    /// Leave fleetgate out, to compare or to run your own
    #[arg(long)]
    no_fleetgate: bool,
    /// Install the CRDs in this folder, in place of those generated from fleetgate's types
    #[arg(long, env = "KUBEFLEET_CRDS", value_name = "DIR")]
    crds: Option<OsString>,
    /// Run this command against the sandbox, and exit with its status
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct TetherArgs {
    #[arg(long)]
    sweep: Option<PathBuf>,
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub async fn tether(args: TetherArgs) -> anyhow::Result<ExitCode> {
    sandbox::tether(&args.command, args.sweep.as_deref()).await
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let interrupt = super::on_termination()?;
    let mut sandbox = Sandbox::new()?;
    let outcome = interrupt.run_until_cancelled(visit(&mut sandbox, &args)).await;
    sandbox.stop().await;
    let was_only_waiting = !args.tour && args.command.is_empty();
    outcome.unwrap_or(Ok(if was_only_waiting { ExitCode::SUCCESS } else { INTERRUPTED.into() }))
}

async fn visit(sandbox: &mut Sandbox, args: &Args) -> anyhow::Result<ExitCode> {
    let crds = args.crds.clone().filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let fleetgate = (!args.no_fleetgate).then_some(if args.guard { Mode::Guard } else { Mode::Drive });
    let options = Options { clusters: args.clusters.into(), crds, fleetgate };
    sandbox.start(&options).await?;
    tour::write_examples(sandbox.dir())?;
    sandbox::say(&what_is_real(&options));
    if args.tour {
        return tour::run(sandbox).await.map(|()| ExitCode::SUCCESS);
    }
    if let Some((program, arguments)) = args.command.split_first() {
        let status = sandbox.command(program)?.args(arguments).status().await;
        return Ok(sandbox::exit_code(status.with_context(|| format!("cannot run {}", program.display()))?));
    }
    super::print(&things_to_try(sandbox))?;
    Err(sandbox.failure().await)
}

fn what_is_real(options: &Options) -> String {
    let fleetgate = match options.fleetgate {
        Some(Mode::Drive) => "; fleetgate's webhook and its loop for staged runs",
        Some(Mode::Guard) => "; fleetgate's webhook",
        None => "",
    };
    let crds = options
        .crds
        .as_ref()
        .map_or("generated from fleetgate's types".to_owned(), |folder| format!("from {}", folder.display()));
    format!(
        "\nReal:      etcd, kube-apiserver and kubectl{fleetgate}.\n\
         Simulated: KubeFleet's scheduler and {} member clusters. No workload runs anywhere.\n\
         CRDs:      {crds}.",
        options.clusters
    )
}

fn things_to_try(sandbox: &Sandbox) -> String {
    let dir = shell_word(&sandbox.dir().to_string_lossy());
    format!(
        "
In another terminal:

  export KUBECONFIG={kubeconfig}
  export PATH={dir}/bin:$PATH; cd {dir}

  kubectl get memberclusters --show-labels
  kubectl apply -f examples/refused/placement.yaml
  kubectl apply -f examples/app.yaml -f examples/placement.yaml -f examples/strategy.yaml
  kubectl apply -f examples/run-v1.yaml
  kubectl apply -f examples/refused/second-run.yaml
  kubectl get clusterresourcebindings --watch
  kubectl patch careq web-v1-before-prod --subresource=status --type=merge --patch-file=examples/approve.yaml
  kubectl annotate membercluster prod-3 sandbox.fleetgate.dev/behaviour=fail    # or hang, or diff
  tail -f fleetgate.log

Ctrl-C stops the sandbox and deletes everything in it.
",
        kubeconfig = shell_word(&sandbox.kubeconfig().to_string_lossy())
    )
}
