//! Stands between fleetgate and the API server, to see its requests and to answer some in the server's place.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Gate, Hub, eventually, free_address, tethered};

/// Given a read's path and query, the answer to give in place of the API server's.
type Stand = Box<dyn Fn(&str) -> Option<Answer> + Send>;

pub enum Answer {
    Unavailable,
    /// As while it fills its caches.
    Starting,
    Never,
    Body(Value),
}

#[derive(Default)]
struct Shared {
    gets: Vec<String>,
    stand: Option<Stand>,
}

pub struct Relay {
    /// `kubectl proxy`, which takes care of TLS.
    proxy: Child,
    shared: Arc<Mutex<Shared>>,
    pub kubeconfig: PathBuf,
}

impl Relay {
    /// `kubeconfig` names one of the sandbox's.
    pub fn start(hub: &Hub, kubeconfig: &str) -> Self {
        let behind = free_address();
        let mut kubectl = tethered(hub.dir.join("bin/kubectl").to_str().unwrap());
        kubectl.env("KUBECONFIG", hub.dir.join(kubeconfig)).stderr(Stdio::null());
        let proxy = kubectl.args(["proxy", "--port", behind.rsplit(':').next().unwrap()]).spawn().unwrap();
        eventually("kubectl proxy", || TcpStream::connect(&behind));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let kubeconfig = hub.edited_kubeconfig(kubeconfig, "/clusters/0/cluster/server", &url);
        let relay = Self { proxy, shared: Arc::default(), kubeconfig };
        let shared = Arc::clone(&relay.shared);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(&behind) else { return };
                let shared = Arc::clone(&shared);
                std::thread::spawn(move || forward(client, server, &shared));
            }
        });
        relay
    }

    /// A replica that is ready, whatever the state of its cache.
    pub fn serve(&self, hub: &Hub, flags: &[&str]) -> Gate {
        let listen = free_address();
        let url = format!("https://{listen}");
        let gate = Gate::run(&self.kubeconfig, listen, &[&["serve", "--register-url", &url], flags].concat());
        eventually("readiness", || if gate.ops("/readyz").0 == 200 { Ok(()) } else { Err(gate.log()) });
        hub.wait_until_consulted();
        gate
    }

    /// A relay, and a replica behind it whose cache is current.
    pub fn with_ready_replica(hub: &Hub, kubeconfig: &str, flags: &[&str]) -> (Self, Gate) {
        let relay = Self::start(hub, kubeconfig);
        let gate = relay.serve(hub, flags);
        gate.wait_until_ready();
        (relay, gate)
    }

    pub fn answer(&self, stand: impl Fn(&str) -> Option<Answer> + Send + 'static) {
        self.shared.lock().unwrap().stand = Some(Box::new(stand));
    }

    pub fn refuse(&self, is_refused: impl Fn(&str) -> bool + Send + 'static) {
        self.answer(move |path| is_refused(path).then_some(Answer::Unavailable));
    }

    /// The path and query of each GET of KubeFleet's objects that `work` caused, but for watches.
    pub fn reads_of(&self, work: impl FnOnce()) -> Vec<String> {
        self.shared.lock().unwrap().gets.clear();
        work();
        let mut gets = std::mem::take(&mut self.shared.lock().unwrap().gets);
        gets.retain(|path| path.contains(".kubernetes-fleet.io/") && !path.contains("watch=true"));
        gets
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.proxy.wait();
    }
}

/// A client waits for each answer, so a request comes in a read of its own.
fn forward(mut client: TcpStream, mut server: TcpStream, shared: &Mutex<Shared>) {
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    let mut from = server.try_clone().unwrap();
    let mut to = client.try_clone().unwrap();
    std::thread::spawn(move || (std::io::copy(&mut from, &mut to).ok(), to.shutdown(Shutdown::Both).ok()));
    let mut buffer = [0; 16 << 10];
    while let Ok(size @ 1..) = client.read(&mut buffer) {
        let text = String::from_utf8_lossy(&buffer[..size]);
        let answer = path_of_read(&text).and_then(|path| {
            let mut shared = shared.lock().unwrap();
            shared.gets.push(path.to_owned());
            shared.stand.as_ref()?(path)
        });
        let sent = match answer {
            None => server.write_all(&buffer[..size]),
            Some(Answer::Never) => Ok(()),
            Some(Answer::Starting) => {
                let status = json!({"status": "Failure", "code": 429, "details": {"retryAfterSeconds": 1}});
                respond(&mut client, 429, &status)
            }
            Some(Answer::Body(body)) => respond(&mut client, 200, &body),
            Some(Answer::Unavailable) => {
                let status = json!({"status": "Failure", "code": 500, "message": "etcd is away"});
                respond(&mut client, 500, &status)
            }
        };
        if sent.is_err() {
            break;
        }
    }
    let _ = server.shutdown(Shutdown::Both);
}

/// An access review is posted, but it is a read all the same.
fn path_of_read(request: &str) -> Option<&str> {
    let (method, rest) = request.split_once(' ')?;
    let path = rest.split(' ').next()?;
    (method == "GET" || (method == "POST" && path.contains("/subjectaccessreviews"))).then_some(path)
}

fn respond(client: &mut TcpStream, code: u16, body: &Value) -> std::io::Result<()> {
    let body = body.to_string();
    let head =
        format!("HTTP/1.1 {code} -\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
    client.write_all(format!("{head}\r\n\r\n{body}").as_bytes())
}
