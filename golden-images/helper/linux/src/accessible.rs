//! AT-SPI objects. Calls go straight to the application, not through the bus daemon, and callers
//! keep many in flight: under emulation each round trip costs a millisecond or more.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use atspi_common::{RelationType, Role, State, StateSet};
use deskgate_helper_protocol::{Bounds, Control, MASK, role};
use futures_util::future::{join, join_all, try_join, try_join_all};
use nix::unistd::{Uid, geteuid, seteuid};
use serde::Serialize;
use serde::de::DeserializeOwned;
use zbus::zvariant::{DynamicType, ObjectPath, OwnedObjectPath, OwnedValue, Type};
use zbus::{Connection, MatchRule, MessageStream, connection};

const ROOT: &str = "/org/a11y/atspi/accessible/root";
const NULL: &str = "/org/a11y/atspi/null";
const REGISTRY: &str = "org.a11y.atspi.Registry";
const SCREEN_COORDINATES: u32 = 0;

/// An application's bus name and an object's path.
type Reference = (String, OwnedObjectPath);

/// The objects that last said they had been focused or selected. Only hints: ask them again.
#[derive(Clone, Default)]
pub struct Hints {
    pub focused: Vec<Reference>,
    pub selected: Vec<Reference>,
    /// How often something has appeared or disappeared.
    layout_changes: u64,
}

/// Applications take connections from their own user only. The address comes from that user, and
/// other kinds of address can start a program, so only a socket will do.
async fn connect_as(user: Uid, address: &str, is_direct: bool) -> Result<Connection> {
    ensure!(
        address.starts_with("unix:") && !address.contains(';'),
        "the accessibility address is not a unix socket"
    );
    let _as_user = Identity::assume(user)?;
    let builder = connection::Builder::address(address)?;
    Ok(if is_direct { builder.p2p() } else { builder }.build().await?)
}

/// Holds the effective user to go back to.
struct Identity(Uid);

impl Identity {
    fn assume(user: Uid) -> Result<Self> {
        let own = Self(geteuid());
        seteuid(user)?;
        Ok(own)
    }
}

impl Drop for Identity {
    fn drop(&mut self) {
        seteuid(self.0).expect("a process can take back its own user");
    }
}

pub struct Bus {
    user: Uid,
    connection: Connection,
    applications: HashMap<String, Connection>,
    hints: Arc<Mutex<Hints>>,
}

impl Bus {
    pub async fn connect(user: Uid, address: &str) -> Result<Self> {
        let connection = connect_as(user, address, false).await?;
        let hints = Arc::<Mutex<Hints>>::default();
        for state in ["focused", "selected", "showing"] {
            let rule = MatchRule::builder()
                .interface("org.a11y.atspi.Event.Object")?
                .member("StateChanged")?
                .arg(0, state)?;
            let signals = MessageStream::for_match_rule(rule.build(), &connection, None).await?;
            connection.executor().spawn(collect_hints(signals, state, hints.clone()), state).detach();
            let event = (format!("object:state-changed:{state}"),);
            connection
                .call_method(
                    Some(REGISTRY),
                    "/org/a11y/atspi/registry",
                    Some(REGISTRY),
                    "RegisterEvent",
                    &event,
                )
                .await?;
        }
        Ok(Self { user, connection, applications: HashMap::new(), hints })
    }

    /// The showing windows of every application.
    pub async fn windows(&mut self) -> Result<Vec<Node>> {
        let desktop = Node::new(&self.connection, REGISTRY, ROOT)?;
        let names: Vec<Reference> = desktop.call("Accessible", "GetChildren", &()).await?;
        self.applications.retain(|known, _| names.iter().any(|(name, _)| name == known));
        let mut windows = Vec::new();
        for (name, _) in names {
            if !self.applications.contains_key(&name) {
                let direct = self.connect_directly(&name).await.unwrap_or_else(|_| self.connection.clone());
                self.applications.insert(name.clone(), direct);
            }
            let children = Node::new(&self.applications[&name], &name, ROOT)?.children().await?;
            windows.extend(Node::with_state(children, State::Showing).await);
        }
        Ok(windows)
    }

