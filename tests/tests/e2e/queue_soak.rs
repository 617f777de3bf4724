//! One file of delivery notes goes into the real ERP through three accounts, and is judged by what the ERP holds.

use std::collections::BTreeSet;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::*;
use deskgate_console::Console;
use deskgate_tests::*;
use eframe::egui::{Event, Key, Modifiers};
use serde_json::json;

use crate::contains;
use crate::postings::delivery_note;

pub const POSTING_CALL: &str = "model.stock.shipment.in.receive";
const FAKE_SETUP: &str = r#"setup = [
    { type = "${user}\ndeskgate-erp-password-placeholder\n" },
    { wait_for = { role = "window", name = "Logged in" } },
]
"#;
pub const FAKE_PROCEDURE: &str = r#"
    repeatable = true
    steps = [
        { wait_for = { role = "window", name = "Logged in" } }, { type = "${shipment}\n${reference}\n" },
        { for_each_line = [{ wait_for = { role = "window", name = "Logged in" } }, { type = "${product}=${quantity}\n" }] },
        { wait_for = { role = "window", name = "Logged in" } }, { key = "Enter" },
        { wait_for = { role = "window", name = "Received" } },
    ]
    values = { shipment = "", reference = "" }
    line_values = { product = "", quantity = "" }
"#;

/// The stock profile's wire gate, for a guest that only sends the client's requests. Its procedure is the file `fake-receive`.
pub fn fake_profile() -> String {
    build_workbench_running("test-fake-client", include_str!("../../guests/receiving_client.py"));
    let stock = stock_profile("goods-receipt", &["secrets", "screen"]);
    let tables = &stock[stock.find("[[broker").unwrap()..];
    format!("image = 'test-fake-client'\nprocedures = {{ receive = 'fake-receive' }}\n{FAKE_SETUP}{tables}")
}

struct Note {
    key: String,
    draft: Shipment,
    quantity: usize,
    /// Its quantity is not the one that was ordered, so the reviewer rejects it.
    is_wrong: bool,
}

struct Soak {
    erp: Erp,
    cable: Cable,
    notes: Vec<Note>,
    keystrokes: usize,
}

async fn jobs(manager: &Manager) -> Vec<Job> {
    manager.auditor.jobs(&JobSearch::default()).await.unwrap()
}

/// Gives up only when the queue stands still.
async fn until(manager: &Manager, what: &str, holds: impl Fn(&Queue) -> bool) {
    let mut last = Queue::default();
    while !holds(&last) {
        let look = async || {
            manager
                .auditor
                .queues()
                .await
                .unwrap()
                .pop()
                .filter(|queue| queue.counts != last.counts || holds(queue))
        };
        last = eventually(what, look).await;
        assert!(last.count(JobState::Running) as usize <= ACCOUNTS.len());
        if last.count(JobState::NeedsHelp) + last.count(JobState::Failed) > 0 {
            panic!("{}", String::from_utf8_lossy(&manager.command("auditor", &["queue", "list"]).stdout));
        }
    }
}

fn is_idle(queue: &Queue) -> bool {
    !queue.counts.is_empty() && queue.count(JobState::Queued) + queue.count(JobState::Running) == 0
}

impl Soak {
    /// As a German spreadsheet saves it, with a document that is there twice and a row with no quantity.
    async fn add_file(&self, manager: &Manager) {
        let mut file = "\u{feff}Delivery note;Shipment;Product;Quantity;Ordered;Source file\r\n".to_owned();
        for Note { key, draft, quantity, is_wrong } in &self.notes {
            let pdf = delivery_note(&[key, &format!("{quantity} x {HOSE}")]).unwrap().base64;
            std::fs::write(manager.folder().join(format!("{key}.pdf")), BASE64_STANDARD.decode(pdf).unwrap())
                .unwrap();
            file += &format!(
                "{key};{};{HOSE};{quantity};{};{key}.pdf\r\n",
                draft.number,
                quantity + usize::from(*is_wrong)
            );
        }
        file += &format!("DN-twice;IN-1042;{HOSE};1;1;\r\n").repeat(2);
        file += &format!("DN-empty;IN-1043;{HOSE};;1;\r\n");
        std::fs::write(manager.folder().join("notes.csv"), file).unwrap();
        let add = |more: &[&str]| {
            let flags =
                ["queue", "add", "notes.csv", "--profile=test", "--procedure=receive", "--key=Delivery note"];
            let columns = ["--column=reference=Delivery note", "--expect=Quantity[Product]=Ordered"];
            manager.command("operator", &[&flags[..], &columns, more].concat())
        };
        let (refused, count) = (add(&[]), self.notes.len());
        for cause in [
            format!("notes.csv:{}: it repeats", count + 3),
            format!("notes.csv:{}: Quantity: it is empty", count + 4),
        ] {
            assert!(contains(&refused.stderr, &cause), "{refused:?}");
        }
        assert_eq!(jobs(manager).await, []);
        for said in [format!("Added {count} jobs"), format!("Added 0 jobs; {count} added before")] {
            let added = add(&["--skip-bad"]);
            assert!(contains(&added.stdout, &said), "{added:?}");
        }
    }

