//! From a guest's new connection to its end.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use deskgate_api::{EventKind, Posting, PostingState};
use deskgate_gate::sql::{Backlog, News};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::backend::Backend;
use super::changes::with_own_settings;
use super::connection::Connection;
use super::conversation::Catalogue;
use super::database::{Address, Database, MAX_CONNECTIONS, Successor};
use super::greeting::{self, Client, Greeting};
use super::locks;
use super::login::{self, Login, NeedsPassword, Observer};
use super::messages::{SqlError, denial};
use super::reads::Bounds;
use super::statements::UNSAFE_FUNCTIONS;
use super::transaction::Transaction;
use crate::stream::Stream;
use crate::traffic::REQUEST_PATIENCE;
use crate::upstream::Upstream;

const LAST_WORDS_LIMIT: Duration = Duration::from_secs(1);
const WRAPPERS: &str =
    "SELECT lower(proname) FROM pg_proc WHERE pronamespace <> 'pg_catalog'::regnamespace AND prosrc ~* $1";

/// Returns once the guest is logged in and has gone again. The server's connection may go on.
pub async fn serve(guest: Box<dyn Stream>, upstream: Upstream, database: Arc<Database>) -> Result<()> {
    let (host, flight) = (upstream.route.host.clone(), upstream.route.traffic.flight(REQUEST_PATIENCE));
    flight.start_counting();
    let mut client = match greeting::read(guest, &host).await? {
        Greeting::Start(client) => client,
        Greeting::Cancel { key } => {
            let target = database.connections().open.get(&key).cloned();
            let Some(target) = target.filter(|target| target.runs_for_client.load(Relaxed)) else {
                return Ok(());
            };
            return login::cancel(&host, target.server_key).await;
        }
    };
    let (login, backend, catalogue, has_foreign_tables) =
        match log_in(&mut client, &upstream, &database).await {
            Ok(logged_in) => logged_in,
            Err(error) => return Err(say_last_words(&mut client, error).await),
        };
    drop(flight);
    let (closed, mut successor) =
        (client.dropped.token().clone(), Successor { client, closed: upstream.guest_closed.clone() });
    let has_left = |holder: &Address| {
        holder.login == login && holder.client_gone.lock().expect("no holder panics").is_cancelled()
    };
    if let Some(holder) = database.holder().filter(has_left) {
        match holder.successors.try_send(successor) {
            Ok(()) => {
                drop(backend);
                closed.cancelled().await;
                return Ok(());
            }
            Err(refused) => successor = refused.into_inner(),
        }
    }

    let ((orders, order_receiver), (successors, successor_receiver)) =
        (mpsc::unbounded_channel(), mpsc::channel(1));
    let key = (backend.key.0, getrandom::u32()? as i32);
    let address = Address {
        key,
        server_key: backend.key,
        login: login.clone(),
        orders,
        successors,
        client_gone: Arc::new(Mutex::new(successor.closed)),
        runs_for_client: Arc::default(),
    };
    let observer = Arc::new(Observer::new(host, login));
    let transaction =
        Transaction::new(backend, observer, upstream.clone(), database.clone(), key, has_foreign_tables);
    if !database.connections().add(address.clone()) {
        let full =
            denial(format_args!("a session is limited to {MAX_CONNECTIONS} connections to its database"));
        return Err(say_last_words(&mut successor.client, full).await);
    }
    successor.client.admit(key);
    let connection = Connection {
        address,
        orders: order_receiver,
        successors: successor_receiver,
        upstream,
        database,
        backlog: Backlog::Empty,
        wants_seal: false,
        is_committing: false,
        last_write: Instant::now(),
    };
    let life = tokio::spawn(live(connection, successor.client, transaction, catalogue));
    tokio::select! {
        biased;
        ended = life => ended?,
        () = closed.cancelled() => Ok(()),
    }
}

