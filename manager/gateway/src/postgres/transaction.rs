//! The gateway's transaction, in which the client's own are savepoints. Only this file commits.
//!
//! A *unit* is what the client takes for one transaction. At its end the database is asked what was
//! written. Unless that is nothing, or only what rules allow, the real transaction stays open.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use deskgate_api::{EventKind, Posting, PostingState, Source};
use deskgate_gate::profile::RowVerdict;
use deskgate_gate::sql::{self, Backlog, JudgedRow, Keys, Names, Sealed};
use tokio::sync::watch;

use super::backend::{Backend, Rows};
use super::changes::{self, with_own_settings};
use super::database::Database;
use super::inquiry::{outcome_of, server_of};
use super::keys;
use super::login::Observer;
use super::messages::{SqlError, Wire, denial};
use super::tables::Written;
use crate::upstream::Upstream;

// The client chooses the search path, so these two name everything in full.
/// A row for each cursor, its own among them. With a subquery it would take half as long again.
const STATE: &str =
    "SELECT pg_catalog.pg_current_xact_id_if_assigned(), is_holdable FROM pg_catalog.pg_cursor()";
/// A savepoint gets an id of its own, and locks that, when it first writes.
const SAVEPOINT_HAS_WRITTEN: &str =
    "SELECT pg_catalog.count(*) OPERATOR(pg_catalog.>) 1 FROM pg_catalog.pg_lock_status()
    WHERE pid OPERATOR(pg_catalog.=) pg_catalog.pg_backend_pid() AND transactionid IS NOT NULL";
const DEFERRED: &str = "SELECT string_agg(name, ', ') FROM (SELECT format('%s.%I', connamespace::regnamespace, conname) AS name
    FROM pg_constraint WHERE has_schema_privilege(connamespace, 'USAGE') AND NOT pg_is_other_temp_schema(connamespace)
    AND conname IN (SELECT conname FROM pg_constraint WHERE condeferred)
    GROUP BY 1 HAVING bool_and(condeferrable) AND bool_or(condeferred)) deferred";
const OUTCOME_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    Closed,
    /// It began the real transaction.
    Whole,
    /// The same, with a savepoint of the gateway's around all of the client's.
    Enclosing,
    Savepoint,
}

struct State {
    id: String,
    has_held_cursor: bool,
    unit_has_written: bool,
}

pub struct Transaction {
    pub backend: Backend,
    pub observer: Arc<Observer>,
    pub is_open: watch::Sender<bool>,
    /// What in the open unit would outlast it, if the real transaction did.
    pub ends_at_commit: Option<&'static str>,
    pub has_emptied_table: bool,
    /// Whether it keeps locks that the client believes released.
    pub has_rows: watch::Sender<bool>,
    /// Counts the units that have written.
    pub version: u64,
    upstream: Upstream,
    database: Arc<Database>,
    key: (i32, i32),
    /// Writing to one gives the transaction no id.
    has_foreign_tables: bool,
    unit: Unit,
    id: String,
    server: String,
    rows: Vec<(Written, JudgedRow)>,
}

fn strictest(rows: &[(Written, JudgedRow)]) -> Option<&JudgedRow> {
    rows.iter().map(|(_, row)| row).rev().max_by_key(|row| row.verdict)
}

fn is_kept((_, row): &&(Written, JudgedRow)) -> bool {
    row.verdict != RowVerdict::Discard
}

impl Transaction {
    pub fn new(
        backend: Backend,
        observer: Arc<Observer>,
        upstream: Upstream,
        database: Arc<Database>,
        key: (i32, i32),
        has_foreign_tables: bool,
    ) -> Self {
        let (is_open, ends_at_commit, has_emptied_table, has_rows, version, id, server, rows) =
            Default::default();
        Self {
            backend,
            observer,
            is_open,
            ends_at_commit,
            has_emptied_table,
            has_rows,
            version,
            upstream,
            database,
            key,
            has_foreign_tables,
            unit: Unit::Closed,
            id,
            server,
            rows,
        }
    }

    pub fn backlog(&self) -> Backlog {
        match strictest(&self.rows).map(|row| row.verdict) {
            Some(RowVerdict::Hold) => Backlog::Held,
            Some(RowVerdict::Defer) => Backlog::Deferred,
            _ => Backlog::Empty,
        }
    }

    /// Call it before any of the client's messages goes to the server.
    pub fn open_unit(&mut self) -> Result<()> {
        if self.unit == Unit::Closed {
            self.ensure_no_other_holder()?;
            let was_open = self.is_open.send_replace(true);
            self.unit = if was_open { Unit::Savepoint } else { Unit::Whole };
            self.backend.queue(if was_open { "SAVEPOINT deskgate_unit" } else { "BEGIN" }, &[])?;
        }
        Ok(())
    }

