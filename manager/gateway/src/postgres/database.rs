//! What the connections of one session to its database share.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};

use deskgate_gate::profile::SqlRules;
use deskgate_gate::sql::Order;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::greeting::Client;
use super::login::Login;

pub const MAX_CONNECTIONS: usize = 16;

/// A connection as the others, and the session, reach it.
#[derive(Clone)]
pub struct Address {
    /// The key that its client has for a cancel. It is not the server's.
    pub key: (i32, i32),
    pub server_key: (i32, i32),
    pub login: Login,
    pub orders: mpsc::UnboundedSender<Order>,
    /// Once its client has gone, the next one takes its place and sees what that one wrote.
    pub successors: mpsc::Sender<Successor>,
    pub client_gone: Arc<Mutex<CancellationToken>>,
    pub runs_for_client: Arc<AtomicBool>,
}

pub struct Successor {
    pub client: Box<Client>,
    /// Cancelled when the guest closes the connection.
    pub closed: CancellationToken,
}

#[derive(Default)]
pub struct Connections {
    pub open: HashMap<(i32, i32), Address>,
    /// The one whose transaction has the backlog.
    pub holder: Option<(i32, i32)>,
}

impl Connections {
    /// False if there is no room.
    pub fn add(&mut self, address: Address) -> bool {
        self.open.len() < MAX_CONNECTIONS && self.open.insert(address.key, address).is_none()
    }
}

pub struct Database {
    pub(crate) rules: SqlRules,
    pub(super) password: Option<String>,
    pub(super) rolled_back: CancellationToken,
    connections: Mutex<Connections>,
}

impl Database {
    pub fn new(rules: SqlRules, password: Option<String>) -> Self {
        Self { rules, password, rolled_back: CancellationToken::new(), connections: Mutex::default() }
    }

    /// The login that the profile fixes, if it names a role and a database.
    pub(crate) fn own_login(&self) -> Option<Login> {
        let (user, database) = (self.rules.user.clone()?.0, self.rules.database.clone()?.0);
        Some(Login { user, database, password: self.password.clone().map(Into::into) })
    }

    pub(super) fn connections(&self) -> MutexGuard<'_, Connections> {
        self.connections.lock().expect("no holder panics")
    }

    pub(super) fn holder(&self) -> Option<Address> {
        let connections = self.connections();
        connections.open.get(&connections.holder?).cloned()
    }

    pub fn order(&self, order: Order) {
        match (order, self.holder()) {
            (Order::RollBack, _) => self.rolled_back.cancel(),
            (_, Some(holder)) => _ = holder.orders.send(order),
            // Its news, that the backlog is empty or lost, is on the way.
            (_, None) => {}
        }
    }
}
