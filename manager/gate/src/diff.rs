//! The field diff between two readings of a form.

use std::collections::{HashMap, VecDeque};

use deskgate_api::{FieldChange, Source};
use deskgate_helper_protocol::{Field, Form, Table, Value};

use crate::rect;

/// A change, and the values before and after that it came from.
pub type Compared<'a> = (FieldChange, [Option<&'a Value>; 2]);

/// Every field and cell of both readings, changed or not.
pub fn diff(before: &Form, after: &Form) -> Vec<FieldChange> {
    diff_values(before, after).into_iter().map(|(change, _)| change).collect()
}

pub fn diff_values<'a>(before: &'a Form, after: &'a Form) -> Vec<Compared<'a>> {
    let mut changes = Vec::new();
    // A window's title, and so the section, can change with what is typed.
    let same_control = |a: &Field, b: &Field| a.value.id != 0 && a.value.id == b.value.id;
    let same_field = |a: &Field, b: &Field| a.section == b.section && a.label == b.label;
    for (old, new) in pair(&before.fields, &after.fields, &[&same_control, &same_field]) {
        let Some(field) = new.or(old) else { continue };
        let values = [old, new].map(|field| field.map(|field| &field.value));
        if values.iter().flatten().any(|value| !value.text.is_empty()) {
            push(&mut changes, &field.section, None, &field.label, values);
        } else if new.is_some() && !field.label.is_empty() {
            // An empty field is no change, even if it is new. Without a label, it is a search box or the like.
            push(&mut changes, &field.section, None, &field.label, [values[0].or(values[1]), values[1]]);
        }
    }
    let same_table = |a: &Table, b: &Table| a.section == b.section && a.columns == b.columns;
    let same_grid = |a: &Table, b: &Table| a.id != 0 && a.id == b.id && a.columns == b.columns;
    for (old, new) in pair(&before.tables, &after.tables, &[&same_grid, &same_table]) {
        diff_table(&mut changes, old, new);
    }
    changes
}

/// Adds what changed since a later reading, and that `changes` alone would hide: a value that was put
/// back as it began, a field that came and then changed, and a row that came and went.
pub fn merge_later(changes: &mut Vec<FieldChange>, later: Vec<FieldChange>) {
    let place = |field: &FieldChange| (field.section.clone(), field.row.clone(), field.label.clone());
    let (present, gone): (Vec<_>, Vec<_>) = later.into_iter().partition(|field| field.after.is_some());
    let mut by_place: HashMap<_, VecDeque<_>> = HashMap::new();
    present.into_iter().for_each(|field| by_place.entry(place(&field)).or_default().push_back(field));
    for field in changes.iter_mut().filter(|field| field.after.is_some()) {
        let later =
            by_place.get_mut(&place(field)).and_then(VecDeque::pop_front).filter(FieldChange::is_changed);
        if let Some(later) = later.filter(|_| !field.is_changed() || field.before.is_none()) {
            field.before = later.before;
        }
    }
    // A row that is gone is numbered after the present ones, so its number may differ between the diffs.
    let cell = |field: &FieldChange| (field.section.clone(), field.label.clone(), field.before.clone());
    let mut listed: HashMap<_, usize> = HashMap::new();
    changes
        .iter()
        .filter(|field| field.after.is_none())
        .for_each(|field| *listed.entry(cell(field)).or_default() += 1);
    for field in gone.into_iter().filter(|field| field.row.is_some()) {
        match listed.get_mut(&cell(&field)) {
            Some(count @ 1..) => *count -= 1,
            _ => changes.push(field),
        }
    }
}

