//! A walk of the control tree.

use anyhow::Result;
use atspi_common::{Role, State, StateSet};
use deskgate_helper_protocol::role;
use futures_util::future::{try_join, try_join_all};

use crate::accessible::{Node, Toolkit, common_role};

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
    /// A panel is listed only if the application draws its content itself.
    pub role: &'static str,
    pub states: StateSet,
    /// The innermost tab around it, below the start of the walk.
    pub tab: Option<Node>,
    /// Whether it has no children. A table counts as having some if labels lie on its cells, so that it only lays out a form.
    pub is_leaf: bool,
}

pub fn is_field(role: &str) -> bool {
    FIELD_ROLES.contains(&role)
}

/// Everything below `start` but layout panels, without entering tables.
pub async fn walk(start: &Node, reach: Reach) -> Result<Vec<Found>> {
    start.prepare_walk(if reach == Reach::Showing { State::Showing } else { State::Visible })?;
    visit_all(start.children().await?, reach, Place::default()).await
}

/// How far a walk has come.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    tab: Option<&'a Node>,
    is_in_web_page: bool,
    depth: u32,
}

async fn visit_all(nodes: Vec<Node>, reach: Reach, place: Place<'_>) -> Result<Vec<Found>> {
    anyhow::ensure!(place.depth < MAX_DEPTH, "the controls nest too deeply");
    let visits = nodes.into_iter().map(|node| visit(node, reach, place));
    Ok(try_join_all(visits).await?.into_iter().flatten().collect())
}

async fn visit(node: Node, reach: Reach, place: Place<'_>) -> Result<Vec<Found>> {
    let (native_role, states) = try_join(node.known_role(), node.states()).await?;
    if !states.contains(if reach == Reach::Showing { State::Showing } else { State::Visible }) {
        return Ok(Vec::new());
    }
    let role = node.shown_role(native_role).await?;
    let has_content = match role {
        role::TAB => reach == Reach::HiddenTabs || states.contains(State::Selected),
        // An expander is a button with controls inside.
        role::BUTTON if states.contains(State::Expandable) => true,
        // A menu that hangs off a button is listed under it, and under no window.
        role::BUTTON => reach == Reach::Showing && states.contains(State::Checked),
        // HTML lets a label hold its field.
        role::LABEL => place.is_in_web_page,
        role::MENU => reach == Reach::Showing,
        // A list may have no end.
        role::OTHER => {
            !states.contains(State::ManagesDescendants) || native_role == Role::DocumentSpreadsheet
        }
        _ => [role::PANEL, role::TAB_LIST, role::WINDOW].contains(&role),
    };
    let inside = Place {
        tab: if role == role::TAB { Some(&node) } else { place.tab },
        is_in_web_page: place.is_in_web_page || native_role == Role::DocumentWeb,
        depth: place.depth + 1,
    };
    let children = match node.viewport() {
        Some(viewport) => viewport.children().await?,
        None if has_content => node.children().await?,
        None => Vec::new(),
    };
    let (is_leaf, is_showing) = (children.is_empty(), states.contains(State::Showing));
    // What LibreOffice draws besides its controls is only rulers and the headings of a sheet.
    let may_draw = node.toolkit != Toolkit::LibreOffice
        && role == role::PANEL
        && is_showing
        && native_role != Role::Separator
        && !place.is_in_web_page;
    let is_drawn = may_draw
        && (is_leaf
            || editor_of(&node, states, &children).await?.is_some()
            || has_hidden_editor(states, &children).await);
    let children = match reach {
        _ if !is_drawn => children,
        Reach::Showing => children.into_iter().skip(1).collect(),
        Reach::HiddenTabs => Vec::new(),
    };
    let mut found = Box::pin(visit_all(children, reach, inside)).await?;
    if role != role::PANEL || is_drawn {
        let is_leaf =
            if role == role::TABLE { !found.iter().any(|inner| inner.role == role::LABEL) } else { is_leaf };
        found.insert(0, Found { node, role, states, tab: place.tab.cloned(), is_leaf });
    }
    Ok(found)
}

/// A grid that draws itself takes the focus, and its first child is a small editor that lies on one cell.
/// A second is that cell's open list.
pub async fn editor_of(panel: &Node, states: StateSet, children: &[Node]) -> Result<Option<Node>> {
    let ([child] | [child, _]) = children else { return Ok(None) };
    if !states.contains(State::Focusable) {
        return Ok(None);
    }
    let Some((outer, inner)) = panel.bounds().await.zip(child.bounds().await) else { return Ok(None) };
    if inner.height * 2 > outer.height {
        return Ok(None);
    }
    for candidate in [vec![child.clone()], child.children().await?].concat() {
        // One that takes the focus itself is an ordinary field.
        if common_role(candidate.role().await?) == role::TEXT
            && !candidate.states().await?.contains(State::Focusable)
        {
            return Ok(Some(candidate));
        }
    }
    Ok(None)
}

/// Such a grid hides its editor while it cannot be changed.
async fn has_hidden_editor(states: StateSet, children: &[Node]) -> bool {
    let [child] = children else { return false };
    states.contains(State::Focusable) && child.states().await.is_ok_and(|own| !own.contains(State::Showing))
}
