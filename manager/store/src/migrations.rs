//! The schema's steps. sqlx's macro would do the same, but builds SQLite a second time.

use sqlx::SqlSafeStr;
use sqlx::migrate::{Migration, MigrationType, Migrator};

/// A released step never changes: databases keep its checksum.
const STEPS: &[(&str, &str)] = &[
    ("initial", include_str!("../migrations/0001_initial.sql")),
    ("file approvals", include_str!("../migrations/0002_file_approvals.sql")),
    ("alerts", include_str!("../migrations/0003_alerts.sql")),
    ("search and retention", include_str!("../migrations/0004_search_and_retention.sql")),
    ("working day", include_str!("../migrations/0005_working_day.sql")),
    ("several hosts", include_str!("../migrations/0006_several_hosts.sql")),
    ("listing indexes", include_str!("../migrations/0007_listing_indexes.sql")),
    ("deletions and restores", include_str!("../migrations/0008_deletions_and_restores.sql")),
    ("confirmed writes", include_str!("../migrations/0009_confirmed_writes.sql")),
    ("jobs", include_str!("../migrations/0010_jobs.sql")),
    ("standby sessions", include_str!("../migrations/0011_standby_sessions.sql")),
    ("evidence", include_str!("../migrations/0012_evidence.sql")),
];

pub fn all() -> Migrator {
    let step = |(version, (name, sql)): (i64, &(&'static str, &'static str))| {
        Migration::new(version, (*name).into(), MigrationType::Simple, sql.into_sql_str(), false)
    };
    Migrator::with_migrations((1..).zip(STEPS).map(step).collect())
}
