//! The console's views, against a real manager and real VMs.

use deskgate_api::{EventKind, SessionState};
use deskgate_console::Console;
use deskgate_recordings::trusted_keys;
use deskgate_tests::*;
use eframe::egui::{Event, Key, Modifiers};
use serde_json::json;

use crate::{OFFLINE, curl};

#[tokio::test]
async fn a_reviewer_sees_the_evidence_decides_finds_and_replays() {
    let Demo { manager, erp, .. } = Demo::start();
    let mut window =
        Window::new(Console::connected(manager.reviewer.clone(), trusted_keys(&[]).unwrap()).unwrap());
    window.shows("Nothing needs you").await;
    let desktop = Desktop::start(&manager, "workbench").await;

    let values = json!({"state": "received", "reference": "9\u{202e}6"});
    desktop.start_script(&curl(&erp, "write", json!([[1], values, {"company": 1}]))).await;
    window.shows("changed from PO-4711 to 9<U+202E>6. model.stock.shipment.in.write").await;
    assert!(
        window.has("Change shipment IN-1041") && window.has("POST /demo/") && window.has("The screen now")
    );
    let first = desktop.next_pending().await.id;
    assert_eq!(
        eventually("the viewer", async || manager
            .admin
            .announce(Some(first.clone()))
            .await
            .unwrap()
            .remove(&first))
        .await,
        ["demo-reviewer"]
    );
    window.shows("Also looking: demo-admin").await;
    window.press("Steps").await;
    window.shows("Typed “bash inbox/").await;
    window.press("Approve").await;
    window.shows("Approved by demo-reviewer. The step was delivered").await;
    window.shows("The screen afterwards").await;
    assert_eq!(erp.shipment("IN-1041").await.state, "received");

    let script = desktop.start_script(&curl(&erp, "receive", json!([[2], {"company": 1}]))).await;
    window.press("Next").await;
    window.press("Reject…").await;
    window.enter("Reason", "wrong supplier").await;
    window.shows("Rejected by demo-reviewer: wrong supplier").await;
    assert!(desktop.output(&script).await.contains("wrong supplier"));

    desktop.end().await;
    window.key(Modifiers::COMMAND, Key::Num4);
    window.enter("Reviewer", "nobody").await;
    window.shows("No session matches").await;
    window.press("Clear").await;
    window.press(&format!("Replay {}", desktop.id)).await;
    window.shows("Verified: whole and untouched").await;
    let folder = tempfile::tempdir().unwrap();
    window.press("Export…").await;
    window.press("File").await;
    window.key(Modifiers::COMMAND, Key::A);
    window.0.event(Event::Text(folder.path().join("a.html").display().to_string()));
    window.press("Save").await;
    window.shows("Saved ").await;
    assert!(std::fs::read_to_string(folder.path().join("a.html")).unwrap().contains("wrong supplier"));
    let log = manager.auditor.ledger(&desktop.id).await.unwrap().pop().unwrap().fact.describe();
    assert_eq!(log, format!("demo-reviewer read {}: export html", desktop.id));
}

#[tokio::test]
async fn a_person_watches_freezes_takes_over_follows_an_alert_and_ends_a_session() {
    let manager = Manager::serve(&[("test.toml", OFFLINE)]);
    let mut window = Window::new(Console::connected(manager.admin.clone(), Vec::new()).unwrap());
    window.press("Alerts").await;
    window.shows("No alerts").await;
    window.press("Live").await;
    window.shows("No session is running").await;
    let desktop = Desktop::start(&manager, "test").await;
    window.shows(&format!("The screen of {}", desktop.id)).await;
    window.press("Watch").await;
    desktop.shell("curl leak.test").await;
    window.shows("agent of operator: type “bash inbox/").await;
    window.press("Freeze").await;
    window.press("Resume").await;

    window.press("Take over…").await;
    window.press("Take over").await;
    window.shows("You are in control").await;
    let screen = window.button("The live screen").unwrap().rect();
    [true, false, true, false].into_iter().for_each(|pressed| window.mouse(screen.center(), pressed));
    window.0.event(Event::Text("echo rïght >outbox/mine!".into()));
    [Key::Backspace, Key::Enter].into_iter().for_each(|key| window.key(Modifiers::NONE, key));
    window.shows("admin: press Enter").await;
    window.press("Hand back…").await;
    window.enter("What you did", "I wrote a file").await;
    window.shows("admin handed back: I wrote a file").await;
    assert_eq!(desktop.output("mine").await, "rïght");
    let events: Vec<_> = desktop.events().await.iter().map(EventKind::describe).collect();
    assert!(events.iter().any(|event| event.starts_with("admin: 2 left clicks at (6")), "{events:#?}");

    window.press("Alerts (1)").await;
    window.press("Connection refused: the guest was refused dns to leak.test").await;
    window.shows("Frame ").await;
    let moment = manager
        .auditor
        .session(&desktop.id)
        .await
        .unwrap()
        .created
        .duration_until(manager.auditor.alerts().await.unwrap()[0].time);
    assert!((window.timeline() - moment.as_secs_f64()).abs() < 1.0);

    window.press("Live (1)").await;
    window.press("Watch").await;
    window.press("End…").await;
    window.press("End it").await;
    window.shows("The session has ended").await;
    assert_eq!(manager.auditor.session(&desktop.id).await.unwrap().state, SessionState::Ended);
}
