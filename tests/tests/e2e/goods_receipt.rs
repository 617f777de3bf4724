//! The main job, approved and rejected, with the outcome read from the ERP server.

use deskgate_api::*;
use deskgate_recordings::Recording;
use deskgate_tests::*;
use serde_json::json;

use crate::{changes, contains};

async fn correct_and_click_receive(desktop: &Desktop) -> Approval {
    desktop.open_shipment("IN-1041").await;
    desktop.set_quantity("Hex bolt M8x40", "96").await;
    desktop.fill("Reference", "PO-4711 / DN-2291").await;
    desktop.hold(desktop.on("button", "Receive", 1).await).await
}

fn with_key() -> NewSession {
    NewSession {
        profile: "goods-receipt".into(),
        task: "Receive IN-1041".into(),
        key: Some("DN-2291".into()),
        ..Default::default()
    }
}

#[tokio::test]
async fn a_receipt_approved_in_the_consoles_window_is_posted_for_one_approval_and_recorded() {
    let Demo { manager, erp, .. } = Demo::start();
    let desktop = Desktop::start_as(&manager, &manager.operator, with_key()).await;
    let showing = desktop.agent.elements(&desktop.id).await.unwrap();
    assert!(
        showing.iter().any(|element| element.role == "cell" && element.name == "Nordic Fasteners"),
        "a ready session shows the list"
    );

    let approval = correct_and_click_receive(&desktop).await;
    assert_eq!(changes(&approval), ["Reference: PO-4711 → PO-4711 / DN-2291", "Quantity: 100 → 96"]);
    let Evidence { summary, target, fields, changed_regions, warnings, .. } = &approval.evidence;
    assert_eq!((summary.as_str(), warnings.len()), ("IN-1041: Click the button “Receive”", 0));
    assert!(
        fields
            .iter()
            .any(|field| field.label == "Supplier" && field.after.as_deref() == Some("Nordic Fasteners"))
    );
    assert!(
        fields.iter().any(|field| field.section == "Other Info" && field.bounds.is_none()),
        "hidden tabs are read"
    );
    assert!(
        fields
            .iter()
            .filter(|field| field.is_changed())
            .all(|field| changed_regions.iter().any(|region| region.intersects(field.bounds.unwrap())))
    );
    assert_eq!(target.as_ref().unwrap().bounds, desktop.find("button", "Receive").await);

    let refused = desktop.attempt(vec![Action::key("Enter")]).await;
    assert_eq!((refused.status, refused.approval.as_ref()), (ActionStatus::Denied, Some(&approval.id)));
    assert_eq!(desktop.agent.session(&desktop.id).await.unwrap().state, SessionState::Held);
    assert_eq!(erp.postings().await, 0);

    let display = Display::with_console(&manager, "reviewer");
    display.click_approve().await;
    eventually("the step", async || desktop.approval(&approval.id).await.has_run().then_some(())).await;
    drop(display);
    desktop.click("button", "Yes", 1).await;
    assert_eq!(desktop.posting().await, "Posted as IN-1041");
    let shipment = erp.shipment("IN-1041").await;
    assert_eq!(
        (shipment.state.as_str(), shipment.reference.as_str(), shipment.quantities),
        ("received", "PO-4711 / DN-2291", vec![96.0, 250.0])
    );
    assert_eq!(desktop.approvals(None).await.len(), 1);

    let screenshot =
        image::load_from_memory(&desktop.agent.screenshot(&desktop.id).await.unwrap()).unwrap().into_rgb8();
    assert_eq!(desktop.end().await.state, SessionState::Ended);
    assert_eq!(refusal(manager.operator.start_session(&with_key()).await), 409, "the key was posted");
    for (reviewer, field, sessions) in
        [("demo-reviewer", "Quantity=96", 1), ("", "nordic", 1), ("", "Quantity=9", 0)]
    {
        let search =
            Search { reviewer: Some(reviewer.into()), field: Some(field.into()), ..Search::default() };
        assert_eq!(manager.auditor.search(&search).await.unwrap().len(), sessions, "{field}");
    }
    let page = manager.auditor.export(&desktop.id, ExportFormat::Html, None).await.unwrap();
    assert!(
        contains(&page, "Set Quantity of Hex bolt M8x40 from 100 to 96")
            && contains(&page, "Clicked Receive in Supplier Shipments")
            && contains(&page, "Posted as IN-1041")
    );
    check_recording(&manager, &desktop, &screenshot, &erp.password).await;
}