    /// Call it before a savepoint of the client's, so that all of them can be released with its commit.
    pub fn enclose_savepoints(&mut self) -> Result<()> {
        self.open_unit()?;
        if self.unit == Unit::Whole {
            self.unit = Unit::Enclosing;
            self.backend.queue("SAVEPOINT deskgate_unit", &[])?;
        }
        Ok(())
    }

    fn queue_release(&mut self) -> Result<()> {
        let has_savepoint = matches!(self.unit, Unit::Enclosing | Unit::Savepoint);
        if has_savepoint { self.backend.queue("RELEASE deskgate_unit", &[]) } else { Ok(()) }
    }

    /// A review takes longer than a server lets a transaction be idle, and a statement must not outlive a
    /// manager that dies. The client may have reset these.
    pub fn queue_settings(backend: &mut Backend) -> Result<()> {
        let settings = [
            (13, "idle_in_transaction_session_timeout = 0"),
            (14, "client_connection_check_interval = 1000"),
            (17, "transaction_timeout = 0"),
        ];
        let version = backend.major_version();
        let mut known = settings.iter().filter(|(since, _)| version >= *since);
        known.try_for_each(|(_, setting)| backend.queue(&format!("SET {setting}"), &[]))
    }

    fn ensure_no_other_holder(&self) -> Result<()> {
        let is_free = self.database.connections().holder.is_none_or(|holder| holder == self.key);
        ensure!(
            is_free,
            denial("a second connection cannot be used while the writes of the first wait for an approval")
        );
        Ok(())
    }

    pub async fn exchange(&mut self, client: Option<&mut Wire>) -> Result<Rows> {
        if self.backend.is_idle() {
            return Ok(Rows::new());
        }
        let rows = self.backend.exchange(client).await;
        let is_answered = rows.as_ref().err().is_none_or(|error| error.is::<SqlError>());
        let has_escaped = is_answered && self.unit != Unit::Closed && !self.backend.is_in_transaction;
        ensure!(!has_escaped, "the transaction ended without the gateway");
        rows
    }

    async fn state(&mut self, client: Option<&mut Wire>) -> Result<State> {
        self.backend.queue(STATE, &[])?;
        if self.unit == Unit::Savepoint {
            self.backend.queue(SAVEPOINT_HAS_WRITTEN, &[])?;
        }
        let mut rows = self.exchange(client).await?;
        let in_savepoint = rows.pop_if(|_| self.unit == Unit::Savepoint);
        let Some([id, _]) = rows.first().map(Vec::as_slice) else { bail!("the database gave no row") };
        let unit_has_written = in_savepoint.map_or(!id.is_empty(), |answer| answer == ["t"]);
        let has_held_cursor = rows.iter().any(|row| row.last().is_some_and(|is_held| is_held == "t"));
        Ok(State { id: id.clone(), has_held_cursor, unit_has_written })
    }

    pub async fn roll_back_unit(&mut self) -> Result<()> {
        self.ends_at_commit = None;
        match std::mem::replace(&mut self.unit, Unit::Closed) {
            Unit::Closed => return Ok(()),
            Unit::Whole | Unit::Enclosing => {
                self.queue_end("ROLLBACK")?;
                // Or the next transaction would find this one's writes in the server's counters.
                if self.backend.major_version() >= 15 {
                    self.backend.queue("SELECT pg_catalog.pg_stat_force_next_flush()", &[])?;
                }
            }
            Unit::Savepoint => {
                self.backend.queue("ROLLBACK TO deskgate_unit", &[])?;
                self.backend.queue("RELEASE deskgate_unit", &[])?;
            }
        }
        let rolled_back = self.backend.exchange(None).await;
        rolled_back.map(drop).map_err(|error| anyhow::anyhow!("cannot roll back: {error}"))
    }

    fn queue_end(&mut self, statement: &str) -> Result<()> {
        (self.unit, self.rows, self.ends_at_commit) = (Unit::Closed, Vec::new(), None);
        self.is_open.send_replace(false);
        self.has_rows.send_replace(false);
        self.backend.queue(statement, &[])
    }

