//! A release day through Argo CD's real application controller and repo server, with the files of examples/gitops.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command};

use serde_json::{Value, json};

use super::flux::example;
use super::{NO_RUN_CONTROLLER, with_hub_agent, with_member};
use crate::support::*;

const NAMESPACE: &str = "fleet-argocd";

/// Redis, the repo server and the controller, with a Git repository in a folder.
struct Argo<'h> {
    hub: &'h Hub,
    processes: Vec<Child>,
    repository: PathBuf,
    application: Value,
}

impl<'h> Argo<'h> {
    fn install(hub: &'h Hub) -> Self {
        hub.create_namespace(NAMESPACE);
        for (kind, plural) in [("Application", "applications"), ("AppProject", "appprojects")] {
            let schema =
                json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let version = json!({"name": "v1alpha1", "served": true, "storage": true, "schema": schema});
            let spec = json!({"group": "argoproj.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
            let metadata = json!({"name": format!("{plural}.argoproj.io")});
            hub.admin.create(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})).ok();
        }
        let repository = hub.dir.join("repository");
        let url = format!("file://{}", repository.display());
        let application = example("by-hand/argocd.yaml").replace("https://git.example.com/shop.git", &url);
        let application = serde_saphyr::from_str::<Value>(&application).unwrap();
        let own = |name: &str| json!({"name": name, "namespace": NAMESPACE, "labels": {"app.kubernetes.io/part-of": "argocd"}});
        let anything = json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}], "clusterResourceWhitelist": [{"group": "*", "kind": "*"}]});
        for object in [
            merged(
                &serde_saphyr::from_str(&example("argocd-cm.yaml")).unwrap(),
                json!({"metadata": own("argocd-cm")}),
            ),
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": own("argocd-secret"), "stringData": {"server.secretkey": "made-up"}}),
            json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": own("default"), "spec": anything}),
            application.clone(),
        ] {
            wait_until("its kind", || hub.admin.create(&object), Reply::is_ok).ok();
        }

        let [redis, repo_server] = [free_address(), free_address()];
        let port = |address: &str| address.rsplit(':').next().unwrap().to_owned();
        let start = |program: &str, name: &str, flags: &[&str]| {
            let log = File::create(hub.dir.join(format!("{name}.log"))).unwrap();
            let mut command = tethered(which::which(program).unwrap().to_str().unwrap());
            command.args(flags).stdout(log.try_clone().unwrap()).stderr(log).current_dir(&hub.dir);
            command
                .env("ARGOCD_BINARY_NAME", name)
                .env("KUBECONFIG", hub.dir.join("kubeconfig"))
                .env("TMPDIR", &hub.dir);
            command.env("ARGOCD_FAKE_IN_CLUSTER", "true").env("ARGOCD_GPG_ENABLED", "false").spawn().unwrap()
        };
        let metrics = || format!("--metrics-port={}", port(&free_address()));
        let processes = vec![
            start("redis-server", "redis", &["--bind", "127.0.0.1", "--port", &port(&redis), "--save", ""]),
            start(
                "argocd",
                "argocd-repo-server",
                &[
                    "--address=127.0.0.1",
                    "--metrics-address=127.0.0.1",
                    "--port",
                    &port(&repo_server),
                    &metrics(),
                    "--redis",
                    &redis,
                ],
            ),
            start(
                "argocd",
                "argocd-application-controller",
                &["--namespace", NAMESPACE, "--repo-server", &repo_server, "--redis", &redis, &metrics()],
            ),
        ];
        Self { hub, processes, repository, application }
    }

    fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(arguments);
        Printed::of(git.current_dir(&self.repository)).ok()
    }

    /// Commits this version of the app with a Deployment, and the runs of these versions. Returns the revision.
    fn commit(&self, version: u32, runs: &[u32]) -> String {
        let write = |path: &str, text: String| {
            let path = self.repository.join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        };
        for path in [
            "app/kustomization.yaml",
            "app/rollout.yaml",
            "by-hand/app/kustomization.yaml",
            "by-hand/waves/kustomization.yaml",
        ] {
            write(path, example(path));
        }
        let labels = json!({"app": "shop"});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "shop", "image": format!("shop:{version}")}]}});
        let deployment = merged(
            &deployment(),
            json!({"spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": pod}}),
        );
        write("app/shop.yaml", format!("{}---\n{deployment}\n", example("app/shop.yaml")));
        for run in runs {
            let manifest = example(&format!("by-hand/runs/shop-v{}.yaml", run.min(&2)));
            write(
                &format!("by-hand/runs/shop-v{run}.yaml"),
                manifest.replace("shop-v2", &format!("shop-v{run}")),
            );
        }
        let files: Vec<_> = runs.iter().map(|run| format!("shop-v{run}.yaml")).collect();
        write("by-hand/runs/kustomization.yaml", json!({"resources": files}).to_string());
        for step in [&["init", "-q"][..], &["add", "-A"], &["commit", "-qm", "release"]] {
            self.git(step);
        }
        self.refresh();
        self.git(&["rev-parse", "HEAD"]).trim().into()
    }

    fn refresh(&self) {
        let request = json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "hard"}}});
        self.hub.admin.patch(&self.application, request).ok();
        // The end of this refresh would wipe the request for the next.
        let asked = || {
            self.hub.admin.get(&self.application)["metadata"]["annotations"]["argocd.argoproj.io/refresh"]
                .take()
        };
        wait_until("the refresh", asked, Value::is_null);
    }

    #[track_caller]
    fn reports(&self, revision: &str, health: &str) {
        let is_it = |status: &Value| {
            status["sync"]["revision"] == revision
                && status["sync"]["status"] == "Synced"
                && status["health"]["status"] == health
        };
        wait_until(health, || self.hub.admin.get(&self.application)["status"].take(), is_it);
    }
}

