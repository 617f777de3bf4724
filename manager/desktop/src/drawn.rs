//! The parts that an application draws itself, read from the pixels as fields and tables.

use anyhow::{Result, ensure};
use deskgate_api::Rect;
use deskgate_gate::rect;
use deskgate_helper_protocol::{Bounds, DrawnPart, Field, Form, Table, Value};
use deskgate_recordings::Frame;

use crate::ink::{Piece, pieces};
use crate::ocr::Reader;

/// A screenful of a register has about 200.
const MAX_PIECES: usize = 400;
/// A lower part is one field.
const MAX_FIELD_HEIGHT: i32 = 48;

fn value(text: String, Rect { x, y, width, height }: Rect) -> Value {
    Value { text, bounds: Some(Bounds { x, y, width, height }), ..Value::default() }
}

/// With headings it becomes a table. Without, each piece of text is a field under the part's label.
pub async fn read(reader: &Reader, frame: &Frame, part: &DrawnPart) -> Result<Form> {
    let area = rect(part.bounds);
    let (mut found, headings) =
        (pieces(frame, area), part.headings.map(|strip| pieces(frame, rect(strip))).unwrap_or_default());
    found.retain(|piece| part.open_list.is_none_or(|list| !rect(list).contains(piece.area.centre())));
    ensure!(found.len() + headings.len() <= MAX_PIECES, "it has more than {MAX_PIECES} pieces of text");
    let mut texts = reader.read(&[&found[..], &headings].concat()).await?;
    let titles = texts.split_off(found.len());
    let found: Vec<_> =
        found.into_iter().zip(texts).filter(|(_, text)| text.contains(char::is_alphanumeric)).collect();
    let field = |value| Field { section: part.section.clone(), label: part.label.clone(), value };
    let mut form = Form::default();
    if !headings.is_empty() {
        form.tables.push(table(part, found, &headings, titles));
    } else if area.height > MAX_FIELD_HEIGHT {
        form.fields.extend(found.into_iter().map(|(piece, text)| field(value(text, piece.area.grown(3)))));
    } else if !found.is_empty() {
        let text = found.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(" ");
        form.fields.push(field(Value { id: part.id, ..value(text, area) }));
    }
    Ok(form)
}

/// Whether an earlier screen shows all of a part that is now covered: one window covers it, and no edge of that was there.
pub fn was_in_sight(part: &DrawnPart, then: &Frame, now: &Frame) -> bool {
    let [cover] = part.covers[..] else { return false };
    let cover = rect(cover);
    let (left, top) = (Rect { width: 1, ..cover }, Rect { height: 1, ..cover });
    let edges = [left, top, Rect { x: cover.right() - 1, ..left }, Rect { y: cover.bottom() - 1, ..top }];
    then.size() == now.size()
        && edges.into_iter().filter_map(|edge| now.clip(edge)).all(|edge| then.rows(edge).ne(now.rows(edge)))
}

fn column_at(headings: &[Piece], x: i32) -> usize {
    let distance = |heading: &Piece| {
        ((heading.cell.x - x).max(x - heading.cell.right()).max(0), (heading.area.centre().x - x).abs())
    };
    (0..headings.len()).min_by_key(|index| distance(&headings[*index])).unwrap_or(0)
}

/// The title of a cell's column, from the strip of headings.
pub async fn heading_of(reader: &Reader, frame: &Frame, strip: Rect, cell: Rect) -> Result<String> {
    let headings = pieces(frame, strip);
    reader.text(headings.get(column_at(&headings, cell.centre().x)).cloned().as_slice()).await
}

/// Each column's title, and the place of its heading.
pub async fn columns(reader: &Reader, frame: &Frame, strip: Rect) -> Result<Vec<(String, Rect)>> {
    let headings = pieces(frame, strip);
    ensure!(headings.len() <= MAX_PIECES, "it has more than {MAX_PIECES} headings");
    let is_ruled = |piece: &Piece| headings.iter().filter(|other| other.cell == piece.cell).count() == 1;
    let places = headings.iter().map(|piece| if is_ruled(piece) { piece.cell } else { piece.area });
    Ok(reader.read(&headings).await?.into_iter().zip(places).collect())
}

/// Each line of text in this area, with its place.
pub async fn texts(reader: &Reader, frame: &Frame, area: Rect) -> Result<Vec<(String, Rect)>> {
    let found = pieces(frame, area);
    ensure!(found.len() <= MAX_PIECES, "it has more than {MAX_PIECES} pieces of text");
    let texts = reader.read(&found).await?.into_iter().zip(found.iter().map(|piece| piece.area.grown(2)));
    Ok(texts.filter(|(text, _)| text.contains(char::is_alphanumeric)).collect())
}

fn table(part: &DrawnPart, found: Vec<(Piece, String)>, headings: &[Piece], titles: Vec<String>) -> Table {
    let strongest = found.iter().map(|(piece, _)| u32::from(piece.contrast)).max().unwrap_or(0);
    let mut rows: Vec<(Rect, Vec<Value>)> = Vec::new();
    for (piece, text) in found {
        let column = column_at(headings, piece.area.centre().x);
        // An empty cell may show its column's name, faintly.
        if u32::from(piece.contrast) * 3 < strongest * 2
            && text.chars().next() == titles[column].chars().next()
        {
            continue;
        }
        let is_its_row = |(line, _): &(Rect, _)| (line.y..line.bottom()).contains(&piece.area.centre().y);
        let row = rows.iter().position(is_its_row).unwrap_or_else(|| {
            rows.push((piece.area, vec![Value::default(); headings.len()]));
            rows.len() - 1
        });
        let cell = &mut rows[row].1[column];
        // The cell that is being edited may show only the end of its text, but its editor reports all of it.
        let editor = part
            .editor
            .as_ref()
            .filter(|editor| editor.bounds.is_some_and(|place| rect(place).contains(piece.area.centre())));
        *cell = match (editor, cell.bounds) {
            (Some(editor), _) => editor.clone(),
            (None, Some(earlier)) => {
                value(format!("{} {text}", cell.text), rect(earlier).union(piece.area.grown(3)))
            }
            (None, None) => value(text, piece.area.grown(3)),
        };
    }
    let rows = rows.into_iter().map(|(_, cells)| cells).collect();
    Table { section: part.section.clone(), columns: titles, rows, unread_rows: 0, id: part.id }
}
