//! The events, one to a line.

use std::io::Write;

use deskgate_api::{Event, visible};
use deskgate_recordings::{Error, Player};
use serde_json::Value;

use super::ExportError;

/// Excel cuts a longer cell, and shifts the rest of it into the next rows.
const MAX_CELL_CHARACTERS: usize = 32_000;

/// Each event keeps the keys that this release does not know. A damaged event shows as a gap in `seq`.
fn each_event(
    player: &mut Player,
    mut take: impl FnMut(Value) -> std::io::Result<()>,
) -> Result<(), ExportError> {
    let mut events = player.events()?;
    while let Some(json) = events.next_json() {
        match json
            .and_then(|json| serde_json::from_slice(&json).map_err(|error| Error::Damaged(error.to_string())))
        {
            Ok(event) => take(event)?,
            Err(Error::Damaged(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

pub fn json_lines(player: &mut Player, output: &mut impl Write) -> Result<(), ExportError> {
    each_event(player, |event| writeln!(output, "{event}"))
}

pub fn csv(player: &mut Player, output: &mut impl Write) -> Result<(), ExportError> {
    // Without this mark, Excel reads the file in the system's old code page.
    output.write_all("\u{feff}".as_bytes())?;
    let (session, mut table) = (player.session().to_owned(), csv::Writer::from_writer(output));
    let titles = ["session", "seq", "time", "kind", "who", "approval", "description", "json"];
    table.write_record(titles).map_err(std::io::Error::from)?;
    each_event(player, |json| {
        let text = |key: &str| json[key].as_str().map(visible);
        let who = ["actor", "reviewer", "by", "started_by"].into_iter().find_map(text);
        let described = serde_json::from_value(json.clone()).ok().map(|event: Event| event.kind.describe());
        let cells = [
            Some(visible(&session)),
            Some(json["seq"].to_string()),
            text("time"),
            text("kind"),
            who,
            text("approval"),
            described,
            Some(json.to_string()),
        ];
        Ok(table.write_record(cells.map(|text| cell(text.unwrap_or_default())))?)
    })?;
    Ok(table.flush()?)
}

/// A spreadsheet would run a cell that starts like a formula.
pub fn cell(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MAX_CELL_CHARACTERS) {
        text.replace_range(end.., "… (cut; the JSON Lines export has all of it)");
    }
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}
