//! A stand-in for a manager, with as many sessions and rows as a test of the console wants. Its
//! pictures and its recording are the sample's.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::extract::ws::{Message, WebSocketUpgrade};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use deskgate_api::*;
use deskgate_client::Client;
use deskgate_recordings::{Frame, Recording, encode_update};
use serde_json::json;
use tokio::sync::watch;

pub const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../recordings/samples/v2.dgrec");

#[derive(Default)]
pub struct Books {
    pub sessions: Vec<Session>,
    pub approvals: Vec<Approval>,
    pub jobs: Vec<Job>,
    /// How often all jobs were asked for.
    pub job_listings: usize,
    pub retries: Vec<Retry>,
    pub viewers: Viewers,
    pub decisions: Vec<(String, Decision)>,
    pub open_streams: usize,
    /// It takes calls, and never answers.
    pub is_silent: bool,
    /// The person has entered the code at the provider.
    pub has_signed_in: bool,
}

struct Shared {
    books: Mutex<Books>,
    changes: watch::Sender<()>,
    evidence: Evidence,
    png: Vec<u8>,
    /// A live stream's messages, whole and shrunk.
    streams: [Vec<Vec<u8>>; 2],
}

/// It serves until the test's runtime ends.
pub struct StandIn {
    shared: Arc<Shared>,
    pub address: SocketAddr,
}

impl Shared {
    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }
}

