//! A gateway with a stand-in for its session, whose reviewer approves whatever is held.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use deskgate_api::{EventKind, Verdict, WireRequest};
use deskgate_gate::profile::Profile;
use deskgate_gate::read_back::ReadBack;
use deskgate_gate::sql::News;
use deskgate_gate::wire;
use deskgate_gateway::{Authority, Gateway, Inspection, Report, Route, Ruling, Watch};
use tokio::runtime::Runtime;

use crate::guest_network;

pub const PATIENCE: Duration = Duration::from_secs(120);
pub const SECRET: &str = "hunter2-hunter2";
pub const HOLDS_POST: &str = "[wire]\ndefault = 'hold'\nrules = [
    { name = 'post', verdict = 'hold', path = '*/post' },
    { name = 'chat', verdict = 'allow', path = '/chat', websocket = true },
    { name = 'app', verdict = 'allow', path = ['/app/*', '/favicon.ico'] },
]";

#[derive(Default)]
pub struct Seen {
    pub held: Vec<WireRequest>,
    /// What was reported for each held request: the status, the body, and what reading back showed.
    pub answers: Vec<(Option<u16>, String, Option<bool>)>,
    pub events: Vec<EventKind>,
    pub news: Vec<News>,
    /// While it is set, a new connection finds that the session has just been frozen.
    pub freezes: bool,
}

pub struct Rig {
    pub port: u16,
    pub authority_pem: String,
    pub route: Arc<Route>,
    pub runtime: Runtime,
    pub is_cut: tokio::sync::watch::Sender<bool>,
    seen: Arc<Mutex<Seen>>,
    _gateway: Gateway,
}

fn rule(profile: &Profile, seen: &mut Seen, inspection: &Inspection) -> Ruling {
    let judgement = wire::judge(profile.wire.as_ref(), &inspection.request);
    match judgement.verdict {
        Verdict::Allow => Ruling::Forward { ticket: None, read_back: None },
        Verdict::Deny => Ruling::Refuse(judgement.reason),
        Verdict::Hold => {
            seen.held.push(inspection.request.shown.clone());
            let read_back = profile.wire.as_ref().and_then(|wire| ReadBack::of(wire, &judgement));
            Ruling::Forward { ticket: Some(inspection.ticket(0)), read_back: read_back.map(Box::new) }
        }
    }
}

impl Rig {
    pub fn http(host_port: u16) -> Self {
        Self::start("http", host_port, HOLDS_POST)
    }

    /// `more` goes on from the profile's `[egress]`.
    pub fn start(protocol: &str, host_port: u16, more: &str) -> Self {
        Self::start_with(&format!("protocol = '{protocol}'"), host_port, more)
    }

    pub fn start_with(port_keys: &str, host_port: u16, more: &str) -> Self {
        let source = format!(
            "image = 'x'\nungated = true\nsecrets.key.env = 'KEY'\n[egress]\nhost = 'localhost'\naddress = '127.0.0.1'\n\
             ports = [{{ port = 80, {port_keys}, upstream_port = {host_port} }}]\n{more}"
        );
        let (profile, runtime) = (Profile::parse(source.as_bytes()).unwrap(), Runtime::new().unwrap());
        let authority = Authority::from_key_pem(&Authority::new_key_pem().unwrap()).unwrap();
        let secrets = [("key".into(), SECRET.into())].into();
        let route = Arc::new(runtime.block_on(Route::pin(&profile, &secrets, &authority)).unwrap().unwrap());

        let ((own, guests), inside) = (std::os::unix::net::UnixStream::pair().unwrap(), runtime.enter());
        own.set_nonblocking(true).unwrap();
        let watch = Watch::default();
        let (is_cut, wire_cut) = (watch.is_cut.clone(), watch.is_cut.clone());
        let (gateway, mut reports) = Gateway::attach(own.try_into().unwrap(), Some(route.clone()), watch);
        drop(inside);
        let seen = Arc::<Mutex<Seen>>::default();
        let noted = seen.clone();
        runtime.spawn(async move {
            while let Some(report) = reports.recv().await {
                let mut seen = noted.lock().unwrap();
                match report {
                    Report::Event(event) => seen.events.push(event),
                    Report::Intent { .. } if seen.freezes => _ = wire_cut.send_replace(true),
                    Report::Intent { event, recorded } => {
                        seen.events.push(event);
                        let _ = recorded.send(());
                    }
                    Report::Request(inspection) => {
                        _ = inspection.ruling.send(rule(&profile, &mut seen, &inspection))
                    }
                    Report::Answer { answer, is_posted, .. } => {
                        let (status, body) = answer.unzip();
                        seen.answers.push((
                            status,
                            String::from_utf8_lossy(&body.unwrap_or_default()).into(),
                            is_posted,
                        ));
                    }
                    Report::Database(news) => seen.news.push(news),
                    Report::SentTooMuch => panic!("there is no limit"),
                }
            }
        });
        let (port, authority_pem) = (guest_network::start(guests, 80), authority.certificate_pem().into());
        Self { port, authority_pem, route, runtime, is_cut, seen, _gateway: gateway }
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }

    pub fn until(&self, condition: impl Fn(&Seen) -> bool) {
        eventually(|| condition(&self.seen()));
    }

    pub fn has_event(&self, words: &str) {
        self.until(|seen| seen.events.iter().any(|event| event.describe().contains(words)));
    }

    pub fn has_no_denial(&self) -> bool {
        !self.seen().events.iter().any(|event| matches!(event, EventKind::EgressDenied { .. }))
    }

    pub fn connect(&self, request: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request).unwrap();
        stream
    }

    /// Sends one request, and gives all of the answer.
    pub fn send(&self, line: &str, headers: &str, body: impl AsRef<[u8]>) -> String {
        let (body, mut answer) = (body.as_ref(), Vec::new());
        let head = format!(
            "{line} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {}\r\nConnection: close\r\n\r\n",
            body.len()
        );
        self.connect(&[head.as_bytes(), body].concat()).read_to_end(&mut answer).unwrap();
        String::from_utf8_lossy(&answer).into()
    }
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Gives what the program printed.
pub fn run(program: &mut Command) -> String {
    let done = program.env("no_proxy", "*").output().unwrap_or_else(|error| panic!("{program:?}: {error}"));
    assert!(done.status.success(), "{program:?}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8_lossy(&done.stdout).into()
}

pub fn curl(arguments: &[&str], url: &str) -> String {
    run(Command::new("curl").args(["-qsS", "--max-time", "120"]).args(arguments).arg(url))
}
