//! A TCP balancer on loopback, standing in for a Service.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

pub struct Balancer {
    address: String,
    backends: Arc<Mutex<Vec<String>>>,
    /// Connections opened in an earlier epoch are dropped silently.
    epoch: Arc<AtomicUsize>,
}

impl Balancer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let balancer = Self {
            address: listener.local_addr().unwrap().to_string(),
            backends: Arc::default(),
            epoch: Arc::default(),
        };
        let backends = Arc::clone(&balancer.backends);
        let epoch = Arc::clone(&balancer.epoch);
        std::thread::spawn(move || {
            for (turn, client) in listener.incoming().flatten().enumerate() {
                let backends = backends.lock().unwrap().clone();
                if let Some(Ok(server)) = backends.get(turn % backends.len().max(1)).map(TcpStream::connect) {
                    pipe(client.try_clone().unwrap(), server.try_clone().unwrap(), &epoch);
                    pipe(server, client, &epoch);
                }
            }
        });
        balancer
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// New connections go to these addresses in turn. Open ones stay where they are.
    pub fn route_to(&self, backends: &[&str]) {
        *self.backends.lock().unwrap() = backends.iter().map(|&backend| backend.to_owned()).collect();
    }

    /// Open connections stay open and carry nothing more, as after a load balancer's idle timeout.
    pub fn drop_connections_silently(&self) {
        self.epoch.fetch_add(1, Ordering::SeqCst);
    }
}

fn pipe(mut from: TcpStream, mut to: TcpStream, epoch: &Arc<AtomicUsize>) {
    let opened_in = epoch.load(Ordering::SeqCst);
    let epoch = Arc::clone(epoch);
    std::thread::spawn(move || {
        let is_alive = || epoch.load(Ordering::SeqCst) == opened_in;
        let _ = to.set_nodelay(true);
        let mut buffer = [0; 16 << 10];
        while let Ok(size @ 1..) = from.read(&mut buffer) {
            if is_alive() && to.write_all(&buffer[..size]).is_err() {
                break;
            }
        }
        if is_alive() {
            let _ = to.shutdown(Shutdown::Write);
        }
    });
}
