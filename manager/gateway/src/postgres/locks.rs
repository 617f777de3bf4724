//! Noticing that a colleague waits for the locks of a transaction that the gateway keeps open.

use std::time::Duration;

use anyhow::anyhow;
use tokio::sync::watch;

use super::login::Observer;

const LOOK_EVERY: Duration = Duration::from_secs(1);
const PATIENCE_SECONDS: u32 = 3;
/// Each of deskgate's connections holds this lock. They queue behind each other, as no person waits for them.
pub const TAKE_MARK: &str = "SELECT pg_advisory_lock_shared(1684370283, 1734440037)";
const WAITING: &str = "SELECT coalesce(usename, 'a process') FROM pg_locks waiter LEFT JOIN pg_stat_activity USING (pid)
    WHERE NOT granted AND $1 = ANY (pg_blocking_pids(pid)) AND application_name IS DISTINCT FROM 'deskgate'
    AND (pid = ANY ($2) OR NOT EXISTS (
        SELECT FROM pg_locks WHERE pid = waiter.pid AND locktype = 'advisory' AND (classid, objid) = (1684370283, 1734440037)))";

/// Gives the reason for which the transaction must end. The processes in `also` count as colleagues.
pub async fn until_in_the_way(
    observer: &Observer,
    process: i32,
    is_open: watch::Receiver<bool>,
    also: impl Fn() -> Vec<i32>,
) -> anyhow::Error {
    let (process, mut waited) = (process.to_string(), 0);
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let also = format!("{{{}}}", Vec::from_iter(also().iter().map(i32::to_string)).join(","));
        let waiting =
            if *is_open.borrow() { observer.rows(WAITING, &[&process, &also]).await } else { Ok(Vec::new()) };
        let why = match waiting.as_deref() {
            Ok([]) => None,
            Ok([[user], ..]) => {
                Some(anyhow!("{user} waited {PATIENCE_SECONDS} s for its locks in the database"))
            }
            Err(error) => {
                Some(anyhow!("the database cannot be asked whether anyone waits for its locks: {error:#}"))
            }
        };
        waited = if why.is_some() { waited + 1 } else { 0 };
        if let Some(why) = why.filter(|_| waited > PATIENCE_SECONDS) {
            return why;
        }
    }
}

/// Closing the connection would not stop a statement that is still running.
pub async fn end_process(observer: &Observer, process: i32) {
    let _ = observer.rows::<1>("SELECT pg_terminate_backend($1)", &[&process.to_string()]).await;
}
