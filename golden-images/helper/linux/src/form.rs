//! Walks of the control tree: what is showing, and the fields of a form.

use anyhow::Result;
use atspi_common::{Role, State};
use deskgate_helper_protocol::{Bounds, Control, Field, Form, Table, Value, role};
use futures_util::future::{join, join_all, try_join, try_join_all};

use crate::accessible::{Node, common_role};

/// Rows past this are counted, not read.
const MAX_TABLE_ROWS: i32 = 500;
const MAX_DEPTH: u32 = 100;
const FIELD_ROLES: [&str; 5] =
    [role::TEXT, role::PASSWORD, role::CHECK_BOX, role::RADIO_BUTTON, role::CHOICE];

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Showing,
    /// Also what a click on a tab would show.
    HiddenTabs,
}

pub struct Found {
    pub node: Node,
    pub role: &'static str,
    /// The innermost tab around it, below the start of the walk.
    pub tab: Option<Node>,
}

impl Found {
    pub fn is_field(&self) -> bool {
        FIELD_ROLES.contains(&self.role)
    }
}

/// Everything below `start` but layout panels, without entering tables.
pub async fn walk(start: &Node, reach: Reach) -> Result<Vec<Found>> {
    walk_below(start, reach, Place::default()).await
}

/// How far a walk has come.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    tab: Option<&'a Node>,
    is_in_web_page: bool,
    depth: u32,
}

async fn walk_below(parent: &Node, reach: Reach, place: Place<'_>) -> Result<Vec<Found>> {
    let Place { tab, is_in_web_page, depth } = place;
    anyhow::ensure!(depth < MAX_DEPTH, "the controls nest too deeply");
    let visit = async |node: Node| -> Result<Vec<Found>> {
        let (native_role, states) = try_join(node.known_role(), node.states()).await?;
        let role = common_role(native_role);
        if !states.contains(if reach == Reach::Showing { State::Showing } else { State::Visible }) {
            return Ok(Vec::new());
        }
        let has_content = match role {
            role::TAB => reach == Reach::HiddenTabs || states.contains(State::Selected),
            // An expander is a button with controls inside.
            role::BUTTON if states.contains(State::Expandable) => true,
            // A menu that hangs off a button is listed under it, and under no window.
            role::BUTTON => reach == Reach::Showing && states.contains(State::Checked),
            // HTML lets a label hold its field.
            role::LABEL => is_in_web_page,
            _ => [role::PANEL, role::TAB_LIST, role::MENU, role::WINDOW, role::OTHER].contains(&role),
        };
        let inside = Place {
            tab: if role == role::TAB { Some(&node) } else { tab },
            is_in_web_page: is_in_web_page || native_role == Role::DocumentWeb,
            depth: depth + 1,
        };
        let mut found =
            if has_content { Box::pin(walk_below(&node, reach, inside)).await? } else { Vec::new() };
        if role != role::PANEL {
            found.insert(0, Found { node, role, tab: tab.cloned() });
        }
        Ok(found)
    };
    Ok(try_join_all(parent.children().await?.into_iter().map(visit)).await?.into_iter().flatten().collect())
}

pub async fn showing_controls(window: &Node) -> Result<Vec<Control>> {
    let describe = async |found: Found| {
        let control = found.node.control(found.role).await?;
        let mut controls = if found.role == role::TABLE {
            showing_cells(&found.node, control.bounds).await?
        } else {
            Vec::new()
        };
        controls.insert(0, control);
        anyhow::Ok(controls)
    };
    let controls = try_join_all(walk(window, Reach::Showing).await?.into_iter().map(describe)).await?;
    let mut controls: Vec<_> =
        controls.into_iter().flatten().filter(|control| control.bounds.width > 0).collect();
    adopt_labels(&mut controls);
    Ok(controls)
}

/// A choice that is tied to no label is named after its own value. Use the label on its left.
fn adopt_labels(controls: &mut [Control]) {
    const MAX_GAP: i32 = 24;
    let labels: Vec<_> = controls.iter().filter(|control| control.role == role::LABEL).cloned().collect();
    for choice in controls
        .iter_mut()
        .filter(|control| control.role == role::CHOICE && control.value.as_ref() == Some(&control.name))
    {
        let place = choice.bounds;
        let is_beside = |Bounds { x, y, width, height }| {
            (0..=MAX_GAP).contains(&(place.x - x - width))
                && (place.y..place.y + place.height).contains(&(y + height / 2))
        };
        choice.name = labels
            .iter()
            .find(|label| is_beside(label.bounds))
            .map(|label| label.name.clone())
            .unwrap_or_default();
    }
}

struct Column {
    index: i32,
    title: String,
    bounds: Option<Bounds>,
}

async fn columns(table: &Node, count: i32) -> Result<Vec<Column>> {
    let column = async |index| {
        let Some(header) = table.column_header(index).await? else {
            return Ok(Column { index, title: String::new(), bounds: None });
        };
        let (title, bounds) = join(header.name(), header.bounds()).await;
        anyhow::Ok(Column { index, title: title?, bounds })
    };
    try_join_all((0..count).map(column)).await
}

