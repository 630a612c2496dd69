//! fleetgate itself, run as the sandbox's users would run it: `fleetgate serve`, under RBAC.

use anyhow::bail;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use serde_json::json;

use super::Mode;
use super::control_plane::{ControlPlane, User};
use super::process::{Children, free_port};
use super::setup::FLEETGATE_NAMESPACE;
use crate::api::kind::{Kind, STORAGE_VERSION, Scope};
use crate::hub::Hub;

pub async fn start(
    mode: Mode,
    is_simulated: bool,
    plane: &ControlPlane,
    admin: &Hub,
    children: &mut Children,
) -> anyhow::Result<()> {
    let (listen, ops) = (format!("127.0.0.1:{}", free_port()?), format!("127.0.0.1:{}", free_port()?));
    let mut serve = children.command(&std::env::current_exe()?);
    serve
        .env(
            "KUBECONFIG",
            plane.kubeconfig(if mode == Mode::Drive { User::FleetgateDriving } else { User::Fleetgate }),
        )
        .env_remove("HTTPS_PROXY")
        .env_remove("https_proxy");
    serve.args(["serve", "--listen", &listen, "--ops-listen", &ops, "--namespace", FLEETGATE_NAMESPACE]);
    serve.args(["--register-url", &format!("https://{listen}")]);
    serve.args((mode == Mode::Drive).then_some("--loops=staged,rolling"));
    // A real hub agent rolls RollingUpdate placements itself.
    serve.args(is_simulated.then_some("--rolling-scope=all"));
    children.spawn("fleetgate", &mut serve)?;
    children.wait_for("the API server to call fleetgate", async || is_consulted(admin, &ops).await).await
}

/// The API server takes a moment to act on a new registration, so a dry run is sent until fleetgate counts it.
async fn is_consulted(admin: &Hub, ops: &str) -> anyhow::Result<()> {
    let kind = Kind::Strategy;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
        kind.group(),
        STORAGE_VERSION,
        kind.name(Scope::Cluster),
    ));
    let probe = DynamicObject::new("probe", &resource)
        .data(json!({"spec": {"stages": [{"name": "all", "labelSelector": {}}]}}));
    Api::all_with(admin.client(), &resource)
        .create(&PostParams { dry_run: true, field_manager: None }, &probe)
        .await?;
    let url = format!("http://{ops}/metrics");
    let direct = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let metrics =
        tokio::task::spawn_blocking(move || direct.get(url).call()?.into_body().read_to_string()).await??;
    if !metrics.contains("hook=\"validate\"") {
        bail!("no review has arrived");
    }
    Ok(())
}
