//! Hubs for tests: each is a `fleetgate sandbox` that ends when its standard input closes.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{
    Balancer, Client, FLEETGATE, GROUP, Gate, Reply, Turn, descendants, merged, name_of, ps, tethered,
    wait_until,
};

/// `fleetgate sandbox` with the simulated scheduler, whatever the environment says.
pub fn sandbox() -> Command {
    let mut command = Command::new(FLEETGATE);
    command.arg("sandbox").env_remove("KUBEFLEET_HUB_AGENT").env_remove("KUBEFLEET_MEMBER_AGENT");
    command
}

pub struct Hub {
    sandbox: Child,
    pub dir: PathBuf,
    pub admin: Client,
    pub(super) is_shared: bool,
}

impl Hub {
    /// With the CRDs of `KUBEFLEET_CRDS`, if that is set, and no fleetgate.
    pub fn start() -> Self {
        Self::start_with(|_| {})
    }

    pub fn start_with(configure: impl FnOnce(&mut Command)) -> Self {
        let mut command = sandbox();
        configure(command.args(["--no-fleetgate", "--clusters=0"]));
        Self::of(command)
    }

    /// The sandbox as a user gets it, with twelve clusters and its own fleetgate in drive mode.
    pub fn as_shipped() -> Self {
        Self::of(sandbox())
    }

    fn of(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let _turn = Turn::for_heavy_work();
        let mut sandbox = command.args(["--", "sh", "-c", "echo $KUBECONFIG; exec cat"]).spawn().unwrap();
        let stderr = sandbox.stderr.take().unwrap();
        let progress = std::thread::spawn(|| std::io::read_to_string(stderr).unwrap());
        let Some(Ok(path)) = BufReader::new(sandbox.stdout.as_mut().unwrap()).lines().next() else {
            sandbox.wait().unwrap();
            panic!("the sandbox did not start:\n{}", progress.join().unwrap());
        };
        let path = PathBuf::from(path);
        let dir = path.parent().unwrap().to_owned();
        let admin = Client::from_kubeconfig(&path);
        Self { sandbox, dir, admin, is_shared: false }
    }

    /// For a hub that outlives its tests: a `World` on it removes its objects when it is dropped.
    pub fn shared(mut self) -> Self {
        self.is_shared = true;
        self
    }

