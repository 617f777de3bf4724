use deskgate_api::{Action, Point};
use serde_json::{Value, json};

use crate::window::{Window, control, table};

fn click(target: Value) -> Value {
    json!({"type": "click", "target": target})
}

fn set(name: &str, value: &str) -> Value {
    json!({"type": "set", "target": {"name": name}, "value": value})
}

fn clicks(window: &Window) -> Vec<(i32, i32)> {
    let points = window.state().sent.iter().filter_map(Action::last_point).collect::<Vec<_>>();
    points.into_iter().map(|Point { x, y }| (x / 100, y / 20)).collect()
}

#[tokio::test(start_paused = true)]
async fn no_match_names_the_nearest_candidates_and_presses_nothing() {
    let window = Window::with(vec![
        control("button", "Cancel", None, (0, 0)),
        control("button", "Post now", None, (1, 0)),
    ]);
    let failure = window.perform(click(json!({"role": "button", "name": "Post"}))).await.unwrap_err();
    assert!(
        failure.is_missing && failure.why.ends_with("has: button “Post now”, button “Cancel”"),
        "{failure}"
    );
    assert!(window.state().sent.is_empty());
}

#[tokio::test(start_paused = true)]
async fn several_matches_are_no_miss_and_need_a_number() {
    let window =
        Window::with(vec![control("button", "Add", None, (0, 5)), control("button", "Add", None, (3, 1))]);
    let failure = window.perform(click(json!({"name": "add"}))).await.unwrap_err();
    assert!(!failure.is_missing && failure.why.starts_with("2 controls match"), "{failure}");
    window.perform(click(json!({"name": "add", "nth": 2}))).await.unwrap();
    assert_eq!(clicks(&window), [(0, 5)]);
}

#[tokio::test(start_paused = true)]
async fn a_cell_goes_by_its_column_and_a_whole_text_of_its_row() {
    let window =
        Window::with(table(&[["Product", "Quantity"], ["Bolt M8x40", "5"], ["Bolt M8", "7"], ["Nut", "7"]]));
    window.perform(click(json!({"name": "Quantity", "row": "Bolt M8"}))).await.unwrap();
    let failure = window.perform(click(json!({"name": "Product", "row": "7"}))).await.unwrap_err();
    assert!(failure.why.contains("(1) the row “Bolt M8 | 7”, (2) the row “Nut | 7”"), "{failure}");
    assert_eq!(clicks(&window), [(1, 12)]);
}

#[tokio::test(start_paused = true)]
async fn a_control_under_a_list_is_not_clicked() {
    let window = Window::with(vec![control("button", "Post", None, (1, 1))]);
    let mut entry = control("cell", "Supplies", None, (0, 1));
    entry.bounds.width = 400;
    window.state().popup = Some(entry);
    let failure = window.perform(click(json!({"name": "Post"}))).await.unwrap_err();
    assert!(failure.why.contains("hidden by cell “Supplies”") && window.state().sent.is_empty(), "{failure}");
}

#[tokio::test(start_paused = true)]
async fn a_line_read_by_ocr_matches_a_part_only_with_stars() {
    let (window, mut line) = (Window::with(Vec::new()), control("label", "Do not Post", None, (0, 0)));
    line.bounds.width = 300;
    window.state().drawn = vec![line];
    assert!(window.perform(click(json!({"name": "Post"}))).await.unwrap_err().is_missing);
    window.perform(click(json!({"name": "*Post*"}))).await.unwrap();
    assert_eq!(clicks(&window), [(2, 0)]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_looks_behind_the_front_window_only_without_a_window() {
    let window = Window::with(vec![control("button", "OK", None, (0, 0))]);
    window.state().behind = vec![control("button", "Post", None, (0, 0))];
    let wait = |title: &str| json!({"type": "wait_for", "target": {"name": "Post", "window": title}});
    assert!(window.perform(wait("")).await.is_ok());
    assert!(window.perform(wait("*")).await.is_err());
    assert!(window.perform(click(json!({"name": "Post"}))).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn set_replaces_the_text_and_fails_unless_it_reads_back() {
    let window = Window::with(vec![
        control("label", "Code", None, (0, 0)),
        control("text", "Code", Some("010"), (1, 0)),
    ]);
    assert_eq!(window.perform(set("Code", "10")).await.unwrap().unwrap(), "10");
    window.state().max_length = Some(4);
    let failure = window.perform(set("Code", "AB-123")).await.unwrap_err();
    assert_eq!(failure.why, "the control “Code” reads back as “AB-1”, and not as “AB-123”");
}

#[tokio::test(start_paused = true)]
async fn a_field_that_has_the_value_gets_the_focus_and_a_tick_is_left_alone() {
    let window = Window::with(vec![
        control("text", "Code", Some("A"), (0, 0)),
        control("check box", "Paid", Some("unchecked"), (0, 1)),
    ]);
    for (name, value) in [("Paid", "yes"), ("Paid", "checked"), ("Code", "A")] {
        window.perform(set(name, value)).await.unwrap();
    }
    assert_eq!(clicks(&window), [(0, 1), (0, 0)]);
    assert_eq!(window.state().sent.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_check_takes_a_number_as_the_application_writes_it_but_not_a_code() {
    let window = Window::with(vec![
        control("text", "Total", Some("1,250.00"), (0, 0)),
        control("text", "Code", Some("010"), (0, 1)),
    ]);
    let check = |name, value| json!({"type": "wait_for", "target": {"name": name}, "value": value});
    assert!(window.perform(check("Total", "1250")).await.is_ok());
    assert!(window.perform(check("Total", "125")).await.is_err());
    assert!(window.perform(check("Code", "10")).await.is_err());
}
