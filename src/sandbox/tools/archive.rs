//! The Kubernetes project's envtest archive, which holds all three programs.

use std::env::consts::{ARCH, OS};
use std::io::{Seek, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ring::digest;

use crate::api::names::hex;
use crate::sandbox::process::say;

const VERSION: &str = "v1.34.1";
const RELEASES: &str = "https://github.com/kubernetes-sigs/controller-tools/releases/download";
/// The SHA-512 for each platform, as in controller-tools' `envtest-releases.yaml`.
const CHECKSUMS: &str = include_str!("envtest-checksums.txt");
const MAX_BYTES: usize = 500 << 20;
const PROGRESS_EVERY: usize = 10 << 20;

pub struct Archive {
    url: String,
    sha512: String,
}

impl Archive {
    pub fn for_this_machine() -> Result<Self> {
        let os = OS.replace("macos", "darwin");
        let platform = format!("{os}-{}", ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"));
        let sha512 = CHECKSUMS.lines().find_map(|line| line.strip_prefix(&platform)?.strip_prefix(' '));
        let sha512 = sha512.with_context(|| format!("no envtest archive is known for {OS} on {ARCH}"))?;
        let url = format!("{RELEASES}/envtest-{VERSION}/envtest-{VERSION}-{platform}.tar.gz");
        Ok(Self { url, sha512: sha512.into() })
    }

    /// Nothing is unpacked until the whole download has matched its checksum.
    pub async fn install(&self, names: &[&str], bin: &Path) -> Result<()> {
        let mut file = tempfile::tempfile()?;
        let sha512 =
            self.download(&mut file).await.with_context(|| format!("cannot download {}", self.url))?;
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

    /// Returns the SHA-512 of what it wrote.
    async fn download(&self, file: &mut impl Write) -> Result<String> {
        say(&format!("Downloading {}", self.url));

        let client = reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(30))
            .timeout(Duration::from_secs(1800))
            .build()?;
        let mut response = client.get(&self.url).send().await?.error_for_status()?;
        let mut hash = digest::Context::new(&digest::SHA512);
        let mut total = 0;
        while let Some(chunk) = response.chunk().await? {
            let before = total;
            total += chunk.len();
            ensure!(total <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
            hash.update(&chunk);
            file.write_all(&chunk)?;
            if total / PROGRESS_EVERY > before / PROGRESS_EVERY {
                say(&format!("  {} MiB", total >> 20));
            }
        }
        Ok(hex(hash.finish().as_ref()))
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
        // As the command line does. It fails only if another test was first.
        let _ = crate::hub::crypto_provider().install_default();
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

    #[tokio::test]
    async fn a_verified_archive_yields_the_three_programs_and_nothing_else() {
        let dir = tempfile::tempdir().unwrap();
        served(tarball()).install(&NAMES, dir.path()).await.unwrap();
        for name in NAMES {
            let path = dir.path().join(name);
            assert_eq!(std::fs::read_to_string(&path).unwrap(), name);
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o100, 0o100);
        }
        assert_eq!(dir.path().read_dir().unwrap().count(), 3);
    }

    #[test]
    fn this_machine_has_an_archive_with_a_whole_checksum() {
        let archive = Archive::for_this_machine().unwrap();
        assert!(archive.url.ends_with("64.tar.gz"), "{}", archive.url);
        assert_eq!(archive.sha512.len(), 128);
    }

    #[tokio::test]
    async fn an_altered_archive_is_not_unpacked() {
        let dir = tempfile::tempdir().unwrap();
        let error = served([tarball(), vec![0]].concat()).install(&NAMES, dir.path()).await.unwrap_err();
        assert!(error.to_string().contains("does not match its checksum"), "{error:#}");
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }
}