async fn log_in(
    client: &mut Client,
    upstream: &Upstream,
    database: &Database,
) -> Result<(Login, Backend, Catalogue, bool)> {
    let (rules, host) = (&database.rules, &upstream.route.host);
    ensure!(!database.rolled_back.is_cancelled(), denial("the session has ended, and nothing was saved"));
    ensure!(
        client.settings.iter().all(|(name, _)| name != "replication"),
        denial("replication is not supported")
    );
    // A client that names no database asks for the one that is called like its user.
    let name = rules.database.as_ref().map_or(&client.database, |name| &name.0).clone();
    ensure!(
        [&name, &client.user].contains(&&client.database),
        denial(format_args!("the profile allows only the database {name}"))
    );
    let user = rules.user.as_ref().map_or(&client.user, |user| &user.0).clone();
    let mut login = Login { user, database: name, password: database.password.clone().map(Into::into) };
    if let Some(name) = &rules.password {
        upstream.record(EventKind::SecretPut { name: name.0.clone() }).await?;
    }
    let mut backend = match login.connect(host, &client.settings).await {
        Err(error) if error.is::<NeedsPassword>() => {
            login.password = Some(client.ask_for_password().await?);
            login.connect(host, &client.settings).await?
        }
        connected => connected?,
    };
    backend.max_rows = rules.max_rows.map_or(u64::MAX, |limit| limit.0.into());
    backend.run("BEGIN", &[]).await?;
    let found = with_own_settings(&mut backend, async |backend| {
        let pattern = format!(r"\m({})\s*\(", UNSAFE_FUNCTIONS.replace(' ', "|").replace('*', r"\w*"));
        let wrappers = backend.column(WRAPPERS, &[&pattern]).await?.into_iter().collect();
        let bounds = if rules.reads.is_given() { Some(Bounds::load(backend, rules).await?) } else { None };
        let has_foreign_tables =
            backend.value("SELECT EXISTS (SELECT FROM pg_foreign_table)", &[]).await? == "t";
        // Behind a pooler, the key has no process id.
        let process = backend.value("SELECT pg_backend_pid()", &[]).await?.parse::<i32>()?;
        backend.run(locks::TAKE_MARK, &[]).await?;
        Ok((Catalogue { wrappers, bounds }, has_foreign_tables, process))
    });
    let (catalogue, has_foreign_tables, process) = found.await?;
    ensure!(
        process == backend.key.0,
        "a connection pooler is in the way; give the port of the database itself"
    );
    backend.queue("ROLLBACK", &[])?;
    Transaction::queue_settings(&mut backend)?;
    backend.exchange(None).await?;
    Ok((login, backend, catalogue, has_foreign_tables))
}

async fn live(
    mut connection: Connection,
    client: Box<Client>,
    mut transaction: Transaction,
    catalogue: Catalogue,
) -> Result<()> {
    let (observer, process, is_open) =
        (transaction.observer.clone(), transaction.backend.key.0, transaction.is_open.subscribe());
    let (database, wire_gone, mut client) =
        (connection.database.clone(), connection.upstream.wire_gone.clone(), Some(client));
    // Another connection of this session would wait for ever, since this one never commits its discarded rows.
    let has_rows = transaction.has_rows.subscribe();
    let siblings = || {
        let connections = database.connections();
        connections.open.values().map(|address| address.server_key.0).filter(|_| *has_rows.borrow()).collect()
    };
    let ended = tokio::select! {
        biased;
        () = database.rolled_back.cancelled() => Err(anyhow!("the session has ended")),
        () = wire_gone.cancelled() => Err(anyhow!("the session has ended")),
        ended = connection.run(&mut client, &mut transaction, &catalogue) => ended,
        why = locks::until_in_the_way(&observer, process, is_open, siblings) => Err(why),
    };
    let has_backlog = connection.backlog != Backlog::Empty || transaction.backlog() != Backlog::Empty;
    if has_backlog {
        database.rolled_back.cancel();
    }
    if !transaction.backend.is_idle() {
        locks::end_process(&observer, process).await;
    }
    connection.report_events(&mut transaction).await;
    drop(transaction);
    database.connections().open.remove(&connection.address.key);
    database.connections().holder.take_if(|holder| *holder == connection.address.key);
    let Err(error) = ended else { return Ok(()) };
    if connection.is_committing && !has_backlog {
        let why = format!("the commit was cut short: {error:#}");
        connection.tell(News::Concluded(Posting::new(PostingState::Unknown, Some(why)))).await;
    } else if has_backlog {
        connection.tell(News::Backlog(Backlog::Deferred)).await;
        connection.tell(News::Lost(format!("{error:#}"))).await;
    }
    let error = if has_backlog { anyhow!("{error:#}; nothing was saved") } else { error };
    Err(match &mut client {
        Some(client) => say_last_words(client, error).await,
        None => error,
    })
    .context("the connection to the database ended")
}

async fn say_last_words(client: &mut Client, error: anyhow::Error) -> anyhow::Error {
    let (code, text) = match error.downcast_ref::<SqlError>() {
        Some(error) => (error.field(b'C'), error.field(b'M')),
        None => ("08006".to_owned(), format!("deskgate: {error:#}")),
    };
    client.wire.push(&SqlError::new("FATAL", &code, &text).message);
    // A client that is still sending would take the end of the connection for a crash, and read nothing.
    let farewell = async {
        client.wire.flush().await;
        tokio::io::copy(client.wire.incoming.get_mut(), &mut tokio::io::sink()).await
    };
    let _ = tokio::time::timeout(LAST_WORDS_LIMIT, farewell).await;
    error
}
