//! The console with no manager, or with a stand-in for one.

use std::sync::Mutex;

use deskgate_console::{Console, Desktop, Notice};
use deskgate_recordings::trusted_keys;
use deskgate_tests::{SAMPLE, StandIn, Window, eventually};
use eframe::egui::{Event, Key, Modifiers};
use egui_kittest::kittest::Queryable;

async fn reviewing(stand_in: &StandIn) -> Window {
    let mut window = Window::new(Console::connected(stand_in.client(), Vec::new()).unwrap());
    window.shows("The screen now").await;
    window
}

async fn is_armed(window: &mut Window) {
    window.until("Approve", |window| window.button("Approve").is_some()).await;
}

/// Whatever it had been sent would show in the window by now.
fn is_undecided(window: &mut Window) -> bool {
    window.0.step();
    window.button("Approve").is_some()
}

#[tokio::test]
async fn a_held_key_a_held_button_a_double_click_and_a_shifting_list_approve_nothing_unseen() {
    let stand_in = StandIn::start(1).await;
    ["a", "b", "c"].into_iter().for_each(|id| stand_in.hold(id, 0));
    let mut window = reviewing(&stand_in).await;
    assert!(window.has("a: Click Receive, with Reference set to PO-4711 / DN-2291 and Quantity set to 96"));
    assert!(window.has("Quantity changed from 100 to 96") && window.has("Supplier is Nordic Fasteners"));
    let (enter, approve) = (
        |pressed| Event::Key {
            key: Key::Enter,
            physical_key: None,
            pressed,
            repeat: false,
            modifiers: Modifiers::COMMAND,
        },
        window.0.get_by_label("Approve").rect().center(),
    );

    // A key and a button go down too early, and stay down.
    window.0.event(enter(true));
    window.mouse(approve, true);
    is_armed(&mut window).await;
    (0..5).for_each(|_| window.0.event(enter(true)));
    window.mouse(approve, false);
    assert!(is_undecided(&mut window));
    window.0.event(enter(false));

    window.0.event(Event::WindowFocused(true));
    window.0.step();
    [true, false].into_iter().for_each(|pressed| window.mouse(approve, pressed));
    is_armed(&mut window).await;

    stand_in.books().approvals.reverse();
    stand_in.hold("d", 0);
    window.shows("4 waiting").await;
    window.0.event(enter(true));
    window.shows("Approved by ann").await;

    // The key is still down, and the mouse goes on clicking Next.
    window.0.run_steps(10);
    let next = window.0.get_by_label("Next (N)").rect();
    assert!(next.distance_to_pos(approve) > 500.0);
    for _ in 0..25 {
        window.0.event(enter(true));
        [true, false].into_iter().for_each(|pressed| window.mouse(next.center(), pressed));
        tokio::task::yield_now().await;
    }
    is_armed(&mut window).await;
    assert!(window.has("c: Click Receive, with") && is_undecided(&mut window));
    let decided: Vec<_> = stand_in
        .books()
        .decisions
        .iter()
        .map(|(id, decision)| format!("{id}, {}", decision.evidence_digest))
        .collect();
    assert_eq!(decided, ["a, digest of a"]);
}

#[tokio::test]
async fn the_keyboard_alone_compares_rejects_and_moves_on() {
    let stand_in = StandIn::start(1).await;
    ["a", "b"].into_iter().for_each(|id| stand_in.hold(id, 0));
    let mut window = reviewing(&stand_in).await;
    window.key(Modifiers::NONE, Key::V);
    assert!(window.has("The screen before"));
    window.key(Modifiers::NONE, Key::V);
    assert!(window.has("How much of the earlier screen shows"));
    let fitted = window.0.get_by_label("The screen now").rect();
    window.key(Modifiers::NONE, Key::F);
    assert!(
        window.0.get_by_label("The screen now").rect().height() > fitted.height(),
        "it zooms to the field"
    );

    window.key(Modifiers::NONE, Key::R);
    window.key(Modifiers::NONE, Key::Enter);
    window.key(Modifiers::COMMAND, Key::Enter);
    window.0.event(Event::Text("too few".into()));
    window.key(Modifiers::NONE, Key::Enter);
    window.shows("Rejected by ann").await;
    assert_eq!(
        stand_in.books().decisions.iter().map(|(_, decision)| decision.reason.as_deref()).collect::<Vec<_>>(),
        [Some("too few")]
    );
    window.key(Modifiers::NONE, Key::N);
    window.shows("b: Click Receive, with").await;
    window.key(Modifiers::NONE, Key::F1);
    window.shows("Approve; reject").await;
}

