//! What a table of waiting jobs shows, and which of them a reviewer has to open.

use std::collections::{HashMap, HashSet};

use deskgate_api::{Approval, FieldChange, Review, Source};
use deskgate_gate::diff::number;

/// More than this does not fit a table's row.
const MAX_CHANGES: usize = 150;
const MAX_VALUE_CHARACTERS: usize = 200;
const MAX_CONCERNS: usize = 10;
/// A number is unusual if it is this many times the usual one.
const FACTOR: f64 = 10.0;
/// With fewer documents to go by, nothing is usual yet.
const MIN_PEERS: usize = 5;
/// A change is unusual if only one in this many documents has it.
const RARITY: usize = 10;

/// Without its currency, or a unit behind it.
fn amount(text: &Option<String>) -> Option<f64> {
    let text = text.as_ref()?.replace(['$', '€', '£', '¥', '%'], "");
    let is_code = |word: &str| word.len() == 3 && word.bytes().all(|byte| byte.is_ascii_uppercase());
    let is_unit = |word: &str| word.chars().count() <= 5 && word.starts_with(char::is_alphabetic);
    let text = text.trim();
    let text =
        text.split_once(char::is_whitespace).filter(|(word, _)| is_code(word)).map_or(text, |(_, rest)| rest);
    let text = text
        .rsplit_once(char::is_whitespace)
        .filter(|(_, word)| is_unit(word))
        .map_or(text, |(rest, _)| rest);
    number::readings(text.trim())
        .into_iter()
        .reduce(|one, other| if one.abs() > other.abs() { one } else { other })
}

/// Its table, and its column unless the row is new.
fn stored_place(field: &FieldChange) -> String {
    field.before.as_ref().map_or(field.section.clone(), |_| format!("{} in {}", field.label, field.section))
}

fn place(field: &FieldChange) -> String {
    field.row.as_ref().map_or(field.label.clone(), |row| format!("{} in row {row}", field.label))
}

pub fn of(approval: &Approval) -> Review {
    let evidence = &approval.evidence;
    let (unlabelled, mut changes): (Vec<_>, Vec<_>) = evidence
        .fields
        .iter()
        .filter(|field| field.is_changed())
        .cloned()
        .partition(|field| field.unlabelled);
    let mismatches = evidence.fields.iter().filter_map(|field| {
        let check = field.check.as_ref().filter(|check| !check.matches)?;
        Some(format!(
            "{} is {:.60}, and {:.60} is expected",
            place(field),
            field.after.as_deref().unwrap_or("not there"),
            check.expected
        ))
    });
    let mut concerns: Vec<_> =
        mismatches.chain(evidence.warnings.iter().map(|warning| format!("{warning:.300}"))).collect();
    let is_long = |field: &FieldChange| {
        [&field.before, &field.after]
            .into_iter()
            .flatten()
            .any(|text| text.chars().count() > MAX_VALUE_CHARACTERS)
    };
    let others = evidence
        .writes
        .iter()
        .filter(|write| write.session != approval.session && write.approved_call.is_some());
    let is_jump = |field: &&FieldChange| {
        amount(&field.before).zip(amount(&field.after)).is_some_and(|(before, after)| {
            before != 0.0 && (after.abs() >= FACTOR * before.abs() || after * before < 0.0)
        })
    };
    let stored = unlabelled.iter().filter(|field| field.varies.is_none());
    concerns.extend(
        changes
            .iter()
            .chain(stored)
            .filter(is_jump)
            .map(|field| format!("{} is far from what it was", place(field))),
    );
    let checks = [
        (changes.is_empty(), "No field has changed"),
        (changes.len() > MAX_CHANGES || changes.iter().any(is_long), "It changes more than a table can show"),
        (
            evidence.fields.iter().any(|field| field.source == Source::Pixels),
            "Values were read by OCR, and need their pictures",
        ),
        (others.count() > 0, "Another approved request has gone to this record"),
    ];
    concerns.extend(checks.into_iter().filter(|(applies, _)| *applies).map(|(_, words)| words.to_owned()));
    concerns.truncate(MAX_CONCERNS);
    changes.retain(|field| !is_long(field));
    changes.truncate(MAX_CHANGES);
    Review {
        approval: approval.id.clone(),
        evidence_digest: approval.evidence_digest.clone(),
        session: approval.session.clone(),
        pages: evidence.document.as_ref().map_or(0, |document| document.pages),
        summary: evidence.summary.clone(),
        changes: changes.into_iter().map(|field| FieldChange { bounds: None, ..field }).collect(),
        unlabelled: unlabelled.len(),
        unlabelled_places: unlabelled.iter().map(stored_place).collect(),
        concerns,
        reviewers: evidence.reviewers,
        approved_by: approval
            .decisions
            .iter()
            .filter(|one| one.approve)
            .map(|one| one.reviewer.clone())
            .collect(),
        route: evidence.route.clone(),
        escalated: approval.escalated,
    }
}

/// What the documents of one queue usually change.
pub struct Usual {
    documents: usize,
    /// By label: how many documents change it, and the middle one of its numbers' sizes.
    labels: HashMap<String, (usize, Option<f64>)>,
}

impl Usual {
    pub fn of<'a>(reviews: impl Iterator<Item = &'a Review>) -> Self {
        let (mut documents, mut labels) = (0, HashMap::<&String, (usize, Vec<f64>)>::new());
        for review in reviews {
            documents += 1;
            let own: HashSet<_> =
                review.changes.iter().map(|field| &field.label).chain(&review.unlabelled_places).collect();
            own.into_iter().for_each(|label| labels.entry(label).or_default().0 += 1);
            for field in &review.changes {
                labels.entry(&field.label).or_default().1.extend(amount(&field.after).map(f64::abs));
            }
        }
        let median = |(label, (count, mut sizes)): (&String, (usize, Vec<f64>))| {
            sizes.sort_by(f64::total_cmp);
            (label.clone(), (count, sizes.get(sizes.len() / 2).copied().filter(|_| count >= MIN_PEERS)))
        };
        Self { documents, labels: labels.into_iter().map(median).collect() }
    }

    /// Adds a concern for each of its values that stands out.
    pub fn compare(&self, review: &mut Review) {
        let unusual = review.changes.iter().filter_map(|field| {
            let (count, median) = *self.labels.get(&field.label)?;
            let large = median.filter(|median| {
                *median > 0.0 && amount(&field.after).is_some_and(|value| value.abs() >= FACTOR * median)
            });
            match large {
                _ if field.is_provisional() => None,
                Some(median) => Some(format!("{} is unusually large; {median} is usual", place(field))),
                None => (count * RARITY <= self.documents)
                    .then(|| format!("Few documents change {}", field.label)),
            }
        });
        let is_rare = |place: &&String| {
            self.labels.get(*place).is_some_and(|(count, _)| count * RARITY <= self.documents)
        };
        let rare = review
            .unlabelled_places
            .iter()
            .filter(is_rare)
            .map(|place| format!("Few documents change {place}"));
        let unusual: Vec<_> = unusual.chain(rare).take(MAX_CONCERNS).collect();
        review.concerns.extend(unusual);
        review.concerns.dedup();
    }
}
