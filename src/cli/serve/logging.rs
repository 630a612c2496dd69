//! Logs, on standard error.

use anstream::{AutoStream, ColorChoice};
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(format: Format) {
    let wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| "warn,fleetgate=info".into());
    // Whatever is asked for, kube's own logs stay off: they quote response bodies, which may be Secrets.
    let directives = wanted.split(',').filter(|directive| !directive.trim_start().starts_with("kube"));
    let directives: Vec<_> = directives.chain(["kube_client=off", "kube_runtime=off"]).collect();
    let filter = EnvFilter::new(directives.join(","));
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match format {
        Format::Text => logs.with_ansi(AutoStream::choice(&std::io::stderr()) != ColorChoice::Never).init(),
        Format::Json => logs.json().flatten_event(true).init(),
    }
}