    async fn outage(&self, manager: &Manager) {
        self.cable.set_cut(true);
        until(manager, "the queue to wait", |queue| {
            queue.waits.as_ref().is_some_and(|why| why.contains("cannot be reached"))
        })
        .await;
        assert!(contains(&manager.command("auditor", &["queue", "status"]).stdout, "it waits: "));
        self.cable.set_cut(false);
    }

    fn press(&mut self, window: &mut Window, modifiers: Modifiers, key: Key) {
        window.key(modifiers, key);
        self.keystrokes += 1;
    }

    /// One sitting at the console, by keyboard. The letters of a reason are not counted.
    async fn review(&mut self, manager: &Manager) {
        let parked = async || {
            manager
                .auditor
                .jobs(&JobSearch { state: Some(JobState::Parked), ..JobSearch::default() })
                .await
                .unwrap()
        };
        let (apart, ordinary): (Vec<_>, Vec<_>) =
            parked().await.into_iter().partition(|job| !job.review.as_ref().unwrap().concerns.is_empty());
        let mut window = Window::new(Console::connected(manager.reviewer.clone(), Vec::new()).unwrap());
        window.shows("Queue (").await;
        self.press(&mut window, Modifiers::COMMAND, Key::Num5);
        window.shows("Job DN-").await;
        if !ordinary.is_empty() {
            while (window.0.run_steps(3), window.has("not yet in view")).1 {
                self.press(&mut window, Modifiers::NONE, Key::PageDown);
            }
            self.press(&mut window, Modifiers::COMMAND, Key::Enter);
            window.until("the confirmation", |window| window.button("Approve them").is_some()).await;
            self.press(&mut window, Modifiers::COMMAND, Key::Enter);
            window.shows(&format!("{} job", ordinary.len())).await;
            window.until("the decisions", |window| !window.has("Approving")).await;
        }
        for job in &apart {
            self.press(&mut window, Modifiers::NONE, Key::N);
            let title = format!("{}, test", job.key);
            window.until(&title, |window| window.has(&title) || window.has("DN-1, test")).await;
            // The job that the colleague changed may be back already. It is for the next sitting.
            if !window.has(&title) {
                println!("DN-1 is back before {}", job.key);
                self.press(&mut window, Modifiers::NONE, Key::N);
                window.shows(&title).await;
            }
            if self.notes.iter().any(|note| note.key == job.key && note.is_wrong) {
                assert!(window.has("not as the operator expects"));
                self.press(&mut window, Modifiers::NONE, Key::R);
                window.0.event(Event::Text("not as ordered".into()));
                self.press(&mut window, Modifiers::NONE, Key::Enter);
                window.shows("Rejected by reviewer: not as").await;
            } else {
                println!("{} is set apart: {:?}", job.key, job.review.as_ref().unwrap().concerns);
                while (window.0.run_steps(3), window.has("Not every warning")).1 {
                    self.press(&mut window, Modifiers::NONE, Key::End);
                }
                window.until("Approve", |window| window.button("Approve").is_some()).await;
                self.press(&mut window, Modifiers::COMMAND, Key::Enter);
                if window.has("despite the mismatch") {
                    window.0.event(Event::Text("a colleague added it".into()));
                    self.press(&mut window, Modifiers::NONE, Key::Enter);
                }
                window.shows("The job runs again").await;
            }
        }
        let digests = |jobs: &[Job]| BTreeSet::from_iter(jobs.iter().filter_map(|job| job.approval.clone()));
        let decided = &digests(&apart) | &digests(&ordinary);
        eventually("the jobs to move on", async || {
            digests(&parked().await).is_disjoint(&decided).then_some(())
        })
        .await;
    }

    /// A person looks in the ERP for each job that a crash has left in doubt.
    async fn resolve_unknown(&self, manager: &Manager) {
        for job in jobs(manager).await.into_iter().filter(|job| job.state == JobState::Unknown) {
            let shipment = self.erp.shipment(job.values["shipment"].as_str().unwrap()).await;
            let finding = Finding {
                posted: (shipment.state != "draft").then_some(shipment.number),
                reason: "looked".into(),
            };
            println!("{} was unknown: {finding:?}", job.key);
            manager.reviewer.resolve(job.sessions.last().unwrap(), &finding).await.unwrap();
        }
        until(manager, "the resolutions", |queue| {
            !queue.counts.is_empty() && queue.count(JobState::Unknown) == 0
        })
        .await;
    }

