//! AT-SPI objects. Calls go straight to the application, not through the bus daemon, and callers
//! keep many in flight: under emulation each round trip costs a millisecond or more.

mod place;

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use anyhow::Result;
use atspi_common::{RelationType, Role, State, StateSet};
use deskgate_helper_protocol::{Control, MASK, role};
use futures_util::future::{join, join_all, try_join, try_join_all};
use serde::Serialize;
use serde::de::DeserializeOwned;
use zbus::Connection;
use zbus::zvariant::{DynamicType, ObjectPath, OwnedObjectPath, OwnedValue, Type};

pub use self::place::forget_places;

pub const ROOT: &str = "/org/a11y/atspi/accessible/root";
const NULL: &str = "/org/a11y/atspi/null";

/// An application's bus name and an object's path.
pub type Reference = (String, OwnedObjectPath);

#[derive(Clone)]
pub struct Node {
    connection: Connection,
    application: Arc<str>,
    path: OwnedObjectPath,
    pub toolkit: Toolkit,
}

/// Those that need more than the protocol says.
#[derive(Clone, Copy, PartialEq)]
pub enum Toolkit {
    Qt,
    Swing,
    LibreOffice,
    Other,
}

/// What has been found out about objects. An object's path is never used again.
pub struct Memo<T>(RefCell<HashMap<u64, T>>);

impl<T: Clone> Memo<T> {
    const MAX_ENTRIES: usize = 20_000;

    pub fn new() -> Self {
        Self(RefCell::default())
    }

    pub fn get(&self, node: &Node) -> Option<T> {
        self.0.borrow().get(&node.id()).cloned()
    }

    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }

    pub fn set(&self, node: &Node, value: T) {
        let mut entries = self.0.borrow_mut();
        if entries.len() >= Self::MAX_ENTRIES {
            entries.clear();
        }
        entries.insert(node.id(), value);
    }
}

thread_local!(static VIEWPORTS: Memo<Node> = Memo::new());

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path && self.application == other.application
    }
}

impl Node {
    pub fn new(connection: &Connection, application: &str, path: &str) -> Result<Self> {
        Ok(Self {
            connection: connection.clone(),
            application: application.into(),
            path: ObjectPath::try_from(path)?.into(),
            toolkit: Toolkit::Other,
        })
    }

    pub async fn application(connection: &Connection, name: &str) -> Result<Self> {
        let root = Self::new(connection, name, ROOT)?;
        let (name, toolkit) = join(root.name(), root.property::<String>("Application", "ToolkitName")).await;
        let toolkit = match (name?.as_str(), toolkit.as_deref()) {
            ("soffice", _) => Toolkit::LibreOffice,
            (_, Ok("J2SE-access-bridge")) => Toolkit::Swing,
            (_, Ok("Qt")) => Toolkit::Qt,
            _ => Toolkit::Other,
        };
        Ok(Self { toolkit, ..root })
    }

