//! A real Prometheus on loopback, and the endpoints file that leads fleetgate to it.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;

use super::process::{Children, free_port};
use super::tools;

/// `stand_in` is where the members' metrics and the sink are served. Returns the path of the endpoints file.
pub async fn start(stand_in: SocketAddr, children: &mut Children) -> Result<PathBuf> {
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
        "sources:\n  metrics: {{ url: \"http://{address}\", interval: 1s }}\n\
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
