//! Accessible objects, and what they mean as controls.

pub mod atspi;
mod gtk;
mod memo;
mod node;
mod place;

use anyhow::Result;
use atspi_common::{Role, State, StateSet};
use deskgate_helper_protocol::{Control, MASK, role};
use futures_util::future::{join, join_all, try_join, try_join_all};

pub use self::gtk::answer_by;
pub use self::memo::Memo;
pub use self::node::{Node, Toolkit};

/// Windows move and change between requests, and while the helper waits.
pub fn forget_answers() {
    place::forget_places();
    gtk::forget_answers();
}

thread_local!(static VIEWPORTS: Memo<Node> = Memo::new());

impl Node {
    /// Those of `nodes` that still exist and are in `state`.
    pub async fn with_state(nodes: Vec<Self>, state: State) -> Vec<Self> {
        let states = join_all(nodes.iter().map(Self::states)).await;
        let has_state =
            |states: &Result<StateSet>| states.as_ref().is_ok_and(|states| states.contains(state));
        nodes.into_iter().zip(states).filter(|(_, states)| has_state(states)).map(|(node, _)| node).collect()
    }

    /// For a walk. Only a text field changes its role.
    pub async fn known_role(&self) -> Result<Role> {
        thread_local!(static ROLES: Memo<Role> = Memo::new());
        if let Some(role) = ROLES.with(|roles| roles.get(self)) {
            return Ok(role);
        }
        let found = self.role().await?;
        if ![role::TEXT, role::PASSWORD, role::OTHER].contains(&common_role(found)) {
            ROLES.with(|roles| roles.set(self, found));
        }
        Ok(found)
    }

    /// For anything but a window. Qt has its own ideas of menus' titles, lists and frames.
    pub async fn shown_role(&self, native: Role) -> Result<&'static str> {
        Ok(match native {
            _ if self.toolkit != Toolkit::Qt => common_role(native),
            Role::MenuItem if self.child_count().await? > 0 => role::MENU,
            Role::List => role::TABLE,
            Role::ListItem | Role::TreeItem => role::CELL,
            Role::Frame => role::PANEL,
            _ => common_role(native),
        })
    }

    /// Qt does not list the controls that lie on a table's cells. They are found from one of them that has the focus.
    pub async fn note_host_table(&self) -> Result<()> {
        const MAX_NESTING: usize = 4;
        let mut node = self.clone();
        for _ in (0..MAX_NESTING).filter(|_| self.toolkit == Toolkit::Qt) {
            let Some(parent) = node.parent().await? else { break };
            if parent.known_role().await? == Role::Table && node.known_role().await? == Role::Filler {
                VIEWPORTS.with(|viewports| viewports.set(&parent, node));
                break;
            }
            node = parent;
        }
        Ok(())
    }

    /// Of a table: the parent of the controls that lie on its cells.
    pub fn viewport(&self) -> Option<Self> {
        VIEWPORTS.with(|viewports| viewports.get(self))
    }

    /// Qt says of each current tab that it has the focus.
    pub async fn has_focus_in_name_only(&self) -> Result<bool> {
        let is_tab = self.toolkit == Toolkit::Qt && self.known_role().await? == Role::PageTab;
        Ok(is_tab && Self::with_state(Vec::from_iter(self.parent().await?), State::Focused).await.is_empty())
    }

    pub async fn children(&self) -> Result<Vec<Self>> {
        let children = self.plain_children().await?;
        self.place_menu_items(&children).await?;
        Ok(children)
    }

    /// The label that the application ties to it, or else its name.
    async fn caption(&self) -> Result<String> {
        let (label, name) = try_join(self.label(), self.name()).await?;
        let label = match label {
            Some(label) => Some(label.name().await?).filter(|text| !text.trim().is_empty()),
            None => None,
        };
        Ok(label.unwrap_or(name))
    }

    pub async fn tooltip(&self) -> Result<String> {
        Ok(without_colon(&self.description().await?))
    }

    /// A cell is text, a check box, or a group of such cells. In Qt and Java its text is its name.
    pub async fn cell_parts(&self) -> Result<Vec<String>> {
        if let Ok(text) = self.text().await {
            return Ok(vec![text]);
        }
        let parts = self.children().await?;
        if parts.is_empty() {
            let (action, name) = join(self.first_action(), self.name()).await;
            let toggles =
                action.is_ok_and(|action| action == "toggle") || self.role().await? == Role::CheckBox;
            return Ok(vec![if toggles { self.checked().await? } else { name? }]);
        }
        let texts = try_join_all(parts.iter().map(|part| Box::pin(part.cell_parts()))).await?;
        Ok(texts.into_iter().flatten().filter(|text| !text.is_empty()).collect())
    }

    async fn checked(&self) -> Result<String> {
        Ok(if self.states().await?.contains(State::Checked) { "checked" } else { "unchecked" }.to_owned())
    }

    /// `None` for a control that holds no value.
    pub async fn value(&self, role: &str) -> Result<Option<String>> {
        Ok(Some(match role {
            role::PASSWORD => MASK.to_owned(),
            role::TEXT => self.text().await?,
            role::CHECK_BOX | role::RADIO_BUTTON => self.checked().await?,
            role::CELL => self.cell_parts().await?.join(" "),
            role::CHOICE => self.choice_text().await?,
            _ => return Ok(None),
        }))
    }

    /// Of a choice that takes typing: its text field.
    pub async fn entry(&self) -> Result<Option<Self>> {
        for child in self.children().await? {
            if common_role(child.role().await?) == role::TEXT {
                return Ok(Some(child));
            }
        }
        Ok(None)
    }

    async fn choice_text(&self) -> Result<String> {
        match self.entry().await? {
            Some(entry) => entry.text().await,
            None => self.name().await,
        }
    }

    /// A field that the application gives no label has no name yet. A label's value is its text with any colon.
    pub async fn control(&self, role: &str) -> Result<Control> {
        let (described, bounds) = join(try_join(self.caption(), self.value(role)), self.bounds()).await;
        let (caption, value) = described?;
        let name = match (role, &value) {
            // A spreadsheet's cell goes by its address.
            (role::CELL, Some(text)) if self.toolkit != Toolkit::LibreOffice => text.clone(),
            (role::CHOICE, Some(text)) if *text == caption => String::new(),
            (_, None) if caption.trim().is_empty() => self.tooltip().await?,
            _ => without_colon(&caption),
        };
        let value = value.or((role == role::LABEL).then_some(caption));
        Ok(Control { role: role.to_owned(), name, value, bounds: bounds.unwrap_or_default() })
    }
}

