//! `fleetgate ui`.

use std::net::SocketAddr;
use std::process::{ExitCode, Stdio};

use anyhow::{Context as _, anyhow};
use tokio::net::TcpListener;

use super::connection::Connection;
use super::content::ContentFlags;
use super::terminal;
use crate::ui::{AccessGuard, Options, Site};

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

#[derive(clap::Args)]
pub struct Args {
    /// A loopback address. Port 0 takes a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0", value_parser = loopback)]
    listen: SocketAddr,
    /// Print the page's address, and do not open a browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    content: ContentFlags,
    #[command(flatten)]
    connection: Connection,
}

fn loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let address: SocketAddr = text.parse().or(Err("write an address and a port, such as 127.0.0.1:8001"))?;
    if !address.ip().is_loopback() {
        return Err("the page shows whatever you may read, so it takes only a loopback address");
    }
    Ok(address)
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let listener = TcpListener::bind(args.listen).await.map_err(|error| {
        anyhow!("cannot listen on {}: {error}. Free the port, or choose another with --listen", args.listen)
    })?;
    let options = Options {
        namespace: args.connection.namespace.clone(),
        flags: args.connection.flags(),
        filter: args.content.filter(),
        envelopes: args.content.envelopes(),
    };
    let hub = args.connection.hub().await?;
    let guard = AccessGuard::new(listener.local_addr()?)?;
    let address = guard.address();
    let site = Site::start(&hub, guard, options)
        .await
        .with_context(|| format!("cannot read the hub at {}", hub.url))?;
    terminal::print(&format!(
        "{address}\nThe page only reads. Whoever has this address sees what you may see. Ctrl-C stops it.\n"
    ))?;
    if !args.no_open {
        tokio::spawn(open(address));
    }
    site.serve(listener).await?;
    Ok(ExitCode::SUCCESS)
}

async fn open(address: String) {
    let mut opener = tokio::process::Command::new(OPENER);
    // In a group of its own, a browser that this starts outlives Ctrl-C.
    opener.arg(address).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if !opener.status().await.is_ok_and(|status| status.success()) {
        terminal::warn(&format!("{OPENER} did not open a browser. Open the address above yourself"));
    }
}
