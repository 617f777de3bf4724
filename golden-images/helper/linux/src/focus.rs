//! Finding and describing the control that has the focus.

use anyhow::Result;
use atspi_common::State;
use deskgate_helper_protocol::{Bounds, Control, role};
use futures_util::future::{OptionFuture, join_all};

use crate::accessible::{Node, Toolkit, common_role};
use crate::form;
use crate::labels::labelled_control;
use crate::tables::Grid;
use crate::walk::{Reach, editor_of, is_field, walk};

/// The control of a window that is in `state`.
pub async fn search(window: &Node, state: State) -> Result<Option<Node>> {
    // LibreOffice would search each cell of a sheet.
    if window.toolkit != Toolkit::LibreOffice
        && let Ok(found) = window.descendant_with(state).await
    {
        return Ok(found);
    }
    let mut found = walk(window, Reach::Showing).await?.into_iter();
    Ok(found.find(|found| found.states.contains(state) && found.role != role::TAB).map(|found| found.node))
}

/// The list of a cell in a grid that draws itself takes the focus, but the keys still go to that grid.
async fn grid_around(list: &Node) -> Result<Option<Node>> {
    const MAX_NESTING: usize = 4;
    let mut node = list.clone();
    for _ in 0..MAX_NESTING {
        let Some(parent) = node.parent().await? else { break };
        let states = parent.states().await?;
        if states.contains(State::Focusable)
            && common_role(parent.known_role().await?) == role::PANEL
            && editor_of(&parent, states, &parent.children().await?).await?.is_some()
        {
            return Ok(Some(parent));
        }
        node = parent;
    }
    Ok(None)
}

/// In a grid that draws itself, the focus is on the cell under its editor. That comes with the place of the headings.
pub async fn describe_focus(node: &Node) -> Result<(Control, Option<Bounds>)> {
    let mut role = node.shown_role(node.role().await?).await?;
    let grid = if [role::CELL, role::TABLE].contains(&role) { grid_around(node).await? } else { None };
    let node = grid.as_ref().unwrap_or(node);
    if (role == role::PANEL || grid.is_some())
        && let Some(editor) = editor_of(node, node.states().await?, &node.children().await?).await?
        && let Some((grid, bounds)) = node.bounds().await.zip(editor.bounds().await)
    {
        let siblings =
            OptionFuture::from(node.parent().await?.as_ref().map(Node::children)).await.transpose()?;
        let places = join_all(siblings.iter().flatten().map(Node::bounds)).await;
        let strip = places.into_iter().flatten().find(|strip| form::is_heading_of(*strip, grid));
        let cell =
            Control { role: role::CELL.into(), name: String::new(), value: editor.text().await.ok(), bounds };
        return Ok((cell, strip));
    }
    if [role::CELL, role::LABEL].contains(&role)
        && let Some(table) = node.parent().await?
        && table.shown_role(table.known_role().await?).await? == role::TABLE
    {
        role = role::CELL;
        Grid::open(&table, true).await.note_focus(node).await?;
    }
    if is_field(role) {
        node.note_host_table().await?;
    }
    let mut control = labelled_control(node, role).await?;
    // Qt gives the focus to a choice as a whole, where GTK gives it to its text field.
    if role == role::CHOICE && node.toolkit == Toolkit::Qt && node.entry().await?.is_some() {
        control.role = role::TEXT.into();
    }
    Ok((control, None))
}
