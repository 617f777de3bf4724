use deskgate_api::Verdict::{self, Allow, Hold};
use deskgate_gate::layout::Layout;
use deskgate_gate::screen::{Ability, BlindSpots, Hardware, Input};
use deskgate_helper_protocol::Target;
use serde_json::{Value, json};

use crate::screen::{click, gate, key, run, target};

const POST: &str =
    "default = 'allow'\nrules = [{ name = 'post', verdict = 'hold', control = { name = 'Post' } }";

fn on_windows(lacks: &[Ability], more_rules: &str, action: Value, reported: Target) -> Verdict {
    let spots = BlindSpots { lacks: lacks.to_vec(), has_windows_helper: true };
    let believed = spots.believe(reported, action["type"] != "click");
    run(&mut gate(&format!("{POST}{more_rules}]")), action, believed.as_ref()).0
}

fn field_with_default(name: &str) -> Target {
    Target { default_button: Some(target("button", name).control), ..target("text", "Quantity") }
}

#[test]
fn enter_is_held_where_windows_shows_no_default_button_unless_a_rule_names_the_key() {
    let field = || target("text", "Quantity");
    for enter in [key("Enter"), key("KP_Enter"), json!({"type": "type", "text": "9\n"})] {
        assert_eq!(on_windows(&[], "", enter.clone(), field()), Hold, "{enter}");
        assert_eq!(on_windows(&[], "", enter.clone(), target("cell", "96")), Hold);
        assert_eq!(on_windows(&[], "", enter.clone(), field_with_default("Find")), Allow);
        assert_eq!(
            on_windows(&[], ", { name = 'next', verdict = 'allow', keys = 'Enter' }", enter, field()),
            Allow
        );
    }
    assert_eq!(on_windows(&[], "", key("Enter"), target("button", "Find")), Allow);
    assert_eq!(on_windows(&[], "", key("a"), field()), Allow);
    assert_eq!(BlindSpots::default().believe(field(), true), Some(field()));
}

#[test]
fn a_rule_that_allows_a_whole_window_does_not_reach_the_unseen_button() {
    let rule = ", { name = 'all else', verdict = 'allow', window = 'Main' }";
    assert_eq!(on_windows(&[], rule, key("Enter"), target("text", "Quantity")), Hold);
}

#[test]
fn a_failed_check_never_makes_a_verdict_laxer_and_no_chord_changes_the_tab_unasked() {
    let rule = ", { name = 'next', verdict = 'allow', keys = 'Enter' }";
    for lacks in [&[][..], &[Ability::DefaultButtons]] {
        assert_eq!(on_windows(lacks, rule, key("Enter"), field_with_default("Post")), Hold);
    }
    for chord in ["ctrl+PageDown", "ctrl+shift+PageUp", "ctrl+Tab"] {
        assert_eq!(on_windows(&[], "", key(chord), target("text", "Quantity")), Hold, "{chord}");
    }
}

#[test]
fn each_ability_that_failed_its_check_holds_its_own_steps_and_no_others() {
    let steps = || {
        [
            (click(), target("button", "Find")),
            (key("a"), target("text", "Quantity")),
            (key("Enter"), field_with_default("Find")),
            (click(), target("tab", "Lines")),
            (click(), target("cell", "96")),
        ]
    };
    let held = |lacks: &[Ability]| {
        steps().map(|(action, seen)| u8::from(on_windows(lacks, "", action, seen) == Hold))
    };
    assert_eq!(held(&[]), [0; 5]);
    assert_eq!(held(&[Ability::Controls]), [1; 5]);
    assert_eq!(held(&[Ability::Scaling]), [1, 0, 0, 1, 1]);
    assert_eq!(held(&[Ability::TextEntry]), [0, 1, 1, 0, 0]);
    assert_eq!(held(&[Ability::Menus]), [0, 1, 1, 0, 0]);
    assert_eq!(held(&[Ability::DefaultButtons]), [0, 0, 1, 0, 0]);
    assert_eq!(held(&[Ability::HiddenTabs]), [0, 0, 0, 1, 0]);
    assert_eq!(held(&[Ability::LargeGrids]), [0, 0, 0, 0, 1]);
}

#[test]
fn the_french_keys_that_are_dead_on_windows_are_not_pressed_there() {
    let taps = |is_windows| {
        let mut gate =
            gate("").with_hardware(Hardware { layout: Layout::French, is_windows, ..Default::default() });
        let (_, inputs) =
            run(&mut gate, json!({"type": "type", "text": "a~`e"}), Some(&target("text", "Note")));
        inputs.iter().filter(|input| matches!(input, Input::Tap(_))).count()
    };
    assert_eq!([taps(false), taps(true)], [0, 2]);
}
