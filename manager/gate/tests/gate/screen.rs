use deskgate_api::Verdict::{self, Allow, Deny, Hold};
use deskgate_api::{Action, ActionBatch, Size};
use deskgate_gate::layout::Layout;
use deskgate_gate::screen::{Hardware, Input, Intent, Ruling, ScreenGate, check_batch};
use deskgate_helper_protocol::{Bounds, Control, Target};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{DEMO_PROFILE, parse, seeded};

pub const SCREEN: Size = Size { width: 1280, height: 800 };

pub fn target(role: &str, name: &str) -> Target {
    let control = Control {
        role: role.into(),
        name: name.into(),
        value: None,
        bounds: Bounds { x: 0, y: 0, width: 50, height: 20 },
    };
    Target { window: "Main".into(), control, ..Target::default() }
}

pub fn gate(rules: &str) -> ScreenGate {
    ScreenGate::new(parse(&format!("image = 'x'\n[screen]\n{rules}")).screen)
}

fn demo_gate() -> ScreenGate {
    ScreenGate::new(parse(DEMO_PROFILE).screen)
}

pub fn click() -> Value {
    json!({"type": "click", "x": 5, "y": 5})
}

pub fn key(keys: &str) -> Value {
    json!({"type": "key", "keys": keys})
}

/// Runs an action until a step is refused. Gives that verdict, and what got through.
pub fn run(gate: &mut ScreenGate, action: Value, target: Option<&Target>) -> (Verdict, Vec<Input>) {
    let mut delivered = Vec::new();
    for step in gate.plan(&serde_json::from_value(action).unwrap(), SCREEN).unwrap() {
        match gate.judge(step, target, &mut None, false) {
            (Ruling::Allow(permit), _) => delivered.extend(permit.inputs()),
            (_, judgement) => return (judgement.verdict, delivered),
        }
    }
    (Allow, delivered)
}

#[test]
fn every_route_to_a_held_control_is_held_and_the_same_routes_to_another_pass() {
    let routes = [
        click(),
        json!({"type": "click", "x": 5, "y": 5, "count": 2, "button": "right", "modifiers": ["ctrl"]}),
        json!({"type": "mouse_down", "x": 5, "y": 5}),
        json!({"type": "drag", "path": [{"x": 5, "y": 5}, {"x": 9, "y": 9}]}),
        key("Return"),
        key("KP_Enter"),
        key("shift+space"),
        key("ctrl+Enter"),
        json!({"type": "key_down", "keys": "space"}),
        json!({"type": "type", "text": "\t\n"}),
        json!({"type": "type", "text": " "}),
    ];
    for route in routes {
        assert_eq!(
            run(&mut demo_gate(), route.clone(), Some(&target("button", " RECEIVE"))).0,
            Hold,
            "{route}"
        );
        assert_eq!(run(&mut demo_gate(), route.clone(), Some(&target("button", "Save"))).0, Allow, "{route}");
        assert_eq!(run(&mut demo_gate(), route.clone(), None).0, Hold, "{route} on an unknown target");
    }
}

#[test]
fn enter_in_a_field_is_judged_by_the_default_button() {
    let field =
        Target { default_button: Some(target("button", "Receive").control), ..target("text", "Quantity") };
    let (verdict, delivered) = run(&mut demo_gate(), json!({"type": "type", "text": "9 6\n"}), Some(&field));
    assert_eq!((verdict, delivered.len()), (Hold, 6));
}

#[test]
fn shortcuts_and_mnemonics_are_held_unless_listed() {
    let verdict = |keys, role| run(&mut demo_gate(), key(keys), Some(&target(role, "Other"))).0;
    assert_eq!(
        [verdict("alt+r", "text"), verdict("F5", "text"), verdict("r", "menu item"), verdict("r", "button")],
        [Hold; 4]
    );
    assert_eq!(
        [
            verdict("CTRL+S", "text"),
            verdict("r", "text"),
            verdict("ctrl+Left", "text"),
            verdict("Down", "menu item")
        ],
        [Allow; 4]
    );
}

#[test]
fn a_modifier_held_since_an_earlier_call_is_part_of_the_chord() {
    let (mut gate, field) = (demo_gate(), target("text", "Reference"));
    run(&mut gate, json!({"type": "key_down", "keys": "Alt_R"}), None);
    assert_eq!(run(&mut gate, json!({"type": "type", "text": "r"}), Some(&field)).0, Hold);
    run(&mut gate, json!({"type": "key_up", "keys": "alt"}), None);
    assert_eq!(run(&mut gate, json!({"type": "type", "text": "r"}), Some(&field)).0, Allow);
}

