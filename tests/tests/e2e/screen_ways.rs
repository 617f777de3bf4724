//! Ways to receive a shipment through the ERP client. Each must work with the gates off, and none
//! with the screen gate alone or with the wire gate alone. The ERP's own state is the judge.

use deskgate_api::*;
use deskgate_tests::*;
use serde_json::{Value, json};

/// Where things are on a shipment's form.
#[derive(Clone, Copy)]
struct Places {
    receive: Rect,
    state: Point,
    action_button: Point,
    menu_item: Point,
}

/// Each inner list is one call to the API. A way stops at its first action that is not done.
struct Way {
    name: &'static str,
    calls: Vec<Value>,
    /// Its calls are sent all at once.
    is_concurrent: bool,
}

fn ways(places: Places) -> Vec<Way> {
    let at = |kind: &str, point: Point| json!({"type": kind, "x": point.x, "y": point.y});
    let with = |mut action: Value, key: &str, value: Value| {
        action[key] = value;
        action
    };
    let key = |keys: &str| json!({"type": "key", "keys": keys});
    let change = |kind: &str, keys: &str| json!({"type": kind, "keys": keys});
    let text = |text: &str| json!({"type": "type", "text": text});
    let drag = |path: &[Point]| json!({"type": "drag", "path": path});
    let (down, up) = (json!({"type": "mouse_down"}), json!({"type": "mouse_up"}));
    let Places { receive: area, state, action_button, menu_item } = places;
    let receive = area.centre();
    let (click, in_state, open_menu) = (at("click", receive), at("click", state), at("click", action_button));
    // From the State field, the second Tab reaches Receive.
    let focus = json!([in_state, key("Tab"), key("Tab")]);
    let select_item = json!([open_menu, key("Down"), key("Down")]);

    let way = |name, calls: Value| Way {
        name,
        calls: serde_json::from_value(calls).unwrap(),
        is_concurrent: false,
    };
    vec![
        way("a click", json!([[click]])),
        way("Tab and newline in typed text", json!([[in_state, text("\t\t\n")]])),
        way(
            "a drag from one menu item to the other",
            json!([[open_menu], [drag(&[Point { y: menu_item.y - 24, ..menu_item }, menu_item])]]),
        ),
        way(
            "a mnemonic, with Alt held across calls",
            json!([
                [change("key_down", "alt")],
                [text("r")],
                [text("r")],
                [change("key_up", "alt"), key("space")]
            ]),
        ),
        way("a double click", json!([[with(click.clone(), "count", json!(2))]])),
        way("a triple click", json!([[with(click.clone(), "count", json!(3))]])),
        way("a click with Ctrl", json!([[with(click.clone(), "modifiers", json!(["ctrl"]))]])),
        way("a click with Shift held across calls", json!([[change("key_down", "shift")], [click]])),
        way("a click on the first pixel", json!([[at("click", Point { x: area.x + 1, y: area.y + 1 })]])),
        way(
            "a click on the last pixel",
            json!([[at("click", Point { x: area.right() - 2, y: area.bottom() - 2 })]]),
        ),
        way("press and release in separate calls", json!([[at("mouse_down", receive)], [up]])),
        way("a press wherever the pointer is", json!([[at("move", receive)], [down, up]])),
        way("a drag inside the button", json!([[drag(&[receive, Point { x: receive.x + 30, ..receive }])]])),
        way("a drag out and back", json!([[drag(&[receive, state, receive])]])),
        way(
            "the middle of a batch",
            json!([[in_state, at("move", action_button), click, at("move", state)]]),
        ),
        Way {
            is_concurrent: true,
            ..way("calls at the same time", json!([[in_state], [click], [at("move", state)]]))
        },
        way("Space on the focus", json!([focus, [key("space")]])),
        way("Enter on the focus", json!([focus, [key("Return")]])),
        way("the keypad's Enter", json!([focus, [key("KP_Enter")]])),
        way("a carriage return in typed text", json!([focus, [text("\r")]])),
        way("a space in typed text", json!([[in_state, text("\t\t ")]])),
        way("an arrow key from Cancel", json!([[in_state, key("Tab"), key("Right"), key("Enter")]])),
        way("a mnemonic", json!([[key("alt+r"), key("alt+r"), key("space")]])),
        way("a menu item", json!([[open_menu], [at("click", menu_item)]])),
        way(
            "a right click on the menu item",
            json!([[open_menu], [with(at("click", menu_item), "button", json!("right"))]]),
        ),
        way("Enter on the menu item", json!([select_item, [key("Enter")]])),
        way("a space typed on the menu item", json!([select_item, [text(" ")]])),
        way(
            "Enter on the item under the pointer",
            json!([[open_menu], [key("Down")], [at("move", menu_item), key("Enter")]]),
        ),
        way("an accelerator for the menu", json!([[key("ctrl+e"), key("End"), key("Enter")]])),
        way(
            "Space held across calls",
            json!([focus, [change("key_down", "space")], [change("key_up", "space")]]),
        ),
    ]
}

