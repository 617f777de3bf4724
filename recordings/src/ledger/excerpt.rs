//! A ledger as one team may see it. A host's ledger is shared, and teams must not learn of each other.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use deskgate_api::{LedgerEntry, LedgerFact};

use super::line::{WITHHELD, read_line, split};
use super::sessions::{Scope, Sessions};

/// Has the host's own work on images and lessons, which is no team's secret.
pub const MAINTENANCE_TEAM: &str = "maintenance";

fn each_line(
    path: &Path,
    bytes: u64,
    mut take: impl FnMut(&[u8], Option<LedgerEntry>) -> io::Result<()>,
) -> io::Result<()> {
    let mut input = BufReader::new(File::open(path)?.take(bytes));
    while let Some(line) = read_line(&mut input)? {
        if !line.is_empty() {
            take(&line, split(&line).and_then(|[json, ..]| serde_json::from_slice(json).ok()))?;
        }
    }
    Ok(())
}

/// Copies the ledger, whole if all of it is the scope's. Otherwise each run of others' lines becomes one
/// that gives their number and the last one's hash. `known` are the scope's sessions on any host.
/// Gives each undeleted session that the ledger has within the scope or among those, and whether it is closed.
pub fn write_excerpt(
    path: &Path,
    (scope, has_other_teams): (&Scope, bool),
    known: &std::collections::BTreeSet<String>,
    output: &mut impl Write,
) -> io::Result<Vec<(String, bool)>> {
    let (bytes, mut sessions, mut is_shared) =
        (path.metadata()?.len(), Sessions::default(), has_other_teams || scope.profiles.is_some());
    each_line(path, bytes, |_, entry| {
        let team = entry.as_ref().and_then(|entry| entry.fact.team());
        is_shared |= team.is_some_and(|team| ![&scope.team, MAINTENANCE_TEAM, ""].contains(&team));
        entry.into_iter().for_each(|entry| sessions.note(entry));
        Ok(())
    })?;

    let is_own =
        |id: &str| known.contains(id) || sessions.0.get(id).is_some_and(|listed| listed.belongs_to(scope));
    let is_shown = |fact: &LedgerFact| match fact {
        LedgerFact::KeyInUse { .. } | LedgerFact::Restored { .. } => true,
        _ => fact.session().map_or(fact.team() == Some(&scope.team), is_own),
    };
    let mut withheld = None;
    let gap = |(count, last): (u64, blake3::Hash)| format!("{WITHHELD}\t{count}\t{last}\n");
    each_line(path, bytes, |line, entry| {
        if is_shared && !entry.is_some_and(|entry| is_shown(&entry.fact)) {
            withheld = Some((withheld.map_or(0, |(count, _)| count) + 1, blake3::hash(line)));
            return Ok(());
        }
        output.write_all(&[withheld.take().map(gap).unwrap_or_default().as_bytes(), line, b"\n"].concat())
    })?;
    output.write_all(withheld.map(gap).unwrap_or_default().as_bytes())?;

    let listed = sessions
        .0
        .iter()
        .filter(|(id, listed)| listed.is_within(scope) || (known.contains(*id) && listed.started.is_some()));
    Ok(listed
        .filter(|(_, listed)| listed.deletion.is_none())
        .map(|(id, listed)| (id.clone(), listed.last_hash.is_some()))
        .collect())
}
