//! The stock applications beside Tryton, each from its clone to what its server holds.

use std::io::{Read, Write};

use deskgate_api::*;
use deskgate_tests::*;

use crate::changes;

fn posted_receipts(demo: &Demo) -> String {
    let (mut server, mut list) = (std::net::TcpStream::connect(&demo.win32_server).unwrap(), String::new());
    server.write_all(b"LIST\n").unwrap();
    server.read_to_string(&mut list).unwrap();
    list
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_receipt_in_the_win32_program_costs_one_approval_and_replays() {
    build_stock("win32");
    let demo = Demo::start();
    let desktop = Desktop::start(&demo.manager, "win32").await;
    for supplier in ["Acme", "Müller & Söhne Ω"] {
        assert_eq!(desktop.set(Selector::new("text", "Supplier"), supplier).await, supplier);
    }
    desktop.run(vec![Action::type_text("\tDN-7\tBolt\t96\n")]).await;
    let read = desktop.attempt(vec![Action::Read { target: Selector::cell("Quantity", "Bolt") }]).await;
    assert_eq!(read.value.as_deref(), Some("96"), "{read:?}");
    desktop.reject(&desktop.hold(vec![Action::key("alt+p")]).await).await;

    let approval = desktop.hold(desktop.on("button", "Post", 1).await).await;
    let changed = changes(&approval).join("\n");
    for part in ["Supplier:  → Müller & Söhne Ω", "Reference:  → DN-7", "→ Bolt", "→ 96"] {
        assert!(changed.contains(part), "{part} is not in {changed}");
    }
    desktop.approve(&approval).await;
    assert_eq!(posted_receipts(&demo), "");
    desktop.click("button", "Yes", 1).await;
    assert_eq!(desktop.posting().await, "Posted as GR-5001");
    assert_eq!(posted_receipts(&demo), "GR-5001\tMüller & Söhne Ω\tDN-7\tBolt\t96\n");

    desktop.agent.put_file(&desktop.id, "note ü.txt", b"a".into()).await.unwrap();
    desktop.end().await;
    assert!(desktop.verified().contains("whole and untouched"), "{}", desktop.verified());
    let replayed = desktop.operator.export(&desktop.id, ExportFormat::Html, None).await.unwrap();
    assert!(crate::contains(&replayed, "Müller &amp; Söhne Ω"));
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn an_ability_that_failed_has_its_steps_held_until_a_check_finds_that_it_works() {
    allow_long_run();
    build_stock("win32");
    let (stock, copy) = (disk_of("win32"), disk_of("test-win32"));
    let _ = deskgate(&["image", "remove", "test-win32"]).output();
    let version = copy.parent().unwrap().with_file_name("copy");
    std::fs::create_dir_all(&version).unwrap();
    std::os::unix::fs::symlink("copy", version.with_file_name("current")).unwrap();
    for part in ["disk.qcow2", "vmlinuz", "initrd"] {
        std::fs::copy(stock.with_file_name(part), version.join(part)).unwrap();
    }
    let record = std::fs::read_to_string(stock.with_file_name("image.json")).unwrap();
    std::fs::write(version.join("image.json"), record.replacen('{', r#"{"lacks": ["scaling"],"#, 1)).unwrap();

    let manager = Manager::serve(&[("test.toml", "image = 'test-win32'\n[screen]")]);
    let click_in_a_field = async || {
        let desktop = Desktop::start(&manager, "test").await;
        let result = desktop.attempt(desktop.on("text", "Supplier", 1).await).await;
        desktop.end().await;
        result.status
    };
    assert_eq!(click_in_a_field().await, ActionStatus::Held);
    let check =
        deskgate(&["image", "check", "test-win32", "--watch=0"]).current_dir(manager.folder()).output();
    let said = String::from_utf8(check.unwrap().stdout).unwrap();
    println!("{said}");
    assert!(said.contains("the Windows helper: 7 of 7 abilities work"));
    assert_eq!(click_in_a_field().await, ActionStatus::Done);
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn without_a_helper_an_entry_costs_one_approval_and_an_unknown_screen_holds_every_key() {
    build_stock("green-screen");
    let demo = Demo::start();
    let desktop = Desktop::start(&demo.manager, "green-screen").await;
    let on_menu =
        [Selector::new("screen", "menu"), Selector::new("label", "*Month end*")].map(Action::wait_for);
    desktop.run([&on_menu[..], &[Action::type_text("1")]].concat()).await;
    for supplier in ["Apex", "Acme"] {
        assert_eq!(desktop.set(Selector::new("text", "Supplier"), supplier).await, supplier);
    }
    desktop.run(vec![Action::type_text("\tDN-4711\tBolt\t96")]).await;
    let approval = desktop.hold(vec![Action::key("F10")]).await;
    assert_eq!(
        changes(&approval),
        ["Supplier:  → Acme", "Reference:  → DN-4711", "Item:  → Bolt", "Quantity:  → 96"]
    );
    desktop.approve(&approval).await;
    desktop.run(vec![Action::key("y")]).await;
    assert_eq!(desktop.posting().await, "Posted as GR-5001");
    assert_eq!(posted_receipts(&demo), "GR-5001\tAcme\tDN-4711\tBolt\t96\n");
    assert_eq!(desktop.approvals(None).await.len(), 1);

    // The keys come in one burst, faster than the screens change.
    let unknown = desktop.hold(vec![Action::type_text("\n91")]).await;
    assert!(unknown.evidence.summary.contains("not recognised"), "{}", unknown.evidence.summary);
    assert!(unknown.evidence.fields.iter().any(|field| field.section == "result"), "the screen underneath");
}

#[tokio::test]
async fn the_offline_workbench_runs_code_and_has_no_host() {
    let profile = include_str!("../../../golden-images/workbench/profiles/offline.toml");
    let manager = Manager::serve(&[("offline.toml", profile)]);
    let desktop = Desktop::start(&manager, "offline").await;
    assert_eq!(
        desktop.shell("python3 -Sc 'print(6 * 7)'; getent hosts erp.test || echo unknown").await,
        "42\nunknown"
    );
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn the_portal_browser_reads_one_origin_downloads_to_the_outbox_and_is_held_when_it_sends() {
    allow_long_run();
    build_stock("portal");
    let site = PortalSite::start().await;
    let (port, pem) = crate::tls::tls_front("portal.test", &site.address).await;
    let to_site = format!("upstream_port = {port} }}]\naddress = '127.0.0.1'\nca_file = 'site.pem'");
    let profile = stock_profile("portal", &[]).replace("\"https\" }]", &format!("\"https\", {to_site}"));
    let manager = Manager::serve(&[("portal.toml", &profile), ("site.pem", &pem)]);
    let desktop = Desktop::start(&manager, "portal").await;
    // Looking for controls would take the guest's processor, and Chromium gives its TLS handshake only 30 s.
    eventually("the first visit", async || (site.first_visits() == 1).then_some(())).await;
    desktop.click("link", "Invoice", 1).await;
    assert_eq!(desktop.output("invoice.csv").await, "total,96");

    desktop.fill("Quantity", "40").await;
    desktop.attempt(desktop.on("button", "Order", 1).await).await;
    let approval = desktop.next_pending().await;
    assert_eq!(site.orders(), [""; 0]);
    desktop.approve(&approval).await;
    assert_eq!(site.orders(), ["quantity=40"]);
    assert_eq!(desktop.alerts().await, [""; 0]);

    // When a page arrives, Chromium drops what has been typed into the address bar.
    desktop.find("link", "Order more").await;
    desktop.run(vec![Action::key("ctrl+l"), Action::type_text("https://portal.test/long\n")]).await;
    // Each of these is out of view at its turn.
    desktop.find("button", "Order").await;
    for (field, value) in [("Quantity", "7"), ("Express", "checked")] {
        assert_eq!(desktop.set(Selector::new("", field), value).await, value);
    }
    desktop.attempt(vec![Action::click_on(Selector::new("button", "Order"), Button::Left, 1)]).await;
    desktop.approve(&desktop.next_pending().await).await;
    assert_eq!(site.orders()[1], "quantity=7&express=on");

    desktop.find("link", "Order more").await;
    desktop.run(vec![Action::key("ctrl+l"), Action::type_text("https://other.test/\n")]).await;
    assert!(eventually("an alert", async || desktop.alerts().await.pop()).await.contains("other.test"));

    let next = Desktop::start(&manager, "portal").await;
    eventually("a visit without the last session's cookie", async || {
        (site.first_visits() == 2).then_some(())
    })
    .await;
    next.find("link", "Invoice").await;
}
