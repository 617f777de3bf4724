//! What a window shows: its controls, and the fields of its form.

use anyhow::Result;
use atspi_common::State;
use deskgate_helper_protocol::{Bounds, Control, DrawnPart, Field, Form, Value, role};
use futures_util::future::{OptionFuture, join_all, try_join_all};

use crate::accessible::Node;
use crate::labels::{label_for, labelled_controls, left_neighbour};
use crate::tables::Grid;
use crate::walk::{Found, Reach, editor_of, is_field, walk};

/// Smaller parts hold no text.
const MIN_DRAWN: (i32, i32) = (24, 14);
const MAX_HEADING_HEIGHT: i32 = 60;

/// A window, and what lies over it.
pub struct Surface {
    pub title: String,
    /// `None` if its place among the windows is not known.
    pub covers: Option<Vec<Bounds>>,
}

impl Surface {
    pub fn shows(&self, place: Bounds) -> bool {
        self.covers.as_ref().is_some_and(|covers| !covers.iter().any(|cover| cover.overlaps(place)))
    }

    fn covers_of(&self, part: Bounds, headings: Option<Bounds>) -> Vec<Bounds> {
        let is_over = |cover: &Bounds| headings.into_iter().chain([part]).any(|place| cover.overlaps(place));
        self.covers.iter().flatten().copied().filter(is_over).collect()
    }

    fn value(&self, node: &Node, text: String, place: Bounds) -> Value {
        let bounds = Some(place).filter(|place| place.width > 0);
        Value {
            text,
            unit: String::new(),
            bounds,
            is_in_sight: bounds.is_some() && self.shows(place),
            id: node.id(),
        }
    }

    fn check_sight(&self, value: &mut Value) {
        value.is_in_sight &= value.bounds.is_some_and(|place| self.shows(place));
    }
}

pub async fn showing_controls(found: &[Found]) -> Result<Vec<Control>> {
    // Swing lists an open menu's items twice.
    let mut listed = std::collections::HashSet::new();
    let found: Vec<_> =
        found.iter().filter(|found| found.role != role::PANEL && listed.insert(found.node.id())).collect();
    let with_cells = async |(found, control): (&&Found, Control)| {
        let cells = match found.role {
            role::TABLE => Grid::open(&found.node, true).await.showing_controls().await?,
            _ => Vec::new(),
        };
        let value = control.value.filter(|_| found.role != role::LABEL);
        anyhow::Ok([vec![Control { value, ..control }], cells].concat())
    };
    let controls = try_join_all(found.iter().zip(labelled_controls(&found).await?).map(with_cells)).await?;
    Ok(controls.into_iter().flatten().filter(|control| control.bounds.width > 0).collect())
}

/// Adds what is below `scope` to `form`. What is outside any tab goes under `section`.
pub async fn read_into(form: &mut Form, scope: &Node, section: &str, surface: &Surface) -> Result<()> {
    let found = walk(scope, Reach::HiddenTabs).await?;
    let wanted: Vec<_> =
        found.iter().filter(|found| is_field(found.role) || found.role == role::LABEL).collect();
    let mut controls = labelled_controls(&wanted).await?;
    for (found, control) in wanted.iter().zip(&mut controls) {
        if !found.states.contains(State::Showing) {
            control.bounds = Bounds::default();
        }
    }
    let mut fields = Vec::new();
    for (found, control) in wanted.iter().zip(&controls) {
        let label = if found.role == role::LABEL {
            caption_of_result(control, &controls)
        } else {
            Some(&control.name)
        };
        if let Some(label) = label.cloned() {
            let value = surface.value(&found.node, control.value.clone().unwrap_or_default(), control.bounds);
            fields.push(async move {
                anyhow::Ok(Field { section: section_of(found, section).await?, label, value })
            });
        }
    }
    let mut fields = try_join_all(fields).await?;
    // Toolkits list children in any order; people read by rows.
    fields.sort_by_key(|field| field.value.bounds.map_or((i32::MAX, 0), |bounds| (bounds.y, bounds.x)));
    form.fields.extend(fields);

    for table in found.iter().filter(|found| found.role == role::TABLE && found.is_leaf) {
        read_table(form, table, section_of(table, section).await?, surface).await?;
    }
    // Qt keeps a tab's content elsewhere, and marks the current tab as focused.
    let is_hidden =
        |tab: &Found| !tab.states.contains(State::Selected) && !tab.states.contains(State::Focused);
    for tab in found.iter().filter(|found| found.role == role::TAB && found.is_leaf && is_hidden(found)) {
        form.unseen.push(tab.node.name().await?);
    }
    form.drawn_parts.extend(drawn_parts(&found, &controls, section, surface).await?);
    Ok(())
}

async fn section_of(found: &Found, outside_tabs: &str) -> Result<String> {
    match &found.tab {
        Some(tab) => tab.name().await,
        None => Ok(outside_tabs.to_owned()),
    }
}

