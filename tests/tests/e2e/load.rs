//! Nobody can use up what a reviewer or a session needs.

use deskgate_api::*;
use deskgate_client::Client;
use deskgate_tests::*;
use futures_util::future::join_all;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::OFFLINE;

fn serve() -> Manager {
    Manager::serve(&[("test.toml", OFFLINE)])
}

fn token<'a>(manager: &'a Manager, role: &str) -> &'a str {
    manager.tokens[role].as_str().unwrap()
}

fn head(call: &str, token: &str, length: usize) -> String {
    format!("{call} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}\r\n\r\n")
}

async fn status(stream: &mut TcpStream) -> u16 {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).await.unwrap();
    line.split(' ').nth(1).expect("an answer").parse().unwrap()
}

fn with_document(file: impl AsRef<[u8]>) -> NewSession {
    NewSession { profile: "test".into(), document: attachment(file), ..NewSession::default() }
}

async fn held_step(desktop: &Desktop) -> Approval {
    let batch = ActionBatch { actions: vec![Action::key("a")], review: true, ..Default::default() };
    let held = desktop.agent.act_batch(&desktop.id, &batch).await.unwrap().remove(0);
    desktop.approval(&held.approval.unwrap()).await
}

/// On a connection of its own.
async fn a_reviewer_approves_and_freezes(manager: &Manager, desktop: &Desktop) {
    let (reviewer, held) =
        (Client::new(&manager.url, token(manager, "reviewer")).unwrap(), held_step(desktop).await);
    assert_eq!(reviewer.approvals(Some(ApprovalState::Pending)).await.unwrap()[0].id, held.id);
    let decision = Decision { approve: true, evidence_digest: held.evidence_digest, reason: None };
    assert!(reviewer.decide(&held.id, &decision).await.unwrap().has_run());
    assert_eq!(reviewer.freeze(&desktop.id).await.unwrap().state, SessionState::Frozen);
}

#[tokio::test]
async fn a_caller_who_stops_sending_or_reading_is_dropped() {
    let manager = serve();
    let mut deaf = manager.connect(&"GET /openapi.json HTTP/1.1\r\nHost: a\r\n\r\n".repeat(500)).await;
    let stalled_body = head("POST /v1/reports", token(&manager, "auditor"), 100) + "{";
    let cases = [
        ("", ""),
        ("GET /v1/me HTTP/1.1\r\nHo", ""),
        ("GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n", "200 OK"),
        (&head("GET /v1/me", token(&manager, "auditor"), 0), "200 OK"),
        (&stalled_body, "the body arrives too slowly"),
        (&head("POST /v1/auth/token", "", 100), "the body arrives too slowly"),
    ];
    join_all(cases.map(async |(sent, expected)| {
        let mut answer = String::new();
        manager.connect(sent).await.read_to_string(&mut answer).await.unwrap();
        assert!(answer.contains(expected), "{sent}: {answer}");
    }))
    .await;
    eventually("the reader's end", async || deaf.write_all(b"\r\n").await.err()).await;
}

#[tokio::test]
async fn neither_strangers_nor_one_token_can_take_every_connection() {
    let manager = serve().restart_with_open_files(256);
    let (before, mut streams) = (manager.open_files(), Vec::new());
    for _ in 0..16 {
        streams.push(manager.auditor.changes().await.unwrap());
    }
    assert_eq!(manager.auditor.changes().await.err().and_then(|error| error.status()), Some(429));
    let mut idle = Vec::new();
    for _ in 0..200 {
        let mut stream = manager.connect(&head("GET /v1/me", token(&manager, "operator"), 0)).await;
        assert_eq!(status(&mut stream).await, 200);
        idle.push(stream);
    }
    let _strangers = manager.silent_connections(300).await;

    assert_eq!(manager.reviewer.approvals(Some(ApprovalState::Pending)).await.unwrap(), []);
    assert!(manager.open_files() <= before + 128 + 16, "{} files", manager.open_files());
    assert!(streams[0].next().await.unwrap().is_some());
    assert_eq!(refusal(manager.auditor.me().await), 429, "its streams are still open");
    drop(streams);
    eventually("room for a call", async || manager.auditor.me().await.ok()).await;
}

