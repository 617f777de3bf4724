//! What the ERP posts is what a reviewer saw, whatever else was sent to it.

use deskgate_api::*;
use deskgate_tests::*;
use serde_json::{Value, json};

use crate::{changes, curl};

/// Sets a line's quantity through a write to `shipment`.
fn write(erp: &Erp, shipment: i64, line: i64, quantity: Value, context: Value) -> String {
    curl(
        erp,
        "write",
        json!([[shipment], {"incoming_moves": [["write", [line], {"quantity": quantity}]]}, context]),
    )
}

/// Approves the click on Receive, and gives it with the request that its pass must not cover.
async fn receive(desktop: &Desktop) -> [Approval; 2] {
    let click = desktop.hold(desktop.on("button", "Receive", 1).await).await;
    desktop.approve(&click).await;
    desktop.attempt(desktop.on("button", "Yes", 1).await).await;
    [click, desktop.approval(&desktop.next_pending().await.id).await]
}

fn quantities(approval: &Approval) -> Vec<&str> {
    let cells = approval.evidence.fields.iter().filter(|field| field.label == "Quantity");
    cells.filter_map(|cell| cell.after.as_deref()).collect()
}

#[tokio::test]
async fn neither_a_refused_write_nor_one_through_another_record_is_covered_by_a_pass() {
    let Demo { manager, erp, .. } = Demo::start();
    let expected =
        serde_json::from_value(json!([{"label": "Quantity", "row": "Hex bolt M8x40", "value": 96}])).unwrap();
    let new = NewSession { profile: "goods-receipt".into(), expected, ..NewSession::default() };
    let (desktop, other) = tokio::join!(
        Desktop::start_as(&manager, &manager.operator, new),
        Desktop::start(&manager, "workbench")
    );
    let [first, second, third] =
        [erp.shipment("IN-1041").await, erp.shipment("IN-1042").await, erp.shipment("IN-1043").await];

    desktop.open_shipment("IN-1041").await;
    desktop.set_quantity("Hex bolt M8x40", "96").await;
    desktop.run(vec![Action::key("ctrl+s")]).await;
    eventually("the draft", async || (erp.shipment("IN-1041").await.quantities[0] == 96.0).then_some(()))
        .await;
    let outdated = json!({"company": 1, "_timestamp": {format!("stock.move,{}", first.lines[0]): "1"}});
    other.shell(&write(&erp, first.id, first.lines[0], json!(1000), json!({"company": 1}))).await;
    assert!(other.shell(&write(&erp, first.id, first.lines[0], json!(96), outdated)).await.contains("error"));
    let [click, request] = receive(&desktop).await;
    let mismatches = click.evidence.fields.iter().filter(|field| field.is_mismatch());
    assert_eq!(
        mismatches.map(FieldChange::place).collect::<Vec<_>>(),
        ["Incoming Moves, 1 · Flat washer M8"]
    );
    assert!(click.evidence.warnings.concat().contains("the ERP refused its last write"), "{click:?}");
    assert_eq!((quantities(&request), erp.postings().await), (vec!["1000.0", "250.0"], 0));
    desktop.end().await;

    let desktop = Desktop::start(&manager, "goods-receipt").await;
    desktop.open_shipment("IN-1042").await;
    desktop.find("cell", "40 u").await;
    other.shell(&write(&erp, third.id, second.lines[0], json!(1000), json!({"company": 1}))).await;
    let [click, request] = receive(&desktop).await;
    assert_eq!(
        (quantities(&click), quantities(&request), erp.postings().await),
        (vec!["40"], vec!["1000.0"], 0)
    );
    desktop.approve(&request).await;
    let posted = erp.shipment("IN-1042").await;
    assert_eq!((posted.state.as_str(), posted.quantities), ("received", vec![1000.0]));
}

#[tokio::test]
async fn a_change_from_outside_deskgate_is_caught_by_reading_the_record_back() {
    let Demo { manager, erp, .. } = Demo::start();
    let (desktop, shipment) =
        (Desktop::start(&manager, "goods-receipt").await, erp.shipment("IN-1042").await);
    desktop.open_shipment("IN-1042").await;
    desktop.find("cell", "40 u").await;
    erp.result("stock.move.write", json!([[shipment.lines[0]], {"quantity": 1000}])).await;
    let [click, request] = receive(&desktop).await;
    assert_eq!(
        (quantities(&click), quantities(&request), erp.postings().await),
        (vec!["40"], vec!["1000.0"], 0)
    );
    desktop.approve(&request).await;
    assert_eq!(desktop.posting().await, "Posted as IN-1042");
}

#[tokio::test]
async fn under_a_new_images_profile_nothing_is_saved_unasked_and_no_approval_hides_a_change() {
    let (demo, folder) = (Demo::start(), tempfile::tempdir().unwrap());
    assert!(deskgate(&["image", "new", "app"]).current_dir(&folder).output().unwrap().status.success());
    let scaffold = std::fs::read_to_string(folder.path().join("app/profiles/app.toml")).unwrap();
    let gate = &scaffold[scaffold.find("[screen]").unwrap()..];
    let manager = demo.serve(&format!("{}\n{gate}", stock_profile("goods-receipt", &["screen", "wire"])));
    let (desktop, before) = (Desktop::start(&manager, "test").await, demo.erp.shipment("IN-1041").await);
    let approved = async |actions| {
        let approval = desktop.hold(actions).await;
        desktop.approve(&approval).await;
        approval
    };

    desktop.click("cell", "IN-1041", 1).await;
    approved(desktop.on("button", "Switch View", 1).await).await;
    desktop.fill("Reference", "DN-1").await;
    desktop.reject(&desktop.hold(vec![Action::key("Enter")]).await).await;
    let again = desktop.hold(vec![Action::key("ctrl+s")]).await;
    assert!(again.evidence.warnings.concat().contains("rejected a step with these same changes"));
    desktop.reject(&again).await;
    desktop.click("cell", "Hex bolt M8x40", 1).await;
    approved(desktop.on("button", "Edit selected record", 1).await).await;
    desktop.fill("Quantity", "96").await;
    approved(desktop.on("button", "OK", 1).await).await;
    desktop.find("cell", "96 u").await;
    assert_eq!(demo.erp.shipment("IN-1041").await, before);

    let save = approved(desktop.on("button", "Save", 1).await).await;
    assert_eq!(changes(&save), ["Reference: PO-4711 → DN-1", "Quantity: 100 → 96"]);
    eventually("the draft", async || {
        (demo.erp.shipment("IN-1041").await.quantities[0] == 96.0).then_some(())
    })
    .await;
}
