//! The console's views, driven through their accessibility tree against a real manager.

use deskgate_api::SessionState;
use deskgate_console::Console;
use deskgate_recordings::{installation_home, installation_keys};
use deskgate_tests::*;
use eframe::egui::accesskit::Role;
use egui_kittest::Harness;
use egui_kittest::kittest::{NodeT, Queryable};
use serde_json::json;

use crate::curl;

fn window(mut console: Console) -> Harness<'static> {
    Harness::builder().with_size([1440.0, 900.0]).build_ui(move |ui| console.show(ui))
}

async fn shows(window: &mut Harness<'_>, text: &str) {
    let look = async || {
        window.step();
        window.query_all_by_label_contains(text).next().map(drop)
    };
    eventually(text, look).await;
}

async fn press(window: &mut Harness<'_>, label: &str) {
    let click = async || {
        window.step();
        window
            .query_all_by_label_contains(label)
            .find(|node| !node.accesskit_node().is_disabled())
            .map(|node| node.click())
    };
    eventually(label, click).await;
}

#[tokio::test]
async fn a_reviewer_sees_the_evidence_decides_and_replays() {
    let Demo { manager, erp } = Demo::start();
    let trusted = installation_keys(&installation_home().unwrap()).unwrap();
    let mut console = window(Console::connected(manager.reviewer.clone(), trusted).unwrap());
    shows(&mut console, "Nothing needs you").await;
    let desktop = Desktop::start(&manager, "workbench").await;
    shows(&mut console, "The live screen").await;

    desktop
        .start_script(&curl(
            &erp,
            "write",
            json!([[1], {"state": "received", "reference": "9\u{202e}6"}, {"company": 1}]),
        ))
        .await;
    shows(&mut console, "new: 9<U+202E>6").await;
    assert!(console.get_by_label("Reject").accesskit_node().is_disabled(), "rejecting needs a reason");
    press(&mut console, "Approve").await;
    shows(&mut console, "Approved by demo-reviewer. The step was delivered").await;
    assert_eq!(erp.shipment("IN-1041").await.state, "received");

    let script = desktop.start_script(&curl(&erp, "receive", json!([[2], {"company": 1}]))).await;
    desktop.next_pending().await;
    press(&mut console, "id 2\npending").await;
    shows(&mut console, "Now").await;
    console.get_by_role(Role::TextInput).focus();
    console.step();
    console.get_by_role(Role::TextInput).type_text("wrong supplier");
    press(&mut console, "Reject").await;
    shows(&mut console, "Rejected by demo-reviewer: wrong supplier").await;
    assert!(desktop.output(&script).await.contains("wrong supplier"));

    assert_eq!(desktop.end().await.state, SessionState::Ended);
    press(&mut console, &format!("workbench {}\nended", desktop.id)).await;
    shows(&mut console, "Verified: whole and untouched").await;
    shows(&mut console, "Frame ").await;
    press(&mut console, "Held: Send").await;
    shows(&mut console, "What the reviewer was shown").await;

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, manager.auditor.recording(&desktop.id).await.unwrap()).unwrap();
    shows(
        &mut window(Console::replaying(file.path(), &[]).unwrap()),
        "Not verified: signed by an unknown key",
    )
    .await;
}
