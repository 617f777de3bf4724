//! Gathering a period's report. The rows come from the database, and each is checked against its signed recording.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::{ApprovalState, EventKind, LedgerFact, Report, ReportRequest, Timestamp};
use deskgate_recordings::Player;
use deskgate_reports::period::{self, Heading, Kind, Row};
use deskgate_store::{Gap, Identity};

use crate::archive::Archive;
use crate::http::Problem;
use crate::manager::Manager;

const MAX_ROWS: usize = 100_000;

/// An end such as 23:59:59 includes that second, or it would lie between two months. Every time
/// zone's offset is a multiple of 15 minutes.
fn with_last_second(Range { start, end }: Range<Timestamp>) -> Range<Timestamp> {
    let is_last_second = end.subsec_nanosecond() == 0 && (end.as_second() + 1) % (15 * 60) == 0;
    start..end.checked_add(Duration::from_secs(is_last_second.into())).unwrap_or(end)
}

impl Manager {
    pub async fn report(&self, viewer: &Identity, request: ReportRequest) -> Result<Report, Problem> {
        let ReportRequest { since, until, profile, erp, column } = request;
        let period = with_last_second(deskgate_store::period(&since, &until)?);
        let profile = profile.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        let is_wanted = |name: &str| {
            viewer.may_use(name)
                && profile.as_ref().is_none_or(|only| only.to_lowercase() == name.to_lowercase())
        };
        let (mut rows, mut discrepancies, mut after) = (Vec::new(), Vec::new(), None);
        for Gap { known_until, restored } in self.store.gaps().await? {
            if known_until < period.end && period.start <= restored {
                discrepancies.push(format!(
                    "the database was restored from a backup, so sessions between {known_until:.0} and {restored:.0} may be missing"
                ));
            }
        }
        while let sessions @ [.., last] =
            &self.store.sessions_during(&viewer.team, &period, after.as_ref()).await?[..]
        {
            after = Some(last.clone());
            for session in sessions.iter().filter(|session| is_wanted(&session.profile)) {
                let approvals = self.store.reported_approvals(&session.id).await?;
                let mut own = period::rows_of(session, &approvals, &period);
                if !own.is_empty() && !session.recording_deleted {
                    let (path, is_live) = (self.recording_path(&session.id).await?, session.ended.is_none());
                    let check = move |_: &Archive| Ok((prove(&mut own, &path, is_live), own));
                    let doubts;
                    (doubts, own) = self.archive.with(check).await?;
                    discrepancies.extend(doubts);
                }
                rows.extend(own);
            }
            if rows.len() > MAX_ROWS {
                return Err(Problem::invalid(format!(
                    "a report is limited to {MAX_ROWS} rows; take a shorter period"
                )));
            }
        }

        let span = format!("{:.0} to {:.0}", period.start, period.end);
        let mut facts = vec![
            ("Period", span.clone()),
            ("Team", viewer.team.clone()),
            ("Profiles", profile.unwrap_or_else(|| viewer.profiles.join(", ").replace('*', "all"))),
            ("Made", format!("{:.0}, by {}", Timestamp::now(), viewer.principal)),
        ];
        if let Some(erp) = &erp {
            let invalid = |error: String| Problem::invalid(format!("the ERP's list: {error}"));
            let bytes = BASE64_STANDARD.decode(&erp.base64).map_err(|error| invalid(error.to_string()))?;
            let known = rows.iter().map(|row| row.document.as_str()).filter(|document| !document.is_empty());
            let list = period::read_list(&bytes, column.as_deref(), known).map_err(invalid)?;
            period::reconcile(&mut rows, &list);
            let (count, hash) = (list.documents.len(), blake3::hash(&bytes));
            facts.push((
                "The ERP's list",
                format!("{:.200}: {count} rows in the column {}, BLAKE3 {hash}", erp.name, list.column),
            ));
        }
        let heading = Heading { facts, is_reconciled: erp.is_some(), discrepancies };
        let report =
            self.archive.with(|archive| Ok(period::write(rows, heading, &archive.signing_key()?)?)).await?;
        let blake3 = blake3::hash(report.csv.as_bytes()).to_string();
        self.archive
            .enter(LedgerFact::ReportMade { by: viewer.principal.clone(), period: span, blake3 })
            .await?;
        Ok(report)
    }
}

/// Notes in each of a session's rows how its recording stands. Gives a sentence for each that it does not bear out.
fn prove(rows: &mut [Row], recording: &Path, is_live: bool) -> Vec<String> {
    let read = || {
        let found = crate::archive::verify_recording(recording, &[])?;
        let mut player = Player::open(recording)?;
        let is_sound =
            (is_live || found.closed().is_some()) && rows.iter().all(|row| row.session == player.session());
        let events = player.events().context("cannot read its events")?.flatten().map(|event| event.kind);
        anyhow::Ok((
            if is_live { "still being written" } else { found.status() },
            is_sound,
            events.collect::<Vec<_>>(),
        ))
    };
    let (status, is_sound, events) = read().unwrap_or(("missing or unreadable", false, Vec::new()));
    let mut doubts = Vec::new();
    for row in rows {
        row.recording = format!("{}.dgrec: {status}", row.session);
        let decided = |person: &String| {
            events.iter().any(|event| {
                matches!(event, EventKind::Decision { approval, reviewer, approve: true, .. } if *approval == row.approval && reviewer == person)
            })
        };
        let has_run = events.iter().any(|event| {
            matches!(event, EventKind::ApprovalClosed { approval, state: ApprovalState::Approved, .. } if *approval == row.approval)
        });
        if row.kind == Kind::Posting && !(is_sound && has_run && row.people.iter().all(decided)) {
            doubts.push(format!(
                "the approval of {} is not proven by its recording ({})",
                row.document, row.recording
            ));
        }
    }
    doubts
}
