//! What an auditor gets of a session, and what is kept out of it.

use std::path::Path;
use std::process::Command;

use deskgate_api::*;
use deskgate_recordings::installation_home;
use deskgate_tests::*;
use serde_json::{Value, json};

use crate::{OFFLINE, contains};

/// Whether it succeeded, and its standard output.
fn run(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}

/// The ledger is shared with the other tests, so only this session's standing counts.
fn standing(desktop: &Desktop) -> String {
    let folder = tempfile::tempdir().unwrap();
    let _ = std::fs::copy(desktop.recording_path(), folder.path().join(format!("{}.dgrec", desktop.id)));
    let (_, said) = run(deskgate(&["ledger", "verify", "--json", "--recordings"]).arg(folder.path()));
    serde_json::from_str::<Value>(&said).unwrap()["sessions"][&desktop.id]["standing"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn a_session_is_found_checked_offline_and_accounted_for() {
    let manager = Manager::serve(&[("test.toml", OFFLINE)]);
    let labels = [("Order".to_owned(), "PO-4711".to_owned())].into();
    let desktop = Desktop::start_as(
        &manager,
        &manager.operator,
        NewSession { profile: "test".into(), labels, ..Default::default() },
    )
    .await;
    desktop.shell("printf 12345 >~/'a b'; touch /dev/shm/c; curl leak.test").await;
    let zoomed = PictureOptions {
        zoom: Some("0,0,99,99".parse().unwrap()),
        pointer: Some(true),
        ..Default::default()
    };
    let given = desktop.agent.screenshot_with(&desktop.id, &zoomed, false).await.unwrap().0;
    eventually("a checkpoint", async || {
        desktop.verified().contains("signed and untouched up to").then_some(())
    })
    .await;
    assert_eq!(standing(&desktop), "open");
    desktop.shell("echo last >~/at-the-end").await;
    desktop.end().await;

    let events = manager.auditor.events(&desktop.id).await.unwrap();
    let written = events.iter().flat_map(|event| match &event.kind {
        EventKind::FilesWritten { source: Source::Guest, files, incomplete } => {
            files.iter().map(|file| (file.name.as_str(), file.bytes, *incomplete)).collect()
        }
        _ => Vec::new(),
    });
    let written: Vec<_> = written.collect();
    for file in
        [("/home/desktop/a b", 5, false), ("/dev/shm/c", 0, false), ("/home/desktop/at-the-end", 5, false)]
    {
        assert!(written.contains(&file), "{file:?} is not in {written:?}");
    }

    let office = tempfile::tempdir().unwrap();
    let as_auditor = |arguments: &[&str]| {
        let mut command = deskgate(arguments);
        command
            .current_dir(&office)
            .env("DESKGATE_HOME", office.path().join("none"))
            .env("DESKGATE_URL", &manager.url);
        run(command.env("DESKGATE_TOKEN", manager.tokens["auditor"].as_str().unwrap()))
    };
    assert!(
        as_auditor(&["search", "--label", "order=po-4711", "--denied", "leak"]).1.starts_with(&desktop.id)
    );
    assert_eq!(as_auditor(&["search", "--reviewer", "nobody"]), (true, String::new()));
    let (file, home) =
        (as_auditor(&["recording", "get", &desktop.id]).1.trim().to_owned(), installation_home().unwrap());
    let [keys, ledger] = ["keys", "recordings/ledger.txt"].map(|path| home.join(path).display().to_string());
    assert!(as_auditor(&["verify", &file, "--json"]).1.contains(r#""status":"unknown_key""#));
    assert!(
        as_auditor(&["verify", &file, "--key", &keys, "--ledger", &ledger])
            .1
            .contains("the ledger lists exactly this file")
    );
    let handed_out = events.iter().find(|event| matches!(event.kind, EventKind::Screenshot { .. })).unwrap();
    assert!(
        as_auditor(&["export", &file, "--at", &format!("event:{}", handed_out.seq), "-o", "given.PNG"]).0
    );
    assert!(std::fs::read(office.path().join("given.PNG")).unwrap() == given);

    manager.reviewer.export(&desktop.id, ExportFormat::Html, None).await.unwrap();
    assert!(run(deskgate(&["export", "-o", "-", "--format", "csv"]).arg(desktop.recording_path())).0);
    let log = as_auditor(&["recording", "log", &desktop.id]).1.replace(&desktop.id, "it");
    for entry in [
        "operator started",
        "auditor read it: events",
        "auditor read it: download",
        "reviewer read it: export html",
        "read it: export csv",
    ] {
        assert!(log.contains(entry), "{entry} is not in {log}");
    }
    assert_eq!(standing(&desktop), "whole");
}

#[tokio::test]
async fn an_old_recording_is_deleted_with_a_signed_entry_unless_it_is_on_hold() {
    let manager = Manager::serve_with(&[("test.toml", OFFLINE)], &["--retain", "1s"]);
    let (held, other) = tokio::join!(Desktop::start(&manager, "test"), Desktop::start(&manager, "test"));
    manager.admin.place_legal_hold(&held.id, "case 7".into()).await.unwrap();
    held.end().await;
    other.end().await;
    eventually("the deletion", async || (!other.recording_path().exists()).then_some(())).await;
    assert_eq!(refusal(manager.auditor.recording(&other.id).await), 410);
    assert_eq!(refusal(manager.admin.delete_recording(&held.id, "tidying".into()).await), 409);
    assert_eq!([standing(&held), standing(&other)], ["whole", "deleted"]);

    let page = http()
        .get(format!("{}/v1/sessions?limit=1", manager.url))
        .bearer_auth(manager.tokens["auditor"].as_str().unwrap());
    let page = page.send().await.unwrap();
    let (link, first) =
        (page.headers()["link"].clone(), page.json::<Vec<Session>>().await.unwrap().remove(0).id);
    assert_eq!(link, format!("<?limit=1&after={first}>; rel=\"next\""));

    manager.admin.release_legal_hold(&held.id).await.unwrap();
    eventually("the deletion", async || (!held.recording_path().exists()).then_some(())).await;
    let last = manager.auditor.ledger(&held.id).await.unwrap().pop().unwrap().fact;
    assert_eq!(
        last,
        LedgerFact::RecordingDeleted {
            session: held.id,
            by: "retention".into(),
            reason: "older than 1s".into()
        }
    );
}

#[test]
fn profiles_images_roles_and_keys_are_entered_when_they_change() {
    let manager = Manager::serve(&[("kept.toml", OFFLINE), ("edited.toml", OFFLINE), ("gone.toml", OFFLINE)]);
    std::fs::write(manager.folder().join("edited.toml"), "image = 'workbench'").unwrap();
    std::fs::remove_file(manager.folder().join("gone.toml")).unwrap();
    let manager = manager.crash_and_restart();
    let (_, listed) = run(deskgate(&["ledger", "list", "--with"]).arg(manager.folder()));
    let changes: Vec<_> = listed
        .lines()
        .map(|line| (line.split(" profile ").nth(1).unwrap()[..4].to_owned(), line.ends_with("is gone")))
        .collect();
    assert_eq!(
        json!(changes),
        json!([["edit", false], ["gone", false], ["kept", false], ["edit", false], ["gone", true]])
    );
    assert!(
        run(&mut deskgate(&["ledger", "list", "--with", "image_changed"]))
            .1
            .contains("The image workbench is now")
    );

    let home = tempfile::tempdir().unwrap();
    let apart = |arguments: &[&str]| run(deskgate(arguments).env("DESKGATE_HOME", home.path().join("home")));
    apart(&["token", "create", "--role", "reviewer", "--principal", "Ann"]);
    let new_key = apart(&["key", "rotate"]).1;
    assert!(apart(&["key", "list"]).1.starts_with(new_key.trim()) && apart(&["ledger", "verify"]).0);
    assert!(apart(&["ledger", "list"]).1.contains("gave ann the role reviewer"));
    assert!(
        !apart(&["ledger", "verify", "--key", new_key.trim()]).0
            && !apart(&["ledger", "verify", "--includes", &"0".repeat(64)]).0
    );
}

#[tokio::test]
async fn what_the_agent_types_into_a_password_field_is_in_no_record() {
    let demo = Demo::start();
    let ports = "[{ port = 8000, protocol = 'http', upstream_port = 8000 }]";
    let manager = demo.serve(&format!(
        "image = 'goods-receipt'\negress = {{ host = 'erp.test', address = '127.0.0.1', ports = {ports} }}\n\
         wire = {{ default = 'allow', rules = [{{ name = 'login', verdict = 'hold', method = '*.login', when.'/1/password' = '*' }}] }}"
    ));
    let desktop = Desktop::start(&manager, "test").await;
    desktop.click("button", "Connect", 1).await;
    eventually("the prompt", async || {
        desktop.elements().await.iter().any(|element| element.role == "password").then_some(())
    })
    .await;
    // The Tabs go round the dialog's buttons and back into the field.
    desktop.run(vec![Action::key("Tab"), Action::type_text("\t\tQZXJ"), Action::key("7")]).await;
    let flagged =
        ActionBatch { actions: vec![Action::type_text("WVKQ")], review: true, ..Default::default() };
    let held = desktop.agent.act_batch(&desktop.id, &flagged).await.unwrap().remove(0).approval.unwrap();
    let approval = desktop.approval(&held).await;
    assert!(approval.evidence.summary.starts_with("Type a character into"), "{approval:?}");
    desktop.approve(&approval).await;
    desktop.attempt(vec![Action::key("Enter")]).await;
    let login = desktop.next_pending().await.evidence.request.unwrap();
    assert_eq!(login.calls[0].params[1]["password"], "••••••");
    desktop.attempt(vec![Action::type_text("QZXJ")]).await;
    desktop.end().await;

    let events = desktop.events().await;
    assert!(
        events.iter().any(|event| matches!(event, EventKind::Typed { text, .. } if text == "••••••")),
        "{events:?}"
    );
    assert!(
        events.iter().any(
            |event| matches!(event, EventKind::Action { action, .. } if *action == Action::key("••••••"))
        )
    );
    let kept = [desktop.recorded_text().await, manager.database_bytes()].concat();
    assert!(
        !["QZXJ", "qzxj", "WVKQ", "shift+w", "\"keys\":\"7\""].iter().any(|piece| contains(&kept, piece))
    );
}

#[test]
fn rules_drafted_from_the_receipt_hold_its_posting_and_a_profile_can_be_tried_on_it() {
    let (folder, root) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    for sample in ["v1", "v2"].map(|version| root.join(format!("recordings/samples/{version}.dgrec"))) {
        let tried = |profile: String| {
            std::fs::write(folder.path().join("p.toml"), profile).unwrap();
            let (is_good, said) =
                run(deskgate(&["profile", "test"]).arg(folder.path().join("p.toml")).arg(&sample));
            assert!(is_good, "{said}");
            said.split_whitespace().collect::<Vec<_>>().join(" ")
        };
        let stock = tried(stock_profile("goods-receipt", &[]));
        for line in
            ["held screen Click the button “Receive”", "covered wire", "1 would have been held and 0 denied"]
        {
            assert!(stock.contains(line), "{line} is not in {stock}");
        }
        let loose = tried(stock_profile("goods-receipt", &["screen"]));
        assert!(
            loose.contains("allowed screen Click the button “Receive”")
                && loose.contains("held wire model.stock.shipment.in.receive"),
            "{loose}"
        );

        let drafted = tried(run(deskgate(&["profile", "suggest"]).arg(&sample)).1);
        assert!(
            drafted.contains("held screen Click the button “Receive”")
                && drafted.contains("in.receive")
                && !drafted.contains(".read"),
            "{drafted}"
        );
    }
}

#[test]
#[ignore = "needs Chromium; run by make test-full"]
fn a_browser_shows_the_report_with_its_diff_and_its_pictures() {
    let (folder, samples) =
        (tempfile::tempdir().unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/../recordings/samples"));
    assert!(
        run(deskgate(&["export", &format!("{samples}/v2.dgrec"), "--key", samples]).current_dir(&folder)).0
    );
    let is_installed = |name: &&str| Command::new(name).arg("--version").output().is_ok();
    let mut browser = Command::new(
        ["chromium", "chromium-browser", "google-chrome"].into_iter().find(is_installed).unwrap(),
    );
    browser
        .current_dir(&folder)
        .args([
            "--headless",
            "--disable-gpu",
            "--no-first-run",
            "--user-data-dir=profile",
            "--window-size=1280,1600",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ])
        .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    let (_, page) =
        run(browser.args(["--dump-dom", "--screenshot=page.png"]).arg(folder.path().join("v2.html")));
    for part in
        ["whole and untouched", "Click the button “Receive”", "<td class=\"changed\"><bdi>96</bdi></td>"]
    {
        assert!(page.contains(part), "{part}");
    }
    // The selected row of the ERP's table, which only an embedded frame has.
    let picture = image::open(folder.path().join("page.png")).unwrap().into_rgb8();
    assert!(picture.pixels().filter(|pixel| pixel.0 == [53, 132, 228]).count() > 2000);
}
