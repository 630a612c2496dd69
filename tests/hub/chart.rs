//! The Helm chart. These tests need `helm` on `PATH`: `cargo test --test hub -- --ignored chart::`.
//!
//! No kubelet runs here, so each pod is played by a process with the Deployment's arguments and a token of its
//! service account, and the Service is pointed at a balancer on loopback.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::admission::assert_says;
use crate::checks::canary_world;
use crate::staged::{approval, wait_for_bound};
use crate::support::{
    Balancer, Gate, Hub, Printed, SCOPES, Scope, World, driven, free_address, in_both_scopes, items, merged,
    name_of, text, wait_until,
};
use crate::ui::served::Served;

const NAMESPACE: &str = "fleet-gate";
const ACCOUNT: &str = "system:serviceaccount:fleet-gate:fleetgate";
const RELEASE: [&str; 2] = ["fleetgate", "deploy/chart"];

fn try_helm(hub: Option<&Hub>, arguments: &[&[&str]]) -> Result<String, String> {
    let mut helm = Command::new("helm");
    helm.current_dir(env!("CARGO_MANIFEST_DIR")).args(arguments.concat()).args(["--namespace", NAMESPACE]);
    let output = helm
        .env("KUBECONFIG", hub.map_or("/dev/null".into(), |hub| hub.dir.join("kubeconfig")))
        .output()
        .expect("helm is on PATH");
    let said = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() {
        Ok(said(output.stdout))
    } else {
        Err(said([output.stdout, output.stderr].concat()))
    }
}

fn render(values: &[&str]) -> Result<String, String> {
    try_helm(None, &[&["template"], &RELEASE, &["--kube-version=1.34.0", "--include-crds"], values])
}

fn own(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE}})
}

/// A hub on which fleetgate's account has no permission until the chart grants it.
fn bare_hub() -> Hub {
    let hub = Hub::start();
    let (deleted, said) = hub.kubectl(
        &["delete", "clusterrolebinding,rolebinding", "sandbox-fleetgate", "-n", NAMESPACE],
        &Value::Null,
    );
    assert!(deleted, "{said}");
    hub
}

/// Installs or upgrades the release, and starts its pods.
fn deploy(hub: &Hub, service: &Balancer, values: &[&str]) -> Vec<Gate> {
    let port = format!("--set=service.port={}", service.url().rsplit(':').next().unwrap());
    let external = own("v1", "Service", "fleetgate");
    let _ = hub.admin.delete(&external);
    try_helm(
        Some(hub),
        &[&["upgrade", "--install"], &RELEASE, &[&port, "--set=extraArgs={--lease-duration=4s}"], values],
    )
    .unwrap();
    let to_loopback = json!({"type": "ExternalName", "externalName": "localhost", "clusterIP": null, "clusterIPs": null, "ipFamilies": null, "ipFamilyPolicy": null});
    hub.admin.patch(&external, json!({"spec": to_loopback})).ok();

    let deployment = hub.admin.get(&own("apps/v1", "Deployment", "fleetgate"));
    let pod = &deployment["spec"]["template"]["spec"];
    let restricted = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    hub.admin
        .patch(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}), restricted)
        .ok();
    let kubeconfig = kubeconfig_of(hub, pod);
    let arguments: Vec<&str> = items(&pod["containers"][0]["args"]).iter().map(text).collect();
    let pods: Vec<_> = (0..deployment["spec"]["replicas"].as_u64().unwrap())
        .map(|_| Gate::run(&kubeconfig, free_address(), &arguments))
        .collect();
    pods.iter().for_each(Gate::wait_until_ready);
    service.route_to(&pods.iter().map(|pod| pod.listen.as_str()).collect::<Vec<_>>());
    hub.wait_until_consulted();
    pods
}

