//! What the sandbox runs beside the control plane: `fleetgate serve` under RBAC, and Prometheus.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::control_plane::{ControlPlane, RELEASING_DRIVER, RELEASING_GUARD};
use super::process::{Children, free_port};
use super::setup::FLEETGATE_NAMESPACE;
use super::tools;
use crate::api::{Key, Strategy};
use crate::hub::Hub;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Admission only.
    Guard,
    /// fleetgate's loops drive runs and rolling updates.
    Drive,
}

pub async fn start_fleetgate(
    mode: Mode,
    is_simulated: bool,
    endpoints: Option<PathBuf>,
    plane: &ControlPlane,
    admin: &Hub,
    children: &mut Children,
) -> Result<()> {
    let listen = format!("127.0.0.1:{}", free_port()?);
    let ops = format!("127.0.0.1:{}", free_port()?);
    let mut serve = children.command(&std::env::current_exe()?);
    let user = if mode == Mode::Drive { RELEASING_DRIVER } else { RELEASING_GUARD };
    serve.env("KUBECONFIG", plane.kubeconfig(user));
    serve.args(["serve", "--listen", &listen, "--ops-listen", &ops, "--namespace", FLEETGATE_NAMESPACE]);
    serve.args(["--register-url", &format!("https://{listen}")]);
    serve.args(["--auto-release", "--quiet-period=3s"]);
    if mode == Mode::Drive {
        serve.arg("--loops=staged,rolling");
    }
    // A real hub agent rolls RollingUpdate placements itself.
    if is_simulated {
        serve.arg("--rolling-scope=all");
    }
    if let Some(endpoints) = endpoints {
        // A proxy would not find this machine's loopback.
        serve.arg("--endpoints").arg(endpoints).env("NO_PROXY", "127.0.0.1");
    }
    children.spawn("fleetgate", &mut serve)?;
    children.wait_for("the API server to call fleetgate", async || is_consulted(admin, &ops).await).await
}

/// Whether a dry run reaches fleetgate. The API server takes a moment to act on a new registration.
async fn is_consulted(admin: &Hub, ops: &str) -> Result<()> {
    let probe = json!({"spec": {"stages": [{"name": "all", "labelSelector": {}}]}});
    admin.dry_run().create::<Strategy>(&Key::parse("probe"), probe).await?;
    let url = format!("http://{ops}/metrics");
    let direct = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let metrics = direct.get(url).send().await?.error_for_status()?.text().await?;
    ensure!(metrics.contains("hook=\"validate\""), "no review has arrived");
    ensure!(metrics.contains("fleetgate_cache_current 1"), "its cache is still being filled");
    Ok(())
}

/// A real Prometheus on loopback. Returns the endpoints file that leads fleetgate to it.
/// `stand_in` is where the members' metrics and the sink are served.
pub async fn start_prometheus(stand_in: SocketAddr, children: &mut Children) -> Result<PathBuf> {
    let program = tools::prometheus(children).await?;
    let address = format!("127.0.0.1:{}", free_port()?);
    let [config, data, endpoints] =
        ["prometheus.yaml", "prometheus-data", "endpoints.yaml"].map(|it| children.dir.join(it));
    let scraping = format!(
        "global: {{ scrape_interval: 1s }}\n\
         scrape_configs:\n  - {{ job_name: members, static_configs: [{{ targets: [\"{stand_in}\"] }}] }}\n"
    );
    std::fs::write(&config, scraping)?;
    let operators_file = format!(
        "sources:\n  metrics: {{ url: \"http://{address}\", interval: 1s, delay: 0s }}\n\
         sinks:\n  terminal: {{ format: teams, url: \"http://{stand_in}/notices\" }}\n"
    );
    std::fs::write(&endpoints, operators_file)?;
    std::os::unix::fs::symlink(&program, children.dir.join("bin/prometheus"))?;
    let mut command = children.command(&program);
    command
        .arg(format!("--config.file={}", config.display()))
        .arg(format!("--storage.tsdb.path={}", data.display()));
    children.spawn("prometheus", command.arg(format!("--web.listen-address={address}")))?;
    Ok(endpoints)
}
