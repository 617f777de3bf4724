//! Deciding many jobs, and comparing a long document, with a stand-in for the manager.

use deskgate_api::{Check, JobState};
use deskgate_console::Console;
use deskgate_tests::{StandIn, Window};
use eframe::egui::{Event, Key, Modifiers};
use egui_kittest::kittest::Queryable;
use serde_json::json;

fn linked_to(stand_in: &StandIn, approval: &str) -> Window {
    let mut console = Console::connected(stand_in.client(), Vec::new()).unwrap();
    console.open_approval(approval.into());
    Window::new(console)
}

fn decided(stand_in: &StandIn) -> Vec<String> {
    let books = stand_in.books();
    assert!(
        books.decisions.iter().all(|(id, decision)| decision.evidence_digest == format!("digest of {id}"))
    );
    books.decisions.iter().map(|(id, _)| id.clone()).collect()
}

#[tokio::test]
async fn only_ordinary_jobs_that_were_wholly_in_view_are_approved_together() {
    let stand_in = StandIn::start(1).await;
    stand_in.park("odd", 1, &["Quantity is unusually large"]);
    ["first", "unticked", "mine"].into_iter().for_each(|id| stand_in.park(id, 1, &[]));
    ["long", "passed over"].into_iter().for_each(|id| stand_in.park(id, 60, &[]));
    stand_in.park("last", 1, &[]);
    stand_in.books().jobs[3].barred.push("ann".into());
    let mut window = Window::new(Console::connected(stand_in.client(), Vec::new()).unwrap());
    window.press("Queue (7)").await;
    window.shows("3 not yet in view").await;
    window.press("Include unticked").await;
    window.key(Modifiers::NONE, Key::S);
    window.shows("The source document").await;
    (0..3).for_each(|_| window.key(Modifiers::NONE, Key::End));
    window.shows("You added, corrected or drove it").await;

    window.press("Approve 2").await;
    window.key(Modifiers::COMMAND, Key::Enter);
    stand_in.park("late", 1, &[]);
    assert_eq!(decided(&stand_in), [""; 0], "a second press at once is no confirmation");
    window.press("Approve them").await;
    window.until("the decisions", |_| stand_in.books().jobs[6].state != JobState::Parked).await;
    assert_eq!(decided(&stand_in), ["first", "last"]);

    window.until("the table", |window| !window.has("Job last")).await;
    window.key(Modifiers::NONE, Key::N);
    window.shows("odd: Click Receive, with").await;
    window.key(Modifiers::NONE, Key::C);
    window.press("quantity of line 1").await;
    window.key(Modifiers::COMMAND, Key::A);
    window.0.event(Event::Text("69".into()));
    window.press("Send round").await;
    window.shows("Withdrawn, not run").await;
    assert_eq!(json!(stand_in.books().retries[0].values), json!({"lines": [{"quantity": "69"}]}));
    window.key(Modifiers::NONE, Key::N);
    window.shows("unticked: Click Receive, with").await;
}

#[tokio::test]
async fn next_goes_on_from_a_decided_job_and_not_back_to_one_that_was_skipped() {
    let stand_in = StandIn::start(1).await;
    ["skipped", "decided", "third"].into_iter().for_each(|id| stand_in.park(id, 1, &["It is unusual"]));
    let mut window = Window::new(Console::connected(stand_in.client(), Vec::new()).unwrap());
    window.press("Queue (3)").await;
    window.shows("3 to open one by one").await;
    for id in ["skipped", "decided"] {
        window.key(Modifiers::NONE, Key::N);
        window.shows(&format!("{id}: Click Receive, with")).await;
    }
    window.press("Approve").await;
    window.shows("Approved by ann").await;
    let listed = stand_in.books().job_listings;
    // The second is asked for only when the console has taken in the first.
    window.until("a fresh table", |_| stand_in.books().job_listings >= listed + 2).await;
    window.key(Modifiers::NONE, Key::N);
    window.shows("third: Click Receive, with").await;
}

#[tokio::test]
async fn thirty_lines_show_at_once_beside_their_document_on_a_laptop() {
    let stand_in = StandIn::start(1).await;
    stand_in.park("a", 30, &[]);
    let mut window = linked_to(&stand_in, "a");
    window.until("Approve with no scrolling", |window| window.button("Approve").is_some()).await;
    assert!(window.has("Spacer 30 mm"));
    let page = |window: &Window| window.0.get_by_label("The source document").rect();
    let first = page(&window);
    assert!(first.width() > 650.0, "{first:?}");
    window.key(Modifiers::NONE, Key::Plus);
    assert!(page(&window).height() > first.height());
    window.key(Modifiers::NONE, Key::S);
    assert!(window.0.get_by_label("The screen now").rect().width() > 650.0);
}

#[tokio::test]
async fn a_mismatch_is_approved_only_with_a_reason() {
    let stand_in = StandIn::start(1).await;
    stand_in.park("a", 1, &[]);
    let check: Check = serde_json::from_value(json!({"expected": "69", "matches": false})).unwrap();
    stand_in.books().approvals[0].evidence.fields.last_mut().unwrap().check = Some(check);
    let mut window = linked_to(&stand_in, "a");
    window.press("Approve…").await;
    window.shows("Approve despite the mismatch").await;
    window.0.run_steps(20);
    [Modifiers::COMMAND, Modifiers::NONE].into_iter().for_each(|modifiers| window.key(modifiers, Key::Enter));
    assert!(window.button("Approve anyway").is_none() && decided(&stand_in).is_empty());
    window.enter("Why it is right", "recounted").await;
    window.shows("Approved by ann").await;
    assert_eq!(stand_in.books().decisions[0].1.reason.as_deref(), Some("recounted"));
}
