//! Whether two runs of a job have arrived at the same change.

mod request;
mod rows;
mod values;

use deskgate_api::{Evidence, FieldChange};

pub use self::values::mark;
use crate::profile::EvidenceSettings;

const MAX_LISTED: usize = 20;

/// Whether a second run's evidence could be told to be the same.
pub fn can_compare(evidence: &Evidence) -> bool {
    (evidence.request.is_some() || !evidence.fields.is_empty())
        && evidence.fields.iter().all(|field| field.doubt.is_none())
}

/// A sentence for each way in which `now` is not what was `approved`. With `has_draft`, the second run
/// has found the first one's values saved.
pub fn differences(
    approved: &Evidence,
    now: &Evidence,
    settings: &EvidenceSettings,
    has_draft: bool,
) -> Vec<String> {
    // A title can hold a number that is given anew, or say that the record is unsaved.
    let compares_window = !has_draft && !settings.provisional.is_given();
    let step = |evidence: &Evidence| {
        let target = evidence.target.clone().map(|target| {
            (target.role, target.name, target.column, target.row, compares_window.then_some(target.window))
        });
        let Evidence { rule, input, request, database, .. } = evidence;
        (rule.clone(), input.clone(), target, request.is_some(), database.clone())
    };
    if step(approved) != step(now) {
        return vec![format!("another step is held; it was “{}”", approved.summary)];
    }
    let locale = settings.locale.map(|locale| locale.0).unwrap_or_default();
    let mut found = rows::differences(&approved.fields, &now.fields, locale, has_draft);
    if let Some((approved, now)) = approved.request.as_ref().zip(now.request.as_ref()) {
        found.extend(request::differences(approved, now, settings));
    }
    found.extend((!can_compare(now)).then(|| "a value is in doubt, or none could be read".to_owned()));
    found.extend((approved.route != now.route).then(|| "it is for another group of reviewers".to_owned()));
    found.extend((approved.reviewers < now.reviewers).then(|| "it needs more reviewers".to_owned()));
    if found.len() > MAX_LISTED {
        let more = format!("{} more values differ", found.len() - MAX_LISTED);
        found.splice(MAX_LISTED.., [more]);
    }
    found
}

/// A run that reopens a draft sees no edits, so its fields get the values that the first run began with.
pub fn keep_baseline(first: &[FieldChange], fields: &mut Vec<FieldChange>) {
    let place = |field: &FieldChange| (field.section.clone(), field.row.clone(), field.label.clone());
    let mut earlier = std::collections::HashMap::<_, Vec<_>>::new();
    first.iter().rev().for_each(|field| earlier.entry(place(field)).or_default().push(field));
    for field in fields.iter_mut().filter(|field| field.source != deskgate_api::Source::Database) {
        if let Some(first) = earlier.get_mut(&place(field)).and_then(Vec::pop) {
            field.before = first.before.clone();
        }
    }
    let is_still_gone = |field: &&FieldChange| {
        field.source != deskgate_api::Source::Database
            && field.after.is_none()
            && field.before.is_some()
            && !earlier[&place(field)].is_empty()
    };
    fields.extend(first.iter().filter(is_still_gone).cloned());
}
