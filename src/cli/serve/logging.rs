//! Logs, on standard error.

use anstream::{AutoStream, ColorChoice};
use tracing_subscriber::EnvFilter;

/// These stay off whatever is asked for. kube quotes response bodies, which may be Secrets, and the others
/// name the hosts of sources and sinks. Each stands for every target that begins with it.
const MUTED: [&str; 4] = ["kube", "reqwest", "hyper", "rustls"];

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(format: Format) {
    let wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| "warn,fleetgate=info".into());
    let is_muted = |directive: &str| MUTED.iter().any(|target| directive.trim_start().starts_with(target));
    let directives = wanted.split(',').filter(|directive| !is_muted(directive)).map(str::to_owned);
    let directives: Vec<_> = directives.chain(MUTED.map(|target| format!("{target}=off"))).collect();
    let filter = EnvFilter::new(directives.join(","));
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match format {
        Format::Text => logs.with_ansi(AutoStream::choice(&std::io::stderr()) != ColorChoice::Never).init(),
        Format::Json => logs.json().flatten_event(true).init(),
    }
}