#[tokio::test]
async fn two_thousand_rows_and_fifty_sessions_cost_only_what_is_in_view() {
    let stand_in = StandIn::start(50).await;
    stand_in.hold("a", 2000);
    let mut window = reviewing(&stand_in).await;
    window.0.run_steps(20);
    assert!(window.has("Not every warning") && window.button("Approve").is_none());
    assert!(window.0.query_all_by_label_contains("changed from").count() < 45);
    window.key(Modifiers::NONE, Key::End);
    window.0.run_steps(20);
    assert!(window.has("to line 45.") && window.button("Approve").is_none(), "End passes over no change");
    (0..12).for_each(|_| window.key(Modifiers::NONE, Key::End));
    is_armed(&mut window).await;

    window.press("Live (50)").await;
    window.shows("The screen of DN-49").await;
    assert!((1..=25).contains(&stand_in.books().open_streams));
    window.press("Alerts").await;
    eventually("the streams to close", async || (stand_in.books().open_streams == 0).then_some(())).await;
    window.until("a window that asks for no repaint", |window| !window.0.ctx.has_requested_repaint()).await;
}

#[tokio::test]
async fn while_the_manager_is_silent_nothing_can_be_decided_and_then_it_reconnects() {
    let stand_in = StandIn::start(1).await;
    stand_in.hold("a", 0);
    let mut window = reviewing(&stand_in).await;
    is_armed(&mut window).await;
    stand_in.books().is_silent = true;
    window.shows("What you see is out of date").await;
    window.key(Modifiers::COMMAND, Key::Enter);
    assert!(window.button("Approve").is_none() && window.button("Reject").is_none());
    stand_in.books().is_silent = false;
    is_armed(&mut window).await;
    assert!(!window.has("out of date") && stand_in.books().decisions.is_empty());
}

#[tokio::test]
async fn the_connection_screen_remembers_a_server_but_not_its_token_and_a_new_approval_is_announced() {
    static TOLD: Mutex<Vec<Notice>> = Mutex::new(Vec::new());
    let (stand_in, folder) = (StandIn::start(1).await, tempfile::tempdir().unwrap());
    let path = folder.path().join("console.json");
    let start = || {
        let desktop = Desktop {
            settings: Some(path.clone()),
            notify: |notice| TOLD.lock().unwrap().push(notice),
            ..Desktop::default()
        };
        Window::new(Console::new(desktop, String::new(), String::new()).unwrap())
    };
    let mut window = start();
    window.enter("Manager", &format!(" {} ", stand_in.address)).await;
    window.shows("Give a token").await;
    window.enter("Token", "dg_secret").await;
    window.shows("Nothing needs you").await;
    stand_in.hold("a", 0);
    window.press("Light theme").await;
    window.shows("Inbox (1)").await;
    stand_in.hold("b", 0);
    window.shows("Inbox (2)").await;
    let told = std::mem::take(&mut *TOLD.lock().unwrap());
    assert_eq!(
        Vec::from_iter(told.iter().map(|notice| &notice.body)),
        ["a: Click Receive", "b: Click Receive"]
    );
    told.into_iter().skip(1).for_each(|notice| (notice.open)());
    window.shows("b: Click Receive, with").await;
    assert!(!std::fs::read_to_string(&path).unwrap().contains("dg_secret"));

    let mut again = start();
    again.shows(&format!("Connect to http://{}", stand_in.address)).await;
    assert!(again.has("Dark theme"));
    std::fs::write(&path, "{").unwrap();
    start().shows("nothing is remembered").await;
}

