//! Input, judged by what a program in the guest received.

use std::sync::Arc;

use deskgate_api::*;
use deskgate_tests::*;
use serde_json::json;

use crate::OFFLINE;

fn every_kind_of_text() -> String {
    let ascii: String = (' '..='~').collect();
    // More different characters than the keyboard has spare keys.
    let many: String = ('一'..).take(70).collect();
    format!(
        "_:( <> -5 it's $HOME m. aПb€\n{ascii}\näöüßÄÖÜ §°²³µ£¬¤ éèçàùÉ ^`´ \u{ff0d}\u{ff08} 😀 e\u{301} שלום\ta\n{many}\n"
    )
}

async fn text_arrives_whatever_the_locks(desktop: &Desktop) {
    let text = every_kind_of_text();
    assert_eq!(desktop.received(vec![Action::type_text(&text)]).await, text.trim());
    // The manager has no part in this change of the lock.
    desktop.shell("xdotool key Caps_Lock").await;
    assert!(desktop.shell("xset q").await.contains("Caps Lock:   on"));
    let keypad = ["KP_1", "KP_Add", "num2", "KP_Enter"].map(Action::key);
    let actions = [&[Action::type_text("aZ1é&пÄ "), Action::key("q")][..], &keypad].concat();
    assert_eq!(desktop.received(actions).await, "aZ1é&пÄ q1+2");
    let locks = desktop.shell("xset q").await;
    assert!(locks.contains("Caps Lock:   on") && locks.contains("Num Lock:    off"), "{locks}");
}

async fn text_arrives_on(keyboard: &str) {
    let name = format!("test-workbench-{keyboard}");
    assert!(!build_workbench_as(&name, &format!("keyboard = '{keyboard}'")).contains("takes minutes"));
    let manager = Manager::serve(&[("test.toml", &OFFLINE.replace("workbench", &name))]);
    let desktop = Desktop::start(&manager, "test").await;
    assert!(desktop.shell("xprop -root _XKB_RULES_NAMES").await.contains(&format!("\"{keyboard}\"")));
    text_arrives_whatever_the_locks(&desktop).await;
    let chords = json!([{"type": "key", "keys": "ctrl+z"}, {"type": "key", "keys": "alt+a"}]);
    let heard = Listener::start(&desktop).await.presses(chords).await;
    assert!(
        heard.contains("+Control_L +z -z -Control_L") && heard.contains("+Alt_L +a -a -Alt_L"),
        "{heard}"
    );
}

#[tokio::test]
async fn any_text_arrives_on_a_us_keyboard() {
    let manager = Manager::serve(&[("test.toml", OFFLINE)]);
    text_arrives_whatever_the_locks(&Desktop::start(&manager, "test").await).await;
}

#[tokio::test]
#[ignore = "boots a template; run by make test-full"]
async fn any_text_arrives_on_a_french_keyboard() {
    text_arrives_on("fr").await;
}

#[tokio::test]
#[ignore = "boots two more templates; run by make test-full"]
async fn any_text_arrives_on_german_and_uk_keyboards() {
    text_arrives_on("de").await;
    text_arrives_on("gb").await;
}

#[tokio::test]
async fn keys_buttons_and_the_wheel_arrive_as_named() {
    let manager = Manager::serve(&[("test.toml", OFFLINE)]);
    let desktop = Desktop::start(&manager, "test").await;
    let mut xev = Listener::start(&desktop).await;
    let keys = |names: &[&str]| names.iter().map(|keys| json!({"type": "key", "keys": keys})).collect();
    for (actions, expected) in [
        (keys(&["return", "Enter", "ESC"]), "+Return -Return +Return -Return +Escape -Escape"),
        (
            keys(&["CTRL+A", "KP_Enter", "ctrlright", "F13"]),
            "+Control_L +a -a -Control_L +KP_Enter -KP_Enter +Control_R -Control_R +F13 -F13",
        ),
        (
            json!([{"type": "type", "text": "a\nb\tc\r\n"}]),
            "+a -a +Return -Return +b -b +Tab -Tab +c -c +Return -Return",
        ),
        (json!([{"type": "scroll", "x": 300, "y": 300, "dy": 1}]), "+5@300,300 -5@300,300"),
        (
            json!([{"type": "scroll", "x": 301, "y": 300, "dx": 1, "dy": -1, "modifiers": ["ctrl"]}]),
            "+Control_L +4@301,300 -4@301,300 -Control_L +Control_L +7@301,300 -7@301,300 -Control_L",
        ),
        (
            json!([{"type": "click", "x": 1, "y": 799, "button": "right"}, {"type": "click", "x": 1279, "y": 41, "button": "back"}]),
            "+3@1,799 -3@1,799 +8@1279,41 -8@1279,41",
        ),
        (
            json!([{"type": "click", "x": 77, "y": 99, "count": 3, "modifiers": ["shift"]}]),
            "+Shift_L +1@77,99 -1@77,99 +1@77,99 -1@77,99 -Shift_L +Shift_L +1@77,99 -1@77,99 -Shift_L",
        ),
        (
            json!([{"type": "mouse_down", "x": 50, "y": 60, "button": "middle"}, {"type": "move", "x": 70, "y": 80}, {"type": "mouse_up", "button": "middle"}]),
            "+2@50,60 -2@70,80",
        ),
        (
            json!([{"type": "key_down", "keys": "alt"}, {"type": "key", "keys": "x"}, {"type": "key_up", "keys": "alt"}]),
            "+Alt_L +x -x -Alt_L",
        ),
    ] {
        assert_eq!(xev.presses(actions).await, expected);
    }
    let held = xev.presses(json!([{"type": "hold_key", "keys": "Down", "seconds": 2}])).await;
    assert!(held.starts_with("+Down -Down +Down") && held.ends_with("-Down"), "it repeats: {held}");

    let drag =
        json!([{"type": "drag", "path": [{"x": 20, "y": 40}, {"x": 100, "y": 120}], "modifiers": ["ctrl"]}]);
    desktop.run(actions(drag)).await;
    let heard = xev.heard().await.join(" ");
    assert_eq!(heard, "@20,40 +Control_L +1@20,40 @40,60 @60,80 @80,100 @100,120 -1@100,120 -Control_L");

    for bad in [Action::key("bogus"), Action::type_text("a\u{8}")] {
        assert_eq!(refusal(desktop.agent.act(&desktop.id, vec![Action::key("a"), bad]).await), 422);
    }
    assert_eq!(xev.heard().await, [""; 0], "a batch is checked before its first key");
}