    /// The client's commit. After an error, roll the unit back. A statement may be left in the queue.
    pub async fn finish_unit(&mut self, client: &mut Wire) -> Result<()> {
        if self.unit == Unit::Closed {
            return self.exchange(Some(client)).await.map(drop);
        }
        let state = self.state(Some(client)).await?;
        // Most units only read, and the client need not wait for the end of those.
        if state.id.is_empty() && !state.has_held_cursor && !self.has_foreign_tables {
            return self.queue_end("COMMIT");
        }
        let encoding = self.switch_to_utf8()?;
        self.version += u64::from(state.unit_has_written);
        let must_read = state.unit_has_written || self.rows.is_empty() || self.has_foreign_tables;
        let rows = if must_read { self.read_rows().await? } else { self.rows.clone() };
        match strictest(&rows) {
            Some(row) if row.verdict == RowVerdict::Deny => {
                return Err(denial(format_args!("denied: {}", row.reason())));
            }
            Some(row) if row.verdict == RowVerdict::Allow => {
                let kept = rows.iter().filter(is_kept).map(|(_, row)| &row.change);
                let fields = sql::show(&self.database.rules, kept, &Names::new(), &Keys::default()).fields;
                self.upstream
                    .record(EventKind::RowsAllowed { rule: row.reason(), fields })
                    .await
                    .map_err(denial)?;
                self.prepare_commit(&rows).await?;
                self.commit(rows).await?;
            }
            // A real commit would run the rest of a held cursor's query, which may write.
            None if !state.has_held_cursor => {
                self.prepare_commit(&rows).await?;
                self.commit(rows).await?;
            }
            _ => self.keep_open(rows, state.id).await?,
        }
        self.restore_encoding(encoding)?;
        self.exchange(None).await.map(drop)
    }

    /// Gives the client's encoding if it is another. A rollback restores it too.
    fn switch_to_utf8(&mut self) -> Result<Option<String>> {
        let encoding =
            Some(self.backend.parameter("client_encoding").to_owned()).filter(|name| name != "UTF8");
        if encoding.is_some() {
            self.backend.queue("SET client_encoding = 'UTF8'", &[])?;
        }
        Ok(encoding)
    }

    fn restore_encoding(&mut self, encoding: Option<String>) -> Result<()> {
        encoding.map_or(Ok(()), |name| {
            self.backend.queue(
                &format!("SET client_encoding = {}", postgres_protocol::escape::escape_literal(&name)),
                &[],
            )
        })
    }

    /// Deferred triggers and checks run first, as they would at a commit.
    async fn read_rows(&mut self) -> Result<Vec<(Written, JudgedRow)>> {
        self.backend.queue("SET CONSTRAINTS ALL IMMEDIATE", &[])?;
        let (observer, rules) = (&self.observer, &self.database.rules);
        let (written, deferred) = with_own_settings(&mut self.backend, async |backend| {
            Ok((changes::read(backend, observer).await?, backend.value(DEFERRED, &[]).await?))
        })
        .await?;
        if !deferred.is_empty() {
            self.backend.run(&format!("SET CONSTRAINTS {deferred} DEFERRED"), &[]).await?;
        }
        let judged = |written: Written| {
            let row = sql::judge(rules, written.change.clone());
            (written, row)
        };
        Ok(written.into_iter().map(judged).collect())
    }

    async fn keep_open(&mut self, rows: Vec<(Written, JudgedRow)>, id: String) -> Result<()> {
        if let Some(what) = self.ends_at_commit.or(self.has_emptied_table.then_some("ON COMMIT DELETE ROWS"))
        {
            return Err(denial(format_args!(
                "{what} is not supported in a transaction that stays open for an approval"
            )));
        }
        // A reviewer must not approve what could then not be committed.
        let discarded = |rows: &[(Written, JudgedRow)]| -> Vec<_> {
            rows.iter().filter(|row| !is_kept(row)).map(|(_, row)| row.clone()).collect()
        };
        if discarded(&rows) != discarded(&self.rows) {
            self.backend.queue("SAVEPOINT deskgate_trial", &[])?;
            self.take_back_discarded(&rows).await?;
            self.backend.queue("ROLLBACK TO deskgate_trial", &[])?;
            self.backend.queue("RELEASE deskgate_trial", &[])?;
        }
        // The client's cursors end with its transaction.
        for name in
            self.backend.column("SELECT name FROM pg_catalog.pg_cursor() WHERE NOT is_holdable", &[]).await?
        {
            self.backend.close(b'P', name.as_bytes());
        }
        if strictest(&rows).is_some_and(|row| row.verdict >= RowVerdict::Defer) {
            self.database.connections().holder.get_or_insert(self.key);
            self.ensure_no_other_holder()?;
        }
        self.queue_release()?;
        Self::queue_settings(&mut self.backend)?;
        self.has_rows.send_replace(!rows.is_empty());
        (self.unit, self.rows, self.id) = (Unit::Closed, rows, id);
        let kept = self.exchange(None).await;
        kept.map(drop).map_err(|error| anyhow::anyhow!("cannot keep the transaction open: {error}"))
    }

