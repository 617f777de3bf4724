//! One moment as a PNG.

use std::time::Duration;

use deskgate_api::{EventKind, Rect, Rendering, Timestamp};
use deskgate_recordings::{Error, Frame, Player, render};

use super::ExportError;
use super::clock::elapsed;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Moment {
    #[default]
    End,
    SinceStart(Duration),
    Time(Timestamp),
    Frame(u64),
    /// For a screenshot, the picture that was handed out, with its zoom and its pointer.
    Event(u64),
}

impl std::str::FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let number = |name| text.strip_prefix(name)?.trim_start_matches([':', ' ']).parse().ok();
        let add = |sum: f64, part: &str| {
            Some(sum * 60.0 + part.parse::<f64>().ok().filter(|part| part.is_sign_positive())?)
        };
        let seconds = text.trim_end_matches('s').splitn(3, ':').try_fold(0.0, add);
        (text == "end")
            .then_some(Self::End)
            .or(number("frame").map(Self::Frame))
            .or(number("event").map(Self::Event))
            .or(seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).map(Self::SinceStart))
            .or(text.to_uppercase().parse().ok().map(Self::Time))
            .ok_or_else(|| {
                "give seconds, M:SS, H:MM:SS, a time such as 2026-03-01T09:30:00Z, frame:N, event:N or end"
                    .into()
            })
    }
}

pub fn png(player: &mut Player, moment: Moment) -> Result<Vec<u8>, ExportError> {
    let time = match moment {
        Moment::End => player.end(),
        Moment::SinceStart(duration) => player.start().checked_add(duration).unwrap_or(Timestamp::MAX),
        Moment::Time(time) => time,
        Moment::Frame(number) => return numbered(player, number, None),
        Moment::Event(seq) => {
            let event = player.events()?.flatten().find(|event| event.seq == seq);
            let event = event.ok_or_else(|| ExportError::Absent(format!("there is no event {seq}")))?;
            if let EventKind::Screenshot { frame, rendering, .. } = event.kind {
                return numbered(player, frame, rendering);
            }
            event.time
        }
    };
    let (start, end) = (player.start(), player.end());
    if !(start..=end).contains(&time) {
        return Err(ExportError::Absent(format!(
            "the recording runs from {start:.0} to {end:.0}, for {}",
            elapsed(start, end)
        )));
    }
    // Before the first frame the VM was still starting.
    let number = player.frame_number_at(time)?.unwrap_or(0);
    numbered(player, number, None)
}

fn numbered(player: &mut Player, number: u64, rendering: Option<Rendering>) -> Result<Vec<u8>, ExportError> {
    if number >= player.frame_count() {
        return Err(ExportError::Absent(format!(
            "there is no frame {number}: the recording has {}",
            player.frame_count()
        )));
    }
    let frame = player.frame(number)?;
    let rendering = Rendering { jpeg_quality: None, ..rendering.unwrap_or(Rendering::plain(frame.size())) };
    let Rendering { area, size, .. } = rendering;
    let is_possible =
        frame.clip(area) == Some(area) && Rect::from(size).width > 0 && Rect::from(size).height > 0;
    if !is_possible || size.width.max(size.height) > Frame::MAX_SIDE {
        return Err(Error::Damaged("a screenshot does not fit its frame".into()).into());
    }
    Ok(render(frame, &rendering))
}
