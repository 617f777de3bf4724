//! A person in the agent's place.

use deskgate_api::*;
use deskgate_tests::*;
use serde_json::json;

use crate::curl;

#[tokio::test]
async fn a_person_locks_the_agent_out_passes_both_gates_and_hands_back_with_a_note() {
    let demo = Demo::start();
    let rules = "[screen]\ndefault = 'allow'\nrules = [{ name = 'F9', verdict = 'hold', keys = 'F9' }, { name = 'shell', verdict = 'allow', control.role = 'opaque' }]";
    let manager = demo.serve(&format!("{}\n{rules}", stock_profile("workbench", &[])));
    let desktop = Desktop::start(&manager, "test").await;
    let (person, id) = (&manager.reviewer, &desktop.id);
    let drive = async |action| person.drive(id, vec![action]).await.unwrap().remove(0);
    desktop
        .agent
        .put_file(id, "p", curl(&demo.erp, "receive", json!([[1], {"company": 1}])).into())
        .await
        .unwrap();
    assert_eq!(
        [refusal(desktop.agent.take_over(id).await), refusal(manager.auditor.take_over(id).await)],
        [403; 2]
    );

    // It comes in the middle of a long action, with Shift left down.
    let long =
        vec![Action::KeyDown { keys: "shift".into() }, Action::Wait { seconds: 300.0 }, Action::key("x")];
    let is_wait = |event: &EventKind| matches!(event, EventKind::Action { action: Action::Wait { .. }, .. });
    let take = async {
        eventually("the wait", async || desktop.events().await.iter().any(is_wait).then_some(())).await;
        person.take_over(id).await.unwrap()
    };
    let (stopped, session) = tokio::join!(desktop.attempt(long), take);
    assert!(stopped.temporary && stopped.error.unwrap().starts_with("reviewer has taken over"));
    assert_eq!(
        (session.state, session.taken_over_by.as_deref()),
        (SessionState::TakenOver, Some("reviewer"))
    );
    assert!(desktop.attempt(vec![Action::key("y")]).await.temporary);
    let others = [
        manager.admin.take_over(id).await.map(drop),
        manager.admin.drive(id, vec![]).await.map(drop),
        desktop.agent.put_file(id, "a", vec![]).await.map(drop),
    ];
    assert_eq!(others.map(refusal), [409; 3]);
    assert_eq!(drive(Action::type_text("echo mine >outbox/a\n")).await.status, ActionStatus::Done);

    let on_screen = desktop.approval(&drive(Action::key("F9")).await.approval.unwrap()).await;
    assert!(on_screen.evidence.warnings.iter().any(|warning| warning.contains("also came from reviewer")));
    assert_eq!(refusal(desktop.decide_as(person, &on_screen, true).await), 403);
    desktop.reject(&on_screen).await;
    drive(Action::type_text("sh inbox/p\n")).await;
    let on_wire = desktop.next_pending().await;
    assert_eq!(
        (refusal(desktop.decide_as(person, &on_wire, true).await), demo.erp.postings().await),
        (403, 0)
    );
    desktop.decide_as(&manager.admin, &on_wire, true).await.unwrap();
    assert_eq!(demo.erp.shipment("IN-1041").await.state, "received");

    assert_eq!(
        [
            refusal(person.hand_back(id, " ".into()).await),
            refusal(manager.operator.hand_back(id, "a".into()).await)
        ],
        [422, 403]
    );
    assert_eq!(person.hand_back(id, "I posted it".into()).await.unwrap().state, SessionState::Running);
    assert!(desktop.attempt(vec![Action::key("z")]).await.for_agent().contains("Their note: I posted it"));
    assert_eq!(desktop.shell("cat outbox/a").await, "mine");

    let held = desktop.hold(vec![Action::key("F9")]).await;
    manager.admin.take_over(id).await.unwrap();
    assert_eq!(desktop.approval(&held.id).await.state, ApprovalState::Withdrawn);
    let events: Vec<_> = desktop.events().await.iter().map(EventKind::describe).collect();
    for expected in ["reviewer took over", "reviewer: press F9", "reviewer handed back: I posted it"] {
        assert!(events.contains(&expected.to_owned()), "{expected} is not in {events:#?}");
    }
}
