//! A TCP balancer on loopback, standing in for a Service.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub struct Balancer {
    address: String,
    backends: Arc<Mutex<Vec<String>>>,
}

impl Balancer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let balancer = Self { address: listener.local_addr().unwrap().to_string(), backends: Arc::default() };
        let backends = Arc::clone(&balancer.backends);
        std::thread::spawn(move || {
            for (turn, client) in listener.incoming().flatten().enumerate() {
                let backends = backends.lock().unwrap().clone();
                if let Some(Ok(server)) = backends.get(turn % backends.len().max(1)).map(TcpStream::connect) {
                    pipe(client.try_clone().unwrap(), server.try_clone().unwrap());
                    pipe(server, client);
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
}

fn pipe(mut from: TcpStream, mut to: TcpStream) {
    std::thread::spawn(move || {
        let _ = to.set_nodelay(true);
        let _ = std::io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    });
}
