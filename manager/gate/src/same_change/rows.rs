//! Pairing the fields of two runs. Rows match by their content and their links, in any order.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::{BuildHasher, Hash, RandomState};

use deskgate_api::{FieldChange, Source, Variance};

use super::values::{essence, is_same};
use crate::locale::Locale;

/// How far links are followed, such as from a booking to its transaction, its bill and that bill's lines.
const LINK_DEPTH: usize = 6;

/// A table's row, or a field by itself.
struct Row<'a> {
    cells: Vec<&'a FieldChange>,
    /// Of its content alone.
    content: u64,
    /// Of its content and that of the rows that it is linked with.
    context: u64,
}

fn new_key(cell: &FieldChange) -> Option<(&String, &String)> {
    if let Some(Variance::NewKey(table)) = &cell.varies { Some((table, cell.after.as_ref()?)) } else { None }
}

fn sorted<T: Ord + Hash>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    items.sort();
    items
}

fn rows<'a>(fields: &'a [FieldChange], locale: Locale, hasher: &RandomState) -> Vec<Row<'a>> {
    let (mut grouped, mut places) = (Vec::<Vec<&FieldChange>>::new(), HashMap::new());
    // Neither a field that stays blank nor an expected value that no field has is part of the change.
    let has_value = |field: &&FieldChange| match field.row {
        Some(_) => field.before.is_some() || field.after.is_some(),
        None => field.is_changed() || field.after.as_ref().is_some_and(|text| !text.is_empty()),
    };
    for field in fields.iter().filter(has_value) {
        let own = field.row.as_ref().map(|row| *places.entry((&field.section, row)).or_insert(grouped.len()));
        match grouped.get_mut(own.unwrap_or(usize::MAX)) {
            Some(cells) => cells.push(field),
            None => grouped.push(vec![field]),
        }
    }
    let row = |mut cells: Vec<&'a FieldChange>| {
        cells.sort_by_key(|cell| &cell.label);
        // Only on the wire does a row's title say something that its cells do not.
        let title = cells[0].row.as_ref().map(|title| (cells[0].source == Source::Wire).then_some(title));
        let essences: Vec<_> = cells.iter().map(|cell| (&cell.label, essence(cell, locale))).collect();
        let content = hasher.hash_one((&cells[0].section, title, essences));
        Row { cells, content, context: content }
    };
    let mut rows: Vec<_> = grouped.into_iter().map(row).collect();
    for _ in 0..LINK_DEPTH {
        let mut users = HashMap::<_, Vec<_>>::new();
        for row in &rows {
            let keys = row.cells.iter().filter_map(|cell| Some((new_key(cell)?, &cell.label)));
            keys.for_each(|(key, label)| users.entry(key).or_default().push((row.context, label)));
        }
        let users: HashMap<_, _> =
            users.into_iter().map(|(key, users)| (key, hasher.hash_one(sorted(users.into_iter())))).collect();
        for row in &mut rows {
            let links: Vec<_> = row.cells.iter().filter_map(|cell| users.get(&new_key(cell)?)).collect();
            row.context = hasher.hash_one((row.context, links));
        }
    }
    rows
}

/// Takes the pairs that agree on `key` out of both lists.
fn pair<'a, K: Ord>(lists: &mut [Vec<Row<'a>>; 2], key: impl Fn(&Row<'a>) -> K) -> Vec<[Row<'a>; 2]> {
    let [approved, now] = std::mem::take(lists);
    let (mut waiting, mut pairs) = (BTreeMap::<_, VecDeque<_>>::new(), Vec::new());
    approved.into_iter().for_each(|row| waiting.entry(key(&row)).or_default().push_back(row));
    for row in now {
        match waiting.get_mut(&key(&row)).and_then(VecDeque::pop_front) {
            Some(partner) => pairs.push([partner, row]),
            None => lists[1].push(row),
        }
    }
    lists[0] = waiting.into_values().flatten().collect();
    pairs
}

fn name(cell: &FieldChange) -> String {
    cell.row.as_ref().map_or(cell.label.clone(), |_| format!("{}, in {},", cell.label, cell.place()))
}

fn words(cell: Option<&FieldChange>) -> String {
    let Some(cell) = cell else { return "not there".into() };
    let [before, after] = [&cell.before, &cell.after]
        .map(|text| text.as_ref().map_or("nothing".into(), |text| format!("“{text:.100}”")));
    if cell.is_changed() && cell.before.is_some() { format!("{before} → {after}") } else { after }
}

fn describe(approved: Option<&FieldChange>, now: Option<&FieldChange>) -> Option<String> {
    Some(format!("{} was {}, and is now {}", name(now.or(approved)?), words(approved), words(now)))
}

pub(super) fn differences(
    approved: &[FieldChange],
    now: &[FieldChange],
    locale: Locale,
    has_draft: bool,
) -> Vec<String> {
    let hasher = RandomState::new();
    let mut lists = [approved, now].map(|fields| rows(fields, locale, &hasher));
    let befores = |row: &Row| Vec::from_iter(row.cells.iter().map(|cell| cell.before.clone()));
    let mut pairs = pair(&mut lists, |row| (row.context, befores(row)));
    pairs.extend(pair(&mut lists, |row| row.context));
    // A saved draft no longer has what the first run removed.
    lists[0].retain(|row| {
        !has_draft || row.cells.iter().any(|cell| cell.after.is_some() || cell.source == Source::Database)
    });
    let is_linked_alike = lists.iter().all(Vec::is_empty);

    // The rest are paired only to say what differs.
    pairs.extend(pair(&mut lists, |row| row.content));
    let place = |row: &Row| {
        (row.cells[0].section.clone(), row.cells[0].row.is_none().then(|| row.cells[0].label.clone()))
    };
    pairs.extend(pair(&mut lists, |row| (place(row), row.cells[0].row.clone())));
    pairs.extend(pair(&mut lists, place));
    let mut found = Vec::new();
    for [approved, now] in pairs {
        let mut partners = HashMap::<_, VecDeque<_>>::new();
        approved.cells.iter().for_each(|cell| partners.entry(&cell.label).or_default().push_back(*cell));
        for cell in now.cells {
            let partner = partners.get_mut(&cell.label).and_then(VecDeque::pop_front);
            if !partner.is_some_and(|partner| is_same(partner, cell, locale, has_draft)) {
                found.extend(describe(partner, Some(cell)));
            }
        }
        found.extend(sorted(partners.into_values().flatten().filter_map(|cell| describe(Some(cell), None))));
    }
    for (rows, fate) in lists.iter().zip(["is gone", "is new"]) {
        found.extend(rows.iter().map(|row| match row.cells[0] {
            cell if cell.row.is_some() => format!("the row {} {fate}", cell.place()),
            cell => format!("{} {fate}, with {}", cell.label, words(Some(cell))),
        }));
    }
    if found.is_empty() && !is_linked_alike {
        found.push("the rows have the same values, but belong to other records or lines".into());
    }
    found
}