#[tokio::test]
async fn signing_in_shows_the_code_can_be_cancelled_and_ends_in_the_inbox() {
    let stand_in = StandIn::start(1).await;
    let console = Console::new(Desktop::default(), stand_in.address.to_string(), String::new());
    let mut window = Window::new(console.unwrap());
    window.press("Sign in").await;
    window.shows("https://provider.test/device in a browser, and enter the code BCDF-GHJK").await;
    window.press("Cancel").await;
    window.until("Connect", |window| window.button("Connect").is_some() && !window.has("BCDF-GHJK")).await;

    window.press("Sign in").await;
    window.shows("BCDF-GHJK").await;
    stand_in.books().has_signed_in = true;
    window.shows("Nothing needs you").await;
}

#[tokio::test]
async fn a_file_opens_paused_and_can_be_played_stepped_and_skipped_through() {
    let trusted = trusted_keys(&[SAMPLE.replace(".dgrec", ".pub")]).unwrap();
    let mut window = Window::new(Console::replaying(SAMPLE.as_ref(), &trusted).unwrap());
    window.shows("Verified: whole and untouched").await;
    assert!(window.has("It has 7 steps") && window.has("Double-clicked IN-1041"));
    let ready = window.timeline();
    window.0.run_steps(5);
    assert!(window.timeline() == ready && !window.0.ctx.has_requested_repaint());
    window.key(Modifiers::NONE, Key::ArrowRight);
    assert!(window.timeline() > ready);

    let frames_to_play = |window: &mut Window| {
        [Key::Home, Key::Space].into_iter().for_each(|key| window.key(Modifiers::NONE, key));
        (0..).find(|_| (window.0.step(), window.button("Play").is_some()).1).unwrap()
    };
    window.press("8×").await;
    let plain = frames_to_play(&mut window);
    assert!((f64::from(plain) * 0.8 - window.timeline()).abs() < 4.0);
    window.key(Modifiers::NONE, Key::I);
    assert!(frames_to_play(&mut window) < plain);

    window.enter("Find in the events", "held: ").await;
    window.key(Modifiers::NONE, Key::ArrowDown);
    window.key(Modifiers::NONE, Key::Enter);
    window.shows("Quantity changed from 100 to 96").await;
    assert!(window.has("Verified: whole"));

    let (mut bytes, copy) = (std::fs::read(SAMPLE).unwrap(), tempfile::NamedTempFile::new().unwrap());
    *bytes.iter_mut().nth_back(200).unwrap() ^= 1;
    std::fs::write(&copy, bytes).unwrap();
    Window::new(Console::replaying(copy.path(), &trusted).unwrap()).shows("Not verified: altered").await;
    Window::new(Console::replaying(SAMPLE.as_ref(), &[]).unwrap()).shows("signed by an unknown key").await;
}

#[tokio::test]
async fn the_history_says_when_each_approval_closed() {
    use deskgate_api::ApprovalState::{Expired, Rejected, Withdrawn};
    let stand_in = StandIn::start(1).await;
    ["a", "b", "c", "d"].into_iter().for_each(|id| stand_in.hold(id, 0));
    // The middle of a month is in that month in every time zone.
    for (approval, (state, month)) in
        stand_in.books().approvals.iter_mut().zip([(Rejected, 2), (Expired, 3), (Withdrawn, 4)])
    {
        (approval.state, approval.created) = (state, "2020-01-15T12:00:00Z".parse().unwrap());
        approval.closed = Some(format!("2020-0{month}-15T12:00:00Z").parse().unwrap());
    }
    let mut window = reviewing(&stand_in).await;
    for words in [", 2020-02-1", "Expired, not run, 2020-03-1", "Withdrawn, not run, 2020-04-1"] {
        window.shows(words).await;
    }
}
