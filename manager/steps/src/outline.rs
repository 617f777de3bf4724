//! The front window in a few lines, for a model.

use std::collections::HashSet;

use deskgate_api::visible;
use deskgate_helper_protocol::role;
use similar::{Algorithm, ChangeTag, capture_diff_slices};

use crate::layout::{Item, Layout, Source};

const MAX_LINES: usize = 300;
const MAX_LINE_CHARACTERS: usize = 2000;
const UNNAMED: [&str; 8] = [
    role::CELL,
    role::COLUMN_HEADER,
    role::TABLE,
    role::SCROLL_BAR,
    role::TAB_LIST,
    role::PANEL,
    role::ICON,
    role::OTHER,
];

/// The guest's text cannot pass for a further line, or a further name.
fn plain(text: &str) -> String {
    visible(&format!("{:.200}", text.trim())).replace('|', "¦")
}

fn joined<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    texts.map(plain).collect::<Vec<_>>().join("|")
}

fn field(item: &Item) -> String {
    let kind = if item.is(&[role::TEXT]) { String::new() } else { format!("{} ", plain(&item.role)) };
    format!("{kind}{}={}", plain(&item.name), plain(item.value.as_deref().unwrap_or_default()))
}

pub fn lines(layout: &Layout) -> Vec<String> {
    let mut items: Vec<_> =
        layout.items.iter().filter(|item| !item.text().trim().is_empty() || !item.name.is_empty()).collect();
    items.sort_by_key(|item| (item.bounds.centre().y / 8, item.bounds.x));
    let (fields, others): (Vec<&Item>, Vec<_>) = items.into_iter().partition(|item| item.is_field());
    // A label that only repeats another name says nothing.
    let named = layout
        .items
        .iter()
        .filter(|item| !item.is(&[role::LABEL]) && !item.is(&UNNAMED))
        .map(|item| &item.name);
    let mut told: HashSet<_> =
        named.chain([&layout.title]).map(|name| (role::LABEL, name.as_str())).collect();
    let mut by_role: Vec<(&str, Vec<&str>)> = Vec::new();
    for item in others.iter().filter(|item| !item.is(&UNNAMED) && told.insert((&item.role, &item.name))) {
        match by_role.iter().position(|(role, _)| *role == item.role) {
            Some(index) => by_role[index].1.push(&item.name),
            None if by_role.len() < role::ALL.len() => by_role.push((&item.role, vec![&item.name])),
            None => {}
        }
    }
    let mut lines = vec![format!("window: {}", plain(&layout.title))];
    lines.extend(
        by_role.into_iter().map(|(role, names)| format!("{}: {}", plain(role), joined(names.into_iter()))),
    );
    lines.extend(fields.into_iter().map(field));
    let rows = layout.rows();
    for (index, table) in
        layout.items.iter().enumerate().filter(|(_, item)| item.is(&[role::TABLE])).take(MAX_LINES)
    {
        let headers =
            layout.items.iter().filter(|item| item.table == Some(index) && item.is(&[role::COLUMN_HEADER]));
        let titles = joined(headers.map(|header| header.name.as_str()));
        let own = rows.iter().filter(|row| row[0].table == Some(index));
        let mark = if table.source == Source::Guest { "" } else { " (by OCR)" };
        if own.clone().next().is_some() || !titles.is_empty() {
            lines.push(format!("table{mark}: {titles}"));
            lines.extend(own.map(|row| {
                format!(" {}", joined(row.iter().map(|cell| cell.name.as_str())).trim_end_matches('|'))
            }));
        }
    }
    if lines.len() > MAX_LINES {
        lines.truncate(MAX_LINES);
        lines.push("…".into());
    }
    lines.into_iter().map(|line| format!("{line:.MAX_LINE_CHARACTERS$}")).collect()
}

/// The lines that have gone, after a `-`, and those that are new, after a `+`. Another window is given whole.
pub fn changes(before: &[String], now: &[String]) -> String {
    let steps = capture_diff_slices(Algorithm::Myers, before, now);
    let marked =
        steps.iter().flat_map(|step| step.iter_changes(before, now)).filter_map(|change| {
            match change.tag() {
                ChangeTag::Equal => None,
                tag => Some(format!("{tag}{}", change.value())),
            }
        });
    match (marked.collect::<Vec<_>>().join("\n"), now.join("\n")) {
        (changes, _) if changes.is_empty() => "no change".into(),
        (changes, whole) if changes.len() < whole.len() => changes,
        (_, whole) => whole,
    }
}
