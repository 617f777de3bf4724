//! What the front window shows, from the guest's report and from the pixels.

use std::time::Duration;

use anyhow::Result;
use deskgate_api::Rect;
use deskgate_desktop::{HelperError, drawn};
use deskgate_gate::profile::{EvidenceSettings, bounds, is_seen};
use deskgate_gate::rect;
use deskgate_helper_protocol::{Control, DrawnPart, FrontWindow, role};
use deskgate_recordings::Frame;
use deskgate_steps::{Layout, Source};

use super::view::View;

const MAX_DRAWN_PARTS: usize = 40;

fn control(role: &str, name: &str, value: Option<&str>, place: Rect) -> Control {
    Control { role: role.into(), name: name.into(), value: value.map(Into::into), bounds: bounds(place) }
}

impl View {
    pub async fn layout(&self, settings: &EvidenceSettings) -> Result<Layout, HelperError> {
        let mut front = match self.helper.front_window().await {
            // It cannot tell the windows apart.
            Err(HelperError::TooOld) => {
                let title = self.helper.focus().await?.map(|focus| focus.window).unwrap_or_default();
                FrontWindow { title, controls: self.helper.elements().await?, ..FrontWindow::default() }
            }
            front => front?,
        };
        for field in front
            .controls
            .iter_mut()
            .filter(|field| [role::TEXT, role::CHOICE, role::CHECK_BOX].contains(&&*field.role))
        {
            field.name = settings.label_at(rect(field.bounds)).unwrap_or(&field.name).clone();
        }
        let mut layout = Layout::new(front);
        if let Some(recogniser) = self.recogniser.as_ref().filter(|_| layout.items.is_empty()) {
            let frame = self.screen.frame();
            let (controls, fields) = (recogniser.controls(&frame).await, recogniser.fields(&frame).await);
            if let Some(screen) = controls.first().filter(|screen| is_seen(screen)) {
                (layout.title, layout.bounds) = (screen.name.clone(), rect(screen.bounds));
            }
            layout.add([controls, fields].concat(), Source::Pixels);
        }
        Ok(layout)
    }

    /// Without `all`, only the row that each drawn grid is editing.
    pub async fn read_pixels(&self, layout: &mut Layout, all: bool) -> Result<()> {
        let is_opaque = layout.items.iter().all(|item| item.source == Source::Pixels);
        if !is_opaque && layout.drawn_parts.is_empty() {
            return Ok(());
        }
        self.await_picture().await;
        self.screen.still(Duration::from_millis(if all { 100 } else { 0 }), Duration::from_secs(1)).await;
        let frame = self.screen.frame();
        let mut areas = Vec::new();
        for part in layout.drawn_parts.clone().into_iter().take(MAX_DRAWN_PARTS) {
            match part.headings {
                Some(strip) => self.read_grid(layout, &frame, (&part, rect(strip)), all).await?,
                None => areas.extend(part.is_in_sight.then_some(rect(part.bounds))),
            }
        }
        let whole = Rect { x: 0, y: 0, width: frame.size().width as i32, height: frame.size().height as i32 };
        areas.extend(is_opaque.then_some(if layout.bounds.width > 0 { layout.bounds } else { whole }));
        for area in areas.into_iter().filter(|_| all) {
            let texts = drawn::texts(&self.reader, &frame, area).await?;
            layout.add(
                texts.iter().map(|(text, place)| control(role::LABEL, text, None, *place)).collect(),
                Source::Pixels,
            );
        }
        Ok(())
    }

    async fn read_grid(
        &self,
        layout: &mut Layout,
        frame: &Frame,
        (part, strip): (&DrawnPart, Rect),
        all: bool,
    ) -> Result<()> {
        let Some(area) =
            frame.clip(rect(part.bounds)).zip(frame.clip(strip)).map(|(body, strip)| body.union(strip))
        else {
            return Ok(());
        };
        let (columns, table) = (
            drawn::columns(&self.reader, frame, strip).await?,
            control(role::TABLE, &part.label, None, area),
        );
        let in_row = |column: &Rect, row: Rect| Rect { y: row.y, height: row.height, ..*column };
        let rows = if all {
            drawn::read(&self.reader, frame, part).await?.tables.pop().unwrap_or_default().rows
        } else {
            Vec::new()
        };
        let mut cells = Vec::new();
        for row in &rows {
            let Some(line) = row.iter().find_map(|cell| cell.bounds).map(rect) else { continue };
            let cell = |(cell, (_, column)): (&deskgate_helper_protocol::Value, &(String, Rect))| {
                control(role::CELL, &cell.text, Some(&cell.text), in_row(column, line))
            };
            cells.extend(row.iter().zip(&columns).map(cell));
        }
        if let Some((editor, line)) =
            part.editor.as_ref().and_then(|editor| Some((editor, frame.clip(rect(editor.bounds?))?)))
        {
            let cell = |(title, column): &(String, Rect)| {
                let place = in_row(column, line);
                let by_sight = cells
                    .iter()
                    .find(|cell| place.contains(rect(cell.bounds).centre()))
                    .map(|cell| cell.name.as_str());
                control(
                    role::CELL,
                    title,
                    if place.contains(line.centre()) {
                        Some(&editor.text)
                    } else {
                        by_sight.or(all.then_some(""))
                    },
                    place,
                )
            };
            layout.add(
                [table.clone()].into_iter().chain(columns.iter().map(cell)).collect(),
                Source::CurrentRow,
            );
        }
        if all {
            let headers =
                columns.iter().map(|(title, place)| control(role::COLUMN_HEADER, title, None, *place));
            layout.add([table].into_iter().chain(headers).chain(cells).collect(), Source::Pixels);
        }
        Ok(())
    }
}
