//! Finds etcd, kube-apiserver, kubectl and Prometheus, or installs them once into a cache.

mod archive;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::process::{Children, say};

const NAMES: [&str; 3] = ["etcd", "kube-apiserver", "kubectl"];
const CONDA_PACKAGES: [&str; 3] = ["etcd", "kubernetes-server=1.34", "kubernetes-client=1.34"];
/// Written last, so that an interrupted install is never used.
const COMPLETE: &str = ".complete";

pub struct Tools {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub kubectl: PathBuf,
}

impl Tools {
    fn locate(find: impl Fn(&str) -> Option<PathBuf>) -> Option<Self> {
        let [etcd, api_server, kubectl] = NAMES.map(|name| std::path::absolute(find(name)?).ok());
        Some(Self { etcd: etcd?, api_server: api_server?, kubectl: kubectl? })
    }

    fn within(dir: &Path) -> Option<Self> {
        Self::locate(|name| Some(dir.join(name)).filter(|path| path.is_file()))
    }
}

fn env_path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub async fn find_or_install(children: &mut Children) -> Result<Tools> {
    if let Some(dir) = env_path("KUBEBUILDER_ASSETS") {
        let shown = dir.display();
        let names = NAMES.join(", ");
        let lacks =
            || format!("KUBEBUILDER_ASSETS is {shown}, which lacks one of {names}. Fix it, or unset it");
        return Tools::within(&dir).with_context(lacks);
    }
    if let Some(tools) = Tools::locate(|name| which::which(name).ok()) {
        return Ok(tools);
    }
    let (cache, _lock) = locked_cache().await?;
    let prefix = cache.join("kubernetes-1.34");
    let bin = prefix.join("bin");
    let shown = prefix.display();
    if !prefix.join(COMPLETE).exists() || Tools::within(&bin).is_none() {
        say(&format!("Installing {} into {shown} (first time only)...", NAMES.join(", ")));
        install(&prefix, children).await?;
        File::create(prefix.join(COMPLETE))?;
    }
    Tools::within(&bin)
        .with_context(|| format!("the install into {shown} is incomplete. Delete it and try again"))
}

pub async fn prometheus(children: &mut Children) -> Result<PathBuf> {
    const NAME: &str = "prometheus";
    if let Ok(found) = which::which(NAME) {
        return Ok(found);
    }
    let (cache, _lock) = locked_cache().await?;
    let prefix = cache.join(NAME);
    let program = prefix.join("bin").join(NAME);
    if !prefix.join(COMPLETE).exists() || !program.exists() {
        let conda =
            conda().context("cannot install Prometheus. Put prometheus on PATH, or install micromamba")?;
        say(&format!("Installing Prometheus into {} (first time only)...", prefix.display()));
        let _ = std::fs::remove_dir_all(&prefix);
        install_with_conda(&conda, &[NAME], &prefix, children).await?;
        File::create(prefix.join(COMPLETE))?;
    }
    Ok(program)
}

/// Our folder in the user's cache. No other sandbox installs into it until the file is dropped.
async fn locked_cache() -> Result<(PathBuf, File)> {
    let cache = env_path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let cache = cache.context("there is no home directory to cache kube-apiserver in. Set XDG_CACHE_HOME")?;
    let cache = cache.join("fleetgate");
    std::fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(cache.join("install.lock"))?;
    Ok((cache, tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??))
}

fn conda() -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"].into_iter().find_map(|name| which::which(name).ok())
}

async fn install(prefix: &Path, children: &mut Children) -> Result<()> {
    let _ = std::fs::remove_dir_all(prefix);
    if let Some(conda) = conda() {
        match install_with_conda(&conda, &CONDA_PACKAGES, prefix, children).await {
            Ok(()) if Tools::within(&prefix.join("bin")).is_some() => return Ok(()),
            Ok(()) => say(&format!(
                "{} did not install every program; trying the envtest archive instead.",
                conda.display()
            )),
            Err(error) => say(&format!("{error:#}; trying the envtest archive instead.")),
        }
    }
    let bin = prefix.join("bin");
    let download = async { archive::Archive::for_this_machine()?.install(&NAMES, &bin).await };
    download.await.context(
        "cannot install kube-apiserver. Put etcd, kube-apiserver and kubectl on PATH or in \
         KUBEBUILDER_ASSETS, or install micromamba",
    )
}

async fn install_with_conda(
    conda: &Path,
    packages: &[&str],
    prefix: &Path,
    children: &mut Children,
) -> Result<()> {
    let mut command = children.command(conda);
    command.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    command.arg(prefix).args(packages);
    let conda = conda.display();
    ensure!(children.run(&mut command).await?.success(), "{conda} failed");

    Ok(())
}