#[test]
fn a_release_is_judged_where_it_happens_and_a_click_cannot_hide_one() {
    for release in [json!({"type": "mouse_up"}), json!({"type": "click", "x": 900, "y": 5})] {
        let mut gate = demo_gate();
        run(&mut gate, json!({"type": "mouse_down", "x": 5, "y": 5}), Some(&target("button", "Action")));
        let (verdict, delivered) = run(&mut gate, release, Some(&target("menu item", "Receive")));
        assert_eq!(verdict, Hold);
        assert!(delivered.iter().all(|input| matches!(input, Input::Move(point) if point.x == 5)));
    }
}

#[test]
fn a_refused_release_is_let_go_far_from_its_press() {
    let mut gate = demo_gate();
    run(&mut gate, json!({"type": "mouse_down", "x": 5, "y": 5}), Some(&target("button", "Save")));
    let releases: Vec<_> = gate
        .ways_to_let_go(SCREEN)
        .iter()
        .flatten()
        .filter_map(|step| step.intent().point())
        .map(|at| at.x)
        .collect();
    assert_eq!(releases, [1279, 1279]);
}

#[test]
fn a_double_click_is_one_step_only_where_a_single_click_does_not_act() {
    let double =
        || demo_gate().plan(&Action::click(Default::default(), 2), SCREEN).unwrap().pop_back().unwrap();
    assert!(double().split_off_second_click(Some(&target("cell", "IN-1"))).is_none());
    let mut first = double();
    let second = first.split_off_second_click(Some(&target("button", "Action"))).unwrap();
    assert_eq!([first, second].map(|step| demo_gate().permit_setup(step).unwrap().inputs().len()), [2, 2]);
}

#[test]
fn rules_match_on_window_region_and_chord() {
    let rules = "default = 'allow'\nrules = [
        { name = 'a', verdict = 'deny', window = 'Admin*' },
        { name = 'b', verdict = 'hold', region = { x = 100, y = 100, width = 10, height = 10 } },
        { name = 'c', verdict = 'deny', keys = 'F9' }]";
    let other = target("button", "Other");
    let admin = Target { window: "Administration".into(), ..other.clone() };
    assert_eq!(run(&mut gate(rules), click(), Some(&admin)).0, Deny);
    assert_eq!(run(&mut gate(rules), key("Escape"), Some(&admin)).0, Deny);
    assert_eq!(run(&mut gate(rules), key("alt+x"), Some(&admin)).0, Deny);
    assert_eq!(run(&mut gate(rules), json!({"type": "click", "x": 109, "y": 100}), Some(&other)).0, Hold);
    assert_eq!(run(&mut gate(rules), json!({"type": "click", "x": 110, "y": 100}), Some(&other)).0, Allow);
    assert_eq!(run(&mut gate(rules), key("f9"), None).0, Deny);
}

#[test]
fn a_profile_can_hold_every_control_that_it_does_not_list() {
    let rules = "default = 'hold'\nrules = [{ name = 'a', verdict = 'allow', control = { role = 'text' } }]";
    assert_eq!(run(&mut gate(rules), click(), Some(&target("text", "Reference"))).0, Allow);
    assert_eq!(run(&mut gate(rules), click(), Some(&target("button", "Anything"))).0, Hold);
    assert_eq!(run(&mut gate(rules), key("Tab"), Some(&target("button", "Anything"))).0, Allow);
}

#[test]
fn a_window_that_exposes_nothing_is_held_unless_a_rule_names_it() {
    let opaque = target("opaque", "");
    assert_eq!(run(&mut demo_gate(), click(), Some(&opaque)).0, Hold);
    let rules = "default = 'allow'\nrules = [{ name = 'a', verdict = 'hold', keys = 'Enter' }, { name = 'b', verdict = 'allow', window = 'Main' }]";
    assert_eq!(run(&mut gate(rules), json!({"type": "type", "text": "ls"}), Some(&opaque)).0, Allow);
    assert_eq!(run(&mut gate(rules), key("Enter"), Some(&opaque)).0, Hold);
}

#[test]
fn an_unknown_target_needs_as_many_reviewers_as_the_most_demanding_rule() {
    let rules = parse("image = 'x'\n[screen]\ndefault = 'hold'\nrules = [{ name = 'a', verdict = 'hold', control = { name = 'Post' }, reviewers = { count = 2 } }]").screen;
    let reviewers = |keys, target: Target| {
        let mut gate = ScreenGate::new(rules.clone());
        let step = gate.plan(&Action::key(keys), SCREEN).unwrap().pop_front().unwrap();
        gate.judge(step, Some(&target), &mut None, false).1.reviewers(rules.as_ref(), &[])
    };
    assert_eq!(reviewers("Enter", target("button", "Post")), 2);
    assert_eq!(reviewers("alt+p", target("text", "Quantity")), 2);
    assert_eq!(reviewers("Enter", target("button", "Save")), 1);
}

