use deskgate_gate::diff::{diff, number};
use deskgate_gate::profile::Reviewers;
use deskgate_helper_protocol::{Field, Form, Table, Value};

use crate::pass::field;

fn form(fields: &[(&str, &str, &str)], rows: &[[&str; 3]]) -> Form {
    let value = |text: &str| Value { text: text.into(), ..Value::default() };
    let fields = fields.iter().map(|(section, label, text)| Field {
        section: (*section).into(),
        label: (*label).into(),
        value: value(text),
    });
    let columns = ["Product", "Quantity", "State"].map(String::from).into();
    let rows = rows.iter().map(|row| row.map(value).into()).collect();
    Form {
        fields: fields.collect(),
        tables: vec![Table { section: "Lines".into(), columns, rows, ..Table::default() }],
        ..Form::default()
    }
}

fn changes(before: &Form, after: &Form) -> Vec<String> {
    let changed = diff(before, after).into_iter().filter(|field| field.is_changed());
    changed
        .map(|field| {
            format!(
                "{} {}: {:?} {:?}",
                field.row.unwrap_or(field.section),
                field.label,
                field.before,
                field.after
            )
            .replace(['"', '(', ')'], "")
            .replace("Some", "")
        })
        .collect()
}

#[test]
fn fields_are_matched_by_tab_and_label_and_unchanged_ones_stay_listed() {
    let before = form(
        &[("", "Note", "a"), ("Other", "Note", "b"), ("Other", "Urgent", "unchecked"), ("", "", "")],
        &[],
    );
    let after =
        form(&[("Other", "Urgent", "checked"), ("Other", "Note", "b"), ("", "Note", "a"), ("", "", "")], &[]);
    assert_eq!(changes(&before, &after), ["Other Urgent: unchecked checked"]);
    assert_eq!(diff(&before, &after).len(), 3);
}

#[test]
fn rows_are_added_removed_and_changed_and_sorting_is_no_change() {
    let before = form(&[], &[["Bolt", "100", "Draft"], ["Bolt", "5", "Draft"], ["Nut", "7", "Draft"]]);
    assert_eq!(
        changes(
            &before,
            &form(&[], &[["Nut", "7", "Draft"], ["Bolt", "5", "Draft"], ["Bolt", "100", "Draft"]])
        ),
        [""; 0]
    );
    let after = form(&[], &[["Bolt", "5", "Draft"], ["Bolt", "96", "Draft"], ["Belt", "1", "Draft"]]);
    let expected = [
        "2 · Bolt Quantity: 100 96",
        "3 · Belt Product: None Belt",
        "3 · Belt Quantity: None 1",
        "3 · Belt State: None Draft",
        "4 · Nut Product: Nut None",
        "4 · Nut Quantity: 7 None",
        "4 · Nut State: Draft None",
    ];
    assert_eq!(changes(&before, &after), expected);
}

#[test]
fn a_number_keeps_every_reading_that_it_can_have() {
    assert_eq!(number::readings("1.000"), [1.0, 1000.0]);
    assert_eq!(number::readings("1.000,5"), [1000.5]);
    assert_eq!(number::readings("-0.12"), [-0.12]);
    for text in ["", "NaN", "1e3", "9\u{202e}6", "1,2,3"] {
        assert!(number::readings(text).is_empty(), "{text:?}");
    }
}

#[test]
fn a_second_reviewer_is_needed_above_a_value_or_in_doubt() {
    let demand: Reviewers = toml::from_str("count = 2\nfield = 'Quantity'\nabove = 500").unwrap();
    let needed = |values: &[&str]| {
        demand.needed(&values.iter().map(|value| field("Quantity", "1", value)).collect::<Vec<_>>())
    };
    assert_eq!(needed(&["96", "500"]), 1);
    assert_eq!([needed(&["96", "501"]), needed(&["1.000"]), needed(&["many"]), needed(&[])], [2; 4]);
    let removed = deskgate_api::FieldChange { after: None, ..field("Quantity", "900", "") };
    assert_eq!(demand.needed(&[field("Quantity", "900", "9")]), 2);
    assert_eq!(demand.needed(&[removed, field("Quantity", "", "9")]), 2);
    assert_eq!(demand.needed(&[field("Quantity", "", "9")]), 1);
}

#[test]
fn a_field_is_followed_through_a_change_of_its_windows_title() {
    let titled = |section: &str, text: &str| {
        let value = Value { text: text.into(), id: 7, ..Value::default() };
        Form {
            fields: vec![Field { section: section.into(), label: "Bill ID".into(), value }],
            ..Form::default()
        }
    };
    let [change] = &diff(&titled("New Bill", ""), &titled("New Bill - B-77", "B-77"))[..] else { panic!() };
    assert_eq!((change.before.as_deref(), change.after.as_deref()), (Some(""), Some("B-77")));
}
