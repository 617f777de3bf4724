//! Expected values, outcomes, keys, accounts and slow reviewers, in the workbench.

use axum::routing::post;
use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::*;
use deskgate_tests::*;
use serde_json::json;

use crate::{OFFLINE, contains, egress_to};

pub fn delivery_note(lines: &[&str]) -> Option<Attachment> {
    let text: String = lines.iter().map(|line| format!("({line}) ' ")).collect();
    let pdf = format!(
        "%PDF-1.1\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n\
         3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 420 595]/Contents 4 0 R\
         /Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n\
         4 0 obj<<>>stream\nBT /F 16 Tf 30 TL 40 560 Td {text}ET\nendstream endobj\ntrailer<</Root 1 0 R>>"
    );
    Some(Attachment { name: "delivery note.pdf".into(), base64: BASE64_STANDARD.encode(pdf) })
}

fn keyed(key: &str) -> NewSession {
    NewSession { profile: "test".into(), key: Some(key.into()), ..NewSession::default() }
}

/// Its status, its `Retry-After` and its cause.
async fn refused(manager: &Manager, key: &str) -> (u16, bool, Problem) {
    let request = http().post(format!("{}/v1/sessions", manager.url)).json(&keyed(key));
    let answer = request.bearer_auth(manager.tokens["operator"].as_str().unwrap()).send().await.unwrap();
    (answer.status().as_u16(), answer.headers().contains_key("retry-after"), answer.json().await.unwrap())
}

