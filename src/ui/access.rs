//! Who is let in. Any program on this machine can reach the port, and so can any site in the user's browser.

use std::net::SocketAddr;

use anyhow::anyhow;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::request::Parts;
use http::{Method, StatusCode, header};
use ring::rand::{SecureRandom, SystemRandom};
use subtle::ConstantTimeEq;

const TOKEN_BYTES: usize = 18;

pub struct AccessGuard {
    host: String,
    /// A slash and the token, with which every path begins. A cookie would be sent to other ports too.
    pub(super) root: String,
}

pub type Refusal = (StatusCode, &'static str);

impl AccessGuard {
    pub fn new(listening: SocketAddr) -> anyhow::Result<Self> {
        let mut token = [0; TOKEN_BYTES];
        SystemRandom::new().fill(&mut token).map_err(|_| anyhow!("the system gave no random bytes"))?;
        let host = listening.to_string();
        // Browsers leave the default port out of the header.
        let host = host.strip_suffix(":80").unwrap_or(&host).to_owned();
        Ok(Self { host, root: format!("/{}", URL_SAFE_NO_PAD.encode(token)) })
    }

    pub fn address(&self) -> String {
        format!("http://{}{}/", self.host, self.root)
    }

    /// Returns the path after the token.
    pub(super) fn admit<'a>(&self, request: &'a Parts) -> Result<&'a str, Refusal> {
        // A site that points its own name at loopback still sends that name.
        if !request.headers.get_all(header::HOST).iter().eq([&self.host]) {
            return Err((
                StatusCode::MISDIRECTED_REQUEST,
                "Wrong host. Open the address that fleetgate ui printed.\n",
            ));
        }
        let path = match request.uri.path().split_at_checked(self.root.len()) {
            Some((root, path)) if root.as_bytes().ct_eq(self.root.as_bytes()).into() => path,
            _ => {
                return Err((
                    StatusCode::FORBIDDEN,
                    "Wrong or missing token. Open the address that fleetgate ui printed at its last start.\n",
                ));
            }
        };
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "This page only reads. Use the command line.\n"));
        }
        Ok(path)
    }
}
