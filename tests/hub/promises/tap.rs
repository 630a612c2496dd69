//! A replica whose traffic with the API server a test can read and hold up. It goes through `kubectl proxy`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Gate, Hub, free_address, tethered, text};

pub struct Tapped {
    pub gate: Gate,
    traffic: Arc<Traffic>,
    proxy: Child,
}

#[derive(Default)]
struct Traffic {
    received: Mutex<Vec<u8>>,
    watched: Mutex<Vec<u8>>,
    drops_watches: AtomicBool,
    drops_all: AtomicBool,
}

/// A kubeconfig, in `folder`, for a server that needs neither TLS nor credentials.
pub fn plain_kubeconfig(folder: &std::path::Path, server: &TcpListener) -> PathBuf {
    let address = server.local_addr().unwrap();
    let config = json!({
        "current-context": "plain",
        "contexts": [{"name": "plain", "context": {"cluster": "plain", "user": "plain"}}],
        "clusters": [{"name": "plain", "cluster": {"server": format!("http://{address}")}}],
        "users": [{"name": "plain", "user": {}}],
    });
    let path = folder.join(format!("plain-{}.kubeconfig", address.port()));
    std::fs::write(&path, config.to_string()).unwrap();
    path
}

impl Tapped {
    /// In guard mode, and registered.
    pub fn start(hub: &Hub) -> Self {
        let mut proxy = tethered(hub.dir.join("bin/kubectl").to_str().unwrap());
        proxy.args(["proxy", "--port=0"]).env("KUBECONFIG", hub.dir.join("fleetgate.kubeconfig"));
        let mut proxy = proxy.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let serving = BufReader::new(proxy.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let upstream = serving.rsplit(' ').next().unwrap().to_owned();

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let traffic = Arc::<Traffic>::default();
        let kubeconfig = plain_kubeconfig(&hub.dir, &listener);
        let shared = Arc::clone(&traffic);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(&upstream) else { return };
                relay(client, server, Arc::clone(&shared));
            }
        });
        let listen = free_address();
        let url = format!("https://{listen}");
        let gate = Gate::run(&kubeconfig, listen, &["serve", "--register-url", &url]);
        gate.wait_until_ready();
        hub.wait_until_consulted();
        Self { gate, traffic, proxy }
    }

    /// From now on its cache learns nothing. Other calls are answered.
    pub fn stall_watches(&self) {
        self.traffic.drops_watches.store(true, Ordering::SeqCst);
    }

    pub fn stall_everything(&self) {
        self.traffic.drops_all.store(true, Ordering::SeqCst);
    }

    pub fn has_watched(&self, object: &Value) -> bool {
        let uid = text(&object["metadata"]["uid"]);
        memchr::memmem::find(&self.traffic.watched.lock().unwrap(), uid.as_bytes()).is_some()
    }

    pub fn has_received(&self, text: &str) -> bool {
        memchr::memmem::find(&self.traffic.received.lock().unwrap(), text.as_bytes()).is_some()
    }
}

impl Drop for Tapped {
    fn drop(&mut self) {
        let _ = self.proxy.wait();
    }
}

fn relay(client: TcpStream, server: TcpStream, traffic: Arc<Traffic>) {
    let is_watch = Arc::new(AtomicBool::new(false));
    let was_watch = Arc::clone(&is_watch);
    pipe(client.try_clone().unwrap(), server.try_clone().unwrap(), move |request| {
        is_watch.store(memchr::memmem::find(request, b"watch=true").is_some(), Ordering::SeqCst);
        true
    });
    pipe(server, client, move |answer| {
        traffic.received.lock().unwrap().extend(answer);
        if was_watch.load(Ordering::SeqCst) {
            if traffic.drops_watches.load(Ordering::SeqCst) {
                return false;
            }
            traffic.watched.lock().unwrap().extend(answer);
        }
        !traffic.drops_all.load(Ordering::SeqCst)
    });
}

fn pipe(mut from: TcpStream, mut to: TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(size @ 1..) = from.read(&mut buffer) {
            if passes(&buffer[..size]) && to.write_all(&buffer[..size]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    });
}