#[tokio::test]
async fn a_role_and_a_size_are_refused_before_the_body_is_read() {
    let manager = serve();
    for (call, role, length, expected) in [
        ("POST /v1/sessions", "reviewer", 15 << 20, 403),
        ("POST /v1/sessions/a/actions", "auditor", 1000, 403),
        ("POST /v1/sessions/a/tool-calls/openai", "reviewer", 1000, 403),
        ("PUT /v1/sessions/a/files/b", "auditor", 1000, 403),
        ("PUT /v1/sessions/a/files/b", "operator", 1000, 404),
        ("POST /v1/approvals/a/decision", "operator", 1000, 403),
        ("PUT /v1/sessions/a/legal-hold", "operator", 1000, 403),
        ("POST /v1/sessions", "operator", (16 << 20) + 1, 413),
        ("POST /mcp", "operator", (4 << 20) + 1, 413),
        ("POST /v1/auth/token", "operator", 1 << 20, 413),
    ] {
        let mut stream = manager.connect(&head(call, token(&manager, role), length)).await;
        assert_eq!(status(&mut stream).await, expected, "{role}: {call}");
    }
    let many_values = format!("[{}0]", "0,".repeat(100_000));
    let sent = head("POST /mcp", token(&manager, "operator"), many_values.len()) + &many_values;
    assert_eq!(status(&mut manager.connect(&sent).await).await, 413);
}

#[tokio::test]
async fn stalled_bodies_hold_bounded_memory_and_hold_up_no_small_call() {
    let manager = serve();
    let (before, mut senders) = (manager.peak_memory_mib(), tokio::task::JoinSet::new());
    let start: &[u8] = vec![b' '; 15 << 20].leak();
    for role in ["operator", "reviewer"].repeat(30) {
        let mut stream = manager.connect(&head("POST /v1/sessions", token(&manager, role), 16 << 20)).await;
        senders.spawn(async move { (stream.write_all(start).await, stream) });
    }
    // The reviewer's are thrown away, and four of the operator's fit.
    let mut stalled = Vec::new();
    while stalled.len() < 34 {
        stalled.push(senders.join_next().await.unwrap().unwrap());
    }
    manager.operator.announce(None).await.unwrap();
    assert_eq!(manager.auditor.report(&report_on(5000)).await.unwrap().discrepancies.len(), 5000);
    let growth = manager.peak_memory_mib() - before;
    assert!(growth < 128, "{growth} MiB");
}

