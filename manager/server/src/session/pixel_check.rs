//! Checking the guest's report against the pixels. A toolkit can go on reporting text that it no longer shows.

use anyhow::Result;
use deskgate_api::{FieldChange, Rect, Source};
use deskgate_desktop::ink::{Piece, look_alike, pieces};
use deskgate_desktop::ocr::Reader;
use deskgate_gate::agreement::{contradicts, shows};
use deskgate_gate::diff::Compared;
use deskgate_gate::rect;
use deskgate_helper_protocol::{MASK, Value};
use deskgate_recordings::Frame;

/// Past these, a field whose picture has changed is in doubt without being read.
const MAX_READ_FIELDS: usize = 300;

fn place_in_sight(value: Option<&Value>) -> Option<Rect> {
    value.filter(|value| value.is_in_sight)?.bounds.map(rect)
}

struct Suspect<'a> {
    change: &'a mut FieldChange,
    value: &'a Value,
    before: Option<Vec<Piece>>,
    now: Vec<Piece>,
}

/// Marks each value that its picture does not bear out. `frame_of` gives the screen on which an earlier value was read.
pub async fn check<'a>(
    reader: &Reader,
    compared: &mut [Compared<'_>],
    frame_of: impl Fn(&Value) -> &'a Frame,
    now: &Frame,
) -> Result<()> {
    let mut suspects = Vec::new();
    for (change, [old, new]) in compared {
        let Some((value, area)) = new.zip(place_in_sight(*new)).filter(|(value, _)| value.text != MASK)
        else {
            continue;
        };
        let earlier = old.zip(place_in_sight(*old)).map(|(old, area)| (frame_of(old), area));
        let has_same_pixels = earlier.is_some_and(|(frame, place)| {
            place == area
                && frame.size() == now.size()
                && now.clip(area).is_some_and(|area| !now.differs(frame, area))
        });
        if has_same_pixels && change.is_changed() {
            change.doubt =
                Some("The application reports a new value, but its picture has not changed".into());
        }
        let is_text = !["checked", "unchecked"].contains(&value.text.as_str()) && !value.text.contains('\n');
        if has_same_pixels || !is_text || (earlier.is_none() && !change.is_changed() && change.row.is_none())
        {
            continue;
        }
        let (before, now) = (earlier.map(|(frame, area)| pieces(frame, area)), pieces(now, area));
        if change.is_changed() || before.as_ref().is_none_or(|before| !look_alike(before, &now)) {
            suspects.push(Suspect { change, value, before, now });
        }
    }
    for Suspect { change, .. } in suspects.drain(suspects.len().min(MAX_READ_FIELDS)..) {
        change.doubt = Some("Too many fields have changed to check this one against its picture".into());
    }
    let all = suspects.iter().flat_map(|suspect| suspect.before.iter().flatten().chain(&suspect.now));
    if let Err(error) = reader.read(&all.cloned().collect::<Vec<_>>()).await {
        suspects
            .into_iter()
            .for_each(|suspect| suspect.change.doubt = Some("Its picture could not be read".into()));
        return Err(error);
    }

    for Suspect { change, value, before, now } in suspects {
        let (read, reported) = (reader.text(&now).await?, format!("{} {}", value.text, value.unit));
        let is_stale = match before.filter(|_| !change.is_changed()) {
            Some(before) => !shows(&read, &reported) && !shows(&read, &reader.text(&before).await?),
            None => contradicts(&read, &reported),
        };
        if is_stale {
            change.doubt = Some(format!(
                "The application reports “{}”, but its picture shows something else",
                value.text
            ));
            let text = read.strip_suffix(&value.unit).unwrap_or(&read).trim_end();
            (change.after, change.source) = (Some(text.to_owned()), Source::Pixels);
        }
    }
    Ok(())
}
