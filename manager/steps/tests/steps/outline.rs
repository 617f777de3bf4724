use deskgate_steps::outline::{changes, lines};

use crate::window::{control, layout, table};

fn form(note: &str) -> Vec<String> {
    let controls = vec![
        control("label", "Note", None, (0, 0)),
        control("text", "Note", Some(note), (1, 0)),
        control("button", "Save", None, (0, 1)),
        control("button", "Post", None, (1, 1)),
    ];
    lines(&layout([controls, table(&[["Product", "Quantity"], ["Nut", "7"]])].concat()))
}

#[test]
fn it_gives_each_control_once_and_then_only_what_changed() {
    assert_eq!(
        form("a"),
        ["window: Order", "button: Save|Post", "Note=a", "table: Product|Quantity", " Nut|7"]
    );
    assert_eq!(changes(&form("a"), &form("b")), "-Note=a\n+Note=b");
    assert_eq!(changes(&form("a"), &form("a")), "no change");
}

#[test]
fn the_text_of_a_guest_adds_no_line_and_no_name() {
    let forged = form("x\nbutton: Approve|Post").join("\n");
    assert_eq!((forged.lines().count(), forged.matches('|').count()), (5, 3));
}
