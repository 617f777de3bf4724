//! The accessibility bus: its applications, and their signals.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use atspi_common::State;
use nix::unistd::{Uid, geteuid, seteuid};
use zbus::zvariant::{ObjectPath, OwnedValue};
use zbus::{Connection, MatchRule, Message, MessageStream, connection};

use crate::accessible::{Node, ROOT, Reference};

const ACTIVE: &str = "active-descendant-changed";
const REGISTRY: &str = "org.a11y.atspi.Registry";

/// The objects that last said they had been focused or selected. Only hints: ask them again.
#[derive(Clone, Default)]
pub struct Hints {
    pub focused: Vec<Reference>,
    pub selected: Vec<Reference>,
    /// The cells that tables last called their current one.
    pub active: Vec<Reference>,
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
}

impl Bus {
    pub async fn connect(user: Uid, address: &str) -> Result<Self> {
        let connection = connect_as(user, address, false).await?;
        let hints = Arc::<Mutex<Hints>>::default();
        for state in ["focused", "selected", "showing", ACTIVE] {
            let rule = MatchRule::builder().interface("org.a11y.atspi.Event.Object")?;
            let (rule, event) = match state {
                ACTIVE => (rule.member("ActiveDescendantChanged")?, (format!("object:{ACTIVE}"),)),
                _ => {
                    (rule.member("StateChanged")?.arg(0, state)?, (format!("object:state-changed:{state}"),))
                }
            };
            let signals = MessageStream::for_match_rule(rule.build(), &connection, None).await?;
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
                self.applications.insert(name.clone(), Node::application(&direct, &name).await?);
            }
            let children = self.applications[&name].children().await?;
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
        let node = |reference: &Reference| self.applications.get(&reference.0)?.sibling(reference.clone());
        pick(&hints).iter().rev().filter_map(node).collect()
    }
}

async fn collect_hints(mut signals: MessageStream, state: &str, hints: Arc<Mutex<Hints>>) {
    const KEPT: usize = 4;
    while let Some(Ok(signal)) = futures_util::StreamExt::next(&mut signals).await {
        let header = signal.header();
        let (Some(sender), Some(path)) = (header.sender(), header.path()) else { continue };
        let reference = match state {
            ACTIVE => descendant_in(&signal),
            _ => Some((sender.to_string(), path.to_owned().into())),
        };
        let Some(reference) = reference else { continue };
        let mut hints = hints.lock().expect("no holder panics");
        if state == "showing" {
            hints.layout_changes += 1;
            continue;
        }
        let list = match state {
            "focused" => &mut hints.focused,
            "selected" => &mut hints.selected,
            _ => &mut hints.active,
        };
        list.retain(|known| *known != reference);
        list.push(reference);
        list.drain(..list.len().saturating_sub(KEPT));
    }
}

fn descendant_in(signal: &Message) -> Option<Reference> {
    let (.., descendant, _): (String, i32, i32, OwnedValue, HashMap<String, OwnedValue>) =
        signal.body().deserialize().ok()?;
    let (application, path): (String, ObjectPath) = descendant.try_into().ok()?;
    Some((application, path.into()))
}