/// Plays the pod of the chart's Job too, for which Helm waits.
fn uninstall(hub: &Hub) {
    std::thread::scope(|threads| {
        let helm = threads.spawn(|| try_helm(Some(hub), &[&["uninstall", RELEASE[0], "--timeout=2m"]]));
        let named = own("batch/v1", "Job", "fleetgate-uninstall");
        let job = wait_until("the Job", || hub.admin.get(&named), Value::is_object);
        let pod = &job["spec"]["template"]["spec"];
        let arguments: Vec<&str> = items(&pod["containers"][0]["args"]).iter().map(text).collect();
        let kubeconfig = kubeconfig_of(hub, pod);
        Printed::of(hub.command(&arguments).env("KUBECONFIG", kubeconfig)).ok();
        let conditions =
            ["SuccessCriteriaMet", "Complete"].map(|name| json!({"type": name, "status": "True"}));
        let time = &job["metadata"]["creationTimestamp"];
        let status =
            json!({"conditions": conditions, "succeeded": 1, "startTime": time, "completionTime": time});
        hub.admin.patch_status(&named, status).ok();
        helm.join().unwrap().unwrap();
    });
}

/// With a token of the pod's account. The pod must pass the strictest security standard.
fn kubeconfig_of(hub: &Hub, pod: &Value) -> PathBuf {
    hub.admin.dry_run().create(&merged(&own("v1", "Pod", "probe"), json!({"spec": pod}))).clean();
    let token =
        hub.kubectl(&["create", "token", text(&pod["serviceAccountName"]), "-n", NAMESPACE], &Value::Null).1;
    hub.edited_kubeconfig("fleetgate.kubeconfig", "/users/0/user/token", token.trim())
}

fn may(hub: &Hub, question: &[&str]) -> bool {
    hub.kubectl(&[&["auth", "can-i", "--as", ACCOUNT], question].concat(), &Value::Null).0
}

#[test]
#[ignore = "needs helm"]
fn it_lints_and_the_plain_manifests_are_rendered_from_it() {
    let everything = "--set=serviceMonitor.enabled=true,prometheusRule.enabled=true,tls.secretName=s,tls.clientCAConfigMap=c,loops={staged,rolling},endpoints.secretName=e,autoRollback=true";
    for values in [&[][..], &[everything]] {
        let said =
            try_helm(None, &[&["lint", "--strict", "--kube-version=1.34.0", RELEASE[1]], values]).unwrap();
        assert!(!said.contains("[WARNING]") && !said.contains("[ERROR]"), "{said}");
    }
    let documents = |text: &str| {
        serde_saphyr::from_str_multiple::<Value, Vec<_>>(text)
            .unwrap()
            .into_iter()
            .filter(Value::is_object)
            .collect::<Vec<_>>()
    };
    for (name, values) in [
        ("guard.yaml", "--set=createNamespace=true"),
        ("drive.yaml", "--set=createNamespace=true,loops={staged}"),
    ] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy/manifests").join(name);
        let rendered = render(&[values]).unwrap();
        if std::env::var_os("UPDATE_GENERATED").is_some() {
            std::fs::write(&path, &rendered).unwrap();
        }
        assert!(
            documents(&std::fs::read_to_string(path).unwrap()) == documents(&rendered),
            "{name} is out of date; run with UPDATE_GENERATED=1"
        );
        assert!(
            !rendered.contains("caBundle") && !rendered.contains("kind: Secret") && !rendered.contains('@')
        );
    }
    let with_endpoints = render(&["--set=endpoints.secretName=e,extraEnv[0].name=HTTPS_PROXY"]).unwrap();
    assert_says(
        &with_endpoints,
        &[
            "--endpoints=/etc/fleetgate/endpoints/endpoints.yaml",
            "mountPath: /etc/fleetgate/endpoints",
            r#"secretName: "e""#,
            "approvalrequests/status",
            r#"env: [{"name":"HTTPS_PROXY"}]"#,
        ],
    );
    assert_says(
        &render(&["--set=autoRollback=true"]).unwrap_err(),
        &["autoRollback needs loops to include staged"],
    );
    let with_cert_manager = render(&["--set=tls.secretName=s,tls.certManagerCertificate=c"]).unwrap();
    assert_says(&with_cert_manager, &[r#"cert-manager.io/inject-ca-from: "fleet-gate/c""#, "--tls-cert="]);
    assert!(!with_cert_manager.contains("secrets") && !with_cert_manager.contains("--tls-ca"));
    for (bad, named) in [
        ("loop={staged}", "loop"),
        ("rules.run-conflict=allow", "run-conflict"),
        ("observe=true,loops={staged}", "observe"),
        ("extraArgs={--observe}", "extraArgs"),
    ] {
        assert_says(&render(&[&format!("--set={bad}")]).unwrap_err(), &[named]);
    }
}

#[test]
#[ignore = "needs helm"]
fn a_proxy_and_an_identity_for_a_source_reach_the_pod() {
    let examples = ["amazon", "azure"]
        .map(|name| format!("--values={}/examples/sources/{name}.yaml", env!("CARGO_MANIFEST_DIR")));
    let volume = "--set=extraVolumes[0].name=v,extraVolumes[0].emptyDir.medium=Memory,extraVolumeMounts[0].name=v,extraVolumeMounts[0].mountPath=/v";
    let objects: Vec<Value> =
        serde_saphyr::from_str_multiple(&render(&[&examples[0], &examples[1], volume]).unwrap()).unwrap();
    let find = |kind: &str| {
        objects.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == "fleetgate").unwrap()
    };
    let pod = &find("Deployment")["spec"]["template"];
    let containers = &pod["spec"]["containers"];
    assert_eq!(
        [
            &containers[1]["name"],
            &containers[0]["volumeMounts"][0]["name"],
            &pod["spec"]["volumes"][0]["name"]
        ],
        ["sigv4-proxy", "v", "v"]
    );
    assert_eq!(pod["metadata"]["labels"]["azure.workload.identity/use"], "true");
    assert_eq!(
        find("ServiceAccount")["metadata"]["annotations"]["azure.workload.identity/client-id"],
        "CLIENT_ID"
    );
}

