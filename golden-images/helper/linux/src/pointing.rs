//! Which control lies at a point.

use anyhow::Result;
use atspi_common::State;
use deskgate_helper_protocol::role;
use futures_util::future::{OptionFuture, join, join_all};

use crate::accessible::{Node, Toolkit, common_role};

const MAX_DEPTH: usize = 100;

/// The control at a point: the outermost one that acts on a click, or else the innermost.
/// The outermost tab around it is left in `outer_tab`.
///
/// Most of the way is the same as last time, so the controls of that `path` are all asked at once, which saves
/// a round trip for each. No answer is kept from one test to the next.
pub async fn descend(
    window: &Node,
    (x, y): (i32, i32),
    path: &mut Vec<Node>,
    outer_tab: &mut Option<Node>,
) -> Result<(Node, &'static str)> {
    let (likely, ask) =
        (std::mem::take(path), async |node: &Node| join(node.role(), node.child_at(x, y)).await);
    let (first, answers) = join(topmost_child(window, x, y), join_all(likely.iter().map(&ask))).await;
    let mut answers: Vec<_> = likely.iter().zip(answers).collect();
    let Some(mut node) = first? else { return Ok((window.clone(), role::WINDOW)) };

    for _ in 0..MAX_DEPTH {
        let (native_role, child) = match answers.iter().position(|(asked, _)| **asked == node) {
            Some(index) => answers.swap_remove(index).1,
            None => ask(&node).await,
        };
        path.push(node.clone());
        let (role, is_swing) = (node.shown_role(native_role?).await?, node.toolkit == Toolkit::Swing);
        let hosted =
            OptionFuture::from(node.viewport().as_ref().map(|viewport| topmost_child(viewport, x, y))).await;
        let child = match (role, hosted.transpose()?.flatten().or(child?)) {
            // Swing's cells are labels.
            (role::TABLE, Some(cell)) if is_swing && common_role(cell.role().await?) == role::LABEL => {
                return Ok((cell, role::CELL));
            }
            // Swing answers with an unseen pane that lies over all, and SWT with nothing.
            (role::PANEL | role::MENU, _) if is_swing => topmost_child(&node, x, y).await?,
            // Qt skips to the innermost control, and so past a table.
            (role::PANEL, _) if node.toolkit == Toolkit::Qt => topmost_child(&node, x, y).await?,
            (role::PANEL, None) => topmost_child(&node, x, y).await?,
            (role::PANEL | role::TABLE | role::MENU | role::OTHER, child) => child,
            // An expander is a button with controls inside.
            (role::BUTTON, Some(child)) if node.states().await?.contains(State::Expandable) => Some(child),
            (role::TAB_LIST, Some(tab)) if common_role(tab.role().await?) == role::TAB => {
                return Ok((tab, role::TAB));
            }
            // A tab's bounds are those of its label, so its content has to be entered by hand.
            (role::TAB_LIST, _) => match node.selected_child().await? {
                Some(tab) => {
                    outer_tab.get_or_insert_with(|| tab.clone());
                    topmost_child(&tab, x, y).await?
                }
                None => None,
            },
            _ => None,
        };
        match child {
            Some(child) => node = child,
            None => return Ok((node, role)),
        }
    }
    anyhow::bail!("the controls nest too deeply")
}

/// A later child, such as a popover, covers the earlier ones. In Swing it is the other way round.
async fn topmost_child(parent: &Node, x: i32, y: i32) -> Result<Option<Node>> {
    let children = parent.children().await?;
    let bounds = join_all(children.iter().map(Node::bounds)).await;
    let there = children
        .into_iter()
        .zip(bounds)
        .filter(|(_, bounds)| bounds.is_some_and(|bounds| bounds.contains(x, y)));
    let mut there =
        Node::with_state(there.map(|(child, _)| child).collect(), State::Showing).await.into_iter();
    Ok(if parent.toolkit == Toolkit::Swing { there.next() } else { there.next_back() })
}
