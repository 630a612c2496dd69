//! A certificate that something else issues into files.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use jiff::Timestamp;

use super::pair::Pair;

pub struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// What fleetgate publishes as the `caBundle`. Without it, that is left to whoever issues the certificate.
    pub ca: Option<PathBuf>,
}

/// Without a byte-order mark, which editors on Windows add and PEM parsers do not skip.
pub(super) fn read_pem(path: &Path) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(path)
        .with_context(|| format!("cannot read {} as PEM text", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

impl Files {
    /// Contents are polled, because the kubelet swaps a symlink and the two files need not change together.
    pub(super) fn read(&self) -> anyhow::Result<(Pair, Option<String>)> {
        let unusable = || {
            format!(
                "--tls-cert ({}) and --tls-key ({}) are not a usable pair",
                self.certificate.display(),
                self.key.display()
            )
        };
        let pair = Pair::new(read_pem(&self.certificate)?, read_pem(&self.key)?).with_context(unusable)?;
        ensure!(
            Timestamp::now() < pair.expires,
            "the certificate in {} expired at {}. Renew it",
            self.certificate.display(),
            pair.expires
        );
        Ok((pair, self.ca.as_deref().map(certificates_in).transpose()?))
    }
}

/// Only the certificates, since a file that also holds a key must not have it published.
fn certificates_in(path: &Path) -> anyhow::Result<String> {
    const END: &str = "-----END CERTIFICATE-----";
    let text = read_pem(path)?;
    let starts = text.match_indices("-----BEGIN CERTIFICATE-----").map(|(at, _)| &text[at..]);
    let bundle: String =
        starts.filter_map(|rest| Some(format!("{}{END}\n", rest.split_once(END)?.0))).collect();
    ensure!(!bundle.is_empty(), "there is no PEM certificate in {}", path.display());
    Ok(bundle)
}