impl StandIn {
    pub async fn start(sessions: usize) -> Self {
        let mut sample = Recording::open(SAMPLE.as_ref()).unwrap();
        let held = |event: &Event| {
            if let EventKind::ApprovalRequested { evidence, .. } = &event.kind {
                Some((**evidence).clone())
            } else {
                None
            }
        };
        let evidence = sample.events().iter().find_map(held).unwrap();
        let frames =
            [&evidence.before, &evidence.now].map(|shot| sample.frame(shot.as_ref().unwrap().frame).unwrap());
        let streams =
            [frames.clone(), frames.each_ref().map(|frame| frame.shrunk(3))].map(|[first, second]| {
                [(&Frame::default(), &first), (&first, &second), (&second, &first)]
                    .map(|(old, new)| encode_update(old, new).unwrap())
                    .into()
            });
        let session = |number| {
            let session = json!({
                "id": format!("s{number}"), "state": "running", "profile": "goods-receipt", "task": "Receive a shipment", "key": format!("DN-{number}"),
                "started_by": "bot", "screen": frames[0].size(), "created": Timestamp::now(),
            });
            serde_json::from_value(session).unwrap()
        };
        let books = Books { sessions: (0..sessions).map(session).collect(), ..Books::default() }.into();
        let shared = Arc::new(Shared {
            books,
            changes: watch::Sender::new(()),
            evidence,
            png: frames[1].to_png(),
            streams,
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, router) = (listener.local_addr().unwrap(), routes().with_state(shared.clone()));
        tokio::spawn(async { axum::serve(listener, router).await });
        Self { shared, address }
    }

    pub fn client(&self) -> Client {
        Client::new(&format!("http://{}", self.address), "token").unwrap()
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.shared.changes.send_replace(());
        self.shared.books()
    }

    /// The sample's held click, with its summary beginning with `id`, and with `more` changed rows.
    pub fn hold(&self, id: &str, more: usize) {
        let mut evidence =
            Evidence { summary: format!("{id}: Click Receive"), ..self.shared.evidence.clone() };
        let row = evidence.fields.iter().rfind(|field| field.is_changed()).unwrap().clone();
        evidence.fields.extend(
            (0..more).map(|number| FieldChange { after: Some(format!("line {number}")), ..row.clone() }),
        );
        let mut approval = json!({
            "id": id, "session": "s0", "state": "pending", "created": Timestamp::now(), "expires": Timestamp::now() + Duration::from_secs(900),
            "evidence_digest": format!("digest of {id}"), "decisions": [],
        });
        approval.as_object_mut().unwrap().append(json!(evidence).as_object_mut().unwrap());
        self.books().approvals.push(serde_json::from_value(approval).unwrap());
    }

    /// A parked job with the key `id`, whose approval changes this many lines and has a source document.
    pub fn park(&self, id: &str, lines: usize, concerns: &[&str]) {
        self.hold(id, 0);
        let mut books = self.books();
        let approval = books.approvals.last_mut().unwrap();
        let cell = approval.evidence.fields.iter().rfind(|field| field.is_changed()).unwrap().clone();
        let line =
            |number| FieldChange { row: Some(format!("{number} · Spacer {number} mm")), ..cell.clone() };
        approval.evidence.fields.extend((2..=lines).map(line));
        approval.evidence.document =
            Some(Document { name: "note.pdf".into(), blake3: String::new(), pages: 1 });
        (approval.parked, approval.job) = (true, Some(id.into()));
        let new = json!({"profile": "goods-receipt", "key": id, "task": "Receive", "values": {"lines": [{"quantity": 96}]}});
        let mut job =
            JobRecord::new(id.into(), String::new(), "bot".into(), serde_json::from_value(new).unwrap()).job;
        let concerns = concerns.iter().map(ToString::to_string).collect();
        (job.state, job.review) =
            (JobState::Parked, Some(Review { concerns, ..deskgate_queue::review::of(approval) }));
        books.jobs.push(job);
    }
}

fn routes() -> Router<Arc<Shared>> {
    type Site = State<Arc<Shared>>;
    let approval =
        |books: &Books, id: &str| books.approvals.iter().position(|approval| approval.id == id).unwrap();
    let list = async |site: Site, Query(query): Query<std::collections::HashMap<String, String>>| {
        let is_wanted = |approval: &&Approval| {
            !approval.awaits_use() && query.get("state").is_none_or(|state| state == approval.state.as_str())
        };
        Json(
            site.books().approvals.iter().filter(is_wanted).cloned().map(Approval::brief).collect::<Vec<_>>(),
        )
    };
    let one = move |site: Site, Path(id): Path<String>| async move {
        let books = site.books();
        Json(books.approvals[approval(&books, &id)].clone())
    };
    let decide = move |site: Site, Path(id): Path<String>, Json(decision): Json<Decision>| async move {
        let mut books = site.books();
        let index = approval(&books, &id);
        books.jobs.iter_mut().filter(|job| job.id == id).for_each(|job| job.state = JobState::Queued);
        books.decisions.push((id, decision.clone()));
        let decided = &mut books.approvals[index];
        decided.decisions.push(RecordedDecision {
            reviewer: "ann".into(),
            approve: decision.approve,
            reason: None,
            time: Timestamp::now(),
        });
        (decided.state, decided.outcome) = if decision.approve {
            (ApprovalState::Approved, Some(Outcome::Done))
        } else {
            (ApprovalState::Rejected, None)
        };
        site.changes.send_replace(());
        Json(decided.clone())
    };
    let changes = async |site: Site, upgrade: WebSocketUpgrade| {
        let mut changes = site.changes.subscribe();
        upgrade.on_upgrade(async move |mut socket| {
            let mut message = Message::text("");
            while socket.send(message).await.is_ok() {
                let changed = tokio::time::timeout(Duration::from_secs(2), changes.changed()).await;
                message = if changed.is_ok() { Message::text("") } else { Message::Ping(Default::default()) };
            }
        })
    };
    let live = async |site: Site,
                      Query(query): Query<std::collections::HashMap<String, String>>,
                      upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async move |mut socket| {
            site.books().open_streams += 1;
            let messages = &site.streams[usize::from(query["shrink"] != "1")];
            for message in messages[..1].iter().chain(messages[1..].iter().cycle()) {
                if socket.send(Message::binary(message.clone())).await.is_err()
                    || tokio::time::timeout(Duration::from_millis(500), socket.recv()).await.is_ok()
                {
                    break;
                }
            }
            site.books().open_streams -= 1;
        })
    };
    let ann = || Me { principal: "ann".into(), team: "stores".into(), role: Role::Reviewer };
    let grant = json!({
        "device_code": "d", "user_code": "BCDF-GHJK", "verification_uri": "https://provider.test/device", "expires_in": 600, "interval": 1,
    });
    let token = move |site: Site| async move {
        let is_done = site.books().has_signed_in;
        Json(if is_done { SignIn::Done { token: "token".into(), me: ann() } } else { SignIn::Pending })
    };
    let me = move |site: Site| async move {
        match site.books().is_silent {
            true => Err(StatusCode::SERVICE_UNAVAILABLE),
            false => Ok(Json(ann())),
        }
    };
    let presence = async |site: Site| {
        if site.books().is_silent {
            std::future::pending::<()>().await;
        }
        Json(site.books().viewers.clone())
    };
    let queues = async |site: Site| {
        let mut queue = Queue { profile: "goods-receipt".into(), ..Queue::default() };
        site.books().jobs.iter().for_each(|job| *queue.counts.entry(job.state.to_string()).or_default() += 1);
        Json(Vec::from_iter(Some(queue).filter(|queue| !queue.counts.is_empty())))
    };
    let jobs = async |site: Site| {
        let mut books = site.books();
        books.job_listings += 1;
        Json(books.jobs.clone())
    };
    let job = async |site: Site, Path(id): Path<String>| {
        Json(site.books().jobs.iter().find(|job| job.id == id).cloned())
    };
    let retry = move |site: Site, id: Path<String>, Json(wish): Json<Retry>| {
        site.books().retries.push(wish);
        job(site, id)
    };
    Router::new()
        .route("/v1/queues", get(queues))
        .route("/v1/jobs", get(jobs))
        .route("/v1/jobs/{id}", get(job))
        .route("/v1/jobs/{id}/retry", post(retry))
        .route("/v1/sessions/{id}/document/{page}", get(async |site: Site| site.png.clone()))
        .route("/v1/auth/device", post(Json(grant)))
        .route("/v1/auth/token", post(token))
        .route("/v1/me", get(me))
        .route("/v1/changes", get(changes))
        .route("/v1/presence", put(presence))
        .route("/v1/alerts", get(Json(json!([]))))
        .route("/v1/sessions", get(async |site: Site| Json(site.books().sessions.clone())))
        .route("/v1/sessions/{id}", get(async |site: Site| Json(site.books().sessions[0].clone())))
        .route("/v1/sessions/{id}/events", get(Json(json!([]))))
        .route("/v1/sessions/{id}/live", get(live))
        .route("/v1/approvals", get(list))
        .route("/v1/approvals/{id}", get(one))
        .route("/v1/approvals/{id}/screenshots/{moment}", get(async |site: Site| site.png.clone()))
        .route("/v1/approvals/{id}/decision", post(decide))
}