pub async fn drawn_parts(
    found: &[Found],
    controls: &[Control],
    section: &str,
    surface: &Surface,
) -> Result<Vec<DrawnPart>> {
    let mut parts = Vec::new();
    let panels: Vec<_> = found.iter().filter(|found| found.role == role::PANEL).collect();
    let places: Vec<_> = join_all(panels.iter().map(|panel| panel.node.bounds())).await;
    let places: Vec<_> = places.into_iter().map(Option::unwrap_or_default).collect();
    for (panel, &bounds) in panels.into_iter().zip(&places) {
        let is_heading = places.iter().any(|grid| is_heading_of(bounds, *grid));
        if bounds.width < MIN_DRAWN.0 || bounds.height < MIN_DRAWN.1 || is_heading {
            continue;
        }
        let headings = places.iter().copied().find(|strip| is_heading_of(*strip, bounds));
        let children = panel.node.children().await?;
        let open_list = OptionFuture::from(children.get(1).map(Node::bounds)).await.flatten();
        let editor = match editor_of(&panel.node, panel.states, &children).await? {
            Some(editor) => {
                Some(surface.value(&editor, editor.text().await?, editor.bounds().await.unwrap_or_default()))
            }
            None => None,
        };
        parts.push(DrawnPart {
            id: panel.node.id(),
            window: surface.title.clone(),
            section: section_of(panel, section).await?,
            label: label_for(headings.unwrap_or(bounds), controls).unwrap_or_default(),
            bounds,
            is_in_sight: surface.shows(bounds) && headings.is_none_or(|strip| surface.shows(strip)),
            covers: surface.covers_of(bounds, headings),
            headings,
            editor,
            open_list,
        });
    }
    Ok(parts)
}

pub fn is_heading_of(strip: Bounds, grid: Bounds) -> bool {
    (strip.x, strip.width, strip.y + strip.height) == (grid.x, grid.width, grid.y)
        && (1..=MAX_HEADING_HEIGHT.min(grid.height / 2)).contains(&strip.height)
}

/// A total is often only a label, after another that ends in a colon.
fn caption_of_result<'a>(label: &Control, controls: &'a [Control]) -> Option<&'a String> {
    let has_colon = |label: &Control| label.value.as_ref().is_some_and(|text| text.trim_end().ends_with(':'));
    let caption =
        left_neighbour(label.bounds, controls).filter(|_| label.bounds.width > 0 && !has_colon(label))?;
    (caption.role == role::LABEL && has_colon(caption)).then_some(&caption.name)
}

async fn read_table(form: &mut Form, table: &Found, section: String, surface: &Surface) -> Result<()> {
    let is_showing = table.states.contains(State::Showing);
    let grid = Grid::open(&table.node, is_showing).await;
    if grid.is_spreadsheet() {
        let name = table.node.name().await?;
        for mut cell in grid.filled_cells().await? {
            surface.check_sight(&mut cell.value);
            form.fields.push(Field { section: name.clone(), ..cell });
        }
        form.unseen.push(name);
        return Ok(());
    }
    let mut table = grid.read(section).await?;
    table.rows.iter_mut().flatten().for_each(|cell| surface.check_sight(cell));
    let is_blank = !table.rows.is_empty() && table.rows.iter().flatten().all(|cell| cell.text.is_empty());
    match if is_blank { grid.body_and_headings().await? } else { None } {
        // Its application may paint the cells itself.
        Some((bounds, headings)) => form.drawn_parts.push(DrawnPart {
            id: table.id,
            window: surface.title.clone(),
            section: table.section,
            bounds,
            is_in_sight: surface.shows(bounds) && headings.is_none_or(|strip| surface.shows(strip)),
            covers: surface.covers_of(bounds, headings),
            headings,
            ..DrawnPart::default()
        }),
        // Or it may fill them only when they are first drawn.
        None if is_blank => form.unseen.push(table.section),
        None => form.tables.push(table),
    }
    Ok(())
}

/// The showing fields with these labels, in their order, if all are there.
pub async fn labelled_fields(window: &Node, labels: &[String]) -> Result<Option<Vec<Found>>> {
    let mut found = walk(window, Reach::Showing).await?;
    found.retain(|found| is_field(found.role) || found.role == role::LABEL);
    let controls = labelled_controls(&found.iter().collect::<Vec<_>>()).await?;
    let mut fields: Vec<_> =
        found.into_iter().zip(controls).filter(|(found, _)| is_field(found.role)).collect();
    let mut take = |label: &String| {
        let index = fields.iter().position(|(_, field)| field.name.eq_ignore_ascii_case(label))?;
        Some(fields.swap_remove(index).0)
    };
    Ok(labels.iter().map(&mut take).collect())
}
