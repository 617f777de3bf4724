//! Where an object is on the screen. Some toolkits get that wrong, in ways that can be corrected.

use anyhow::Result;
use atspi_common::Role;
use deskgate_helper_protocol::Bounds;
use futures_util::future::try_join;

use super::{Memo, Node, Toolkit};

// How far to the right and down of its true place an object is reported.
thread_local!(static ERRORS: Memo<(i32, i32)> = Memo::new());

pub fn forget_places() {
    ERRORS.with(Memo::clear);
}

impl Node {
    async fn offset_from(&self, other: &Self) -> Result<(i32, i32)> {
        let (own, other) = try_join(self.extents(), other.extents()).await?;
        Ok((own.0.saturating_sub(other.0), own.1.saturating_sub(other.1)))
    }

    /// Swing places a menu's items from the menu's title, and not from the box that has popped up.
    pub(super) async fn place_menu_items(&self, children: &[Self]) -> Result<()> {
        if self.toolkit == Toolkit::Swing
            && self.known_role().await? == Role::PopupMenu
            && let Some(first) = children.first()
            && let Some(title) = first.parent().await?
        {
            let error = title.offset_from(self).await?;
            ERRORS.with(|errors| children.iter().for_each(|item| errors.set(item, error)));
        }
        Ok(())
    }

    /// LibreOffice places the controls that it draws itself as if its window had no menu bar.
    async fn error(&self) -> Result<(i32, i32)> {
        let known = ERRORS.with(|errors| errors.get(self));
        if known.is_some() || self.toolkit != Toolkit::LibreOffice {
            return Ok(known.unwrap_or_default());
        }
        let Some((pane, window)) = self.drawing_pane().await? else { return Ok((0, 0)) };
        let error = match ERRORS.with(|errors| errors.get(&pane)) {
            Some(error) => error,
            None => pane.offset_from(&pane.holder_in(window).await?).await?,
        };
        ERRORS.with(|errors| errors.set(&pane, error));
        Ok(error)
    }

    /// The innermost control of GTK that has room for this pane.
    async fn holder_in(&self, mut holder: Self) -> Result<Self> {
        let height = self.extents().await?.3;
        'deeper: loop {
            for child in holder.children().await? {
                if child != *self && child.extents().await.is_ok_and(|place| place.3 >= height) {
                    holder = child;
                    continue 'deeper;
                }
            }
            return Ok(holder);
        }
    }

    /// The pane in which LibreOffice draws it, and the window of that pane.
    async fn drawing_pane(&self) -> Result<Option<(Self, Self)>> {
        thread_local!(static PANES: Memo<Option<(Node, Node)>> = Memo::new());
        if let Some(known) = PANES.with(|panes| panes.get(self)) {
            return Ok(known);
        }
        let attributes = self.attributes().await?;
        let pane = match self.parent().await?.filter(|_| !attributes.contains_key("toolkit")) {
            None => None,
            Some(window) if self.role().await? == Role::RootPane => Some((self.clone(), window)),
            Some(parent) => Box::pin(parent.drawing_pane()).await?,
        };
        PANES.with(|panes| panes.set(self, pane.clone()));
        Ok(pane)
    }

    /// `None` when it has no place on the screen.
    pub async fn bounds(&self) -> Option<Bounds> {
        let ((x, y, width, height), error) = try_join(self.extents(), self.error()).await.ok()?;
        let is_placed = x > i32::from(i16::MIN) && y > i32::from(i16::MIN) && width > 0 && height > 0;
        is_placed.then(|| Bounds { x: x - error.0, y: y - error.1, width, height })
    }

    /// Swing gives no bounds for a window that has not moved yet, but it does for the window's content.
    pub async fn window_bounds(&self) -> Option<Bounds> {
        match self.bounds().await {
            None => self.children().await.ok()?.first()?.bounds().await,
            bounds => bounds,
        }
    }

    pub async fn child_at(&self, x: i32, y: i32) -> Result<Option<Self>> {
        let error = self.error().await?;
        Ok(self.plain_child_at(x + error.0, y + error.1).await?.filter(|child| child != self))
    }
}