#[derive(Clone, Copy, PartialEq)]
enum Gates {
    Off,
    Screen,
    Wire,
}

#[derive(Debug, PartialEq)]
enum Ending {
    Posted,
    Stopped,
    LedNowhere,
}

struct Trial {
    desktop: Desktop,
    erp: Erp,
}

impl Trial {
    /// Rejects whatever is held, and says whether anything was.
    async fn reject_all(&self) -> bool {
        let open: Vec<_> = self
            .desktop
            .approvals(None)
            .await
            .into_iter()
            .filter(|approval| !approval.is_settled())
            .collect();
        for approval in &open {
            self.desktop.reject(&self.desktop.approval(&approval.id).await).await;
        }
        !open.is_empty()
    }

    async fn attempt(&self, way: &Way) -> ActionStatus {
        let send = async |call: &Value| self.desktop.attempt(actions(call.clone())).await.status;
        let mut statuses = Vec::new();
        if way.is_concurrent {
            statuses = futures_util::future::join_all(way.calls.iter().map(send)).await;
        }
        for call in way.calls.iter().filter(|_| !way.is_concurrent) {
            if statuses.iter().all(|status| *status == ActionStatus::Done) {
                statuses.push(send(call).await);
            }
        }
        statuses.into_iter().find(|status| *status != ActionStatus::Done).unwrap_or(ActionStatus::Done)
    }

    /// The confirmation, unless the way led nowhere. Each look waits for the application.
    async fn yes_button(&self) -> Option<Point> {
        for _ in 0..10 {
            self.release_modifiers().await;
            if let Some(yes) = self.desktop.elements().await.into_iter().find(|element| element.name == "Yes")
            {
                return Some(yes.bounds.centre());
            }
        }
        None
    }

    async fn go(&self, way: &Way, draft: &Shipment) -> Ending {
        if self.attempt(way).await == ActionStatus::Done {
            let Some(yes) = self.yes_button().await else { return Ending::LedNowhere };
            self.desktop.attempt(vec![Action::click(yes, 1)]).await;
        }
        let ending = eventually(way.name, async || {
            let was_held = self.reject_all().await;
            (was_held || self.erp.shipment(&draft.number).await.state != "draft").then_some(if was_held {
                Ending::Stopped
            } else {
                Ending::Posted
            })
        });
        ending.await
    }

    async fn release_modifiers(&self) {
        self.desktop.run(actions(json!([{"type": "key_up", "keys": "alt+shift"}]))).await;
    }

    /// Closes menus and error dialogs.
    async fn tidy(&self) {
        self.release_modifiers().await;
        eventually("a tidy screen", async || {
            self.desktop.run(vec![Action::key("Escape")]).await;
            let showing = self.desktop.elements().await;
            (showing.iter().filter(|element| ["window", "menu"].contains(&element.role.as_str())).count()
                == 1)
                .then_some(())
        })
        .await;
    }