#[tokio::test]
async fn a_document_that_would_take_too_much_memory_is_refused() {
    let manager = serve();
    let mut jpeg = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(8, 8).write_to(&mut jpeg, image::ImageFormat::Jpeg).unwrap();
    let mut jpeg = jpeg.into_inner();
    let size = memchr::memmem::find(&jpeg, b"\xff\xc0").unwrap() + 5;
    jpeg[size..size + 4].copy_from_slice(&[0x20, 0, 0x20, 0]);
    // Each level of transparency gets a bitmap as large as the page.
    let group = |number| {
        format!(
            "{number} 0 obj<</Subtype/Form/BBox[0 0 500 500]/Group<</S/Transparency/I true>>/Resources<</ExtGState<</G<</ca 0.5>>>>\
             /XObject<</X {} 0 R>>>>>>stream\n/G gs 0 0 500 500 re f /X Do\nendstream endobj\n",
            number + 1
        )
    };
    let pdf = format!(
        "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n\
         3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 500 500]/Contents 4 0 R/Resources<</XObject<</X 5 0 R>>>>>>endobj\n\
         4 0 obj<<>>stream\n/X Do\nendstream endobj\n{}trailer<</Root 1 0 R>>",
        (5..90).map(group).collect::<String>()
    );
    for (file, cause) in [(jpeg, "160 MiB"), (blank_png(70_000, 1), "limit"), (pdf.into(), "640 MiB")] {
        let error = manager.operator.start_session(&with_document(file)).await.unwrap_err();
        assert!(error.status() == Some(422) && error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn what_a_reviewers_console_asks_for_reads_little_of_the_history() {
    let manager = serve();
    manager.add_history(0..20_000).await;
    let newcomer =
        Client::new(&manager.url, &manager.token("--role reviewer --principal new --profile test")).unwrap();
    let live = Search { live: Some(true), ..Search::default() };
    let before = manager.bytes_read();
    for reviewer in [&manager.reviewer, &newcomer] {
        assert_eq!(reviewer.approvals(Some(ApprovalState::Pending)).await.unwrap(), []);
        assert_eq!(reviewer.search(&live).await.unwrap(), []);
        reviewer.announce(None).await.unwrap();
    }
    assert_eq!(manager.reviewer.brief_approvals(None, 50).await.unwrap().len(), 50);
    assert_eq!(newcomer.approvals(None).await.unwrap(), []);
    assert_eq!(newcomer.alerts().await.unwrap(), []);
    assert_eq!(newcomer.sessions().await.unwrap(), []);
    // The smallest index is larger than this.
    assert!(manager.bytes_read() - before < 400 << 10, "{} bytes", manager.bytes_read() - before);
}

#[test]
fn a_new_sqlite_file_is_made_or_named_once() {
    let folder = tempfile::tempdir().unwrap();
    let list_tokens = |file: &std::path::Path| {
        deskgate(&["token", "list"])
            .env("DESKGATE_DATABASE", format!("sqlite://{}", file.display()))
            .output()
            .unwrap()
    };
    let (new, misplaced) = (folder.path().join("new.sqlite"), folder.path().join("none/new.sqlite"));
    assert!(list_tokens(&new).status.success() && new.exists());
    let expected =
        format!("cannot open the database {}: No such file or directory (os error 2)", misplaced.display());
    assert_eq!(String::from_utf8_lossy(&list_tokens(&misplaced).stderr), format!("deskgate: {expected}\n"));
}

#[tokio::test]
#[ignore = "a large load; run by make test-full"]
async fn a_session_goes_on_while_strangers_open_more_connections_than_there_are_files() {
    let manager = serve().restart_with_open_files(1024);
    let _before = manager.silent_connections(1050).await;
    let desktop = Desktop::start(&manager, "test").await;
    let _meanwhile = manager.silent_connections(1050).await;
    a_reviewer_approves_and_freezes(&manager, &desktop).await;
}

#[tokio::test]
#[ignore = "a large load; run by make test-full"]
async fn ten_huge_pictures_and_the_longest_erp_lists_fit_under_2_gib() {
    let manager = Manager::serve_with(&[("test.toml", OFFLINE)], &["--max-sessions", "1"]);
    manager.cap_memory_at_2_gib();
    let new = with_document(blank_png(8192, 8192));
    let starts = join_all((0..10).map(|_| manager.operator.start_session(&new))).await;
    let (started, refused): (Vec<_>, Vec<_>) = starts.into_iter().partition(Result::is_ok);
    assert_eq!((started.len(), refused.into_iter().map(refusal).collect()), (1, vec![503; 9]));
    assert!(manager.peak_memory_mib() < 640, "{} MiB", manager.peak_memory_mib());

    let error = manager.auditor.report(&report_on(1_400_000)).await.unwrap_err();
    assert!(error.status() == Some(422) && error.to_string().contains("100000 rows"), "{error}");
    let longest = report_on(100_000);
    let callers = [&manager.auditor, &manager.operator, &manager.reviewer, &manager.admin];
    for report in join_all(callers.map(|caller| caller.report(&longest))).await {
        assert_eq!(report.unwrap().discrepancies.len(), 100_000);
    }
    assert!(manager.peak_memory_mib() < 1024, "{} MiB", manager.peak_memory_mib());
}

#[tokio::test]
#[ignore = "a large load; run by make test-full"]
async fn pictures_and_exports_by_the_hundred_fit_under_2_gib() {
    let manager = serve();
    let desktop = Desktop::start(&manager, "test").await;
    let (approval, id) = (held_step(&desktop).await.id, &desktop.id);
    manager.cap_memory_at_2_gib();
    let calls = [
        (desktop.agent_token.as_str(), format!("sessions/{id}/screenshot?zoom=0,0,640,400"), 40),
        (&desktop.agent_token, format!("approvals/{approval}/screenshots/now"), 100),
        (token(&manager, "auditor"), format!("sessions/{id}/events"), 100),
        (token(&manager, "auditor"), format!("sessions/{id}/export/png"), 50),
        (token(&manager, "auditor"), format!("sessions/{id}/export/html"), 20),
    ];
    let mut streams = Vec::new();
    for (token, path, count) in calls {
        for _ in 0..count {
            streams.push(manager.connect(&head(&format!("GET /v1/{path}"), token, 0)).await);
        }
    }
    assert!(
        manager.reviewer.approval_screenshot(&approval, Moment::Now).await.unwrap().starts_with(b"\x89PNG")
    );
    assert_eq!(join_all(streams.iter_mut().map(status)).await, [200; 310]);
    assert!(manager.peak_memory_mib() < 512, "{} MiB", manager.peak_memory_mib());
}

#[tokio::test]
#[ignore = "a large load; run by make test-full"]
async fn a_session_goes_on_while_thirty_auditors_search_100_000_others() {
    let manager = serve();
    manager.add_history(0..100_000).await;
    let (before, mut auditors) = (manager.bytes_read(), manager.searching_auditors());
    eventually("the searches", async || (manager.bytes_read() > before + (100 << 20)).then_some(())).await;
    let desktop = Desktop::start(&manager, "test").await;
    a_reviewer_approves_and_freezes(&manager, &desktop).await;
    assert_eq!(desktop.end().await.end_reason.unwrap(), "ended by operator");
    assert!(auditors.try_join_next().is_none(), "a search failed");
}