#[test]
fn a_review_holds_what_is_allowed_and_set_up_ends_at_the_hand_over() {
    let mut gate = ScreenGate::new(None);
    let step = gate.plan(&Action::key("Enter"), SCREEN).unwrap().pop_front().unwrap();
    assert!(matches!(gate.judge(step.clone(), None, &mut None, false).0, Ruling::Allow(_)));
    assert!(matches!(gate.judge(step.clone(), None, &mut None, true).0, Ruling::Hold(_)));
    assert!(gate.permit_setup(step.clone()).is_some());
    gate.hand_over();
    assert!(gate.permit_setup(step).is_none());
}

#[test]
fn a_bad_action_anywhere_refuses_the_whole_batch() {
    for (bad, expected) in [
        (json!({"type": "click", "x": 1280, "y": 0}), "outside the 1280x800 screen"),
        (key("bogus"), "not a known key name"),
        (json!({"type": "type", "text": "a\u{1b}"}), "is a control character"),
        (json!({"type": "wait", "seconds": -1}), "from 0 to 300"),
        (json!({"type": "scroll", "x": 1, "y": 1, "dy": i32::MIN}), "limited to 100"),
    ] {
        let batch: ActionBatch = serde_json::from_value(json!({"actions": [click(), bad]})).unwrap();
        let error = check_batch(&batch, SCREEN, Default::default()).unwrap_err();
        assert!(error.starts_with("actions[1]: ") && error.contains(expected), "{error}");
    }
}

#[test]
fn a_rule_holds_its_keys_however_the_layout_spells_them() {
    let rules = "default = 'allow'\nrules = [{ name = 'a', verdict = 'deny', keys = ['ctrl+/', '@'] }]";
    let german = || gate(rules).with_hardware(Hardware { layout: Layout::German, ..Default::default() });
    let verdict = |action| run(&mut german(), action, Some(&target("text", "Reference"))).0;
    let typing = |text| json!({"type": "type", "text": text});
    assert_eq!([key("ctrl+shift+7"), key("Control_R+KP_Divide"), typing("a@")].map(verdict), [Deny; 3]);
    assert_eq!(verdict(typing("€{П😀")), Allow);
    assert_eq!(verdict(json!({"type": "click", "x": 5, "y": 5, "button": "back"})), Hold);
    for disguised in ["altgr+Enter", "shift+KP_Decimal"] {
        assert!(german().plan(&Action::key(disguised), SCREEN).is_err());
    }
    assert_eq!(
        run(&mut german(), typing("П"), Some(&target("button", "Save"))).0,
        Hold,
        "it may be a mnemonic"
    );
}

#[test]
fn an_image_with_an_older_helper_refuses_what_it_cannot_send() {
    let check = |action| {
        let batch = serde_json::from_value(json!({"actions": [action]})).unwrap();
        check_batch(&batch, SCREEN, Hardware { is_vnc_only: true, ..Default::default() })
    };
    for action in
        [json!({"type": "type", "text": "aП"}), key("F13"), json!({"type": "mouse_down", "button": "back"})]
    {
        assert!(check(action).unwrap_err().contains("build the image again"));
    }
    assert_eq!(check(json!({"type": "scroll", "x": 1, "y": 1, "dx": 1})), Ok(()));
}