impl Drop for Argo<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = std::fs::read_to_string(self.hub.dir.join("argocd-application-controller.log"))
                .unwrap_or_default();
            log.lines().rev().take(15).for_each(|line| eprintln!("{line}"));
        }
        for process in &mut self.processes {
            let _ = process.wait();
        }
    }
}

fn deployment() -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "shop", "namespace": "shop"}})
}

/// The member has no nodes, so this stands in for its pods.
fn comes_up(member: &Client, image: &str) {
    let has_image = |it: &Value| it["spec"]["template"]["spec"]["containers"][0]["image"] == image;
    let stored = wait_until(image, || member.get(&deployment()), has_image);
    let mut status = json!({"observedGeneration": stored["metadata"]["generation"]});
    for count in ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"] {
        status[count] = 1.into();
    }
    member.patch_status(&deployment(), status).ok();
}

fn release_day(agent_flags: &[&str], our_flags: &[&str]) {
    let hub = with_hub_agent(agent_flags, |sandbox| with_member(sandbox.arg("--clusters=4")));
    let _gate = Gate::start(&hub, our_flags);
    let mut world = World::empty(&hub, Scope::Cluster, "argo");
    world.name = "shop".into();
    let run = |version: u32| world.run(&format!("v{version}"), "Run");
    let approve = |run: &Value| world.approve(&world.alice, &world.asks(run, "before", "prod")).ok();
    let member = Client::from_kubeconfig(&hub.dir.join("member-kubeconfig"));
    let argo = Argo::install(&hub);

    let first = argo.commit(1, &[1]);
    comes_up(&member, "shop:1");
    argo.reports(&first, "Progressing");
    approve(&run(1));
    argo.reports(&first, "Healthy");

    let second = argo.commit(2, &[1, 2]);
    comes_up(&member, "shop:2");
    world.asks(&run(2), "before", "prod");
    world.cli(&["stop", "shop"]).ok();
    argo.reports(&second, "Degraded");

    world.cli(&["rollback", "shop"]).ok();
    comes_up(&member, "shop:1");
    let rollback = world.run("rollback-1", "Run");
    if our_flags.is_empty() {
        approve(&rollback);
    }
    world.succeeds(&rollback);
    argo.refresh();
    argo.reports(&second, "Degraded");
    assert_eq!(hub.admin.get(&run(2))["spec"]["state"], "Stop");

    let third = argo.commit(3, &[1, 3]);
    comes_up(&member, "shop:3");
    approve(&run(3));
    argo.reports(&third, "Healthy");
    assert_eq!(hub.admin.get(&run(2)), Value::Null);
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent, argocd, kustomize, git and redis-server"]
fn argo_cd_follows_a_release_a_stop_a_rollback_and_the_fix_in_guard_mode() {
    release_day(&[], &[]);
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent, argocd, kustomize, git and redis-server"]
fn argo_cd_follows_a_release_a_stop_a_rollback_and_the_fix_in_drive_mode() {
    release_day(&[NO_RUN_CONTROLLER], &["--loops=staged"]);
}
