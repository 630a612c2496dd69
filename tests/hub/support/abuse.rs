//! Traffic that no API server sends, aimed at a test's own replica, and the good traffic that must get through meanwhile.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::json;

use super::{GROUP, Gate, Hub, Scope, Turn, World, certificates, merged, wait_until};

/// Runs `disturbance` while two users keep making writes that need both hooks. Every one must succeed.
pub fn while_writing(hub: &Hub, disturbance: impl FnOnce()) {
    struct Finished<'a>(&'a AtomicBool);
    impl Drop for Finished<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::SeqCst);
        }
    }
    let is_over = AtomicBool::new(false);
    let writers = AtomicUsize::new(0);
    let write = |user: &str| {
        let world = World::empty(hub, Scope::Namespaced, &format!("{user}x{:08x}", fastrand::u32(..)));
        let placement = merged(
            &world.placement(),
            json!({"metadata": {"labels": {"sandbox.fleetgate.dev/simulate": "false"}}}),
        );
        world.alice.create(&placement).ok();
        let mut writes = 0;
        while !is_over.load(Ordering::SeqCst) {
            writes += 1;
            let stored = world.alice.patch(&placement, json!({"spec": {"revisionHistoryLimit": 1 + writes % 2, "strategy": {"applyStrategy": null}}})).ok();
            assert!(stored["spec"]["strategy"]["applyStrategy"].is_object(), "the mutating hook failed open");
            writers.fetch_add(usize::from(writes == 1), Ordering::SeqCst);
            std::thread::sleep(Duration::from_millis(20));
        }
    };
    std::thread::scope(|threads| {
        let _finished = Finished(&is_over);
        threads.spawn(|| write("steady1"));
        threads.spawn(|| write("steady2"));
        wait_until("both users to be writing", || writers.load(Ordering::SeqCst), |&writing| writing == 2);
        disturbance();
    });
}

pub type Connection = StreamOwned<ClientConnection, TcpStream>;

pub fn roots(hub: &Hub) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(&Gate::ca_bundle(hub)));
    roots
}

pub fn tls_config() -> rustls::ConfigBuilder<ClientConfig, rustls::WantsVerifier> {
    let provider = Arc::clone(rustls::crypto::CryptoProvider::get_default().unwrap());
    ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap()
}

fn socket(gate: &Gate) -> TcpStream {
    let socket = TcpStream::connect(&gate.listen).unwrap();
    socket.set_nodelay(true).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket
}

/// A connection whose handshake is done, as far as the client can tell.
pub fn connect(gate: &Gate, config: &Arc<ClientConfig>) -> std::io::Result<Connection> {
    let mut connection = StreamOwned::new(
        ClientConnection::new(Arc::clone(config), "127.0.0.1".try_into().unwrap()).unwrap(),
        socket(gate),
    );
    connection.conn.complete_io(&mut connection.sock)?;
    Ok(connection)
}

/// The status code, or nothing if the server closed without one. It must close.
pub fn answer(mut connection: impl Read) -> String {
    let mut answer = Vec::new();
    let outcome = connection.read_to_end(&mut answer);
    assert!(
        !outcome.is_err_and(|error| [ErrorKind::WouldBlock, ErrorKind::TimedOut].contains(&error.kind())),
        "the connection was left open"
    );
    String::from_utf8_lossy(&answer).split(' ').nth(1).unwrap_or_default().to_owned()
}

pub fn post(connection: &mut Connection, announced: usize, body: &[u8]) {
    let head = format!(
        "POST /validate HTTP/1.1\r\nHost: fleetgate\r\nConnection: close\r\nContent-Length: {announced}\r\n\r\n"
    );
    // The server may answer and close before all is sent.
    let _ = connection
        .write_all(head.as_bytes())
        .and_then(|()| connection.write_all(body))
        .and_then(|()| connection.flush());
    // What is left unsent would fail the next read, before it saw that answer.
    while connection.conn.wants_write() {
        connection.conn.write_tls(&mut std::io::sink()).unwrap();
    }
}

fn review_of(kind: &str, spec: &str) -> Vec<u8> {
    let request = json!({"uid": "u", "operation": "CREATE", "kind": {"group": GROUP, "version": "v1", "kind": kind}, "object": {"spec": "@"}});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
        .to_string()
        .replace("\"@\"", spec)
        .into_bytes()
}

/// Sends each kind of bad traffic, all while 1,000 idle connections are open, and checks how each ends.
pub fn everything(hub: &Hub, gate: &Gate) {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.current.max(Some(4096)), ..files }).unwrap();
    let config = Arc::new(tls_config().with_root_certificates(roots(hub)).with_no_client_auth());
    let open = || connect(gate, &config).unwrap();
    let turn = Turn::for_heavy_work();
    let (silent, idle): (Vec<_>, Vec<_>) = (0..500).map(|_| (open(), socket(gate))).unzip();

    let mut slow_head = open();
    let mut slow_body = open();
    let mut truncated = open();
    slow_head.write_all(b"POST /validate HTTP/1.1\r\nHo").unwrap();
    post(&mut slow_body, 1000, b"{");
    post(&mut truncated, 1000, b"{");
    truncated.conn.send_close_notify();
    truncated.flush().unwrap();
    assert_eq!(answer(truncated), "400");

    let send = |body: &[u8]| {
        let mut connection = open();
        post(&mut connection, body.len(), body);
        answer(connection)
    };
    let list = |item: &str, count: usize| format!("[{}{item}]", format!("{item},").repeat(count - 1));
    assert_eq!(send("[".repeat(1 << 20).as_bytes()), "400");
    assert_eq!(
        send(&review_of("ResourcePlacement", &format!("{}{}", "[".repeat(1 << 16), "]".repeat(1 << 16)))),
        "200"
    );
    assert_eq!(send(&vec![b' '; 9 << 20]), "413");
    assert_eq!(
        send(&review_of("StagedUpdateStrategy", &format!(r#"{{"stages":{}}}"#, list("0", 400_002)))),
        "413"
    );

    // The costliest bodies that the limits allow, and more large ones at once than there is memory for.
    let dense =
        review_of("StagedUpdateStrategy", &format!(r#"{{"stages":{}}}"#, list(r#"{"name":"a"}"#, 399_000)));
    let large = vec![b' '; 8 << 20];
    std::thread::scope(|threads| {
        for body in [&dense, &dense, &dense].into_iter().chain([&large; 12]) {
            threads.spawn(|| {
                let code = send(body);
                assert!(["200", "400", "408", "503"].contains(&&*code), "{} bytes got {code:?}", body.len());
            });
        }
    });

    drop(turn);
    assert_eq!((answer(slow_head), answer(slow_body)), (String::new(), "408".into()));
    assert!(
        silent.into_iter().map(answer).chain(idle.into_iter().map(answer)).all(|answer| answer.is_empty())
    );
}