#[test]
#[ignore = "needs helm"]
fn it_registers_the_same_rules_as_register_url() {
    let hub = Hub::start();
    for (flags, values) in [
        (&["--observe", "--trusted-group="][..], r#"--set-json={"observe":true,"trustedGroups":[]}"#),
        (
            &["--loops=staged", "--trusted-user=a<b,c"],
            r#"--set-json={"loops":["staged"],"trustedUsers":["a<b","c"]}"#,
        ),
    ] {
        let _gate = Gate::start(&hub, flags);
        let rendered = serde_saphyr::from_str_multiple::<Value, Vec<_>>(&render(&[values]).unwrap()).unwrap();
        for kind in ["Validating", "Mutating"] {
            let rules = |stored: Value| {
                items(&stored["webhooks"])
                    .iter()
                    .map(|hook| merged(hook, json!({"clientConfig": null})))
                    .collect::<Vec<_>>()
            };
            let charts = rendered
                .iter()
                .find(|document| document["kind"] == Gate::configuration(kind)["kind"])
                .unwrap();
            let defaulted =
                hub.admin.dry_run().create(&merged(charts, json!({"metadata": {"name": "from-chart"}}))).ok();
            let registered = hub.admin.get(&Gate::configuration(kind));
            assert_eq!(defaulted["metadata"]["annotations"], registered["metadata"]["annotations"]);
            assert_eq!(rules(defaulted), rules(registered));
        }
        let charts = rendered.iter().find(|document| document["kind"] == "FlowSchema").unwrap();
        assert_eq!(charts["spec"], hub.admin.get(&Gate::flow_schema())["spec"]);
    }
}

#[test]
#[ignore = "needs helm"]
fn it_observes_guards_and_drives_under_its_own_account_and_comes_and_goes_without_harm_to_a_run() {
    let hub = bare_hub();
    let service = Balancer::start();
    // This stands in for KubeFleet's run controller. It has its own namespace, and nothing calls it.
    hub.create_namespace("elsewhere");
    let other_driver = || {
        let driver = Gate::run(
            &hub.dir.join("kubeconfig"),
            free_address(),
            &[
                "serve",
                "--loops=staged",
                "--namespace=elsewhere",
                "--lease-duration=4s",
                "--tls-cert",
                hub.dir.join("apiserver.crt").to_str().unwrap(),
                "--tls-key",
                hub.dir.join("apiserver.key").to_str().unwrap(),
            ],
        );
        wait_until("it to lead", || driver.ops("/metrics").1.contains("fleetgate_leader 1"), |&leads| leads);
        driver
    };
    let driver = other_driver();
    let in_flight = SCOPES.map(|scope| {
        let world = World::staged(&hub, scope, "installed", &[("a", 2), ("b", 1), ("c", 1)]);
        let gated = |name| world.stage(name, json!({"beforeStageTasks": approval()}));
        world.set_stages(&[world.stage("a", json!({})), gated("b"), gated("c")]);
        world.tell("a-1", "hang");
        let run = world.start("one");
        wait_for_bound(&world, 0, &["a-1"]);
        (world, run)
    });

    let pods = deploy(&hub, &service, &["--set=observe=true"]);
    let (world, _) = &in_flight[0];
    assert_says(
        &world.alice.dry_run().create(&world.run("two", "Run")).warnings.concat(),
        &["would refuse", "[run-conflict]"],
    );
    drop(pods);

    let pods = deploy(&hub, &service, &[]);
    assert!(may(&hub, &["get", "secret/fleetgate-tls", "-n", NAMESPACE]));
    for question in [
        &["get", "secret/other", "-n", NAMESPACE][..],
        &["list", "secrets", "-A"],
        &["patch", "clusterresourcebindings"],
        &["update", "resourcebindings", "-A"],
    ] {
        assert!(!may(&hub, question), "{question:?}");
    }
    for (world, run) in &in_flight {
        crate::admission::soon_denied("run-conflict", "spec.state", || {
            world.alice.dry_run().create(&world.run("two", "Run"))
        });
        world.tell("a-1", "succeed");
        world.asks(run, "before", "b");
    }
    let guarded = World::staged(&hub, Scope::Cluster, "guarded", &[("a", 1)]);
    guarded.succeeds(&guarded.start_first("one"));
    drop((pods, driver));

    let pods = deploy(&hub, &service, &["--set=loops={staged}"]);
    for (world, run) in &in_flight {
        world.approve(&world.alice, &world.request(run, "before", "b")).clean();
        world.asks(run, "before", "c");
    }
    guarded.edit_app("2");
    let driven = guarded.start("two");
    guarded.succeeds(&driven);
    guarded.alice.delete(&driven).ok();
    wait_until("the run to go", || guarded.alice.get(&driven), Value::is_null);

    drop(pods);

    let pods = deploy(&hub, &service, &["--set=loops={rolling}"]);
    let rolled = crate::rolling::rolling_world(&hub, Scope::Namespaced, "rolled", 2, serde_json::json!({}));
    rolled.edit_app("2");
    crate::rolling::settles(&rolled, 2, 1, "Available");

    let kept = guarded.object("ResourceSnapshot", &guarded.snapshot_name(1), json!({}));
    wait_until("the finalizer", || hub.admin.get(&kept), |it| it["metadata"]["finalizers"].is_array());
    uninstall(&hub);
    assert_eq!(hub.admin.get(&kept)["metadata"]["finalizers"], Value::Null);
    drop(pods);
    let _driver = other_driver();
    for (world, run) in &in_flight {
        world.approve(&world.alice, &world.request(run, "before", "c")).ok();
        world.succeeds(run);
        world.alice.delete(run).ok();
        wait_until("the run to go", || world.alice.get(run), Value::is_null);
    }
}

#[test]
#[ignore = "needs helm"]
fn each_command_works_with_exactly_its_role_and_no_role_does_the_work_of_another() {
    let hub = driven();
    let roles = render(&["--show-only=templates/team-roles.yaml"]).unwrap();
    for role in serde_saphyr::from_str_multiple::<Value, Vec<_>>(&roles)
        .unwrap()
        .iter()
        .filter(|it| it["kind"] == "ClusterRole")
    {
        hub.admin.create(role).ok();
    }
    in_both_scopes(|scope| {
        let world = canary_world(hub, scope, "roles");
        let bind = |kind: &str, role: String, user: &str| {
            let arguments = ["create", kind, user, "-n", &world.name, "--clusterrole", &role, "--user", user];
            assert!(hub.kubectl(&arguments, &Value::Null).0);
        };
        let [viewer, releaser, approver] = ["viewer", "releaser", "approver"].map(|role| {
            let user = world.named(role);
            if scope == Scope::Cluster {
                bind("clusterrolebinding", format!("fleetgate-cluster-{role}"), &user);
            } else {
                let hub_wide = if role == "viewer" { "fleet-reader" } else { "fleet-content-reader" };
                bind("clusterrolebinding", format!("fleetgate-{hub_wide}"), &user);
                bind("rolebinding", format!("fleetgate-{role}"), &user);
            }
            user
        });
        let name = world.name.as_str();
        let cluster = world.named("prod-1");
        let run_as = |user: &str, words: &[&str]| world.cli(&[words, &["--as", user]].concat());
        // A command that lacks a right to read may still succeed, and only says so.
        let meets_no_refusal = |user: &str, words: &[&str], code: i32| {
            let printed = run_as(user, words);
            let all = format!("{}{}", printed.out, printed.err);
            assert!(
                printed.code == Some(code) && !all.to_lowercase().contains("forbidden"),
                "{words:?}: {printed:#?}"
            );
            all
        };
        wait_until("RBAC", || run_as(&approver, &["history", name]), |printed| printed.code == Some(0)).ok();
        // No role covers the application's own objects. A placed namespace may hold any kind.
        for user in [&releaser, &approver] {
            let (groups, kinds) = match scope {
                Scope::Cluster => (json!(["*"]), json!(["*"])),
                Scope::Namespaced => (json!([""]), json!(["configmaps"])),
            };
            let own = |kind: &str| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": format!("{user}-app"), "namespace": name}});
            hub.admin
                .create(&merged(
                    &own("Role"),
                    json!({"rules": [{"apiGroups": groups, "resources": kinds, "verbs": ["get", "list"]}]}),
                ))
                .ok();
            let binding = json!({"roleRef": {"kind": "Role", "name": format!("{user}-app")}, "subjects": [{"kind": "User", "name": user}]});
            hub.admin.create(&merged(&own("RoleBinding"), binding)).ok();
            let _ = wait_until("RBAC", || run_as(user, &["diff", name]), |printed| printed.code == Some(1));
        }
        meets_no_refusal(&releaser, &["start", name, "--strategy", name], 0);
        let first = world.run("run-1", "Run");
        world.asks(&first, "after", "canary");
        for user in [&viewer, &releaser] {
            run_as(user, &["approve", name]).fails_with(&["you lack", "patch", "approvalrequests/status"]);
        }
        for user in [&viewer, &approver] {
            run_as(user, &["stop", name]).fails_with(&["you lack", "patch", "stagedupdateruns"]);
        }
        assert_says(&run_as(&viewer, &["status", name]).ok(), &["needs approval", "fleetgate approve"]);
        assert_says(&run_as(&viewer, &["history", name]).ok(), &[&releaser]);
        let page = Served::start(
            &hub.dir.join("kubeconfig"),
            &["--as", &viewer, "-n", name][..if scope == Scope::Cluster { 2 } else { 4 }],
        );
        page.shows("", 200, &[name_of(&first)]);
        let render = ["render", name, "--cluster", &cluster, "--snapshot", "0"];
        assert_says(&run_as(&viewer, &render).err, &["resourcesnapshots"]);
        for user in [&releaser, &approver] {
            assert_says(&meets_no_refusal(user, &render, 0), &["name: settings"]);
            assert_says(&meets_no_refusal(user, &["diff", name_of(&first)], 1), &[&cluster]);
        }
        meets_no_refusal(&approver, &["approve", name], 0);
        world.succeeds(&first);

        world.edit_app("2");
        for user in [&releaser, &approver] {
            assert_says(
                &meets_no_refusal(user, &["plan", name], 0),
                &[&cluster, "3 clusters: settings.version"],
            );
            assert_says(&meets_no_refusal(user, &["diff", name], 1), &[r#"+  version: "2""#]);
        }
        meets_no_refusal(&releaser, &["start", name], 0);
        let second = world.run("run-2", "Run");
        world.asks(&second, "after", "canary");
        meets_no_refusal(&releaser, &["stop", name], 0);
        meets_no_refusal(&approver, &["reject", name_of(&second), "-m", "not this one"], 0);
        meets_no_refusal(&releaser, &["rollback", name], 0);
        world.succeeds(&world.run("rollback-1", "Run"));
        assert_eq!(world.on_snapshot(0).len(), 3);
    });
}
