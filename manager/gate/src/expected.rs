//! Comparing an approval's fields with what the operator expects.

use std::collections::{HashMap, HashSet};

use deskgate_api::{Check, Expected, ExpectedValue, FieldChange, Source};

use crate::locale::Locale;

fn is_same_text(a: &str, b: &str) -> bool {
    fn folded(text: &str) -> impl Iterator<Item = char> {
        text.split_whitespace().flat_map(|word| word.chars().flat_map(char::to_lowercase).chain([' ']))
    }
    folded(a).eq(folded(b))
}

fn has_value(field: &FieldChange, wanted: &ExpectedValue, locale: Locale) -> bool {
    if field.doubt.is_some() {
        return false;
    }
    let shown = field.after.as_deref().unwrap_or_default();
    let own = if matches!(field.source, Source::Wire | Source::Database) { Locale::PLAIN } else { locale };
    match wanted {
        ExpectedValue::Number(number) => {
            own.number(shown).is_some_and(|shown| number.as_f64() == Some(shown))
        }
        ExpectedValue::Text(text) => match (own.number(shown), locale.number(text)) {
            (Some(shown), Some(wanted)) => shown == wanted,
            _ => {
                is_same_text(shown, text)
                    || own.date(shown).is_some_and(|shown| locale.date(text) == Some(shown))
            }
        },
    }
}

/// Marks each field that an expected value names, and adds one for each value that no field has.
/// `unread_rows` are the table rows that `fields` lacks.
pub fn check(fields: &mut Vec<FieldChange>, unread_rows: u64, expected: &[Expected], locale: Locale) {
    let source = fields.first().map_or(Source::Guest, |field| field.source);
    let named: Vec<_> = expected.iter().map(|expected| named_by(fields, expected)).collect();
    let mut waiting = Vec::new();
    for (expected, named) in expected.iter().zip(&named) {
        let is_it = |index: &&usize| {
            fields[**index].check.is_none() && has_value(&fields[**index], &expected.value, locale)
        };
        match named.iter().find(is_it) {
            Some(index) => {
                fields[*index].check = Some(Check { expected: expected.value.to_string(), matches: true })
            }
            None => waiting.push((expected, named)),
        }
    }
    for (expected, named) in waiting {
        let check = Some(Check { expected: expected.value.to_string(), matches: false });
        match named.iter().find(|index| fields[**index].check.is_none()) {
            Some(index) => fields[*index].check = check,
            None => fields.push(FieldChange {
                row: expected.row.clone(),
                check,
                ..FieldChange::new(&expected.label, None, None, source)
            }),
        }
    }
    // A second row for the same product must not slip by.
    for (expected, named) in expected.iter().zip(&named) {
        for index in named {
            let field = &fields[*index];
            let matches = field.row.is_none() && has_value(field, &expected.value, locale);
            fields[*index].check.get_or_insert(Check { expected: expected.value.to_string(), matches });
        }
    }
    mark_further_rows(fields);
    if unread_rows > 0 && named.iter().flatten().any(|index| fields[*index].row.is_some()) {
        let check = Some(Check { expected: "no further row".into(), matches: false });
        fields.push(FieldChange {
            check,
            ..FieldChange::new(&format!("A check of {unread_rows} unread rows"), None, None, source)
        });
    }
}

/// In a table that has a checked cell, each other row that holds anything is a mismatch.
fn mark_further_rows(fields: &mut [FieldChange]) {
    let row_of = |cell: &FieldChange| Some((cell.section.clone(), cell.row.clone()?));
    let checked =
        || fields.iter().filter(|cell| cell.row.is_some() && cell.after.is_some() && cell.check.is_some());
    let columns: HashSet<_> = checked().map(|cell| (cell.section.clone(), cell.label.clone())).collect();
    let mut is_further: HashMap<_, _> = checked().filter_map(row_of).map(|row| (row, false)).collect();
    // A grid that is read from the pixels also shows its older rows, and an empty one with defaults.
    let counts = |cell: &&FieldChange| cell.source != Source::Pixels || cell.is_changed();
    for cell in fields
        .iter()
        .filter(counts)
        .filter(|cell| cell.after.as_ref().is_some_and(|text| !text.trim().is_empty()))
    {
        row_of(cell).map(|row| is_further.entry(row).or_insert(true));
    }
    for cell in fields.iter_mut().filter(|cell| cell.after.is_some()) {
        if columns.contains(&(cell.section.clone(), cell.label.clone()))
            && row_of(cell).is_some_and(|row| is_further.insert(row, false) == Some(true))
        {
            cell.check = Some(Check { expected: "no such row".into(), matches: false });
        }
    }
}

fn named_by(fields: &[FieldChange], expected: &Expected) -> Vec<usize> {
    let has_text = |cell: &&FieldChange| {
        // On the wire, the ERP's name for a line is in the row's title alone.
        let title =
            cell.row.as_ref().filter(|_| cell.source == Source::Wire).and_then(|row| row.split_once(" · "));
        let mut texts = cell.after.as_deref().into_iter().chain(title.map(|(_, name)| name));
        cell.row.is_some()
            && expected.row.as_ref().is_some_and(|wanted| texts.any(|text| is_same_text(text, wanted)))
    };
    let rows: HashSet<_> = fields.iter().filter(has_text).map(|cell| (&cell.section, &cell.row)).collect();
    let is_named = |field: &FieldChange| {
        field.after.is_some()
            && (expected.row.is_none() || rows.contains(&(&field.section, &field.row)))
            && is_same_text(&field.label, &expected.label)
    };
    // Another tab, or an older row of a register, may have the same label by chance.
    let edited: HashSet<_> = fields
        .iter()
        .filter(|field| is_named(field) && field.is_changed())
        .map(|field| &field.section)
        .collect();
    let is_meant = |field: &FieldChange| {
        edited.is_empty()
            || field.is_changed()
            || (edited.contains(&field.section) && field.source != Source::Pixels)
    };
    (0..fields.len()).filter(|index| is_named(&fields[*index]) && is_meant(&fields[*index])).collect()
}
