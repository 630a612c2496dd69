//! The Kubernetes project's envtest archive, which holds all three programs.

use std::io::{Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use ring::digest;
use ureq::tls::{RootCerts, TlsConfig};

use crate::api::digest::hex;
use crate::sandbox::process::say;

const VERSION: &str = "v1.34.1";
const RELEASES: &str = "https://github.com/kubernetes-sigs/controller-tools/releases/download";
const MAX_BYTES: u64 = 500 << 20;
const PROGRESS_EVERY: u64 = 10 << 20;

pub struct Archive {
    url: String,
    sha512: String,
}

impl Archive {
    /// The checksums are those in controller-tools' `envtest-releases.yaml`.
    pub fn for_this_machine() -> anyhow::Result<Self> {
        let (platform, sha512) = match (std::env::consts::OS, std::env::consts::ARCH) {
            ("linux", "x86_64") => (
                "linux-amd64",
                "c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd",
            ),
            ("linux", "aarch64") => (
                "linux-arm64",
                "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903",
            ),
            ("macos", "x86_64") => (
                "darwin-amd64",
                "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0",
            ),
            ("macos", "aarch64") => (
                "darwin-arm64",
                "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809",
            ),
            (os, arch) => bail!("no envtest archive is known for {os} on {arch}"),
        };
        let url = format!("{RELEASES}/envtest-{VERSION}/envtest-{VERSION}-{platform}.tar.gz");
        Ok(Self { url, sha512: sha512.into() })
    }

    /// Nothing is unpacked until the whole download has matched its checksum.
    pub fn install(&self, names: &[&str], bin: &Path) -> anyhow::Result<()> {
        let mut file = tempfile::tempfile()?;
        let sha512 = self.download(&mut file).with_context(|| format!("cannot download {}", self.url))?;
        ensure!(sha512 == self.sha512, "{} does not match its checksum, so it was not unpacked", self.url);
        file.rewind()?;
        std::fs::create_dir_all(bin)?;
        for entry in tar::Archive::new(flate2::read::GzDecoder::new(file)).entries()? {
            let mut entry = entry?;
            let path = entry.path()?.into_owned();
            if let Some(name) = names.iter().find(|name| path.ends_with(name))
                && entry.header().entry_type().is_file()
            {
                entry.unpack(bin.join(name))?;
            }
        }
        Ok(())
    }

    fn download(&self, file: &mut impl Write) -> anyhow::Result<String> {
        say(&format!("Downloading {}", self.url));
        let agent = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_connect(Some(Duration::from_secs(30)))
            .timeout_global(Some(Duration::from_secs(1800)))
            .build()
            .new_agent();
        let mut body = agent.get(&self.url).call()?.into_body().into_reader().take(MAX_BYTES);
        let (mut hash, mut total, mut chunk) = (digest::Context::new(&digest::SHA512), 0, Vec::new());
        loop {
            chunk.clear();
            total += body.by_ref().take(PROGRESS_EVERY).read_to_end(&mut chunk)?;
            if chunk.is_empty() {
                return Ok(hex(hash.finish().as_ref()));
            }
            hash.update(&chunk);
            file.write_all(&chunk)?;
            say(&format!("  {} MiB", total >> 20));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::sandbox::tools::NAMES;

    fn tarball() -> Vec<u8> {
        let mut tar =
            tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for name in NAMES.into_iter().chain(["README"]) {
            let mut header = tar::Header::new_gnu();
            header.set_size(name.len() as u64);
            header.set_mode(0o755);
            tar.append_data(&mut header, format!("controller-tools/envtest/{name}"), name.as_bytes())
                .unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    }

    /// An archive whose server answers once with `body`, and whose checksum is that of the intact tarball.
    fn served(body: Vec<u8>) -> Archive {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/envtest.tar.gz", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .for_each(drop);
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(&body).unwrap();
        });
        Archive { url, sha512: hex(digest::digest(&digest::SHA512, &tarball()).as_ref()) }
    }

    #[test]
    fn a_verified_archive_yields_the_three_programs_and_nothing_else() {
        let dir = tempfile::tempdir().unwrap();
        served(tarball()).install(&NAMES, dir.path()).unwrap();
        for name in NAMES {
            let path = dir.path().join(name);
            assert_eq!(std::fs::read_to_string(&path).unwrap(), name);
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o100, 0o100);
        }
        assert_eq!(dir.path().read_dir().unwrap().count(), 3);
    }

    #[test]
    fn an_altered_archive_is_not_unpacked() {
        let dir = tempfile::tempdir().unwrap();
        let error = served([tarball(), vec![0]].concat()).install(&NAMES, dir.path()).unwrap_err();
        assert!(error.to_string().contains("does not match its checksum"), "{error:#}");
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }
}