    async fn take_back_discarded(&mut self, rows: &[(Written, JudgedRow)]) -> Result<()> {
        let discarded: Vec<_> = rows.iter().filter(|row| !is_kept(row)).collect();
        if !discarded.is_empty() {
            discarded
                .iter()
                .rev()
                .try_for_each(|(written, _)| written.reversed().queue(&mut self.backend))?;
            let left = self.read_rows().await?;
            let is_same = left.iter().map(|(_, row)| row).eq(rows.iter().filter(is_kept).map(|(_, row)| row));
            ensure!(is_same, denial("the rows to discard cannot be taken back without changing others"));
        }
        Ok(())
    }

    /// Makes sure that the commit itself writes nothing.
    async fn prepare_commit(&mut self, rows: &[(Written, JudgedRow)]) -> Result<()> {
        self.backend.queue("CLOSE ALL", &[])?;
        self.take_back_discarded(rows).await?;
        if rows.iter().any(|(written, _)| written.table.is_captured) {
            self.backend.queue("SELECT deskgate.tidy()", &[])?;
        }
        // The end of a savepoint would end the read-only mode too, and exporting a snapshot fails inside one.
        self.queue_release()?;
        self.backend.queue("SELECT pg_catalog.pg_export_snapshot()", &[])?;
        self.backend.queue("SET LOCAL synchronous_commit TO DEFAULT", &[])?;
        self.backend.run("SET TRANSACTION READ ONLY", &[]).await.map(drop)
    }

    /// The client goes on seeing its discarded rows, in a new transaction.
    async fn commit(&mut self, rows: Vec<(Written, JudgedRow)>) -> Result<()> {
        let was_holder = self.backlog() != Backlog::Empty;
        self.queue_end("COMMIT")?;
        match self.exchange(None).await {
            Err(error) if was_holder => bail!("the commit failed: {error}"),
            committed => committed?,
        };
        let discarded: Vec<_> = rows.iter().filter(|row| !is_kept(row)).collect();
        if discarded.is_empty() {
            return Ok(());
        }
        self.is_open.send_replace(true);
        self.backend.queue("BEGIN", &[])?;
        discarded.iter().try_for_each(|(written, _)| written.queue(&mut self.backend))?;
        match self.read_rows().await {
            Ok(rows) if !rows.iter().any(|row| is_kept(&row)) => {
                self.rows = rows;
                self.has_rows.send_replace(true);
            }
            Err(error) if !error.is::<SqlError>() => return Err(error),
            _ => self.queue_end("ROLLBACK")?,
        }
        Ok(())
    }

    /// `None` if the client's open transaction has written too. One that has only read is ended.
    pub async fn seal(&mut self, has_failed: bool) -> Result<Option<Sealed>> {
        if self.unit != Unit::Closed && (has_failed || self.state(None).await?.unit_has_written) {
            return Ok(None);
        }
        if self.ends_at_commit.is_some() {
            self.roll_back_unit().await?;
        }
        self.queue_release()?;
        self.unit = Unit::Closed;
        Self::queue_settings(&mut self.backend)?;
        self.exchange(None).await?;
        let rows: Vec<_> = self.rows.iter().filter(is_kept).map(|(_, row)| row.clone()).collect();
        let wanted = sql::wanted_names(&self.database.rules, rows.iter().map(|row| &row.change));
        let names = changes::names(&mut self.backend, wanted).await?;
        let written: Vec<_> = self.rows.iter().filter(is_kept).map(|(written, _)| written).collect();
        let keys = keys::of(&mut self.backend, &written).await?;
        self.server = server_of(&self.observer).await;
        Ok(Some(Sealed { transaction: self.id.clone(), database: self.server.clone(), rows, names, keys }))
    }

    /// Unless it gives `Posted`, the connection must end.
    pub async fn commit_approved(&mut self) -> Posting {
        let (rows, id) = (self.rows.clone(), self.id.clone());
        let mut has_sent_commit = false;
        let committed = async {
            let encoding = self.switch_to_utf8()?;
            self.prepare_commit(&rows).await?;
            has_sent_commit = true;
            self.commit(rows).await?;
            self.restore_encoding(encoding)?;
            self.exchange(None).await
        };
        let (state, message) = match committed.await.context("nothing was saved") {
            Ok(_) => (PostingState::Posted, None),
            Err(error) if !has_sent_commit => (PostingState::Failed, Some(format!("{error:#}"))),
            Err(error) => {
                match tokio::time::timeout(OUTCOME_PATIENCE, outcome_of(&self.observer, &self.server, &id))
                    .await
                {
                    Ok(true) => (PostingState::Posted, None),
                    Ok(false) => (PostingState::Failed, Some(format!("{error:#}"))),
                    Err(_) => (PostingState::Unknown, Some("the database was lost during the commit".into())),
                }
            }
        };
        Posting { source: Some(Source::Database), ..Posting::new(state, message) }
    }
}
