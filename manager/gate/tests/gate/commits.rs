//! The screen gate's default: what may commit is held until a rule names it.

use deskgate_api::Verdict::{Allow, Hold};
use deskgate_gate::screen::ScreenGate;
use deskgate_helper_protocol::Bounds;
use serde_json::{Value, json};

use crate::screen::{SCREEN, click, gate, key, run, target};

fn typing(text: &str) -> Value {
    json!({"type": "type", "text": text})
}

#[test]
fn looking_and_typing_pass_and_whatever_may_commit_is_held() {
    let scroll = || json!({"type": "scroll", "x": 5, "y": 5, "dy": 1});
    for (action, role, name, verdict) in [
        (click(), "text", "Amount", Allow),
        (typing("12 a"), "text", "Amount", Allow),
        (key("ctrl+a"), "text", "Amount", Allow),
        (key("Tab"), "button", "OK", Allow),
        (click(), "tab", "Lines", Allow),
        (click(), "menu", "File", Allow),
        (click(), "cell", "Bolt", Allow),
        (scroll(), "table", "", Allow),
        (typing("Paper"), "panel", "", Allow),
        (click(), "button", "OK", Hold),
        (click(), "button", "Book", Hold),
        (click(), "button", "Buchen", Hold),
        (click(), "menu item", "Unpost Bill", Hold),
        (click(), "check box", "Released", Hold),
        (click(), "link", "more", Hold),
        (click(), "panel", "", Hold),
        (key("Enter"), "text", "Amount", Hold),
        (key("KP_Enter"), "panel", "", Hold),
        (key("space"), "button", "OK", Hold),
        (key("Delete"), "table", "", Hold),
        (key("ctrl+s"), "text", "Amount", Hold),
    ] {
        assert_eq!(
            run(&mut gate(""), action.clone(), Some(&target(role, name))).0,
            verdict,
            "{action} on {role}"
        );
    }
    let named = "rules = [{ name = 'r', verdict = 'allow', control = { name = 'Find' } }]";
    assert_eq!(run(&mut gate(named), click(), Some(&target("button", "Find"))).0, Allow);
}

#[test]
fn leaving_an_edited_row_is_held_and_no_rule_lets_a_rejected_one_be_left() {
    let register = target("panel", "");
    let after_typing = |rules| {
        let mut gate = gate(rules);
        assert_eq!(run(&mut gate, key("Tab"), Some(&register)).0, Allow);
        assert_eq!(run(&mut gate, typing("123.45"), Some(&register)).0, Allow);
        gate
    };
    for leaving in ["Tab", "shift+Tab", "Down", "PageUp", "Enter"] {
        assert_eq!(run(&mut after_typing(""), key(leaving), Some(&register)).0, Hold, "{leaving}");
    }
    assert_eq!(run(&mut after_typing(""), click(), Some(&target("tab", "Accounts"))).0, Hold);

    for rules in [
        "rules = [{ name = 'next', verdict = 'allow', keys = 'Tab' }]",
        "default = 'allow'\nrules = [{ name = 'book', verdict = 'hold', keys = 'Enter' }, { name = 'type', verdict = 'allow', typing = true }]",
    ] {
        let mut gate = after_typing(rules);
        let verdicts =
            ["Tab", "Enter", "Tab", "9", "Tab"].map(|keys| run(&mut gate, key(keys), Some(&register)).0);
        assert_eq!(verdicts, [Allow, Hold, Hold, Allow, Hold], "{rules}");
    }
}

#[test]
fn leaving_a_text_field_is_held_only_if_it_is_a_tables_editor() {
    let leave = |table_x| {
        let (mut gate, field): (ScreenGate, _) = (gate(""), target("text", ""));
        run(&mut gate, typing("96"), Some(&field));
        let tab = gate.plan(&deskgate_api::Action::key("Tab"), SCREEN).unwrap().pop_front().unwrap();
        assert!(gate.needs_place_of_edit(&tab));
        let mut table = target("table", "").control;
        table.bounds = Bounds { x: table_x, y: 0, width: 400, height: 300 };
        gate.place_edit(Some(&[table]));
        run(&mut gate, key("Tab"), Some(&field)).0
    };
    assert_eq!([leave(0), leave(100)], [Hold, Allow]);
}