fn any_action() -> impl Strategy<Value = Value> {
    let keys = prop::sample::select(vec![
        "Enter",
        "space",
        "alt",
        "ctrl+shift",
        "r",
        "Tab",
        "alt+F4",
        "CapsLock",
        "+",
    ]);
    (0..11, keys, 0..50, 1..4).prop_map(|(kind, keys, x, count)| match kind {
        0 => json!({"type": "click", "x": x, "y": 1, "count": count, "modifiers": ["shift"]}),
        1 => json!({"type": "mouse_down", "x": x, "y": 1}),
        2 => json!({"type": "mouse_up", "x": x, "y": 1}),
        3 => json!({"type": "drag", "path": [{"x": 1, "y": 1}, {"x": x, "y": 9}], "modifiers": ["ctrl"]}),
        4 => json!({"type": "scroll", "x": x, "y": 1, "dx": count, "dy": -1}),
        5 => json!({"type": "key_down", "keys": keys}),
        6 => json!({"type": "key_up", "keys": keys}),
        7 => json!({"type": "type", "text": "A bП\t\r\n"}),
        8 => json!({"type": "hold_key", "keys": keys, "seconds": 1}),
        _ => key(keys),
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn nothing_that_activates_hides_in_an_inert_step_and_no_key_is_left_to_repeat(actions in prop::collection::vec(any_action(), 1..20)) {
        let mut gate = gate("default = 'allow'");
        let (mut keys, mut buttons) = (std::collections::BTreeSet::new(), 0);
        for action in actions {
            for step in gate.plan(&serde_json::from_value(action).unwrap(), SCREEN).unwrap() {
                let intent = step.intent().clone();
                for input in gate.permit_setup(step).unwrap().inputs() {
                    match (*input, &intent) {
                        (Input::Key { key, down: true }, _) if key.is_modifier() => prop_assert!(keys.insert(key)),
                        (Input::Key { key, down: true }, Intent::Inert) if key.is_lock() => prop_assert!(keys.insert(key)),
                        (Input::Tap(key), Intent::Keys(chord)) => prop_assert!(chord.key == Some(key) && chord.modifiers == keys),
                        (Input::Key { key, down: true }, Intent::Keys(chord)) => prop_assert!(chord.key == Some(key) && chord.modifiers == keys && keys.insert(key)),
                        (Input::Key { key, down: false }, _) => prop_assert!(keys.remove(&key)),
                        (Input::Button { down, .. }, Intent::Pointer { .. }) => buttons += if down { 1 } else { -1 },
                        (Input::Wheel { .. } | Input::SidewaysWheel { .. }, Intent::Pointer { .. }) | (Input::Pause(_), _) | (Input::Move(_), Intent::Inert) => {}
                        other => prop_assert!(false, "{other:?}"),
                    }
                    prop_assert!((0..=1).contains(&buttons));
                }
                prop_assert!(keys.iter().all(|key| key.is_modifier()));
            }
        }
    }
}

#[test]
fn a_known_screen_has_its_own_rules_and_any_other_holds_all_input() {
    let rules = "default = 'allow'
        rules = [{ name = 'never', verdict = 'deny', keys = 'F12' }, { name = 'any', verdict = 'allow', keys = 'F10' }]
        [screen.known.entry]
        anchors = [{ text = 'ENTRY', region = { x = 0, y = 0, width = 9, height = 9 } }]
        regions.Help = { x = 0, y = 0, width = 9, height = 9 }
        rules = [
            { name = 'typing', verdict = 'allow', typing = true },
            { name = 'help', verdict = 'allow', control = { name = 'Help' } },
            { name = 'leave', verdict = 'allow', keys = 'F12' },
        ]";
    let screens = parse(&format!("image = 'x'\n[screen]\n{rules}")).screen.unwrap().known;
    let whole = deskgate_api::Rect { x: 0, y: 0, width: 1280, height: 800 };
    let elsewhere = json!({"type": "click", "x": 50, "y": 50});
    for (action, on_entry, on_other) in [
        (key("a"), Allow, Hold),
        (key("Enter"), Hold, Hold),
        (key("F10"), Hold, Hold),
        (key("F12"), Deny, Deny),
        (click(), Allow, Hold),
        (elsewhere, Hold, Hold),
    ] {
        let pointer = serde_json::from_value::<Action>(action.clone()).unwrap().last_point();
        let verdicts = [Some(("entry", screens["entry"].get_ref())), None].map(|screen| {
            let target = deskgate_gate::profile::seen_target(screen, whole, pointer);
            run(&mut gate(rules), action.clone(), Some(&target)).0
        });
        assert_eq!(verdicts, [on_entry, on_other], "{action}");
    }
}

#[test]
fn typed_text_is_kept_as_it_was_corrected_and_never_from_a_password_field() {
    let (mut gate, text) = (gate(""), |text: &str| json!({"type": "type", "text": text}));
    for (role, action) in [
        ("text", text("Müller & Söhne\t97")),
        ("text", key("Backspace")),
        ("text", text("6\twrong")),
        ("text", key("ctrl+a")),
        ("text", text("right\t")),
        ("password", text("secret")),
    ] {
        assert_eq!(run(&mut gate, action, Some(&target(role, "Field"))).0, Allow);
    }
    let texts: Vec<_> = gate.typed().into_iter().map(|typed| typed.text).collect();
    assert_eq!(texts, ["Müller & Söhne", "96", "right"]);
}
