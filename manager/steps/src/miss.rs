//! Saying why a target was not found, with the candidates.

use deskgate_api::{Selector, visible};
use deskgate_gate::names::{Patterns, folded};
use deskgate_helper_protocol::role;
use similar::{Algorithm, DiffOp, capture_diff_slices};

use crate::layout::{Item, Layout};

const MAX_CANDIDATES: usize = 12;
const MAX_RANKED: usize = 500;
/// A window with more labels than this is a form, and not a message.
const MAX_MESSAGE_LABELS: usize = 4;

pub fn quote(text: &str) -> String {
    format!("“{}”", visible(&format!("{text:.200}")))
}

fn listed(count: usize, texts: impl Iterator<Item = String>) -> String {
    let (mut texts, more) =
        (Vec::from_iter(texts.take(MAX_CANDIDATES)), count.saturating_sub(MAX_CANDIDATES));
    texts.extend((more > 0).then(|| format!("and {more} more")));
    texts.join(", ")
}

/// `candidates` are texts, each with the words for it. Those most like `wanted` come first.
fn nearest(wanted: &str, mut candidates: Vec<(String, String)>) -> String {
    let short = |text: &str| folded(&format!("{text:.60}")).chars().collect::<Vec<_>>();
    candidates.truncate(MAX_RANKED);
    candidates.sort_by_cached_key(|(text, _)| {
        let (wanted, text) = (short(wanted), short(text));
        let steps = capture_diff_slices(Algorithm::Myers, &wanted, &text).into_iter();
        let shared: usize =
            steps.map(|step| if let DiffOp::Equal { len, .. } = step { len } else { 0 }).sum();
        std::cmp::Reverse(1000 * shared / (wanted.len() + text.len() + 1))
    });
    let mut words: Vec<_> = candidates.into_iter().map(|(_, words)| words).collect();
    words.dedup();
    listed(words.len(), words.into_iter())
}

pub fn named(item: &Item) -> String {
    format!("{} {}", visible(&format!("{:.20}", item.role)), quote(&item.name))
}

/// The front window's title, and its message if it is a dialog.
pub fn front_window(layout: &Layout) -> String {
    let labels = layout.items.iter().filter(|item| item.is(&[role::LABEL]) && !item.name.trim().is_empty());
    let labels: Vec<_> = labels.map(|label| quote(&label.name)).collect();
    let message = (1..=MAX_MESSAGE_LABELS)
        .contains(&labels.len())
        .then(|| format!(", which says {}", labels.join(" ")));
    format!("the window in front is {}{}", quote(&layout.title), message.unwrap_or_default())
}

/// `unseen_cells` are the texts of cells that are out of view.
pub fn no_match(selector: &Selector, layout: &Layout, unseen_cells: Vec<String>) -> String {
    let (roles, name) = (Patterns::new(&selector.role), selector.name.0.first().map_or("", String::as_str));
    let with_words = |item: &Item| (item.name.clone(), named(item));
    let of_role = |wanted: &dyn Fn(&Item) -> bool| {
        let items = layout.items.iter().filter(|item| !item.name.trim().is_empty() && wanted(item));
        items.map(with_words).collect::<Vec<_>>()
    };
    let cells = layout.items.iter().filter(|item| item.is(&[role::CELL]));
    let candidates = match &selector.row {
        _ if !Patterns::new(&selector.window).admit(&layout.title) || selector.role.0 == [role::WINDOW] => {
            nearest(name, of_role(&|item| item.is(&[role::BUTTON])))
        }
        Some(row) if !cells.clone().any(|cell| cell.shows(&folded(row))) => {
            let texts =
                cells.map(|cell| cell.text().to_owned()).chain(unseen_cells).filter(|text| !text.is_empty());
            nearest(row, texts.map(|text| (text.clone(), format!("cell {}", quote(&text)))).collect())
        }
        Some(_) => nearest(name, of_role(&|item| item.is(&[role::COLUMN_HEADER]))),
        None => match of_role(&|item| roles.admit(&item.role)) {
            none if none.is_empty() => nearest(name, of_role(&|_| true)),
            some => nearest(name, some),
        },
    };
    let candidates =
        Some(candidates).filter(|list| !list.is_empty()).map(|list| format!(", and has: {list}"));
    format!("{selector} does not show; {}{}", front_window(layout), candidates.unwrap_or_default())
}

/// `matches` are in reading order, each in words.
pub fn several(selector: &Selector, count: usize, matches: impl Iterator<Item = String>) -> String {
    let numbered = listed(count, (1..).zip(matches).map(|(number, words)| format!("({number}) {words}")));
    match selector.nth {
        Some(_) => format!("{selector} does not show; there are only {count}: {numbered}"),
        None => format!(
            "{count} controls match {selector}: {numbered}. Name it more closely, or pick one with `nth`"
        ),
    }
}

pub fn in_words(item: &Item, layout: &Layout) -> String {
    let is_beside = |cell: &&Item| {
        cell.is(&[role::CELL])
            && cell.table == item.table
            && (cell.bounds.y..cell.bounds.bottom()).contains(&item.bounds.centre().y)
    };
    match item.is(&[role::CELL]) {
        true => row_in_words(layout.items.iter().filter(is_beside).map(Item::text)),
        false => named(item),
    }
}

pub fn row_in_words<'a>(cells: impl Iterator<Item = &'a str>) -> String {
    format!(
        "the row {}",
        quote(&cells.filter(|text| !text.is_empty()).take(8).collect::<Vec<_>>().join(" | "))
    )
}
