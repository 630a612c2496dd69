//! `fleetgate ui`.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};

use anyhow::{Context as _, anyhow};
use maud::{DOCTYPE, html};
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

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
    let hub = args.connection.impatient_hub().await?;
    let guard = AccessGuard::new(listener.local_addr()?)?;
    let address = guard.address();
    let site = Site::start(&hub, guard, options)
        .await
        .with_context(|| format!("cannot read the hub at {}", hub.url))?;
    // Ending on these by ourselves removes the redirect file.
    let mut interrupts = signal(SignalKind::interrupt())?;
    let mut terminations = signal(SignalKind::terminate())?;
    terminal::print(&format!(
        "{address}\nThe page only reads. Whoever has this address sees what you may see. Ctrl-C stops it.\n"
    ))?;
    let _redirect = if args.no_open { None } else { show_in_browser(&address) };
    tokio::select! {
        served = site.serve(listener) => served?,
        _ = interrupts.recv() => {}
        _ = terminations.recv() => {}
    }
    Ok(ExitCode::SUCCESS)
}

/// Every user of the machine can read a command line, so the browser is given a file that leads to the
/// address. A token for one use would not do, since another user could be quicker to use it.
///
/// Returns the file, which must be kept until the browser has read it.
fn show_in_browser(address: &str) -> Option<NamedTempFile> {
    match write_redirect(address) {
        Ok(file) => {
            tokio::spawn(open(file.path().to_owned()));
            Some(file)
        }
        Err(error) => {
            terminal::warn(&format!(
                "cannot write a file for the browser: {error}. Open the address above yourself"
            ));
            None
        }
    }
}

/// Only its owner may read a temporary file.
fn write_redirect(address: &str) -> io::Result<NamedTempFile> {
    let page = html! {
        (DOCTYPE)
        meta http-equiv="refresh" content={ "0; url=" (address) };
        title { "fleetgate" }
        a href=(address) { "Open fleetgate" }
    };
    let mut file = tempfile::Builder::new().prefix("fleetgate-ui-").suffix(".html").tempfile()?;
    file.write_all(page.into_string().as_bytes())?;
    Ok(file)
}

async fn open(file: PathBuf) {
    let mut opener = tokio::process::Command::new(OPENER);
    // In a group of its own, a browser that this starts outlives Ctrl-C.
    opener.arg(file).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if !opener.status().await.is_ok_and(|status| status.success()) {
        terminal::warn(&format!("{OPENER} did not open a browser. Open the address above yourself"));
    }
}
