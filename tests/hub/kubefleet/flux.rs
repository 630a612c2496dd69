//! A release day through Flux's real kustomize-controller, with the files of examples/gitops.

use std::collections::BTreeMap;
use std::fs::File;
use std::process::Child;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::{NO_RUN_CONTROLLER, required, with_hub_agent, with_member};
use crate::admission::assert_says;
use crate::support::{
    Answer, Client, Endpoint, Gate, Hub, Scope, World, find_condition, tethered, text, wait_until,
};

const NAMESPACE: &str = "fleet-flux";

pub fn example(path: &str) -> String {
    std::fs::read_to_string(format!("{}/examples/gitops/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(yaml).unwrap()
}

/// The controller, and a stand-in for Flux's source-controller that offers each commit as a tarball.
pub struct Flux<'h> {
    hub: &'h Hub,
    controller: Child,
    tarballs: Endpoint,
    kustomizations: Vec<Value>,
    revision: String,
}

impl<'h> Flux<'h> {
    /// `settings` is the file with the Kustomizations.
    pub fn install(hub: &'h Hub, settings: &str) -> Self {
        let manifests = documents(&std::fs::read_to_string(required("FLUX_MANIFESTS")).unwrap());
        for crd in manifests.iter().filter(|manifest| manifest["kind"] == "CustomResourceDefinition") {
            hub.admin.create(crd).ok();
            let established = || find_condition(&hub.admin.get(crd)["status"], "Established").clone();
            wait_until("Flux's CRD", established, |condition| condition["status"] == "True");
        }
        hub.create_namespace(NAMESPACE);
        let kustomizations = documents(&example(settings));
        for object in kustomizations.iter().chain([&Self::repository()]) {
            hub.admin.create(object).ok();
        }
        let controller = tethered(&required("FLUX_KUSTOMIZE_CONTROLLER"))
            .args(["--metrics-addr=127.0.0.1:0", "--health-addr=127.0.0.1:0"])
            .env("KUBECONFIG", hub.dir.join("kubeconfig"))
            .stderr(File::create(hub.dir.join("flux.log")).unwrap())
            .spawn()
            .unwrap();
        Self {
            hub,
            controller,
            tarballs: Endpoint::start(Answer::status(404)),
            kustomizations,
            revision: String::new(),
        }
    }

    fn repository() -> Value {
        json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1",
            "kind": "GitRepository",
            "metadata": {"name": NAMESPACE, "namespace": NAMESPACE},
            "spec": {"url": "https://git.example.com/shop.git", "interval": "1m"},
        })
    }

    /// Commits this version of the app, and the runs of these versions.
    fn commit(&mut self, version: u32, runs: &[u32]) {
        let mut files = BTreeMap::from(
            ["app/kustomization.yaml", "app/rollout.yaml", "by-hand/app/kustomization.yaml"]
                .map(|path| (path.to_owned(), example(path))),
        );
        files.insert(
            "app/shop.yaml".into(),
            example("app/shop.yaml").replace("\"1\"", &format!("\"{version}\"")),
        );
        let mut listed = example("by-hand/runs/kustomization.yaml");
        for run in runs {
            if *run > 1 {
                listed += &format!("  - shop-v{run}.yaml\n");
            }
            let manifest = example(&format!("by-hand/runs/shop-v{}.yaml", run.min(&2)))
                .replace("shop-v2", &format!("shop-v{run}"));
            files.insert(format!("by-hand/runs/shop-v{run}.yaml"), manifest);
        }
        files.insert("by-hand/runs/kustomization.yaml".into(), listed);
        self.commit_files(files);
    }

    pub fn commit_files(&mut self, files: BTreeMap<String, String>) {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, content) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, path, content.as_bytes()).unwrap();
        }
        let tarball = archive.into_inner().unwrap().finish().unwrap();
        let digest = ring::digest::digest(&ring::digest::SHA256, &tarball);
        let digest: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        self.tarballs.answer(Answer::Body(tarball.into()));
        self.revision = format!("main@sha1:{}", &digest[..40]);
        let artifact = json!({
            "url": self.tarballs.url, "path": "shop.tar.gz", "revision": self.revision,
            "digest": format!("sha256:{digest}"), "lastUpdateTime": crate::support::now(),
        });
        self.hub.admin.patch_status(&Self::repository(), json!({"artifact": artifact})).ok();
    }

    /// Waits until the last Kustomization reports this of the newest commit.
    #[track_caller]
    pub fn reports(&self, reason: &str, part: &str) {
        let is_it = |status: &Value| {
            let ready = find_condition(status, "Ready");
            status["lastAttemptedRevision"] == self.revision
                && ready["reason"] == reason
                && text(&ready["message"]).contains(part)
        };
        wait_until(
            reason,
            || self.hub.admin.get(self.kustomizations.last().unwrap())["status"].take(),
            is_it,
        );
    }

    fn sync_again(&self) {
        let token = format!("{:x}", fastrand::u64(..));
        for kustomization in &self.kustomizations {
            let request = json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": token}}});
            self.hub.admin.patch(kustomization, request).ok();
            let handled = || self.hub.admin.get(kustomization)["status"]["lastHandledReconcileAt"].take();
            wait_until("a sync", handled, |handled| *handled == token);
        }
    }
}