async fn read_row(table: &Node, row: i32, columns: &[Column]) -> Result<Vec<Value>> {
    let read = async |column: &Column| {
        let Some(cell) = table.cell(row, column.index).await? else { return Ok(Value::default()) };
        let (parts, bounds) = join(cell.cell_parts(), cell.bounds()).await;
        anyhow::Ok(match parts?.as_slice() {
            [number, unit] if !number.contains(char::is_alphabetic) => {
                Value { text: number.clone(), unit: unit.clone(), bounds }
            }
            parts => Value { text: parts.join(" "), unit: String::new(), bounds },
        })
    };
    try_join_all(columns.iter().map(read)).await
}

/// Reads only the rows in view, since asking for a row can make the application fetch it.
async fn showing_cells(table: &Node, area: Bounds) -> Result<Vec<Control>> {
    let (rows, count) = table.table_size().await?;
    let columns = columns(table, count).await?;
    let control =
        |role: &str, name: String, bounds| Control { role: role.to_owned(), value: None, name, bounds };
    let headers = columns
        .iter()
        .filter_map(|column| Some(control(role::COLUMN_HEADER, column.title.clone(), column.bounds?)));
    let mut controls: Vec<_> = headers.collect();

    let header_height = controls.iter().map(|header| header.bounds.height).max().unwrap_or(0);
    let first_row = match table.child_at(area.x + 2, area.y + header_height + 2).await? {
        Some(cell) => cell.row_of_cell().await.unwrap_or(0),
        None => 0,
    };
    for row in first_row..rows {
        let cells = read_row(table, row, &columns).await?.into_iter().filter_map(|cell| {
            let bounds = cell
                .bounds
                .filter(|bounds| bounds.y < area.y + area.height && bounds.x < area.x + area.width)?;
            let name = format!("{} {}", cell.text, cell.unit).trim().to_owned();
            Some(Control { value: Some(cell.text), ..control(role::CELL, name, bounds) })
        });
        let known = controls.len();
        controls.extend(cells);
        if controls.len() == known {
            break;
        }
    }
    Ok(controls)
}

/// Adds the fields and tables below `scope` to `form`. Those outside any tab go under `section`.
pub async fn read_into(form: &mut Form, scope: &Node, section: &str) -> Result<()> {
    let found = walk(scope, Reach::HiddenTabs).await?;
    let section_of = async |found: &Found| match &found.tab {
        Some(tab) => tab.name().await,
        None => Ok(section.to_owned()),
    };

    let wanted: Vec<_> = found.iter().filter(|found| found.is_field() || found.role == role::LABEL).collect();
    let mut controls = try_join_all(wanted.iter().map(|found| found.node.control(found.role))).await?;
    adopt_labels(&mut controls);
    let field = async |(found, control): (&Found, Control)| {
        let bounds = Some(control.bounds).filter(|bounds| bounds.width > 0);
        let value = Value { text: control.value.unwrap_or_default(), unit: String::new(), bounds };
        anyhow::Ok(Field { section: section_of(found).await?, label: control.name, value })
    };
    let mut fields =
        try_join_all(wanted.into_iter().zip(controls).filter(|(found, _)| found.is_field()).map(field))
            .await?;
    // Toolkits list children in any order; people read by rows.
    fields.sort_by_key(|field| field.value.bounds.map_or((i32::MAX, 0), |bounds| (bounds.y, bounds.x)));
    form.fields.extend(fields);

    for table in found.iter().filter(|found| found.role == role::TABLE) {
        let (rows, count) = table.node.table_size().await?;
        let columns = columns(&table.node, count).await?;
        let read_rows = rows.min(MAX_TABLE_ROWS);
        form.tables.push(Table {
            section: section_of(table).await?,
            rows: try_join_all((0..read_rows).map(|row| read_row(&table.node, row, &columns))).await?,
            columns: columns.into_iter().map(|column| column.title).collect(),
            unread_rows: (rows - read_rows).unsigned_abs(),
        });
    }
    Ok(())
}

/// The showing fields with these labels, in their order, if all are there.
pub async fn labelled_fields(window: &Node, labels: &[String]) -> Result<Option<Vec<Found>>> {
    let fields: Vec<_> = walk(window, Reach::Showing).await?.into_iter().filter(Found::is_field).collect();
    let captions = join_all(fields.iter().map(|field| field.node.caption())).await;
    let mut fields: Vec<_> = fields.into_iter().zip(captions).collect();
    let mut take = |label: &String| {
        let index = fields.iter().position(|(_, caption)| {
            caption.as_ref().is_ok_and(|caption| caption.eq_ignore_ascii_case(label))
        })?;
        Some(fields.swap_remove(index).0)
    };
    Ok(labels.iter().map(&mut take).collect())
}