    async fn connect_directly(&self, name: &str) -> Result<Connection> {
        let application = Node::new(&self.connection, name, ROOT)?;
        let address: String = application.call("Application", "GetApplicationBusAddress", &()).await?;
        connect_as(self.user, &address, true).await
    }

    /// While this stays the same, so does the set of showing controls.
    pub async fn layout_version(&self) -> Result<u64> {
        // An answer that comes through the bus daemon is behind every signal sent before it.
        for application in self.applications.keys() {
            Node::new(&self.connection, application, ROOT)?.role().await?;
        }
        // And a new task is behind the one that counts those signals.
        let hints = self.hints.clone();
        Ok(self
            .connection
            .executor()
            .spawn(async move { hints.lock().expect("no holder panics").layout_changes }, "layout")
            .await?)
    }

    /// Newest first.
    pub fn hinted(&self, pick: impl Fn(&Hints) -> &Vec<Reference>) -> Vec<Node> {
        let hints = self.hints.lock().expect("no holder panics");
        let node = |(name, path): &Reference| Node::new(self.applications.get(name)?, name, path).ok();
        pick(&hints).iter().rev().filter_map(node).collect()
    }
}

async fn collect_hints(mut signals: MessageStream, state: &str, hints: Arc<Mutex<Hints>>) {
    const KEPT: usize = 4;
    while let Some(Ok(signal)) = futures_util::StreamExt::next(&mut signals).await {
        let header = signal.header();
        let (Some(sender), Some(path)) = (header.sender(), header.path()) else { continue };
        let reference = (sender.to_string(), path.to_owned().into());
        let mut hints = hints.lock().expect("no holder panics");
        if state == "showing" {
            hints.layout_changes += 1;
            continue;
        }
        let list = if state == "focused" { &mut hints.focused } else { &mut hints.selected };
        list.retain(|known| *known != reference);
        list.push(reference);
        list.drain(..list.len().saturating_sub(KEPT));
    }
}

#[derive(Clone)]
pub struct Node {
    connection: Connection,
    application: Arc<str>,
    path: OwnedObjectPath,
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path && self.application == other.application
    }
}

impl Node {
    fn new(connection: &Connection, application: &str, path: &str) -> Result<Self> {
        Ok(Self {
            connection: connection.clone(),
            application: application.into(),
            path: ObjectPath::try_from(path)?.into(),
        })
    }

    fn sibling(&self, (_, path): Reference) -> Option<Self> {
        (path.as_str() != NULL).then(|| Self { path, ..self.clone() })
    }

