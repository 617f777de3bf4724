//! The accessibility bus: its applications, and their signals.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use atspi_common::State;
use nix::unistd::{Uid, geteuid, seteuid};
use zbus::zvariant::OwnedValue;
use zbus::{Connection, MatchRule, Message, MessageStream, connection};

use crate::accessible::Node;
use crate::accessible::atspi::{Object, Reference};

const ACTIVE: &str = "active-descendant-changed";
const REGISTRY: &str = "org.a11y.atspi.Registry";

/// The objects that last said they had been focused or selected. Only hints: ask them again.
#[derive(Default)]
struct Hints {
    focused: Vec<Reference>,
    selected: Vec<Reference>,
    /// The table that last named its current cell, and that cell's index. The cell's own object would not
    /// do: the bridge forgets it after 15 seconds.
    current_cell: Option<(Reference, i32)>,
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
    applications: HashMap<String, Node>,
    hints: Arc<Mutex<Hints>>,
    is_listening: bool,
}

impl Bus {
    pub async fn connect(user: Uid, address: &str) -> Result<Self> {
        let connection = connect_as(user, address, false).await?;
        Ok(Self {
            user,
            connection,
            applications: HashMap::new(),
            hints: Arc::default(),
            is_listening: false,
        })
    }

    /// It slows down every application on the bus, so it waits for one that has no other line.
    async fn listen(&self) -> Result<()> {
        let (connection, hints) = (&self.connection, &self.hints);
        for state in ["focused", "selected", "showing", ACTIVE] {
            let rule = MatchRule::builder().interface("org.a11y.atspi.Event.Object")?;
            let (rule, event) = match state {
                ACTIVE => (rule.member("ActiveDescendantChanged")?, (format!("object:{ACTIVE}"),)),
                _ => {
                    (rule.member("StateChanged")?.arg(0, state)?, (format!("object:state-changed:{state}"),))
                }
            };
            let signals = MessageStream::for_match_rule(rule.build(), connection, None).await?;
            connection.executor().spawn(collect_hints(signals, state, hints.clone()), state).detach();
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
        Ok(())
    }

    /// The showing windows of every application.
    pub async fn windows(&mut self) -> Result<Vec<Node>> {
        let desktop = Object::root(&self.connection, REGISTRY);
        let names: Vec<Reference> = desktop.call("Accessible", "GetChildren", &()).await?;
        self.applications.retain(|known, _| names.iter().any(|(name, _)| name == known));
        let mut windows = Vec::new();
        for (name, _) in names {
            if !self.applications.contains_key(&name) {
                let application = self.open(&name).await?;
                self.applications.insert(name.clone(), application);
            }
            let children = self.applications[&name].children().await?;
            windows.extend(Node::with_state(children, State::Showing).await);
        }
        Ok(windows)
    }

    async fn open(&mut self, name: &str) -> Result<Node> {
        let daemon = Some("org.freedesktop.DBus");
        let process = self
            .connection
            .call_method(daemon, "/org/freedesktop/DBus", daemon, "GetConnectionUnixProcessID", &name)
            .await?;
        if let Some(application) = Node::gtk_application(process.body().deserialize()?, name)? {
            return Ok(application);
        }
        if !self.is_listening {
            self.listen().await?;
            self.is_listening = true;
        }
        let direct = self.connect_directly(name).await.unwrap_or_else(|_| self.connection.clone());
        Node::application(Object::root(&direct, name), name).await
    }

    async fn connect_directly(&self, name: &str) -> Result<Connection> {
        let application = Object::root(&self.connection, name);
        let address: String = application.call("Application", "GetApplicationBusAddress", &()).await?;
        connect_as(self.user, &address, true).await
    }

    /// While this stays the same, so does the set of showing controls.
    pub async fn layout_version(&self) -> Result<u64> {
        let mut own_changes = 0;
        for (name, application) in &self.applications {
            if application.uses_bus() {
                // An answer that comes through the bus daemon is behind every signal sent before it.
                Object::root(&self.connection, name).call::<u32>("Accessible", "GetRole", &()).await?;
            }
            own_changes += u64::from(application.own_layout_changes()?);
        }
        // And a new task is behind the one that counts those signals.
        let hints = self.hints.clone();
        let count = async move { hints.lock().expect("no holder panics").layout_changes };
        Ok(own_changes + self.connection.executor().spawn(count, "layout").await?)
    }

    /// The objects that last said they had been focused, or selected. Newest first.
    pub fn hinted_with(&self, state: State) -> Vec<Node> {
        let hints = self.hints.lock().expect("no holder panics");
        let references = if state == State::Focused { &hints.focused } else { &hints.selected };
        let mut nodes: Vec<_> = references.iter().rev().filter_map(|object| self.node(object)).collect();
        drop(hints);
        // One that has quit is still listed, until its windows are next asked for.
        nodes.extend(
            self.applications
                .values()
                .flat_map(|application| application.own_hints(state).unwrap_or_default()),
        );
        nodes
    }

    /// The cell that a table last called its current one, unless that table has gone.
    pub async fn hinted_cell(&self) -> Option<Node> {
        let (table, index) = self.hints.lock().expect("no holder panics").current_cell.clone()?;
        self.node(&table)?.nth_child(index).await.ok()?
    }

    fn node(&self, reference: &Reference) -> Option<Node> {
        self.applications.get(&reference.0)?.sibling(reference.clone())
    }
}

async fn collect_hints(mut signals: MessageStream, state: &str, hints: Arc<Mutex<Hints>>) {
    const KEPT: usize = 4;
    while let Some(Ok(signal)) = futures_util::StreamExt::next(&mut signals).await {
        let header = signal.header();
        let (Some(sender), Some(path)) = (header.sender(), header.path()) else { continue };
        let reference: Reference = (sender.to_string(), path.to_owned().into());
        let mut hints = hints.lock().expect("no holder panics");
        match state {
            "showing" => hints.layout_changes += 1,
            ACTIVE => hints.current_cell = descendant_index(&signal).map(|index| (reference, index)),
            _ => {
                let list = if state == "focused" { &mut hints.focused } else { &mut hints.selected };
                list.retain(|known| *known != reference);
                list.push(reference);
                list.drain(..list.len().saturating_sub(KEPT));
            }
        }
    }
}

fn descendant_index(signal: &Message) -> Option<i32> {
    let (_, index, ..): (String, i32, i32, OwnedValue, HashMap<String, OwnedValue>) =
        signal.body().deserialize().ok()?;
    Some(index)
}