#[tokio::test]
async fn a_caller_who_hangs_up_leaves_no_key_down_and_a_resent_batch_runs_once() {
    let manager = Manager::serve(&[("test.toml", OFFLINE)]);
    let desktop = Desktop::start(&manager, "test").await;
    let mut xev = Listener::start(&desktop).await;
    let batch = json!({"actions": [{"type": "hold_key", "keys": "shift", "seconds": 2}, {"type": "type", "text": "a"}]});
    let send = || {
        let url = format!("{}/v1/sessions/{}/actions", manager.url, desktop.id);
        http().post(url).bearer_auth(&desktop.agent_token).header("Idempotency-Key", "k").json(&batch).send()
    };
    let is_hold =
        |event: &EventKind| matches!(event, EventKind::Action { action: Action::HoldKey { .. }, .. });
    tokio::select! {
        _ = send() => {}
        () = eventually("the batch to begin", async || desktop.events().await.iter().any(is_hold).then_some(())) => {}
    }
    assert_eq!(
        send().await.unwrap().json::<ActionResults>().await.unwrap().results,
        [ActionStatus::Done; 2].map(Into::into)
    );
    assert_eq!(xev.heard().await.join(" "), "+Shift_L -Shift_L +a -a");
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn long_text_arrives_once_and_before_the_next_click_on_a_busy_host() {
    let manager = Manager::serve(&[("test.toml", OFFLINE)]);
    let desktop = Desktop::start(&manager, "test").await;
    // The terminal reports the mouse as text. Its answer about the cursor shows that this is on.
    desktop.run(vec![Action::type_text("printf '\\e[?9;1006h\\e[6n'; read -sdR; >outbox/listening\n")]).await;
    desktop.output("listening").await;
    let text: String = "The Quick_Brown <Fox> #42; ".chars().cycle().take(1000).collect();
    let actions =
        vec![Action::type_text(&text), Action::click(Point { x: 5, y: 5 }, 1), Action::key("Enter")];

    let while_this_lives = Arc::new(());
    for _ in 0..2 * std::thread::available_parallelism().unwrap().get() {
        let test = Arc::downgrade(&while_this_lives);
        std::thread::spawn(move || while test.strong_count() > 0 {});
    }
    assert_eq!(desktop.received(actions).await, format!("{text}\x1b[<0;1;1M"));
}

#[tokio::test]
async fn a_newline_and_a_tab_in_text_are_each_judged() {
    let rules = "[screen]\ndefault = 'allow'\nrules = [{ name = 'enter', verdict = 'hold', keys = 'Enter' }, \
        { name = 'tab', verdict = 'deny', keys = 'Tab' }, { name = 'rest', verdict = 'allow', window = '*' }]";
    let manager = Manager::serve(&[("test.toml", &format!("{OFFLINE}{rules}"))]);
    let desktop = Desktop::start(&manager, "test").await;
    let approval = desktop.hold(vec![Action::type_text("echo é>outbox/a\n#\t\n")]).await;
    assert_eq!((approval.evidence.rule.as_str(), desktop.try_output("a").await), ("enter", None));
    let rest = desktop.decide_as(&manager.reviewer, &approval, true).await.unwrap().rest.unwrap();
    assert_eq!((rest.status, rest.error.as_deref()), (ActionStatus::Denied, Some("tab")));
    assert_eq!(desktop.output("a").await, "é");
}