fn without_colon(label: &str) -> String {
    label.trim().trim_end_matches(':').trim_end().to_owned()
}

pub fn common_role(role: Role) -> &'static str {
    match role {
        Role::Button | Role::ToggleButton | Role::PushButtonMenu => role::BUTTON,
        Role::TableCell => role::CELL,
        Role::CheckBox => role::CHECK_BOX,
        Role::ComboBox => role::CHOICE,
        Role::ColumnHeader | Role::TableColumnHeader => role::COLUMN_HEADER,
        Role::Icon | Role::Image => role::ICON,
        Role::Label | Role::Static => role::LABEL,
        Role::Link => role::LINK,
        Role::Menu | Role::MenuBar | Role::PopupMenu => role::MENU,
        Role::MenuItem | Role::CheckMenuItem | Role::RadioMenuItem => role::MENU_ITEM,
        Role::Panel
        | Role::Filler
        | Role::ScrollPane
        | Role::SplitPane
        | Role::RootPane
        | Role::LayeredPane
        | Role::DrawingArea
        | Role::Canvas
        | Role::Viewport
        | Role::ToolBar
        | Role::Separator => role::PANEL,
        Role::PasswordText => role::PASSWORD,
        Role::RadioButton => role::RADIO_BUTTON,
        Role::ScrollBar => role::SCROLL_BAR,
        Role::PageTab => role::TAB,
        Role::PageTabList => role::TAB_LIST,
        Role::Table | Role::TreeTable | Role::Tree => role::TABLE,
        Role::Text | Role::Entry | Role::SpinButton => role::TEXT,
        Role::Frame | Role::Dialog | Role::Window | Role::Alert | Role::FileChooser => role::WINDOW,
        _ => role::OTHER,
    }
}
