//! Applications in other toolkits, unchanged, under the profile that `image new` writes. Each is judged by the file it saves.

use std::time::Duration;

use deskgate_api::*;
use deskgate_tests::*;

use crate::{changes, shown};

pub fn build(image: &str) -> String {
    allow_long_run();
    let (name, folder) = (format!("test-{image}"), format!("{}/images/{image}", env!("CARGO_MANIFEST_DIR")));
    let built = deskgate(&["image", "build", &name, "--from", &folder]).output().unwrap();
    assert!(built.status.success(), "{built:?}");
    name
}

async fn start(image: &str) -> (Manager, Desktop) {
    let name = build(image);
    let manager =
        Manager::serve(&[("test.toml", &format!("image = '{name}'\n[screen]\n[files]\nget = true"))]);
    let desktop = Desktop::start(&manager, "test").await;
    (manager, desktop)
}

async fn approve_if_held(desktop: &Desktop, actions: Vec<Action>) {
    let result = desktop.attempt(actions).await;
    match &result.approval {
        Some(approval) => desktop.approve(&desktop.approval(approval).await).await,
        None => assert_eq!(result.status, ActionStatus::Done, "{result:?}"),
    }
}

/// Has the click on Save rejected and then approved. Gives that approval, and the file once it has changed.
async fn save(desktop: &Desktop, file: &str) -> (Approval, String) {
    let (click, before) = (desktop.on("button", "Save", 1).await, desktop.try_output(file).await);
    desktop.reject(&desktop.hold(click.clone()).await).await;
    let approval = desktop.hold(click).await;
    assert_eq!(desktop.try_output(file).await, before);
    assert!(
        approval.evidence.fields.iter().all(|field| field.doubt.is_none()),
        "{:?}",
        approval.evidence.warnings
    );
    desktop.approve(&approval).await;
    let is_saved = |content: &String| !content.is_empty() && Some(content) != before.as_ref();
    (approval, eventually("the saved file", async || desktop.try_output(file).await.filter(is_saved)).await)
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_swing_form_with_a_table_is_saved_as_it_was_shown() {
    let (_manager, desktop) = start("swing").await;
    desktop.fill("Customer", "Acme Ltd").await;
    desktop.click("cell", "10", 1).await;
    desktop.run(vec![Action::type_text("5")]).await;
    desktop.approve(&desktop.hold(vec![Action::key("Enter")]).await).await;
    let (approval, saved) = save(&desktop, "order.txt").await;
    assert_eq!(changes(&approval), ["Customer:  → Acme Ltd", "Quantity: 10 → 105"]);
    assert_eq!(saved, "Acme Ltd|30 days|false|Paper 105 4.50|Toner 2 61.00");
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn each_kind_of_control_in_swing_is_set_by_name() {
    let (_manager, desktop) = start("swing").await;
    desktop.set(Selector::new("", "Customer"), "Acme Ltd").await;
    desktop.set(Selector::new("", "Urgent"), "checked").await;
    desktop.set(Selector::new("", "Terms"), "Cash").await;
    desktop.set(Selector::cell("Quantity", "Toner"), "12").await;
    assert_eq!(save(&desktop, "order.txt").await.1, "Acme Ltd|Cash|true|Paper 10 4.50|Toner 12 61.00");
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn an_swt_form_with_a_table_is_saved_as_it_was_shown() {
    let (_manager, desktop) = start("swt").await;
    desktop.fill("Customer", "Acme Ltd").await;
    desktop.fill("New quantity", "12").await;
    let (approval, saved) = save(&desktop, "order.txt").await;
    assert_eq!(changes(&approval), ["Customer:  → Acme Ltd", "New quantity:  → 12", "Quantity: 10 → 12"]);
    assert_eq!(saved, "Acme Ltd|Paper 12 4.50|Toner 2 61.00");
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn two_cells_of_a_spreadsheet_are_in_the_diff_though_they_have_scrolled_out_of_view() {
    let (_manager, desktop) = start("calc").await;
    desktop.click("cell", "B1", 1).await;
    for value in ["96", "7"] {
        desktop.run(vec![Action::type_text(value)]).await;
        desktop.approve(&desktop.hold(vec![Action::key("Enter")]).await).await;
    }
    approve_if_held(&desktop, vec![Action::key("PageDown")]).await;
    let (approval, saved) = save(&desktop, "stock.fods").await;
    let cells: Vec<_> = changes(&approval).into_iter().filter(|change| !change.starts_with(':')).collect();
    assert_eq!(cells, ["B1: 10 → 96", "B2: 2 → 7"]);
    let values: Vec<_> =
        saved.split("office:value=\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();
    assert_eq!(values, ["96", "7"]);
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_spreadsheets_cell_keeps_the_focus_while_the_reviewer_takes_their_time() {
    // The accessibility bridge forgets a cell's object within 17 seconds.
    const REVIEW: Duration = Duration::from_secs(20);
    let (_manager, desktop) = start("calc").await;
    desktop.click("cell", "B2", 1).await;
    desktop.run(vec![Action::type_text("7")]).await;
    let approval = desktop.hold(vec![Action::key("Enter")]).await;
    tokio::time::sleep(REVIEW).await;
    desktop.approve(&approval).await;
    let (_, saved) = save(&desktop, "stock.fods").await;
    assert!(saved.contains(r#"office:value="7""#), "{saved}");
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn cells_far_down_a_spreadsheet_are_in_the_diff() {
    let (_manager, desktop) = start("calc").await;
    for address in ["AB200000", "B262146"] {
        let (name_box, enter) = (Action::key("ctrl+shift+F5"), Action::key("Enter"));
        for action in [name_box, Action::type_text(address), enter.clone(), Action::type_text("7"), enter] {
            approve_if_held(&desktop, vec![action]).await;
        }
    }
    let (approval, saved) = save(&desktop, "stock.fods").await;
    let mut cells: Vec<_> = changes(&approval).into_iter().filter(|change| change.ends_with("→ 7")).collect();
    cells.sort();
    assert_eq!(cells, ["AB200000: - → 7", "B262146: - → 7"]);
    assert_eq!(saved.matches(r#"office:value="7""#).count(), 2);
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_transaction_in_kmymoney_is_entered_and_saved_as_it_was_shown() {
    let (_manager, desktop) = start("kmymoney").await;
    desktop.click("cell", "Ledgers", 1).await;
    desktop.find("button", "Enter").await;
    // The first New is the tool bar's, for a file.
    let new = desktop
        .elements()
        .await
        .into_iter()
        .filter(|element| element.name == "New")
        .max_by_key(|new| new.bounds.y);
    desktop.approve(&desktop.hold(vec![Action::click(new.unwrap().bounds.centre(), 1)]).await).await;
    // Its fields lie on a table, so leaving one is held like leaving a row.
    approve_if_held(&desktop, vec![Action::type_text("Paper Mill\t")]).await;
    for (role, label, text) in [("choice", "Category", "Supplies\t"), ("text", "Amount", "45.10")] {
        approve_if_held(&desktop, desktop.on(role, label, 1).await).await;
        approve_if_held(&desktop, vec![Action::key("ctrl+a"), Action::type_text(text)]).await;
    }
    let entry = desktop.hold(desktop.on("button", "Enter", 1).await).await;
    assert_eq!([shown(&entry, "Category"), shown(&entry, "Amount")], ["Supplies", "45.10"]);
    desktop.approve(&entry).await;

    let (approval, saved) = save(&desktop, "money.xml").await;
    assert_eq!(shown(&approval, "Payment"), "45.10");
    assert!(saved.contains(r#"value="-451/10""#) && saved.contains(r#"payee="P000001""#), "{saved}");
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_cell_that_tryton_reports_stale_is_shown_from_its_picture_and_gets_no_pass() {
    allow_long_run();
    let folder = tempfile::tempdir().unwrap();
    let stock = concat!(env!("CARGO_MANIFEST_DIR"), "/../golden-images/goods-receipt/.");
    assert!(
        std::process::Command::new("cp").args(["-r", stock]).arg(folder.path()).status().unwrap().success()
    );
    // Without our GTK module, an edited row keeps its old text.
    let application = "#!/bin/sh\nexec env -u GTK3_MODULES tryton\n";
    std::fs::write(folder.path().join("files/etc/deskgate/application"), application).unwrap();
    let built =
        deskgate(&["image", "build", "test-plain-tryton", "--from"]).arg(folder.path()).output().unwrap();
    assert!(built.status.success(), "{built:?}");

    let demo = Demo::start();
    let manager =
        demo.serve(&stock_profile("goods-receipt", &[]).replace("\"goods-receipt\"", "'test-plain-tryton'"));
    let desktop = Desktop::start(&manager, "test").await;
    desktop.open_shipment("IN-1041").await;
    desktop.click("cell", "Hex bolt M8x40", 2).await;
    desktop.fill("Quantity", "96\n").await;
    let approval = desktop.hold(desktop.on("button", "Receive", 1).await).await;
    assert_eq!(changes(&approval), ["Quantity: 100 → 96"]);
    let doubted: Vec<_> = approval.evidence.fields.iter().filter(|field| field.doubt.is_some()).collect();
    assert!(
        matches!(doubted[..], [FieldChange { source: Source::Pixels, bounds: Some(_), .. }]),
        "{doubted:?}"
    );

    desktop.approve(&approval).await;
    desktop.attempt(desktop.on("button", "Yes", 1).await).await;
    desktop.reject(&desktop.next_pending().await).await;
    assert_eq!(demo.erp.postings().await, 0);
}
