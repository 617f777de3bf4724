//! A step runs once, on the evidence that was approved, or not at all.

use deskgate_api::*;
use deskgate_tests::*;
use serde_json::json;
use tokio::io::AsyncReadExt;

use crate::curl;

fn receive(erp: &Erp, id: i64) -> String {
    curl(erp, "receive", json!([[id], {"company": 1}]))
}

#[tokio::test]
async fn a_held_request_waits_is_refused_with_an_answer_or_is_sent_once() {
    let Demo { manager, erp, .. } = Demo::start();
    let desktop = Desktop::start(&manager, "workbench").await;
    let script = desktop.start_script(&receive(&erp, 1)).await;
    desktop.reject(&desktop.next_pending().await).await;
    let answer = desktop.output(&script).await;
    assert!(answer.ends_with("403") && answer.contains("the count is wrong"), "{answer}");
    assert_eq!(erp.postings().await, 0);

    let script = desktop.start_script(&format!("{} -H Transfer-Encoding:chunked", receive(&erp, 1))).await;
    let approval = desktop.next_pending().await;
    let call = &approval.evidence.request.as_ref().unwrap().calls[0];
    assert_eq!((call.method.as_str(), &call.params[0]), ("model.stock.shipment.in.receive", &json!([1])));
    let other_evidence = Approval { evidence_digest: "0".repeat(64), ..approval.clone() };
    assert_eq!(refusal(desktop.decide_as(&manager.reviewer, &other_evidence, true).await), 409);

    let (first, second) = tokio::join!(
        desktop.decide_as(&manager.reviewer, &approval, true),
        desktop.decide_as(&manager.admin, &approval, true)
    );
    assert!(first.is_ok() != second.is_ok(), "{first:?} {second:?}");
    assert!(desktop.output(&script).await.ends_with("200"));
    assert_eq!(erp.shipment("IN-1041").await.state, "received");
    assert_eq!(
        desktop.events().await.iter().filter(|event| matches!(event, EventKind::StepFinished { .. })).count(),
        1
    );
}

#[tokio::test]
async fn a_request_whose_client_has_gone_is_withdrawn() {
    let Demo { manager, erp, .. } = Demo::start();
    let desktop = Desktop::start(&manager, "workbench").await;
    let script = desktop.start_script(&format!("{} --max-time 3", receive(&erp, 1))).await;
    assert!(desktop.output(&script).await.contains("timed out"));
    let approval =
        eventually("the withdrawal", async || desktop.approvals(Some(ApprovalState::Withdrawn)).await.pop())
            .await;
    assert_eq!(refusal(desktop.decide_as(&manager.reviewer, &approval, true).await), 409);
    assert_eq!(
        (erp.postings().await, desktop.agent.session(&desktop.id).await.unwrap().state),
        (0, SessionState::Running)
    );

    // Bytes after the request must not hide the hang-up.
    desktop.shell(r"printf 'POST /post HTTP/1.1\r\nHost: erp.test\r\n\r\nGET' >/dev/tcp/erp.test/8000").await;
    eventually("the second withdrawal", async || {
        desktop.approvals(Some(ApprovalState::Withdrawn)).await.get(1).map(drop)
    })
    .await;
}

#[tokio::test]
async fn with_nobody_reviewing_a_step_expires_and_never_runs() {
    let demo = Demo::start();
    let manager = demo.serve(&format!("{}\n[limits]\napproval_seconds = 1", stock_profile("workbench", &[])));
    let desktop = Desktop::start(&manager, "test").await;
    assert!(desktop.shell(&receive(&demo.erp, 1)).await.contains("expired"));

    desktop.run(vec![Action::type_text("touch outbox/ran")]).await;
    // A vendor's safety flag holds a step that no rule would.
    let safety_decision = Some(json!({"decision": "require_confirmation"}));
    let batch = ActionBatch { actions: vec![Action::key("Enter")], safety_decision, ..Default::default() };
    let id = desktop.agent.act_batch(&desktop.id, &batch).await.unwrap().remove(0).approval.unwrap();
    let approval = desktop.agent.wait_for_approval(&id, 60).await.unwrap();
    assert_eq!(approval.state, ApprovalState::Expired);
    assert_eq!(refusal(desktop.decide_as(&manager.reviewer, &approval, true).await), 409);
    desktop.run(vec![Action::key("ctrl+u")]).await;
    assert_eq!(
        (desktop.shell("ls ~/outbox | grep -c ran").await.as_str(), demo.erp.postings().await),
        ("0", 0)
    );
}

#[tokio::test]
async fn a_rule_can_demand_two_reviewers_neither_of_whom_started_the_session() {
    let demo = Demo::start();
    let demanding = "name = \"receive a shipment\"\nreviewers = { count = 2 }";
    let manager =
        demo.serve(&stock_profile("workbench", &[]).replace("name = \"receive a shipment\"", demanding));
    let desktop = Desktop::start(&manager, "test").await;
    desktop.start_script(&receive(&demo.erp, 1)).await;
    let approval = desktop.next_pending().await;
    assert_eq!(
        desktop.decide_as(&manager.reviewer, &approval, true).await.unwrap().state,
        ApprovalState::Pending
    );
    assert_eq!(refusal(desktop.decide_as(&manager.reviewer, &approval, true).await), 409);
    assert_eq!(demo.erp.postings().await, 0);
    assert_eq!(
        desktop.decide_as(&manager.admin, &approval, true).await.unwrap().outcome,
        Some(Outcome::Done)
    );
    assert_eq!(demo.erp.shipment("IN-1041").await.state, "received");

    let own = Desktop::start_as(
        &manager,
        &manager.admin,
        NewSession { profile: "test".into(), ..Default::default() },
    )
    .await;
    own.start_script(&receive(&demo.erp, 2)).await;
    assert_eq!(refusal(own.decide_as(&manager.admin, &own.next_pending().await, true).await), 403);
}

