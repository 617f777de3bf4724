//! The diff of the parts that an application draws itself.

use anyhow::Result;
use deskgate_api::{Evidence, FieldChange, Source};
use deskgate_desktop::drawn::{self, was_in_sight};
use deskgate_desktop::ink::{look_alike, pieces};
use deskgate_desktop::ocr::Reader;
use deskgate_gate::diff::diff;
use deskgate_gate::rect;
use deskgate_helper_protocol::{DrawnPart, Field, Form};
use deskgate_recordings::Frame;

use super::windows::{Look, Windows};

const MAX_PARTS: usize = 40;

fn picture_of(looks: &[Look], id: u64) -> Option<(&Frame, &DrawnPart)> {
    looks.iter().find_map(|look| {
        Some((&*look.frame, look.form.drawn_parts.iter().find(|part| part.id == id && part.is_in_sight)?))
    })
}

pub async fn add(evidence: &mut Evidence, reader: &Reader, windows: &Windows, earlier: &[Look], now: &Look) {
    if now.form.drawn_parts.len() > MAX_PARTS {
        let count = now.form.drawn_parts.len() - MAX_PARTS;
        evidence.warnings.push(format!("{count} parts that the application draws itself were not read"));
    }
    for part in now.form.drawn_parts.iter().take(MAX_PARTS) {
        let name =
            [&part.label, &part.section].into_iter().find(|name| !name.is_empty()).unwrap_or(&part.window);
        let frame = match part.is_in_sight {
            true => Some(&now.frame),
            false => {
                windows.before_last_input(&part.window).filter(|then| was_in_sight(part, then, &now.frame))
            }
        };
        let Some(frame) = frame else {
            evidence.warnings.push(format!("“{name}” is covered, and was not read"));
            continue;
        };
        match changes(reader, picture_of(earlier, part.id), (frame, part)).await {
            Ok(changes) if part.is_in_sight || changes.is_empty() => evidence.fields.extend(changes),
            Ok(changes) => {
                // Their places are on no screenshot of this evidence.
                evidence
                    .fields
                    .extend(changes.into_iter().map(|change| FieldChange { bounds: None, ..change }));
                evidence.warnings.push(format!(
                    "“{name}” is covered, so it is as it was before the last input to its window"
                ));
            }
            Err(error) => evidence.warnings.push(format!("“{name}” was not read: {error:#}")),
        }
    }
}

async fn changes(
    reader: &Reader,
    before: Option<(&Frame, &DrawnPart)>,
    (frame, part): (&Frame, &DrawnPart),
) -> Result<Vec<FieldChange>> {
    // The editor has moved since the picture of a covered part was taken, or may have.
    let editor = part.editor.clone().filter(|_| part.is_in_sight);
    // What a list hides in one picture is left out of both.
    let open_list = part.open_list.or(before.and_then(|(_, old)| old.open_list));
    let part = &DrawnPart { editor, open_list, ..part.clone() };
    let mut new = drawn::read(reader, frame, part).await?;
    let mut old = match before {
        Some((frame, old)) => {
            drawn::read(reader, frame, &DrawnPart { section: part.section.clone(), open_list, ..old.clone() })
                .await?
        }
        None => Form::default(),
    };
    if new.fields.len().max(old.fields.len()) > 1 {
        keep_changed_texts(&mut old.fields, &mut new.fields);
    }
    let is_telling = |change: &FieldChange| {
        [&change.before, &change.after].into_iter().flatten().any(|text| !text.is_empty())
            && (change.is_changed() || !change.label.is_empty())
    };
    Ok(diff(&old, &new)
        .into_iter()
        .filter(is_telling)
        .map(|change| FieldChange { source: Source::Pixels, ..change })
        .collect())
}

/// Loose text has nothing to tell its pieces apart, so only what came and went is kept. Each piece takes its
/// label from the nearest one on its left that stayed.
fn keep_changed_texts(old: &mut Vec<Field>, new: &mut Vec<Field>) {
    let mut stayed = Vec::new();
    new.retain(|field| {
        let same = old.iter().position(|other| other.value.text == field.value.text);
        if let Some(index) = same {
            let text = old.remove(index).value.text;
            stayed.extend(field.value.bounds.map(|place| (rect(place), text)));
        }
        same.is_none()
    });
    for field in old.iter_mut().chain(new) {
        let Some(place) = field.value.bounds.map(rect) else { continue };
        let beside = stayed
            .iter()
            .filter(|(other, _)| other.x < place.x && (other.y..other.bottom()).contains(&place.centre().y));
        if let Some((_, label)) = beside.max_by_key(|(other, _)| other.x) {
            field.label = label.trim_end_matches(':').to_owned();
        }
    }
}

/// Whether each part that is in sight both times shows the same text.
pub fn are_unchanged(then: &Look, now: &Look) -> bool {
    then.form.drawn_parts.iter().take(MAX_PARTS).filter(|part| part.is_in_sight).all(|old| {
        picture_of(std::slice::from_ref(now), old.id).is_none_or(|(frame, new)| {
            look_alike(&pieces(&then.frame, rect(old.bounds)), &pieces(frame, rect(new.bounds)))
        })
    })
}