    /// A copy of one of the sandbox's kubeconfigs with one value changed.
    pub fn edited_kubeconfig(&self, name: &str, pointer: &str, value: &str) -> PathBuf {
        let mut config: Value = serde_json::from_slice(&std::fs::read(self.dir.join(name)).unwrap()).unwrap();
        *config.pointer_mut(pointer).unwrap() = value.into();
        let path = self.dir.join(format!("edited-{:08x}.kubeconfig", fastrand::u32(..)));
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// Kills the API server, and returns a command that starts it again.
    pub fn kill_api_server(&self) -> Command {
        self.stop_server("kube-apiserver", Signal::KILL)
    }

    /// The process and the command line of one of the sandbox's servers.
    pub(super) fn server(&self, name: &str) -> (Pid, String) {
        let is_it = |(_, line): &(Pid, String)| {
            line.split(' ').next().is_some_and(|program| program.ends_with(&format!("/{name}")))
        };
        descendants(self.pid()).into_iter().map(|pid| (pid, ps(pid, "args"))).find(is_it).unwrap()
    }

    /// Ends one of the sandbox's servers, and returns a command that starts it again.
    pub fn stop_server(&self, name: &str, signal: Signal) -> Command {
        let (pid, line) = self.server(name);
        kill_process(pid, signal).unwrap();
        wait_until("it to end", || ps(pid, "args"), String::is_empty);
        let (program, flags) = line.split_once(" --").unwrap();
        let mut again = tethered(program);
        again
            .args(flags.split(" --").map(|flag| format!("--{flag}")))
            .current_dir(&self.dir)
            .env("ETCD_UNSUPPORTED_ARCH", "arm64")
            .stderr(Stdio::null());
        again
    }

    pub fn pid(&self) -> u32 {
        self.sandbox.id()
    }

    pub fn user(&self, name: &str) -> Client {
        self.admin.acting_as(name, &[])
    }

    pub fn hub_agent(&self) -> Client {
        self.admin.acting_as(
            "system:serviceaccount:fleet-system:hub-agent-sa",
            &["system:serviceaccounts:fleet-system"],
        )
    }

    /// Stores objects as if fleetgate were not installed.
    pub fn break_glass(&self) -> Client {
        self.admin.acting_as("on-call", &["fleetgate:break-glass"])
    }

    /// Gives `user` these RBAC rules everywhere, and waits until the first of them works.
    pub fn grant(&self, user: &str, rules: Value) {
        let object = |kind: &str| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"generateName": "test-"}});
        let role = self.admin.create(&merged(&object("ClusterRole"), json!({"rules": rules}))).ok();
        let binding = json!({"roleRef": {"kind": "ClusterRole", "name": name_of(&role)}, "subjects": [{"kind": "User", "name": user}]});
        self.admin.create(&merged(&object("ClusterRoleBinding"), binding)).ok();
        let first = |key: &str| &rules[0][key][0];
        let attributes = json!({"group": first("apiGroups"), "resource": first("resources"), "verb": first("verbs"), "name": first("resourceNames")});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {"user": user, "resourceAttributes": attributes}});
        wait_until("RBAC", || self.admin.create(&review).ok(), |review| review["status"]["allowed"] == true);
    }

    pub fn create_namespace(&self, name: &str) {
        let reply =
            self.admin.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        assert!(reply.is_ok() || reply.code == 409, "{reply:?}");
    }

    /// Runs kubectl with `stdin`, and returns whether it succeeded and all that it printed.
    pub fn kubectl(&self, arguments: &[&str], stdin: &Value) -> (bool, String) {
        let mut kubectl = Command::new(self.dir.join("bin/kubectl"));
        kubectl
            .env("KUBECONFIG", self.dir.join("kubeconfig"))
            .env("KUBECACHEDIR", self.dir.join("kubectl-cache"))
            .args(arguments);
        let mut child =
            kubectl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        serde_json::to_writer(child.stdin.take().unwrap(), stdin).unwrap();
        let output = child.wait_with_output().unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    /// The API server acts on a registration a moment after storing it.
    pub fn wait_until_consulted(&self) {
        wait_until("the API server to call fleetgate", || self.probe(), |reply| !reply.warnings.is_empty())
            .ok();
    }

    /// A dry run that fleetgate admits with a warning.
    pub(super) fn probe(&self) -> Reply {
        let selectors = json!([{"group": "", "version": "v1", "kind": "Pod"}]);
        let metadata = json!({"name": "probe", "namespace": "default"});
        self.admin.dry_run().create(&json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": "ResourcePlacement",
            "metadata": metadata,
            "spec": {"resourceSelectors": selectors},
        }))
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        let _ = self.sandbox.wait();
    }
}

/// A hub with two replicas of fleetgate behind a balancer.
pub struct Guarded {
    pub replicas: [Gate; 2],
    pub hub: Hub,
}

impl Guarded {
    pub fn start(hub: Hub, flags: &[&str]) -> Self {
        let balancer = Balancer::start();
        let replicas = [(); 2].map(|()| Gate::spawn(&hub, Some(&balancer.url()), flags));
        replicas.iter().for_each(Gate::wait_until_ready);
        balancer.route_to(&replicas.each_ref().map(|replica| replica.listen.as_str()));
        hub.wait_until_consulted();
        Self { replicas, hub }
    }

    /// Summed over both replicas, since either may lead.
    pub fn metric(&self, parts: &[&str]) -> f64 {
        self.replicas.iter().map(|replica| replica.metric(parts)).sum()
    }
}

impl std::ops::Deref for Guarded {
    type Target = Hub;

    fn deref(&self) -> &Hub {
        &self.hub
    }
}

/// The shared hub in guard mode. No run controller is on it, so tests write run status themselves.
pub fn guarded() -> &'static Guarded {
    static HUB: OnceLock<Guarded> = OnceLock::new();
    HUB.get_or_init(|| Guarded::start(Hub::start().shared(), &[]))
}

/// The shared hub on which fleetgate's loop drives runs.
pub fn driven() -> &'static Guarded {
    static HUB: OnceLock<Guarded> = OnceLock::new();
    HUB.get_or_init(|| Guarded::start(Hub::start().shared(), &["--loops=staged", "--stuck-after=5s"]))
}

/// A shared hub whose CRDs have no CEL, so that the schema's rules reach fleetgate too.
pub fn on_generated_crds() -> &'static Guarded {
    static HUB: OnceLock<Guarded> = OnceLock::new();
    if std::env::var_os("KUBEFLEET_CRDS").is_none() {
        return guarded();
    }
    HUB.get_or_init(|| {
        let hub = Hub::start_with(|sandbox| {
            sandbox.env_remove("KUBEFLEET_CRDS");
        });
        Guarded::start(hub.shared(), &[])
    })
}
