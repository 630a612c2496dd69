//! `fleetgate sandbox`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use tokio::signal::unix::{SignalKind, signal};

use super::terminal;
use crate::sandbox::{self, HubAgent, Mode, Options, REAL_MEMBER, Sandbox, Scheduler, tour};
use crate::text::shell_word;

/// What a shell reports for a command ended by Ctrl-C.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// Apply the examples with kubectl, show each verdict, and exit
    #[arg(long, conflicts_with_all = ["command", "clusters", "guard", "no_fleetgate"])]
    tour: bool,
    /// How many member clusters to simulate
    #[arg(long, value_name = "N", default_value_t = 12)]
    #[arg(value_parser = clap::value_parser!(u16).range(..=5000))]
    clusters: u16,
    /// Run fleetgate without its loop
    #[arg(long, conflicts_with = "no_fleetgate")]
    guard: bool,
    /// Leave fleetgate out, to compare or to run your own
    #[arg(long)]
    no_fleetgate: bool,
    /// Add a real Prometheus, in which the simulated members have an error rate, and a sink that prints
    #[arg(long, conflicts_with = "tour")]
    metrics: bool,
    /// Install the CRDs in this folder, in place of those generated from fleetgate's types
    #[arg(long, env = "KUBEFLEET_CRDS", value_name = "DIR")]
    crds: Option<OsString>,
    /// Run this build of KubeFleet's hub agent in place of the simulated scheduler
    #[arg(long, env = "KUBEFLEET_HUB_AGENT", value_name = "FILE", help_heading = KUBEFLEET)]
    hub_agent: Option<OsString>,
    /// One more flag for the hub agent (repeatable)
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true, requires = "hub_agent")]
    #[arg(help_heading = KUBEFLEET)]
    hub_agent_flag: Vec<OsString>,
    /// Turn on the hub agent's own webhooks and guard rail (needs a network namespace)
    #[arg(long, requires = "hub_agent", help_heading = KUBEFLEET)]
    hub_agent_webhooks: bool,
    /// Add a member cluster that this build of KubeFleet's member agent serves
    #[arg(long, env = "KUBEFLEET_MEMBER_AGENT", value_name = "FILE", help_heading = KUBEFLEET)]
    member_agent: Option<OsString>,
    /// Leave the scheduler out, to run a hub agent yourself with hub-agent.kubeconfig
    #[arg(long, conflicts_with = "tour", help_heading = KUBEFLEET)]
    no_scheduler: bool,
    /// Run this command against the sandbox, and exit with its status
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

const KUBEFLEET: &str = "The real KubeFleet";

impl Args {
    fn options(&self) -> anyhow::Result<Options> {
        // A variable that is set and empty counts as unset.
        let path =
            |given: &Option<OsString>| given.clone().filter(|path| !path.is_empty()).map(PathBuf::from);
        let binary = |given, variable: &str| {
            let Some(path) = path(given) else { return Ok(None) };
            let found = which::which(&path).map(Some);
            found.with_context(|| format!("{variable} ({}) is no program", path.display()))
        };
        let flags = self.hub_agent_flag.clone();
        let scheduler = match binary(&self.hub_agent, "KUBEFLEET_HUB_AGENT")? {
            _ if self.no_scheduler => Scheduler::External,
            Some(binary) => Scheduler::Real(HubAgent { binary, flags, webhooks: self.hub_agent_webhooks }),
            None => Scheduler::Simulated,
        };
        let crds = path(&self.crds);
        let member_agent = binary(&self.member_agent, "KUBEFLEET_MEMBER_AGENT")?;
        ensure!(
            crds.is_some() || matches!(scheduler, Scheduler::Simulated),
            "a real hub agent needs KubeFleet's own CRDs. Set KUBEFLEET_CRDS"
        );
        ensure!(
            member_agent.is_none() || matches!(scheduler, Scheduler::Real(_)),
            "a real member agent needs a real hub agent. Set KUBEFLEET_HUB_AGENT"
        );
        let fleetgate = (!self.no_fleetgate).then_some(if self.guard { Mode::Guard } else { Mode::Drive });
        Ok(Options {
            clusters: self.clusters.into(),
            crds,
            fleetgate,
            scheduler,
            member_agent,
            metrics: self.metrics,
        })
    }
}

#[derive(clap::Args)]
pub struct TetherArgs {
    #[arg(long)]
    pub sweep: Option<PathBuf>,
    #[arg(last = true)]
    pub command: Vec<OsString>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut interrupts = signal(SignalKind::interrupt())?;
    let mut terminations = signal(SignalKind::terminate())?;
    let is_only_waiting = !args.tour && args.command.is_empty();
    let when_signalled = if is_only_waiting { ExitCode::SUCCESS } else { INTERRUPTED.into() };
    let mut sandbox = Sandbox::new()?;
    let outcome = tokio::select! {
        outcome = visit(&mut sandbox, &args) => outcome,
        _ = interrupts.recv() => Ok(when_signalled),
        _ = terminations.recv() => Ok(when_signalled),
    };
    sandbox.stop().await;
    outcome
}

async fn visit(sandbox: &mut Sandbox, args: &Args) -> anyhow::Result<ExitCode> {
    let options = args.options()?;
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
    terminal::print(&things_to_try(sandbox, args.metrics))?;
    Err(sandbox.children.failure().await)
}

fn what_is_real(options: &Options) -> String {
    let is_simulated = matches!(options.scheduler, Scheduler::Simulated);
    let mut real = "etcd, kube-apiserver and kubectl".to_owned();
    real += match options.fleetgate {
        Some(Mode::Drive) => "; fleetgate's webhook and its loops for staged runs and rolling updates",
        Some(_) if is_simulated => {
            "; fleetgate's webhook, but no controller, so no run or rolling update moves"
        }
        Some(_) => "; fleetgate's webhook",
        None => "",
    };
    if options.metrics {
        real += "; Prometheus";
    }
    if let Scheduler::Real(_) = options.scheduler {
        real += "; KubeFleet's hub agent";
    }
    if options.member_agent.is_some() {
        real += &format!("; member {REAL_MEMBER} (see member-kubeconfig)");
    }
    let scheduler = if is_simulated { "KubeFleet's scheduler and " } else { "" };
    let simulated = format!("{scheduler}{} member clusters, which apply nothing", options.clusters);
    let crds = match &options.crds {
        Some(folder) => format!("from {}", folder.display()),
        None => "generated from fleetgate's types".into(),
    };
    format!("\nReal:      {real}.\nSimulated: {simulated}.\nCRDs:      {crds}.")
}

fn things_to_try(sandbox: &Sandbox, has_metrics: bool) -> String {
    let checks = if has_metrics {
        "\nThe comments in examples/checks.yaml lead through a bad version and its rollback.\n"
    } else {
        ""
    };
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
  kubectl annotate membercluster prod-3 sandbox.fleetgate.dev/behaviour=fail    # or hang, or diff
  fleetgate status web
  fleetgate approve web
  fleetgate status web --watch
  fleetgate ui    # the same in a browser
  tail -f fleetgate.log
{checks}
Ctrl-C stops the sandbox and deletes everything in it.
",
        kubeconfig = shell_word(&sandbox.kubeconfig().to_string_lossy())
    )
}