#[tokio::test]
async fn a_key_is_free_again_only_after_a_failure_or_a_resolution_and_a_mismatch_needs_two() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let rule = "name = 'post', verdict = 'hold', path = '/*', reviewers = { count = 2, on_mismatch = true }, \
        outcome = { posted = { at = '/number' }, failed = { at = '/error' } }";
    let profile = format!(
        "{OFFLINE}{}evidence.locale = 'de-DE'\nwire = {{ default = 'deny', rules = [{{ {rule} }}] }}",
        egress_to(&listener, "http")
    );
    let erp = axum::Router::new()
        .route("/full", post(async || r#"{"error": "The bin is full"}"#))
        .route("/odd", post(async || "Hm"))
        .route("/good", post(async || r#"{"number": "GR-7"}"#));
    tokio::spawn(async { axum::serve(listener, erp).await });
    let manager = Manager::serve(&[("test.toml", &profile)]);
    let send = async |path: &str, quantity: u32| {
        let expected = serde_json::from_value(json!([{"label": "quantity", "value": "1.000,00"}])).unwrap();
        let new = NewSession { expected, document: delivery_note(&["DN-1"]), ..keyed("DN-1") };
        let desktop = Desktop::start_as(&manager, &manager.operator, new).await;
        desktop.start_script(&format!("curl -d quantity={quantity} echo.test:7/{path}")).await;
        let approval = desktop.approval(&desktop.next_pending().await.id).await;
        (desktop, approval)
    };

    let (first, approval) = send("full", 100).await;
    let (status, _, problem) = refused(&manager, " dn-1").await;
    assert_eq!((status, problem.session), (409, Some(first.id.clone())));
    assert_eq!((approval.evidence.reviewers, approval.evidence.fields[0].is_mismatch()), (2, true));
    assert_eq!(first.agent.approval(&approval.id).await.unwrap().evidence.fields[0].check, None);
    assert_eq!(refusal(first.agent.document(&first.id).await), 403);
    assert!(manager.reviewer.document_page(&first.id, 1).await.unwrap().starts_with(b"\x89PNG"));
    first.decide_as(&manager.admin, &approval, true).await.unwrap();
    first.approve(&approval).await;
    assert!(first.approval(&approval.id).await.for_agent().ends_with("Not posted: The bin is full."));
    first.end().await;

    let (second, approval) = send("odd", 1000).await;
    second.approve(&approval).await;
    assert_eq!(second.end().await.posting.unwrap().state, PostingState::Unknown);
    assert!(refused(&manager, "DN-1").await.2.detail.contains("may have been posted"));
    let resolve = ["resolve", &second.id, "--not-posted", "--reason", "not in the journal"];
    assert!(manager.command("reviewer", &resolve).status.success());

    let (third, approval) = send("good", 1000).await;
    third.approve(&approval).await;
    third.end().await;
    assert!(contains(&third.recorded_text().await, r#""document":"GR-7""#));
    assert!(refused(&manager, "DN-1").await.2.detail.contains("was posted as GR-7"));

    std::fs::write(manager.folder().join("erp.csv"), "Number\r\nGR-7\r\nGR-8\r\n").unwrap();
    let report =
        manager.command("auditor", &["report", "--since=2020-01-01", "--until=2099-01-01", "--erp=erp.csv"]);
    for line in ["1  posting\n", "2  failed posting", "1  resolution", "posting without approval: GR-8"] {
        assert!(contains(&report.stdout, line) && report.status.code() == Some(8), "{line}: {report:?}");
    }
    assert!(!contains(&report.stdout, "not proven"));
    for file in ["report.html", "report.csv"] {
        assert!(manager.command("auditor", &["verify", file]).status.success());
    }
    let text =
        NewSession { document: Some(Attachment { name: "a".into(), base64: "YQ==".into() }), ..keyed("b") };
    assert_eq!(refusal(manager.operator.start_session(&text).await), 422);
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_profile_waits_for_its_reviewers_and_an_agent_can_ask_or_hand_over() {
    let profile = "admission = { needs_reviewer = true, max_waiting = 1, max_sessions = 1 }\nlimits.escalate_seconds = 1";
    let manager = Manager::serve(&[("test.toml", &format!("{OFFLINE}{profile}"))]);
    let is_put_off = async |cause: &str| {
        let (status, has_retry_after, problem) = refused(&manager, "other").await;
        assert!(status == 503 && has_retry_after && problem.detail.contains(cause), "{problem:?}");
    };
    manager.auditor.announce(None).await.unwrap();
    is_put_off("no reviewer").await;
    let mut window =
        Window::new(deskgate_console::Console::connected(manager.reviewer.clone(), Vec::new()).unwrap());
    let desktop =
        eventually("a reviewer", async || manager.operator.start_session(&keyed("a")).await.ok()).await;
    let (id, agent) = (desktop.session.id, manager.operator.with_token(&desktop.agent_token));
    is_put_off("all 1 sessions").await;

    let question = agent.ask(&id, &Question { text: "Which bin?".into(), hand_over: false }).await.unwrap();
    is_put_off("1 approvals are waiting").await;
    window.shows("Which bin?").await;
    window.shows("Overdue").await;
    assert_eq!(manager.auditor.alerts().await.unwrap()[0].cause, AlertCause::ApprovalOverdue);
    let decide = |approval: &Approval, reason: Option<&str>| Decision {
        approve: true,
        evidence_digest: approval.evidence_digest.clone(),
        reason: reason.map(Into::into),
    };
    assert_eq!(refusal(manager.reviewer.decide(&question.id, &decide(&question, None)).await), 422);
    manager.reviewer.decide(&question.id, &decide(&question, Some("B-4"))).await.unwrap();
    assert!(agent.wait_for_approval(&question.id, 60).await.unwrap().for_agent().ends_with(": B-4"));

    let hand_over = agent.ask(&id, &Question { text: "I am stuck".into(), hand_over: true }).await.unwrap();
    manager.reviewer.decide(&hand_over.id, &decide(&hand_over, None)).await.unwrap();
    assert_eq!(agent.session(&id).await.unwrap().taken_over_by.unwrap(), "reviewer");
    manager.operator.end_session(&id).await.unwrap();
    manager.operator.start_session(&keyed("a")).await.expect("a question posts nothing");
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn each_session_has_its_own_account_and_logs_it_off_unless_the_gate_objects() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let pool =
        ["ann", "bob"].map(|user| format!("{{ user = '{user}', password = {{ env = 'PATH' }} }}")).join(", ");
    let profile = format!(
        "{OFFLINE}{}accounts = {{ secret = 'password', pool = [{pool}] }}\nteardown = [{{ type = \"curl echo.test:7/${{user}}\\n\" }}]\n",
        egress_to(&listener, "http")
    );
    let (log_off, mut logged_off) = tokio::sync::mpsc::unbounded_channel();
    let erp = axum::Router::new()
        .fallback(async move |uri: axum::http::Uri| log_off.send(uri.to_string()).unwrap());
    tokio::spawn(async { axum::serve(listener, erp).await });
    let manager = Manager::serve(&[
        ("test.toml", &profile),
        ("gated.toml", &format!("{profile}screen.default = 'hold'")),
    ]);

    let (ann, bob) = (Desktop::start(&manager, "gated").await, Desktop::start(&manager, "test").await);
    assert!(refused(&manager, "a").await.2.detail.contains("all 2 accounts"));
    assert_eq!(ann.end().await.account.unwrap(), "ann");
    assert!(ann.alerts().await[0].contains("the gate does not allow it"));
    bob.end().await;
    assert_eq!((logged_off.try_recv().unwrap().as_str(), logged_off.is_empty()), ("/bob", true));
    Desktop::start(&manager, "test").await;
}