fn diff_table<'a>(changes: &mut Vec<Compared<'a>>, old: Option<&'a Table>, new: Option<&'a Table>) {
    type Row = Vec<Value>;
    let Some(table) = new.or(old) else { return };
    let equal_cells =
        |a: &Row, b: &Row| a.iter().zip(b).filter(|(a, b)| a.text == b.text && a.unit == b.unit).count();
    let identical = |a: &Row, b: &Row| equal_cells(a, b) == a.len();
    let same_first_cell =
        |a: &Row, b: &Row| a.first().map(|cell| &cell.text) == b.first().map(|cell| &cell.text);
    let one_cell_apart = |a: &Row, b: &Row| a.len() > 2 && equal_cells(a, b) + 1 == a.len();

    let [old_rows, new_rows] = [old, new].map(|table| table.map_or(&[][..], |table| &table.rows));
    for (index, (old, new)) in
        pair(old_rows, new_rows, &[&identical, &same_first_cell, &one_cell_apart]).into_iter().enumerate()
    {
        let name = new
            .or(old)
            .and_then(|row| row.iter().find(|cell| !cell.text.is_empty()))
            .map_or("", |cell| &cell.text);
        let row = format!("{} · {name:.60}", index + 1);
        for (column, label) in table.columns.iter().enumerate() {
            push(changes, &table.section, Some(&row), label, [old, new].map(|row| row?.get(column)));
        }
    }
}

fn push<'a>(
    changes: &mut Vec<Compared<'a>>,
    section: &str,
    row: Option<&str>,
    label: &str,
    [old, new]: [Option<&'a Value>; 2],
) {
    let change = |label: &str, part: fn(&Value) -> &String| FieldChange {
        section: section.to_owned(),
        row: row.map(str::to_owned),
        bounds: new.and_then(|value| value.bounds).map(rect),
        ..FieldChange::new(label, old.map(part).cloned(), new.map(part).cloned(), Source::Guest)
    };
    changes.push((change(label, |value| &value.text), [old, new]));
    if [old, new].iter().flatten().any(|value| !value.unit.is_empty()) {
        changes.push((change("Unit", |value| &value.unit), [None, None]));
    }
}

type Likeness<'a, T> = &'a dyn Fn(&T, &T) -> bool;

/// Pairs items by the first likeness that finds a partner: the new ones in order, then those that are gone.
fn pair<'a, T>(
    old: &'a [T],
    new: &'a [T],
    likenesses: &[Likeness<T>],
) -> Vec<(Option<&'a T>, Option<&'a T>)> {
    let mut unpaired: Vec<&T> = old.iter().collect();
    let mut partners = vec![None; new.len()];
    for alike in likenesses {
        for (item, partner) in new.iter().zip(&mut partners).filter(|(_, partner)| partner.is_none()) {
            *partner =
                unpaired.iter().position(|other| alike(other, item)).map(|index| unpaired.remove(index));
        }
    }
    partners
        .into_iter()
        .zip(new.iter().map(Some))
        .chain(unpaired.into_iter().map(|gone| (Some(gone), None)))
        .collect()
}

pub mod number {
    /// What a number on a screen can mean: `1.000` is one or a thousand, `1.000,5` only one thing.
    pub fn readings(text: &str) -> Vec<f64> {
        readings_with(text, None)
    }

    /// The number, if it has one reading.
    pub fn parse(text: &str, decimal_mark: Option<char>) -> Option<f64> {
        let readings = readings_with(text, decimal_mark);
        readings.first().copied().filter(|first| readings.iter().all(|other| other == first))
    }

    fn readings_with(text: &str, decimal_mark: Option<char>) -> Vec<f64> {
        let text: String = text.chars().filter(|c| !c.is_whitespace() && *c != '\'').collect();
        let reading = |(grouping, point): (char, char)| {
            let (whole, fraction) = text.split_once(point).unwrap_or((&text, "0"));
            let is_grouped = whole.split(grouping).skip(1).all(|group| group.len() == 3);
            let plain = format!("{}.{fraction}", whole.replace(grouping, ""));
            let is_digits =
                plain.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
            plain.parse().ok().filter(|_| is_grouped && is_digits && !whole.is_empty())
        };
        [(',', '.'), ('.', ',')]
            .into_iter()
            .filter(|(_, point)| decimal_mark.is_none_or(|mark| mark == *point))
            .filter_map(reading)
            .collect()
    }
}