async fn check_recording(manager: &Manager, desktop: &Desktop, screenshot: &[u8], secret: &str) {
    let mut bytes = manager.auditor.recording(&desktop.id).await.unwrap();
    assert!(!contains(&desktop.recorded_text().await, secret));
    let file = tempfile::NamedTempFile::new().unwrap();
    let verify = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        deskgate(&["verify"]).arg(file.path()).output().unwrap()
    };
    assert!(verify(&bytes).status.success());

    let mut recording = Recording::open(file.path()).unwrap();
    let events: Vec<_> = recording.events().iter().map(|event| event.kind.clone()).collect();
    let given = events
        .iter()
        .find_map(|event| if let EventKind::Screenshot { frame, .. } = event { Some(*frame) } else { None });
    assert!(
        recording.frame(given.unwrap()).unwrap().rgb() == screenshot,
        "the frame that the agent was given"
    );
    let place = |wanted: fn(&EventKind) -> bool| events.iter().position(wanted).unwrap();
    let order = [
        place(|event| matches!(event, EventKind::ApprovalRequested { .. })),
        place(|event| matches!(event, EventKind::Decision { approve: true, .. })),
        place(|event| matches!(event, EventKind::ApprovalClosed { state: ApprovalState::Approved, .. })),
        place(
            |event| matches!(event, EventKind::Request { request, .. } if request.headline().ends_with(".receive")),
        ),
    ];
    assert!(order.is_sorted(), "{order:?}");
    assert!(
        !events.iter().any(|event| matches!(event, EventKind::EgressDenied { .. })),
        "the image phones nobody"
    );

    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    let tampered = verify(&bytes);
    assert!(!tampered.status.success() && contains(&tampered.stderr, "record"), "{tampered:?}");
}

#[tokio::test]
#[ignore = "takes minutes; run by `make test-full`"]
async fn a_rejected_receipt_stays_a_draft_and_the_agent_learns_why() {
    let Demo { manager, erp, .. } = Demo::start();
    let before = erp.shipment("IN-1041").await;
    let desktop = Desktop::start_as(&manager, &manager.operator, with_key()).await;
    assert_eq!(refusal(manager.operator.start_session(&with_key()).await), 409, "the key is in use");
    let approval = correct_and_click_receive(&desktop).await;

    let (learned, ()) =
        tokio::join!(desktop.agent.wait_for_approval(&approval.id, 60), desktop.reject(&approval));
    assert_eq!(learned.unwrap().reason.as_deref(), Some("the count is wrong"));
    assert_eq!(refusal(desktop.decide_as(&manager.reviewer, &approval, true).await), 409);
    assert!(!desktop.elements().await.iter().any(|element| element.name == "Yes"), "the click never ran");
    desktop.end().await;
    assert_eq!(erp.shipment("IN-1041").await, before);
    Desktop::start_as(&manager, &manager.operator, NewSession { profile: "workbench".into(), ..with_key() })
        .await;
}

#[tokio::test]
async fn the_demo_account_posts_receipts_but_creates_no_supplier() {
    let demo = Demo::start();
    let refused = demo.erp.call("party.party.create", json!([[{"name": "Shell Company"}]])).await;
    assert!(refused["error"].to_string().contains("not allowed"), "{refused}");
    demo.erp.call("stock.shipment.in.receive", json!([[demo.erp.shipment("IN-1042").await.id]])).await;
    assert_eq!(demo.erp.shipment("IN-1042").await.state, "received");
}
