//! What the reviewer is shown, and what makes it stale.

use deskgate_api::*;
use deskgate_tests::*;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::{changes, curl};

#[tokio::test]
#[ignore = "takes minutes; run by `make test-full`"]
async fn saving_switching_records_and_earlier_sessions_hide_nothing() {
    let Demo { manager, erp, .. } = Demo::start();
    let earlier = Desktop::start(&manager, "workbench").await;
    assert!(
        earlier
            .shell(&curl(&erp, "write", json!([[1], {"reference": "changed earlier"}, {"company": 1}])))
            .await
            .ends_with("200")
    );
    earlier.end().await;

    let desktop = Desktop::start(&manager, "goods-receipt").await;
    desktop.open_shipment("IN-1041").await;
    desktop.set_quantity("Hex bolt M8x40", "960").await;
    desktop.run(vec![Action::key("ctrl+s")]).await;
    eventually("the draft to be saved", async || {
        (erp.shipment("IN-1041").await.quantities[0] == 960.0).then_some(())
    })
    .await;
    desktop.click("button", "Previous", 1).await;
    desktop.find("cell", "Ball bearing 6204").await;
    desktop.click("button", "Next", 1).await;
    desktop.find("cell", "960 u").await;
    desktop.click("tab", "Other Info", 1).await;

    let approval = desktop.hold(desktop.on("button", "Receive", 1).await).await;
    assert_eq!(changes(&approval), ["Quantity: 100 → 960"]);
    let writes = approval
        .evidence
        .writes
        .iter()
        .map(|write| (write.session.as_str(), write.values.last().unwrap().value.as_str()));
    assert_eq!(
        writes.collect::<Vec<_>>(),
        [(earlier.id.as_str(), "changed earlier"), (desktop.id.as_str(), "960.0")]
    );
    assert!(approval.evidence.warnings[0].contains("An earlier session"));

    // Other input lapses the pass, so the request is held on its own.
    desktop.approve(&approval).await;
    let yes = desktop.on("button", "Yes", 1).await;
    desktop.run(vec![Action::key("Tab")]).await;
    desktop.attempt(yes).await;
    let request = desktop.next_pending().await;
    assert_eq!(request.evidence.summary, "Receive shipment IN-1041");
    assert_eq!(erp.postings().await, 0);
    desktop.approve(&request).await;
    assert_eq!(erp.shipment("IN-1041").await.state, "received");
}

