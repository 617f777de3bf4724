//! A warehouse's day in the real ERP.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Mutex;

use deskgate_api::*;
use deskgate_client::Client;
use deskgate_tests::*;
use serde_json::json;

use crate::contains;
use crate::postings::delivery_note;

fn serve(erp: &Erp, limits: &str, files: &[(&str, &str)]) -> Manager {
    let profile = stock_profile("goods-receipt", &["secrets"])
        .replace("\nthen = [", "\nreviewers = { count = 2, on_mismatch = true }\nthen = [");
    serve_with_pool(erp, erp.url.rsplit(':').next().unwrap(), &format!("{profile}[limits]\n{limits}"), files)
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Approved,
    /// Only once it has been escalated.
    ApprovedLate,
    /// With a quantity that is not the expected one.
    ApprovedByTwo,
    Rejected,
    Expired,
}

struct Day {
    erp: Erp,
    /// Each delivery note, its draft if it has one yet, and what its reviewers will do.
    waiting: Mutex<VecDeque<(u32, Option<String>, Fate)>>,
    posted: Mutex<BTreeSet<String>>,
}

fn order(note: u32, quantity: u32) -> NewSession {
    let expected = json!([{"label": "Quantity", "row": "Hydraulic hose 2 m", "value": quantity}, {"label": "Reference", "value": format!("DN-{note}")}]);
    NewSession {
        profile: "test".into(),
        task: format!("Receive DN-{note}"),
        key: Some(format!("DN-{note}")),
        expected: serde_json::from_value(expected).unwrap(),
        document: delivery_note(&[
            "Harbour Hydraulics",
            &format!("Delivery note DN-{note}"),
            &format!("{quantity} x Hydraulic hose 2 m"),
        ]),
        ..NewSession::default()
    }
}

async fn approve(desktop: &Desktop, reviewer: &Client, approval: &Approval) {
    desktop.decide_as(reviewer, approval, true).await.unwrap();
}

impl Day {
    async fn up_to_the_hold(
        &self,
        manager: &Manager,
        note: u32,
        number: &str,
        quantity: u32,
    ) -> (Desktop, Approval) {
        let desktop = Desktop::start_as(manager, &manager.operator, order(note, quantity)).await;
        assert_eq!(refusal(manager.operator.start_session(&order(note, quantity)).await), 409, "in use");
        desktop.open_shipment(number).await;
        desktop.fill("Reference", &format!("DN-{note}")).await;
        let approval = desktop.hold(desktop.on("button", "Receive", 1).await).await;
        (desktop, approval)
    }

    async fn work(&self, manager: &Manager) {
        while let Some((note, draft, fate)) = { self.waiting.lock().unwrap().pop_front() } {
            let number = if let Some(number) = draft { number } else { self.erp.new_draft().await.number };
            let (desktop, approval) = self
                .up_to_the_hold(manager, note, &number, if fate == Fate::ApprovedByTwo { 7 } else { 6 })
                .await;
            assert_eq!(
                approval.evidence.reviewers,
                if fate == Fate::ApprovedByTwo { 2 } else { 1 },
                "{approval:?}"
            );
            let reaches = async |state: fn(&Approval) -> bool| {
                eventually("a slow reviewer", async || {
                    state(&desktop.approval(&approval.id).await).then_some(())
                })
                .await
            };
            match fate {
                Fate::Approved => {}
                Fate::ApprovedLate => reaches(|approval| approval.escalated).await,
                Fate::ApprovedByTwo => approve(&desktop, &manager.admin, &approval).await,
                Fate::Rejected => desktop.reject(&approval).await,
                Fate::Expired => reaches(|approval| approval.state == ApprovalState::Expired).await,
            }
            if [Fate::Rejected, Fate::Expired].contains(&fate) {
                desktop.end().await;
                self.waiting.lock().unwrap().push_front((note, Some(number), Fate::Approved));
                continue;
            }
            approve(&desktop, &manager.reviewer, &approval).await;
            desktop.click("button", "Yes", 1).await;
            assert_eq!(desktop.posting().await, format!("Posted as {number}"));
            assert_eq!(desktop.approvals(None).await.len(), 1);
            desktop.end().await;
            assert_eq!(refusal(manager.operator.start_session(&order(note, 6)).await), 409, "posted");
            assert!(self.posted.lock().unwrap().insert(number));
        }
    }