    pub fn id(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.application, &self.path).hash(&mut hasher);
        hasher.finish()
    }

    pub fn sibling(&self, (_, path): Reference) -> Option<Self> {
        (path.as_str() != NULL).then(|| Self { path, ..self.clone() })
    }

    pub async fn call<R: DeserializeOwned + Type>(
        &self,
        interface: &str,
        method: &str,
        body: &(impl Serialize + DynamicType),
    ) -> Result<R> {
        self.call_interface(&format!("org.a11y.atspi.{interface}"), method, body).await
    }

    async fn call_interface<R: DeserializeOwned + Type>(
        &self,
        interface: &str,
        method: &str,
        body: &(impl Serialize + DynamicType),
    ) -> Result<R> {
        // Each waiting call looks at each reply, so thousands at once would take minutes.
        static IN_FLIGHT: async_lock::Semaphore = async_lock::Semaphore::new(12);
        let _turn = IN_FLIGHT.acquire().await;
        let reply = self
            .connection
            .call_method(Some(&*self.application), &self.path, Some(interface), method, body)
            .await?;
        Ok(reply.body().deserialize()?)
    }

    async fn property<R: TryFrom<OwnedValue, Error = zbus::zvariant::Error>>(
        &self,
        interface: &str,
        name: &str,
    ) -> Result<R> {
        let body = (format!("org.a11y.atspi.{interface}"), name);
        Ok(self
            .call_interface::<OwnedValue>("org.freedesktop.DBus.Properties", "Get", &body)
            .await?
            .try_into()?)
    }

    pub async fn related(
        &self,
        interface: &str,
        method: &str,
        body: &(impl Serialize + DynamicType),
    ) -> Result<Option<Self>> {
        Ok(self.sibling(self.call(interface, method, body).await?))
    }

    /// Those of `nodes` that still exist and are in `state`.
    pub async fn with_state(nodes: Vec<Self>, state: State) -> Vec<Self> {
        let states = join_all(nodes.iter().map(Self::states)).await;
        let has_state =
            |states: &Result<StateSet>| states.as_ref().is_ok_and(|states| states.contains(state));
        nodes.into_iter().zip(states).filter(|(_, states)| has_state(states)).map(|(node, _)| node).collect()
    }

    pub async fn role(&self) -> Result<Role> {
        Ok(Role::try_from(self.call::<u32>("Accessible", "GetRole", &()).await?).unwrap_or(Role::Unknown))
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
            Role::MenuItem if self.property::<i32>("Accessible", "ChildCount").await? > 0 => role::MENU,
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

    pub async fn parent(&self) -> Result<Option<Self>> {
        let (application, path): (String, ObjectPath) = self.property("Accessible", "Parent").await?;
        Ok(self.sibling((application, path.into())))
    }

    pub async fn states(&self) -> Result<StateSet> {
        self.call("Accessible", "GetState", &()).await
    }

    pub async fn children(&self) -> Result<Vec<Self>> {
        let children: Vec<Reference> = self.call("Accessible", "GetChildren", &()).await?;
        let children: Vec<_> = children.into_iter().filter_map(|child| self.sibling(child)).collect();
        self.place_menu_items(&children).await?;
        Ok(children)
    }

    pub async fn name(&self) -> Result<String> {
        self.property("Accessible", "Name").await
    }

    pub async fn description(&self) -> Result<String> {
        self.property("Accessible", "Description").await
    }

    /// The label that the application ties to it, or else its name.
    async fn caption(&self) -> Result<String> {
        let relations = self.call::<Vec<(u32, Vec<Reference>)>>("Accessible", "GetRelationSet", &());
        let (relations, name) = try_join(relations, self.name()).await?;
        let labels = relations.into_iter().filter(|(kind, _)| *kind == RelationType::LabelledBy as u32);
        let label = match labels.flat_map(|(_, labels)| labels).find_map(|label| self.sibling(label)) {
            Some(label) => Some(label.name().await?).filter(|text| !text.trim().is_empty()),
            None => None,
        };
        Ok(label.unwrap_or(name))
    }

    pub async fn tooltip(&self) -> Result<String> {
        Ok(without_colon(&self.property::<String>("Accessible", "Description").await?))
    }

    pub async fn selected_child(&self) -> Result<Option<Self>> {
        self.related("Selection", "GetSelectedChild", &(0,)).await
    }

    /// The first descendant in `state`. The application searches for it in one call, which Qt refuses.
    pub async fn descendant_with(&self, state: State) -> Result<Option<Self>> {
        const MATCH_ALL: i32 = 1;
        const CANONICAL_ORDER: u32 = 1;
        let states = vec![state as u64 as i32, (state as u64 >> 32) as i32];
        let (no_attributes, no_roles, no_interfaces) =
            (HashMap::<&str, &str>::new(), vec![0i32; 4], Vec::<&str>::new());
        let rule = (
            states,
            MATCH_ALL,
            no_attributes,
            MATCH_ALL,
            no_roles,
            MATCH_ALL,
            no_interfaces,
            MATCH_ALL,
            false,
        );
        let found: Vec<Reference> =
            self.call("Collection", "GetMatches", &(rule, CANONICAL_ORDER, 1i32, true)).await?;
        Ok(found.into_iter().find_map(|node| self.sibling(node)))
    }

    /// Rows and columns.
    pub async fn table_size(&self) -> Result<(i32, i32)> {
        try_join(self.property("Table", "NRows"), self.property("Table", "NColumns")).await
    }

    pub async fn column_header(&self, column: i32) -> Result<Option<Self>> {
        self.related("Table", "GetColumnHeader", &(column,)).await
    }

    pub async fn cell(&self, row: i32, column: i32) -> Result<Option<Self>> {
        self.related("Table", "GetAccessibleAt", &(row, column)).await
    }

    /// The row and column of one of this table's cells.
    pub async fn position_of(&self, cell: &Self) -> Result<(i32, i32)> {
        if let Ok(position) = cell.property("TableCell", "Position").await {
            return Ok(position);
        }
        let index = (cell.call::<i32>("Accessible", "GetIndexInParent", &()).await?,);
        try_join(self.call("Table", "GetRowAtIndex", &index), self.call("Table", "GetColumnAtIndex", &index))
            .await
    }

    pub async fn text(&self) -> Result<String> {
        self.call("Text", "GetText", &(0, -1)).await
    }

    /// A cell is text, a check box, or a group of such cells. In Qt and Java its text is its name.
    pub async fn cell_parts(&self) -> Result<Vec<String>> {
        if let Ok(text) = self.text().await {
            return Ok(vec![text]);
        }
        let parts = self.children().await?;
        if parts.is_empty() {
            let (action, name) = join(self.call::<String>("Action", "GetName", &(0,)), self.name()).await;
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
