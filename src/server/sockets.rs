//! The listening sockets, and room for their connections.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::anyhow;
use rustix::net::sockopt::set_ipv6_v6only;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};

/// Room for a burst of connections, which the default of 128 would make the API server wait behind.
const BACKLOG: u32 = 4096;

/// A container may start with 1,024 files, which the connections to the TLS port alone can use up.
pub fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

pub fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let listen = || {
        let (socket, address) = socket_for(address, TcpSocket::new_v6)?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().map_err(|error| {
        anyhow!("cannot listen on {address}: {error}. Free the port, or choose another address with {flag}")
    })
}

/// `[::]` stands for every address that the host has, so it needs no IPv6.
fn socket_for(
    address: SocketAddr,
    new_v6: fn() -> io::Result<TcpSocket>,
) -> io::Result<(TcpSocket, SocketAddr)> {
    if address.is_ipv4() {
        return Ok((TcpSocket::new_v4()?, address));
    }
    match new_v6() {
        Ok(socket) => {
            set_ipv6_v6only(&socket, false)?;
            Ok((socket, address))
        }
        Err(_) if address.ip().is_unspecified() => {
            Ok((TcpSocket::new_v4()?, (Ipv4Addr::UNSPECIFIED, address.port()).into()))
        }
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use rustix::net::sockopt::ipv6_v6only;

    use super::*;

    #[test]
    fn the_ipv6_wildcard_takes_ipv4_too_even_on_a_host_without_ipv6() {
        let [any, any_v4, loopback] = ["[::]:1", "0.0.0.0:1", "[::1]:1"].map(|text| text.parse().unwrap());
        let only_v6 = || TcpSocket::new_v6().inspect(|socket| set_ipv6_v6only(socket, true).unwrap());
        let (socket, address) = socket_for(any, only_v6).unwrap();
        assert_eq!((address, ipv6_v6only(socket)), (any, Ok(false)));

        let no_v6 = || Err(io::ErrorKind::Unsupported.into());
        assert_eq!(socket_for(any, no_v6).unwrap().1, any_v4);
        assert_eq!(socket_for(loopback, no_v6).unwrap_err().kind(), io::ErrorKind::Unsupported);
    }
}
