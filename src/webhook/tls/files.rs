//! A certificate that something else issues into files.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use pem::{EncodeConfig, LineEnding, Pem};

use super::pair::Pair;

#[derive(Clone)]
pub struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// What fleetgate publishes as the `caBundle`. Without it, that is left to the certificate's issuer.
    pub ca: Option<PathBuf>,
}

fn read_pem(path: &Path) -> anyhow::Result<Vec<Pem>> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    // The parser's own error would quote a part of the key.
    pem::parse_many(bytes).ok().with_context(|| format!("{} is not valid PEM", path.display()))
}

pub(super) fn encode(sections: &[Pem]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    sections.iter().map(|section| pem::encode_config(section, config)).collect()
}

impl Files {
    /// Contents are polled, because the kubelet swaps a symlink and the two files need not change together.
    pub(super) fn read(&self) -> anyhow::Result<(Pair, Option<String>)> {
        let certificate = self.certificate.display();
        let key = self.key.display();
        let unusable = || format!("--tls-cert ({certificate}) and --tls-key ({key}) are not a usable pair");
        let pair = Pair::new(encode(&read_pem(&self.certificate)?), encode(&read_pem(&self.key)?));
        let pair = pair.with_context(unusable)?;
        let expires = pair.expires;
        let is_valid = Timestamp::now() < expires;
        ensure!(is_valid, "the certificate in {certificate} expired at {expires}. Renew it");
        Ok((pair, self.ca.as_deref().map(certificates_in).transpose()?.as_deref().map(encode)))
    }
}

/// Only the certificates, since a file that also holds a key must not have it published.
pub(super) fn certificates_in(path: &Path) -> anyhow::Result<Vec<Pem>> {
    let mut sections = read_pem(path)?;
    sections.retain(|section| section.tag() == "CERTIFICATE");
    ensure!(!sections.is_empty(), "there is no PEM certificate in {}", path.display());
    Ok(sections)
}