    async fn call<R: DeserializeOwned + Type>(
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

    async fn related(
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

    /// For a walk. An object's path is never used again, and only a text field changes its role.
    pub async fn known_role(&self) -> Result<Role> {
        const MAX_KNOWN: usize = 20_000;
        thread_local!(static KNOWN: RefCell<HashMap<(Arc<str>, OwnedObjectPath), Role>> = RefCell::default());
        let key = (self.application.clone(), self.path.clone());
        if let Some(role) = KNOWN.with_borrow(|known| known.get(&key).copied()) {
            return Ok(role);
        }
        let found = self.role().await?;
        if ![role::TEXT, role::PASSWORD, role::OTHER].contains(&common_role(found)) {
            KNOWN.with_borrow_mut(|known| {
                if known.len() >= MAX_KNOWN {
                    known.clear();
                }
                known.insert(key, found)
            });
        }
        Ok(found)
    }

    pub async fn states(&self) -> Result<StateSet> {
        self.call("Accessible", "GetState", &()).await
    }

    pub async fn children(&self) -> Result<Vec<Self>> {
        let children: Vec<Reference> = self.call("Accessible", "GetChildren", &()).await?;
        Ok(children.into_iter().filter_map(|child| self.sibling(child)).collect())
    }

    pub async fn name(&self) -> Result<String> {
        self.property("Accessible", "Name").await
    }

    /// What a person would call it: its label, its name, or else its tooltip.
    pub async fn caption(&self) -> Result<String> {
        let relations = self.call::<Vec<(u32, Vec<Reference>)>>("Accessible", "GetRelationSet", &());
        let (relations, name) = try_join(relations, self.name()).await?;
        let labels = relations.into_iter().filter(|(kind, _)| *kind == RelationType::LabelledBy as u32);
        let label = match labels.flat_map(|(_, labels)| labels).find_map(|label| self.sibling(label)) {
            Some(label) => Some(label.name().await?).filter(|text| !text.trim().is_empty()),
            None => None,
        };
        let caption = match label {
            Some(text) => text,
            None if name.trim().is_empty() => self.property("Accessible", "Description").await?,
            None => name,
        };
        Ok(caption.trim().trim_end_matches(':').trim_end().to_owned())
    }

    /// `None` when it has no place on the screen.
    pub async fn bounds(&self) -> Option<Bounds> {
        let (x, y, width, height) =
            self.call("Component", "GetExtents", &(SCREEN_COORDINATES,)).await.ok()?;
        (x > i32::from(i16::MIN) && y > i32::from(i16::MIN) && width > 0 && height > 0).then_some(Bounds {
            x,
            y,
            width,
            height,
        })
    }

    pub async fn child_at(&self, x: i32, y: i32) -> Result<Option<Self>> {
        self.related("Component", "GetAccessibleAtPoint", &(x, y, SCREEN_COORDINATES)).await
    }

    pub async fn selected_child(&self) -> Result<Option<Self>> {
        self.related("Selection", "GetSelectedChild", &(0,)).await
    }

    /// The first descendant in `state`. The application searches for it, in one call.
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

    pub async fn row_of_cell(&self) -> Result<i32> {
        Ok(self.property::<(i32, i32)>("TableCell", "Position").await?.0)
    }

    async fn text(&self) -> Result<String> {
        self.call("Text", "GetText", &(0, -1)).await
    }

    /// A cell is text, a check box, or a group of such cells.
    pub async fn cell_parts(&self) -> Result<Vec<String>> {
        if let Ok(text) = self.text().await {
            return Ok(vec![text]);
        }
        let parts = self.children().await?;
        if parts.is_empty() {
            let toggles =
                self.call::<String>("Action", "GetName", &(0,)).await.is_ok_and(|action| action == "toggle");
            return Ok(if toggles { vec![self.checked().await?] } else { Vec::new() });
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

    /// What is typed in it if it takes typing, and otherwise the chosen entry.
    async fn choice_text(&self) -> Result<String> {
        for child in self.children().await? {
            if common_role(child.role().await?) == role::TEXT {
                return child.text().await;
            }
        }
        self.name().await
    }

    pub async fn control(&self, role: &str) -> Result<Control> {
        let (described, bounds) = join(try_join(self.caption(), self.value(role)), self.bounds()).await;
        let (name, value) = described?;
        let name = if role == role::CELL { value.clone().unwrap_or(name) } else { name };
        Ok(Control { role: role.to_owned(), name, value, bounds: bounds.unwrap_or_default() })
    }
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
        | Role::Viewport
        | Role::ToolBar
        | Role::Separator => role::PANEL,
        Role::PasswordText => role::PASSWORD,
        Role::RadioButton => role::RADIO_BUTTON,
        Role::ScrollBar => role::SCROLL_BAR,
        Role::PageTab => role::TAB,
        Role::PageTabList => role::TAB_LIST,
        Role::Table | Role::TreeTable => role::TABLE,
        Role::Text | Role::Entry | Role::SpinButton => role::TEXT,
        Role::Frame | Role::Dialog | Role::Window | Role::Alert | Role::FileChooser => role::WINDOW,
        _ => role::OTHER,
    }
}