#[tokio::test]
async fn a_write_after_the_evidence_makes_it_stale_and_the_new_evidence_lists_the_write() {
    let Demo { manager, erp, .. } = Demo::start();
    let (desktop, other) =
        tokio::join!(Desktop::start(&manager, "workbench"), Desktop::start(&manager, "workbench"));
    desktop.start_script(&receive(&erp, 1)).await;
    let approval = desktop.next_pending().await;
    assert!(
        other
            .shell(&curl(&erp, "write", json!([[1], {"reference": "9\u{202e}6"}, {"company": 1}])))
            .await
            .ends_with("200")
    );

    assert_eq!(refusal(desktop.decide_as(&manager.reviewer, &approval, true).await), 409);
    let stale = desktop.approval(&approval.id).await;
    assert_eq!((stale.state, erp.postings().await), (ApprovalState::Stale, 0));
    let fresh = desktop.approval(&stale.replaced_by.unwrap()).await;
    let [write] = fresh.evidence.writes.as_slice() else { panic!("{fresh:?}") };
    assert_eq!((&write.session, visible(&write.values[0].value).as_str()), (&other.id, "9<U+202E>6"));
    desktop.approve(&fresh).await;
    assert_eq!(erp.shipment("IN-1041").await.state, "received");
}

#[tokio::test]
async fn a_resent_batch_runs_once_and_concurrent_ones_do_not_mix() {
    let manager = Manager::serve(&[("test.toml", "image = 'workbench'\nfiles = { put = true, get = true }")]);
    let desktop = Desktop::start(&manager, "test").await;
    let send = async |key: &str, word: &str| {
        let request = http()
            .post(format!("{}/v1/sessions/{}/actions", manager.url, desktop.id))
            .bearer_auth(&desktop.agent_token);
        let batch = json!({"actions": [{"type": "type", "text": format!("echo {word}")}, {"type": "type", "text": " >>/tmp/words\n"}]});
        request.header("Idempotency-Key", key).json(&batch).send().await.unwrap().status().as_u16()
    };
    assert_eq!(tokio::join!(send("1", "first"), send("2", "second"), send("1", "first")), (200, 200, 200));
    assert_eq!(send("1", "third").await, 422);
    assert_eq!(desktop.shell("sort /tmp/words").await, "first\nsecond");
}

#[tokio::test]
async fn a_crash_during_an_approved_step_leaves_it_unknown_and_it_is_never_retried() {
    let silent_erp = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = format!("upstream_port = {}", silent_erp.local_addr().unwrap().port());
    let manager = Manager::serve(&[(
        "test.toml",
        &stock_profile("workbench", &[]).replace("upstream_port = 8000", &port),
    )]);
    let new = NewSession {
        profile: "test".into(),
        task: String::new(),
        key: Some("DN-1".into()),
        ..Default::default()
    };
    let desktop = Desktop::start_as(&manager, &manager.operator, new.clone()).await;
    desktop.start_script("curl -X POST erp.test:8000/first & curl -X POST erp.test:8000/second").await;
    let both = eventually("two approvals", async || {
        Some(desktop.approvals(Some(ApprovalState::Pending)).await).filter(|open| open.len() == 2)
    })
    .await;

    let arrival = async {
        let mut connection = silent_erp.accept().await.unwrap().0;
        connection.read_u8().await.unwrap();
        connection
    };
    let _unanswered = tokio::select! {
        connection = arrival => connection,
        decided = desktop.decide_as(&manager.reviewer, &both[0], true) => panic!("{decided:?}"),
    };
    let manager = manager.crash_and_restart();

    for (approval, expected) in
        both.iter().zip([(ApprovalState::Approved, Some(Outcome::Unknown)), (ApprovalState::Expired, None)])
    {
        let now = manager.auditor.approval(&approval.id).await.unwrap();
        assert_eq!((now.state, now.outcome), expected);
        assert_eq!(refusal(desktop.decide_as(&manager.reviewer, approval, true).await), 409);
    }
    let alerts = manager.auditor.alerts().await.unwrap();
    assert_eq!(alerts.iter().map(|alert| alert.cause).collect::<Vec<_>>(), [AlertCause::PostingUnknown]);
    let events = manager.auditor.events(&desktop.id).await.unwrap();
    assert!(
        events.iter().any(|event| matches!(
            event.kind,
            EventKind::ApprovalClosed { state: ApprovalState::Approved, .. }
        )),
        "recorded before done"
    );
    assert_eq!(refusal(manager.operator.start_session(&new).await), 409);
    assert!(silent_erp.into_std().unwrap().accept().is_err());
}