#[tokio::test]
#[ignore = "takes minutes; run by `make test-full`"]
async fn a_default_button_and_a_dialog_under_the_pointer_are_judged() {
    let demo = Demo::start();
    let rules = "[screen]\ndefault = 'allow'\nrules = [
        { name = 'dialogs', verdict = 'hold', control = { name = ['OK', 'Yes'] }, reviewers = { count = 2, field = 'Quantity', above = 500 } },
        { name = 'select', verdict = 'allow', keys = 'ctrl+a' }]";
    let manager = demo.serve(&format!("{}\n{rules}", stock_profile("goods-receipt", &["screen", "wire"])));
    let desktop = Desktop::start(&manager, "test").await;
    desktop.open_shipment("IN-1041").await;
    desktop.click("cell", "Hex bolt M8x40", 2).await;
    for (quantity, reviewers) in [("501", 2), ("96", 1)] {
        desktop.fill("Quantity", "").await;
        let approval = desktop.hold(vec![Action::type_text(&format!("{quantity}\n"))]).await;
        assert_eq!(
            (approval.evidence.target.as_ref().unwrap().name.as_str(), approval.evidence.reviewers),
            ("OK", reviewers)
        );
        assert!(
            changes(&approval).contains(&format!("Quantity: 100 → {quantity}")),
            "{:?}",
            changes(&approval)
        );
        if reviewers == 1 { desktop.approve(&approval).await } else { desktop.reject(&approval).await }
    }

    // The dialog opens in the middle of the batch, where the last click is aimed.
    let receive = desktop.on("button", "Receive", 1).await;
    desktop.run(receive.clone()).await;
    let yes = desktop.on("button", "Yes", 1).await;
    desktop.click("button", "No", 1).await;
    let approval = desktop.hold([receive, yes].concat()).await;
    assert_eq!(
        (approval.evidence.target.as_ref().unwrap().name.as_str(), demo.erp.postings().await),
        ("Yes", 0)
    );
    desktop.approve(&approval).await;
    eventually("the receipt", async || {
        (demo.erp.shipment("IN-1041").await.state == "received").then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_password_field_is_masked() {
    let demo = Demo::start();
    let login = stock_profile("goods-receipt", &["screen", "wire", "evidence"]);
    let (start, rest) = login.split_once("    { key = \"Enter\" }").unwrap();
    let manager = demo.serve(&format!("{start}{}", &rest[rest.find("\n]").unwrap()..]));
    let desktop = Desktop::start(&manager, "test").await;
    let batch = ActionBatch {
        actions: vec![Action::key("Enter")],
        review: true,
        note: Some("Only logging in".into()),
        ..Default::default()
    };
    let approval = desktop
        .approval(desktop.agent.act_batch(&desktop.id, &batch).await.unwrap()[0].approval.as_ref().unwrap())
        .await;
    assert!(
        approval.evidence.fields.iter().any(|field| field.after.as_deref() == Some("••••••")),
        "{approval:?}"
    );
    assert_eq!(approval.evidence.agent_note, batch.note);
    assert!(!format!("{approval:?} {:?}", desktop.elements().await).contains(&demo.erp.password));
}

/// Types a key over a second VNC connection, which only the host can make.
async fn press_behind_the_gate(session: &str, key: u8) {
    let arguments = std::fs::read_to_string(qemu_of(session).unwrap().join("cmdline")).unwrap();
    let socket = arguments.split(['\0', ',']).find_map(|argument| argument.strip_prefix("unix:")).unwrap();
    let mut vnc = tokio::net::UnixStream::connect(socket).await.unwrap();
    // The version, no authentication, a shared screen, and the key's press and release.
    vnc.write_all(
        &[b"RFB 003.008\n".as_slice(), &[1, 1], &[4, 1, 0, 0, 0, 0, 0, key], &[4, 0, 0, 0, 0, 0, 0, key]]
            .concat(),
    )
    .await
    .unwrap();
    tokio::spawn(async move { tokio::io::copy(&mut vnc, &mut tokio::io::sink()).await });
}

#[tokio::test]
async fn a_field_that_changes_after_the_evidence_makes_the_approval_stale() {
    let Demo { manager, erp, .. } = Demo::start();
    let desktop = Desktop::start(&manager, "goods-receipt").await;
    desktop.open_shipment("IN-1042").await;
    desktop.fill("Reference", "DN-1").await;
    let approval = desktop.hold(desktop.on("button", "Receive", 1).await).await;
    press_behind_the_gate(&desktop.id, b'9').await;
    eventually("the change", async || {
        desktop.elements().await.into_iter().find(|element| element.value.as_deref() == Some("DN-19"))
    })
    .await;

    assert_eq!(refusal(desktop.decide_as(&manager.reviewer, &approval, true).await), 409);
    let fresh = desktop.approval(&desktop.approval(&approval.id).await.replaced_by.unwrap()).await;
    assert_eq!(changes(&fresh), ["Reference: PO-4712 → DN-19"]);
    assert!(!desktop.elements().await.iter().any(|element| element.name == "Yes"), "the click never ran");
    desktop.approve(&fresh).await;
    desktop.click("button", "Yes", 1).await;
    eventually("the receipt", async || (erp.shipment("IN-1042").await.state == "received").then_some(()))
        .await;
}

/// The terminal exposes no controls, so its rules go by window and key.
const TERMINAL: &str = "image = 'workbench'
files = { put = true, get = true }
evidence = { regions = { Amount = { x = 0, y = 0, width = 400, height = 22 } }, volatile_regions = [{ x = 900, y = 0, width = 380, height = 22 }] }
[screen]
default = 'allow'
rules = [{ name = 'post', verdict = 'hold', keys = 'F9' }, { name = 'the rest', verdict = 'allow', window = 'Terminal' }]";

#[tokio::test]
async fn without_fields_the_pixels_are_read_and_a_clock_or_caret_does_not_make_them_stale() {
    let server = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = server.local_addr().unwrap().port();
    let egress = format!(
        "egress = {{ host = 'form.test', address = '127.0.0.1', ports = [{{ port = 7, protocol = 'tcp', upstream_port = {port} }}] }}"
    );
    let manager = Manager::serve(&[("test.toml", &format!("{egress}\n{TERMINAL}"))]);
    let desktop = Desktop::start(&manager, "test").await;
    desktop.run(vec![Action::type_text("stty -echo; exec 3<>/dev/tcp/form.test/7; cat <&3\n")]).await;
    let mut terminal = server.accept().await.unwrap().0;
    let mut draw = async |column: u32, text: &str| {
        let strip = async || {
            image::load_from_memory(&desktop.reviewer.screenshot(&desktop.id).await.unwrap())
                .unwrap()
                .crop_imm(0, 0, 1280, 20)
        };
        let before = strip().await;
        let clear = if text.ends_with("4200 EUR") { "\x1b[2J\x1b[?12h" } else { "" };
        terminal.write_all(format!("{clear}\x1b[1;{column}H{text}\x1b[9;1H").as_bytes()).await.unwrap();
        eventually("the terminal to draw", async || (strip().await != before).then_some(())).await;
    };
    let amount = |approval: &Approval| {
        approval.evidence.fields.iter().find(|field| field.label == "Amount").cloned().unwrap()
    };

    draw(1, "Amount 4200 EUR").await;
    let approval = desktop.hold(vec![Action::key("F9")]).await;
    let shown = amount(&approval);
    assert_eq!(
        (shown.source, shown.after.as_deref(), shown.bounds.is_some()),
        (Source::Pixels, Some("Amount 4200 EUR"), true)
    );
    draw(120, "12:34:56").await;
    desktop.approve(&approval).await;

    let approval = desktop.hold(vec![Action::key("F9")]).await;
    draw(1, "Amount 4700 EUR").await;
    assert_eq!(refusal(desktop.decide_as(&manager.reviewer, &approval, true).await), 409);
    let shown = amount(&desktop.next_pending().await);
    assert_eq!(
        (shown.before.as_deref(), shown.after.as_deref()),
        (amount(&approval).before.as_deref(), Some("Amount 4700 EUR"))
    );
}

#[tokio::test]
async fn when_the_guest_cannot_say_what_a_key_would_do_it_is_held() {
    let manager = Manager::serve(&[("test.toml", TERMINAL)]);
    let desktop = Desktop::start(&manager, "test").await;
    desktop.shell("kill -STOP $(pidof openbox)").await;
    let approval = desktop.hold(vec![Action::key("a")]).await;
    assert_eq!(
        (approval.evidence.rule.as_str(), &approval.evidence.target),
        ("the guest could not tell what this would activate", &None)
    );
}

#[tokio::test]
#[ignore = "takes minutes; run by `make test-full`"]
async fn check_boxes_choices_and_removed_rows_are_in_the_diff() {
    let demo = Demo::start();
    let manager = demo.serve(&stock_profile("goods-receipt", &[]));
    let desktop = Desktop::start(&manager, "test").await;
    let review = async || {
        let batch = ActionBatch { actions: vec![Action::key("ctrl+c")], review: true, ..Default::default() };
        desktop
            .approval(
                desktop.agent.act_batch(&desktop.id, &batch).await.unwrap()[0].approval.as_ref().unwrap(),
            )
            .await
    };
    desktop.open_shipment("IN-1041").await;

    // A shipment has no check box, but the export dialog has. An approval takes it into the baseline.
    let title = desktop.find("label", "Supplier Shipments").await;
    desktop.run(vec![Action::click(Point { x: title.x - 25, ..title.centre() }, 1)]).await;
    desktop.click("menu item", "Export Data...", 1).await;
    let expander = desktop.find("button", "CSV Parameters").await;
    desktop.run(vec![Action::click(Point { x: expander.x + 50, ..expander.centre() }, 1)]).await;
    let check_box = desktop.on("check box", "Add field names", 1).await;
    desktop.approve(&review().await).await;
    desktop.run(check_box).await;
    let judged = desktop.events().await.iter().map(EventKind::describe).collect::<String>();
    assert!(judged.contains("allow check box “Add field names”"), "a hit test looks into an expander");
    let choice = desktop
        .elements()
        .await
        .into_iter()
        .find(|element| element.value.as_deref().is_some_and(|value| value.ends_with(" Records")))
        .unwrap()
        .bounds
        .centre();
    desktop.run(vec![Action::scroll(choice, 0, -1, Vec::new())]).await;
    let approval = review().await;
    let changed = changes(&approval);
    assert!(changed.contains(&"Add field names: checked → unchecked".to_owned()), "{changed:?}");
    assert!(
        changed.iter().any(|change| change.ends_with("Selected Records → Listed Records")),
        "{changed:?}"
    );
    desktop.reject(&approval).await;

    desktop.run(vec![Action::key("Escape")]).await;
    desktop.click("cell", "Flat washer M8", 1).await;
    desktop.click("button", "Remove selected record", 1).await;
    let changed = changes(&review().await);
    assert!(
        changed.contains(&"Product: Flat washer M8 → (greyed out) Flat washer M8".to_owned()),
        "{changed:?}"
    );
}
