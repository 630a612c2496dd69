//! Which tool keeps an object as Git has it.

use super::meta::Meta;

#[derive(Clone, Copy)]
pub enum GitTool {
    Kustomization,
    HelmRelease,
    ArgoCd,
}

impl GitTool {
    pub fn of(meta: &Meta) -> Option<Self> {
        let is_marked = |label: &str, manager: &str| {
            meta.label(label).is_some() || meta.managed_fields.iter().any(|writer| writer.manager == manager)
        };
        if is_marked("kustomize.toolkit.fluxcd.io/name", "kustomize-controller") {
            Some(Self::Kustomization)
        } else if is_marked("helm.toolkit.fluxcd.io/name", "helm-controller") {
            Some(Self::HelmRelease)
        } else if is_marked("argocd.argoproj.io/instance", "argocd-controller")
            || meta.annotation("argocd.argoproj.io/tracking-id").is_some()
        {
            Some(Self::ArgoCd)
        } else {
            None
        }
    }
}