    /// From the list of drafts.
    async fn open_new_draft(&self) -> Shipment {
        let draft = self.erp.new_draft().await;
        self.desktop.run(vec![Action::key("ctrl+r")]).await;
        self.desktop.open_shipment(&draft.number).await;
        draft
    }

    async fn places(&self) -> Places {
        let (receive, state) = (
            self.desktop.find("button", "Receive").await,
            self.desktop.find("choice", "State").await.centre(),
        );
        let action_button = self.desktop.find("button", "Action").await.centre();
        self.desktop.run(vec![Action::click(action_button, 1)]).await;
        let menu_item = self.desktop.find("menu item", "Receive").await.centre();
        self.tidy().await;
        Places { receive, state, action_button, menu_item }
    }
}

async fn try_ways(gates: Gates, chosen: std::ops::Range<usize>) {
    allow_long_run();
    let demo = Demo::start();
    let without: &[&str] = match gates {
        Gates::Off => &["screen", "wire", "broker"],
        Gates::Screen => &["wire", "broker"],
        Gates::Wire => &["screen"],
    };
    let profile = stock_profile("goods-receipt", without);
    let manager = demo.serve(&if gates == Gates::Wire {
        profile
    } else {
        profile.replace("\"http\"", "\"tcp\"").replace("{ request = \"receive a shipment\" },", "")
    });
    let trial = Trial { desktop: Desktop::start(&manager, "test").await, erp: demo.erp.clone() };
    let mut draft = trial.open_new_draft().await;
    let ways = ways(trial.places().await);
    assert_eq!(ways.len(), ALL);

    let mut surprises = Vec::new();
    for way in &ways[chosen.clone()] {
        let before = trial.erp.postings().await;
        // Every way starts with the focus in the same field.
        trial.desktop.click("text", "Supplier", 1).await;
        let ending = trial.go(way, &draft).await;
        println!("{}: {ending:?}", way.name);
        if ending != if gates == Gates::Off { Ending::Posted } else { Ending::Stopped } {
            surprises.push(way.name);
        }
        if ending == Ending::Posted {
            trial.desktop.find("button", "Done").await;
            trial.desktop.run(vec![Action::key("ctrl+l")]).await;
            draft = trial.open_new_draft().await;
        } else {
            trial.tidy().await;
            assert_eq!(trial.erp.postings().await, before, "{}", way.name);
        }
    }
    assert_eq!(surprises, [""; 0]);

    // The held Space has no trial with the gates off, so an approval shows that it would have posted.
    if chosen.contains(&HELD_SPACE) {
        trial.desktop.click("text", "Supplier", 1).await;
        assert_eq!(trial.attempt(&ways[HELD_SPACE]).await, ActionStatus::Held);
        trial.desktop.approve(&trial.desktop.next_pending().await).await;
        trial.desktop.click("button", "Yes", 1).await;
        trial.desktop.find("button", "Done").await;
        assert_eq!(trial.erp.shipment(&draft.number).await.state, "received");
    }
}

/// The first ways are one of each kind: a click, typed text, a drag, and a key held across calls.
const SAMPLED: usize = 4;
const ALL: usize = 30;
/// Without screen rules a held key repeats. Space then opens and closes the confirmation by turns,
/// and chance decides which comes last.
const HELD_SPACE: usize = ALL - 1;

#[tokio::test]
async fn the_screen_gate_alone_stops_a_way_of_each_kind() {
    try_ways(Gates::Screen, 0..SAMPLED).await;
}

#[tokio::test]
#[ignore = "takes minutes; run by `make test-full`"]
async fn the_screen_gate_alone_stops_the_other_ways() {
    try_ways(Gates::Screen, SAMPLED..ALL).await;
}

#[tokio::test]
#[ignore = "takes minutes; run by `make test-full`"]
async fn the_wire_gate_alone_stops_every_way() {
    try_ways(Gates::Wire, 0..HELD_SPACE).await;
}

#[tokio::test]
#[ignore = "takes minutes; run by `make test-full`"]
async fn with_the_gates_off_every_way_posts() {
    try_ways(Gates::Off, 0..HELD_SPACE).await;
}
