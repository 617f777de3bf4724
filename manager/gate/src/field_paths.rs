//! The notation in which profiles and stored writes spell a change.
//!
//! `reference` is a field of the record, `lines.write.quantity` one of a line in its list `lines`, and
//! `lines.create.quantity` one of a new line. A stored write gives the keys of its lines under
//! `lines.write`, ahead of their values.

use std::collections::BTreeSet;

use deskgate_api::{Source, WrittenValue};

use crate::change::{Change, Operation, RecordId};
use crate::profile::WireRules;

/// The path of a field in the lines that exist under `list`.
pub fn of_line(list: &str, field: &str) -> String {
    format!("{list}.write.{field}")
}

pub fn of_change(Change { operation, kind, parent, field, .. }: &Change) -> String {
    match (parent, operation) {
        (None, _) => field.clone(),
        (Some(_), Operation::Create) => format!("{kind}.create.{field}"),
        (Some(_), Operation::Update | Operation::Link) => of_line(kind, field),
    }
}

/// Splits a path into its list, if it has one, and its field. Gives `None` for any other shape.
pub fn split(path: &str) -> Option<(Option<&str>, &str)> {
    match path.split('.').collect::<Vec<_>>()[..] {
        [field] => Some((None, field)),
        [list, "write", field] => Some((Some(list), field)),
        _ => None,
    }
}

/// The lines whose keys are among `values`.
pub fn named_lines(values: &[WrittenValue]) -> BTreeSet<RecordId> {
    let keys = values.iter().filter(|value| value.is_line_id);
    keys.map(|key| RecordId::new(key.field.split('.').next().unwrap_or_default(), &key.value)).collect()
}

/// The changes that `values` spell, when they are written through `record`. A value goes to each of its
/// lines, so the changes can far outnumber the values and are made only on demand.
pub fn changes<'a>(record: &'a RecordId, values: &'a [WrittenValue]) -> impl Iterator<Item = Change> + 'a {
    values.chunk_by(is_one_run).flat_map(move |run| {
        let (keys, values) = run.split_at(run.partition_point(|value| value.is_line_id));
        let lines = named_lines(keys);
        let links = lines.clone().into_iter().map(|line| Change {
            parent: Some(record.clone()),
            ..change(Operation::Link, &line.kind, Some(line.id), "", None)
        });
        let written_list = keys.first().and_then(|key| key.field.strip_suffix(".write"));
        links.chain(values.iter().flat_map(move |value| changes_by(value, record, written_list, &lines)))
    })
}

/// `lines` are those whose keys came last before `written`, and `written_list` is their list if they take values.
fn changes_by<'a>(
    written: &'a WrittenValue,
    record: &'a RecordId,
    written_list: Option<&str>,
    lines: &BTreeSet<RecordId>,
) -> impl Iterator<Item = Change> + use<'a> {
    let (operation, kind, keys, parent, field) = match written.field.splitn(3, '.').collect::<Vec<_>>()[..] {
        [list, "write", field] if written_list == Some(list) => {
            let keys = lines.iter().map(|line| Some(line.id.clone())).collect();
            (Operation::Update, list, keys, Some(record), field)
        }
        [list, "create", field] => (Operation::Create, list, vec![None], Some(record), field),
        _ => (Operation::Update, &*record.kind, vec![Some(record.id.clone())], None, &*written.field),
    };
    keys.into_iter().map(move |key| Change {
        parent: parent.cloned(),
        ..change(operation, kind, key, field, Some(written.value.clone()))
    })
}

fn change(
    operation: Operation,
    kind: &str,
    key: Option<String>,
    field: &str,
    after: Option<String>,
) -> Change {
    let (kind, field) = (kind.to_owned(), field.to_owned());
    Change { operation, kind, key, parent: None, field, before: None, after, source: Source::Wire }
}

/// Each field that passes freely and has a label on the screen, by its path.
pub fn labelled_fields(wire: &WireRules) -> impl Iterator<Item = (&str, &str)> {
    let listed = wire.rules.iter().filter_map(|rule| rule.get_ref().only_sets.as_ref()).flatten();
    listed.map(|(path, label)| (path.as_str(), label.0.as_str())).filter(|(_, label)| !label.is_empty())
}

/// The screen's label for a field that passes freely. In a listed path, `*` stands for one part.
pub fn label_of<'a>(wire: &'a WireRules, path: &str) -> Option<&'a str> {
    let fits = |listed: &str| {
        listed.split('.').count() == path.split('.').count()
            && listed.split('.').zip(path.split('.')).all(|(name, part)| name == "*" || name == part)
    };
    labelled_fields(wire).find(|(listed, _)| fits(listed)).map(|(_, label)| label)
}

/// For each of `values`, the change that it spells if that is exactly one.
pub fn change_by_each(record: &RecordId, values: &[WrittenValue]) -> Vec<Option<Change>> {
    let mut all = Vec::new();
    for run in values.chunk_by(is_one_run) {
        let (keys, values) = run.split_at(run.partition_point(|value| value.is_line_id));
        let (lines, list) =
            (named_lines(keys), keys.first().and_then(|key| key.field.strip_suffix(".write")));
        all.extend(keys.iter().map(|_| None));
        let only_one = |value| (lines.len() <= 1).then(|| changes_by(value, record, list, &lines).next())?;
        all.extend(values.iter().map(only_one));
    }
    all
}

/// A run is the keys of some lines, and the values after them.
fn is_one_run(a: &WrittenValue, b: &WrittenValue) -> bool {
    !b.is_line_id || (a.is_line_id && a.field == b.field)
}
