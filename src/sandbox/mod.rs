//! A local hub: a real etcd and kube-apiserver, fleetgate, and a simulated fleet.

mod control_plane;
mod crds;
mod fleet;
mod kubefleet;
mod process;
pub mod services;
mod setup;
mod tools;
pub mod tour;

use std::fs::Permissions;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub use kubefleet::{HubAgent, REAL_MEMBER};
pub use process::{TETHER_COMMAND, exit_code, say, tether};
pub use services::Mode;

use control_plane::{ADMIN, ControlPlane, HUB_AGENT};
use process::Children;

pub struct Options {
    pub clusters: usize,
    /// Install these CRDs in place of those generated from our types.
    pub crds: Option<PathBuf>,
    pub fleetgate: Option<Mode>,
    pub scheduler: Scheduler,
    /// The binary of KubeFleet's member agent, for one real member.
    pub member_agent: Option<PathBuf>,
    /// Add Prometheus, and a sink that prints.
    pub metrics: bool,
}

pub enum Scheduler {
    Simulated,
    Real(HubAgent),
    /// The user runs a hub agent of their own.
    External,
}

/// Owns every process, task and file of a sandbox, from before the first is started.
pub struct Sandbox {
    pub children: Children,
    simulation: JoinSet<()>,
    dir: TempDir,
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        // It holds the tokens, and etcd's sockets, which ask for none.
        let owner_only = Permissions::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix("fleetgate-sandbox-").permissions(owner_only).tempdir();
        let dir = dir.context("cannot make a temporary directory")?;
        Ok(Self { children: Children::new(dir.path())?, simulation: JoinSet::new(), dir })
    }

    pub async fn start(&mut self, options: &Options) -> Result<()> {
        if let Scheduler::Real(agent) = &options.scheduler {
            agent.check_stays_on_loopback()?;
        }
        let crds = crds::load(options.crds.as_deref())?;
        let tools = tools::find_or_install(&mut self.children).await?;
        let bin = self.dir.path().join("bin");
        std::fs::create_dir(&bin)?;
        std::os::unix::fs::symlink(&tools.kubectl, bin.join("kubectl"))?;
        std::os::unix::fs::symlink(std::env::current_exe()?, bin.join("fleetgate"))?;

        say("Starting etcd and kube-apiserver on loopback...");
        let children = &mut self.children;
        let plane = ControlPlane::start("", &tools, children).await?;
        let admin = plane.connect(ADMIN).await?;
        let hub_agent = plane.connect(HUB_AGENT).await?;
        setup::prepare(&admin, &crds, children).await?;
        fleet::join_clusters(&admin, options.clusters).await?;
        let is_simulated = matches!(options.scheduler, Scheduler::Simulated);
        let mut endpoints = None;
        if options.metrics {
            say("Starting Prometheus on loopback...");
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
            endpoints = Some(services::start_prometheus(listener.local_addr()?, children).await?);
            self.simulation.spawn(fleet::monitoring::serve(listener, hub_agent.clone()));
        }
        if let Some(mode) = options.fleetgate {
            say("Starting fleetgate...");
            services::start_fleetgate(mode, is_simulated, endpoints, &plane, &admin, children).await?;
        }
        if is_simulated {
            self.simulation.spawn(fleet::simulate(hub_agent, options.fleetgate == Some(Mode::Drive)));
            return Ok(());
        }
        self.simulation.spawn(fleet::stand_in_for_members(hub_agent));
        kubefleet::start_kube_controllers(&tools, &plane, children)?;
        if let Scheduler::Real(agent) = &options.scheduler {
            agent.start(options.fleetgate != Some(Mode::Drive), &plane, children).await?;
            if let Some(binary) = &options.member_agent {
                kubefleet::start_member(binary, &plane, &admin, &tools, &crds, children).await?;
            }
            let have_joined = async || kubefleet::all_have_joined(&admin).await;
            children.wait_for("the members to join", have_joined).await?;
        }
        Ok(())
    }

    pub fn dir(&self) -> &std::path::Path {
        self.dir.path()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.dir().join(ADMIN.kubeconfig)
    }

    /// A command that finds this hub, and the sandbox's kubectl and fleetgate, through its environment.
    pub fn command(&self, program: &std::ffi::OsStr) -> Result<tokio::process::Command> {
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = [self.dir().join("bin")].into_iter().chain(std::env::split_paths(&inherited));
        let mut command = tokio::process::Command::new(program);
        command.env("PATH", std::env::join_paths(path)?);
        command.env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.dir().join("kubectl-cache"));
        command.kill_on_drop(true);
        Ok(command)
    }

    pub async fn stop(mut self) {
        self.simulation.shutdown().await;
        self.children.stop().await;
    }
}