impl Drop for Flux<'_> {
    fn drop(&mut self) {
        let _ = self.controller.wait();
    }
}

fn release_day(agent_flags: &[&str], our_flags: &[&str]) {
    let hub = with_hub_agent(agent_flags, |sandbox| with_member(sandbox.arg("--clusters=4")));
    let _gate = Gate::start(&hub, our_flags);
    let mut world = World::empty(&hub, Scope::Cluster, "flux");
    world.name = "shop".into();
    let run = |version: u32| world.run(&format!("v{version}"), "Run");
    let member = Client::from_kubeconfig(&hub.dir.join("member-kubeconfig"));
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "namespace": "shop"}});
    let on_member = || member.get(&settings)["data"]["version"].take();
    let mut flux = Flux::install(&hub, "by-hand/flux.yaml");

    flux.commit(1, &[1]);
    world.asks(&run(1), "before", "prod");
    assert_eq!(on_member(), "1");
    flux.reports("HealthCheckFailed", "shop-v1 status: 'InProgress'");
    world.cli(&["approve", "shop"]).ok();
    flux.reports("ReconciliationSucceeded", "");
    assert_eq!(find_condition(&hub.admin.get(&run(1))["status"], "Succeeded")["status"], "True");

    flux.commit(2, &[1, 2]);
    world.asks(&run(2), "before", "prod");
    assert_eq!(on_member(), "2");
    world.cli(&["stop", "shop"]).ok();
    flux.reports("HealthCheckFailed", "shop-v2 status: 'Failed'");
    flux.sync_again();
    assert_eq!(hub.admin.get(&run(2))["spec"]["state"], "Stop");

    assert_says(&world.cli(&["rollback", "shop"]).ok(), &["shop-rollback-1"]);
    wait_until("the rollback", on_member, |version| version == "1");
    flux.sync_again();
    flux.reports("HealthCheckFailed", "shop-v2 status: 'Failed'");
    assert_eq!((on_member(), hub.admin.get(&run(2))["spec"]["state"].take()), ("1".into(), "Stop".into()));

    // The next commit's run has to wait for the rollback, which in guard mode asks at every gate.
    let rollback = world.run("rollback-1", "Run");
    if our_flags.is_empty() {
        world.approve(&world.alice, &world.asks(&rollback, "before", "prod")).ok();
    }
    world.succeeds(&rollback);
    flux.commit(3, &[1, 3]);
    world.approve(&world.alice, &world.asks(&run(3), "before", "prod")).ok();
    flux.reports("ReconciliationSucceeded", "");
    assert_eq!((on_member(), hub.admin.get(&run(2))), ("3".into(), Value::Null));
    let index = text(&hub.admin.get(&run(3))["status"]["resourceSnapshotIndexUsed"]).parse().unwrap();
    let snapshots =
        world.bindings().into_iter().map(|mut binding| binding["spec"]["resourceSnapshotName"].take());
    assert_eq!(snapshots.into_iter().collect::<Vec<_>>(), vec![world.snapshot_name(index); 5]);
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent, and Flux's kustomize-controller"]
fn flux_follows_a_release_a_stop_a_rollback_and_the_fix_in_guard_mode() {
    release_day(&[], &[]);
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent, and Flux's kustomize-controller"]
fn flux_follows_a_release_a_stop_a_rollback_and_the_fix_in_drive_mode() {
    release_day(&[NO_RUN_CONTROLLER], &["--loops=staged"]);
}