    async fn work_through(&self, manager: &Manager, notes: std::ops::RangeInclusive<u32>) {
        let fate = |note| match note % 10 {
            2 => Fate::Rejected,
            4 | 9 => Fate::ApprovedLate,
            5 => Fate::Expired,
            7 => Fate::ApprovedByTwo,
            _ => Fate::Approved,
        };
        self.waiting.lock().unwrap().extend(notes.map(|note| (note, None, fate(note))));
        tokio::join!(self.work(manager), self.work(manager), self.work(manager));
    }
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn thirty_receipts_are_posted_once_each_and_the_report_finds_the_one_behind_its_back() {
    allow_long_run();
    let demo = Demo::start();
    let day = Day { erp: demo.erp.clone(), waiting: Mutex::default(), posted: Mutex::default() };
    let manager = serve(&day.erp, "escalate_seconds = 10\napproval_seconds = 50\nsettle_seconds = 30", &[]);
    day.work_through(&manager, 1..=15).await;

    // The crash falls between an approval and its confirmation.
    let number = day.erp.new_draft().await.number;
    let (cut_off, approval) = day.up_to_the_hold(&manager, 16, &number, 6).await;
    cut_off.approve(&approval).await;
    let manager = manager.crash_and_restart();
    assert_eq!(
        manager.auditor.session(&cut_off.id).await.unwrap().posting.unwrap().state,
        PostingState::Unknown
    );
    assert_eq!(refusal(manager.operator.start_session(&order(16, 6)).await), 409, "of unknown outcome");
    assert_eq!(day.erp.shipment(&number).await.state, "draft");
    manager
        .reviewer
        .resolve(&cut_off.id, &Finding { posted: None, reason: "still a draft".into() })
        .await
        .unwrap();
    day.waiting.lock().unwrap().push_back((16, Some(number), Fate::Approved));
    day.work_through(&manager, 17..=30).await;

    let received = async || {
        let query = json!([[["state", "!=", "draft"]], 0, null, null, ["number", "reference"]]);
        let rows = day.erp.result("stock.shipment.in.search_read", query).await;
        let row = |row: &serde_json::Value| {
            ["number", "reference"].map(|field| row[field].as_str().unwrap().to_owned())
        };
        rows.as_array().unwrap().iter().map(row).collect::<Vec<_>>()
    };
    let (numbers, notes): (BTreeSet<_>, BTreeSet<_>) =
        received().await.into_iter().map(|[number, note]| (number, note)).unzip();
    assert_eq!(
        (&numbers, notes),
        (&*day.posted.lock().unwrap(), (1..=30).map(|note| format!("DN-{note}")).collect())
    );
    let accounts: BTreeSet<_> =
        manager.auditor.sessions().await.unwrap().into_iter().filter_map(|session| session.account).collect();
    assert_eq!(accounts, ACCOUNTS.map(String::from).into());

    day.erp.result("stock.shipment.in.receive", json!([[day.erp.shipment("IN-1042").await.id]])).await;
    let list: String = received().await.iter().map(|[number, note]| format!("{note};{number}\r\n")).collect();
    std::fs::write(manager.folder().join("erp.csv"), format!("\u{feff}Reference;Number\r\n{list}")).unwrap();
    let report = manager.command(
        "auditor",
        &["report", "--since=2020-01-01", "--until=2099-01-01", "--erp=erp.csv", "--json"],
    );
    let found: serde_json::Value = serde_json::from_slice(&report.stdout).unwrap();
    assert_eq!(
        found["discrepancies"],
        json!(["posting without approval: IN-1042 (no approval in this period accounts for it)"])
    );
    let counts = ["posting", "rejection", "expiry", "failed posting", "resolution"]
        .map(|kind| found["counts"][kind].clone());
    assert_eq!(counts, [30, 3, 3, 1, 1]);
    assert!(contains(&manager.command("auditor", &["verify", "report.html"]).stdout, "whole"));
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn failed_logins_stop_the_profile_until_an_admin_reopens_it() {
    let demo = Demo::start();
    let manager = serve(&demo.erp, "setup_step_seconds = 15", &ACCOUNTS.map(|user| (user, "wrong")));
    for status in [502, 502, 403] {
        assert_eq!(refusal(manager.operator.start_session(&order(1, 6)).await), status);
    }
    assert!(
        manager.auditor.alerts().await.unwrap()[0].detail.ends_with("2 logins of receiver failed in a row")
    );
    assert_eq!(refusal(manager.reviewer.reopen_profile("test").await), 403);
    assert!(contains(&manager.command("admin", &["profiles", "--reopen", "test"]).stdout, "open"));
}