    async fn check_erp(&self, manager: &Manager) {
        let results = String::from_utf8(manager.command("auditor", &["queue", "results"]).stdout).unwrap();
        let mut list = "Number\n".to_owned();
        for Note { key, draft, quantity, is_wrong } in &self.notes {
            let Shipment { state, reference, quantities, number, .. } =
                self.erp.shipment(&draft.number).await;
            let (expected, line) = match is_wrong {
                true => ("draft", format!("\n{key},rejected,,reviewer rejected it: not as ordered,")),
                false => ("received", format!("\n{key},posted,{number},")),
            };
            assert_eq!(state, expected);
            assert!(
                *is_wrong || (reference == *key && quantities.contains(&(*quantity as f64))),
                "{key}: {quantities:?}"
            );
            assert!(results.contains(&line), "{line} in {results}");
            list.extend((!is_wrong).then(|| format!("{number}\n")));
        }
        let approved = self.notes.iter().filter(|note| !note.is_wrong).count();
        let received =
            self.erp.result("stock.shipment.in.search_count", json!([[["state", "!=", "draft"]]])).await;
        assert_eq!((received, self.cable.count(POSTING_CALL)), (json!(approved), approved));

        std::fs::write(manager.folder().join("erp.csv"), list).unwrap();
        let report = manager.command(
            "auditor",
            &["report", "--since=2020-01-01", "--until=2099-01-01", "--erp=erp.csv", "--json"],
        );
        let found: serde_json::Value = serde_json::from_slice(&report.stdout).unwrap();
        assert_eq!(
            (&found["discrepancies"], &found["counts"]["job"]),
            (&json!([]), &json!(self.notes.len())),
            "{found}"
        );
    }
}

async fn soak(count: usize, profile: &str, has_troubles: bool) {
    let demo = Demo::start();
    let cable = Cable::to(demo.erp.url.rsplit(':').next().unwrap().parse().unwrap());
    let mut manager =
        serve_with_pool(&demo.erp, &cable.port.to_string(), profile, &[("fake-receive", FAKE_PROCEDURE)]);
    let mut soak = Soak { erp: demo.erp.clone(), cable, notes: Vec::new(), keystrokes: 0 };
    for number in 1..=count {
        let (key, draft) = (format!("DN-{number}"), soak.erp.new_draft().await);
        soak.notes.push(Note { key, draft, quantity: 7 + number % 9, is_wrong: number % 15 == 2 });
    }
    let began = Instant::now();
    soak.add_file(&manager).await;
    if has_troubles {
        until(&manager, "a quarter", |queue| queue.count(JobState::Parked) as usize >= count / 4).await;
        manager = manager.crash_and_restart();
        until(&manager, "a half", |queue| queue.count(JobState::Parked) as usize >= count / 2).await;
        soak.outage(&manager).await;
    }
    until(&manager, "every job to be parked", |queue| queue.count(JobState::Parked) as usize == count).await;
    let (prepared, sessions) = (began.elapsed(), manager.auditor.sessions().await.unwrap());
    assert!(
        sessions.iter().all(|session| session.state == SessionState::Ended && qemu_of(&session.id).is_none())
    );
    assert_eq!(
        BTreeSet::from_iter(sessions.into_iter().filter_map(|session| session.account)),
        ACCOUNTS.map(String::from).into()
    );
    assert_eq!((soak.erp.postings().await, soak.cable.count(POSTING_CALL)), (0, 0));

    // A colleague adds a line to the first shipment.
    let spacer = soak
        .erp
        .result("product.product.search", json!([[["name", "=", "Spacer 1 mm"]], 0, null, null]))
        .await;
    soak.erp.result("stock.move.copy", json!([soak.notes[0].draft.lines, {"product": spacer[0]}])).await;
    soak.review(&manager).await;
    if has_troubles {
        until(&manager, "a third", |queue| queue.count(JobState::Posted) as usize >= count / 3).await;
        manager = manager.crash_and_restart();
    }
    until(&manager, "the second runs", is_idle).await;
    let changed = jobs(&manager).await.remove(0);
    assert!(
        changed
            .review
            .as_ref()
            .unwrap()
            .concerns
            .iter()
            .any(|why| why.starts_with("Since this was approved")),
        "{changed:#?}"
    );
    assert_eq!(
        (changed.state, &*soak.erp.shipment(&soak.notes[0].draft.number).await.state),
        (JobState::Parked, "draft")
    );
    while jobs(&manager).await.iter().any(|job| !job.state.is_finished()) {
        soak.resolve_unknown(&manager).await;
        until(&manager, "the runs after a resolution", is_idle).await;
        soak.review(&manager).await;
        until(&manager, "the last runs", is_idle).await;
    }
    let (seconds, runs) = (
        began.elapsed().as_secs_f64(),
        jobs(&manager).await.iter().map(|job| job.sessions.len()).sum::<usize>(),
    );
    println!(
        "{count} documents in {runs} runs and {seconds:.0} s, parked after {prepared:.0?}: {:.0} an hour, {:.2} keystrokes each",
        count as f64 * 3600.0 / seconds,
        soak.keystrokes as f64 / count as f64
    );
    soak.check_erp(&manager).await;
}

#[tokio::test]
async fn three_documents_are_parked_decided_and_posted_once_each() {
    soak(3, &stock_profile("goods-receipt", &["secrets"]), false).await;
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn twenty_documents_on_real_desktops_outlast_an_outage_and_two_crashes() {
    allow_long_run();
    soak(20, &stock_profile("goods-receipt", &["secrets"]), true).await;
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn three_hundred_documents_from_a_fake_guest_outlast_an_outage_and_two_crashes() {
    allow_long_run();
    soak(300, &fake_profile(), true).await;
}
