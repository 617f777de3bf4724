//! Gathering a period's report. The rows come from the database, and each is checked against its signed
//! recording.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::ops::Range;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::{JobSearch, LedgerFact, Report, ReportRequest, Timestamp};
use deskgate_recordings::ledger::{self, Scope};
use deskgate_recordings::trusted_keys;
use deskgate_reports::period::{self, Heading};
use deskgate_store::{ALL_PROFILES, Gap, Identity};
use tokio::sync::OnceCell;

use crate::archive::Archive;
use crate::services::Services;

const MAX_ROWS: usize = 100_000;

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("a report is limited to {MAX_ROWS} rows; take a shorter period")]
    TooManyRows,
    #[error("`recipients` are at most {0} public keys of age, each starting with age1")]
    BadRecipients(usize),
    #[error("the ERP's list: {0}")]
    BadErpList(String),
    #[error(transparent)]
    Store(#[from] deskgate_store::Error),
    #[error(transparent)]
    Internal(#[from] anyhow::Error),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Recorded {
    Live,
    Ended,
    Deleted,
}

pub struct Made {
    pub report: Report,
    pub scope: Scope,
    /// The period's sessions, as the database has them.
    pub sessions: BTreeMap<String, Recorded>,
}

/// An end such as 23:59:59 includes that second, or it would lie between two months. Every time
/// zone's offset is a multiple of 15 minutes.
fn with_last_second(Range { start, end }: Range<Timestamp>) -> Range<Timestamp> {
    let is_last_second = end.subsec_nanosecond() == 0 && (end.as_second() + 1) % (15 * 60) == 0;
    start..end.checked_add(Duration::from_secs(is_last_second.into())).unwrap_or(end)
}

/// Who gave each approval of a deleted recording, by the ledger of whichever host deleted it.
async fn kept_approvals(services: &Services) -> anyhow::Result<HashMap<String, Vec<String>>> {
    let folder = tempfile::tempdir_in(services.hypervisor.run_folder())?;
    let ledgers = services.ledgers(folder.path()).await?;
    let read = move |archive: &Archive| {
        let (trusted, mut kept) = (trusted_keys(&[])?, HashMap::new());
        for (_, path) in ledgers {
            // The bucket is not trusted.
            if path != archive.ledger.path() && ledger::audit(File::open(&path)?, &trusted).is_err() {
                continue;
            }
            for entry in ledger::entries(&path, "approval_kept")? {
                if let LedgerFact::ApprovalKept { approval, reviewers, .. } = entry.fact {
                    kept.insert(approval, reviewers);
                }
            }
        }
        Ok(kept)
    };
    services.archive.with(read).await
}

pub async fn make(
    services: &Services,
    viewer: &Identity,
    request: ReportRequest,
) -> Result<Made, ReportError> {
    let ReportRequest { since, until, profile, erp, column } = request;
    let period = with_last_second(deskgate_store::period(&since, &until)?);
    let profile = profile.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
    let is_wanted = |name: &str| {
        viewer.may_use(name) && profile.as_ref().is_none_or(|only| only.to_lowercase() == name.to_lowercase())
    };
    let (mut rows, mut discrepancies, mut after) = (Vec::new(), Vec::new(), None);
    let (kept, mut reported) = (OnceCell::new(), BTreeMap::new());
    // The ledger spells a profile's name as its sessions do.
    let mut names =
        BTreeSet::from_iter(profile.iter().chain(&viewer.profiles).filter(|name| is_wanted(name)).cloned());
    for Gap { known_until, restored } in services.store.gaps().await? {
        if known_until < period.end && period.start <= restored {
            discrepancies.push(format!(
                "the database was restored from a backup, so sessions between {known_until:.0} and {restored:.0} may be missing"
            ));
        }
    }
    while let sessions @ [.., last] =
        &services.store.sessions_during(&viewer.team, &period, after.as_ref()).await?[..]
    {
        after = Some(last.clone());
        for session in sessions.iter().filter(|session| is_wanted(&session.profile)) {
            let approvals = services.store.reported_approvals(&session.id).await?;
            let mut own = period::rows_of(session, &approvals, &period);
            // Only a resolution can have brought it into the period.
            if session.resolution.is_some()
                && own.is_empty()
                && session.ended.is_some_and(|ended| ended < period.start)
            {
                continue;
            }
            names.insert(session.profile.clone());
            let kept_as = if session.ended.is_some() { Recorded::Ended } else { Recorded::Live };
            reported.insert(
                session.id.clone(),
                if session.recording_deleted { Recorded::Deleted } else { kept_as },
            );
            if session.recording_deleted {
                let kept = kept.get_or_try_init(|| kept_approvals(services)).await?;
                discrepancies.extend(period::prove_by_ledger(&mut own, kept));
            } else if !own.is_empty() {
                let (path, is_live) = (services.recording_path(&session.id).await?, session.ended.is_none());
                let check = move |_: &Archive| {
                    Ok((period::prove(&mut own, &path, &trusted_keys(&[])?, is_live), own))
                };
                let doubts;
                (doubts, own) = services.archive.with(check).await?;
                discrepancies.extend(doubts);
            }
            rows.extend(own);
        }
        if rows.len() > MAX_ROWS {
            return Err(ReportError::TooManyRows);
        }
    }

    let mut search = JobSearch { since: Some(period.start.to_string()), ..JobSearch::default() };
    while let records @ [.., last] = &services.store.jobs(viewer, &search).await?[..] {
        let jobs = records.iter().map(|record| &record.job).filter(|job| is_wanted(&job.profile));
        rows.extend(jobs.filter_map(|job| period::row_of_job(job, &period)));
        if rows.len() > MAX_ROWS {
            return Err(ReportError::TooManyRows);
        } else if last.job.created >= period.end {
            break;
        }
        search.after = Some(last.job.id.clone());
    }

    let has_all = profile.is_none() && viewer.may_use(ALL_PROFILES);
    let profiles = (!has_all).then(|| Vec::from_iter(names));
    let scope = Scope { since: period.start, until: period.end, team: viewer.team.clone(), profiles };
    let span = format!("{:.0} to {:.0}", period.start, period.end);
    let mut facts = vec![
        ("Period", span.clone()),
        ("Team", viewer.team.clone()),
        ("Profiles", profile.unwrap_or_else(|| viewer.profiles.join(", ").replace('*', "all"))),
        ("Made", format!("{:.0}, by {}", Timestamp::now(), viewer.principal)),
    ];
    if let Some(erp) = &erp {
        let bytes = BASE64_STANDARD
            .decode(&erp.base64)
            .map_err(|error| ReportError::BadErpList(error.to_string()))?;
        let known = rows.iter().map(|row| row.document.as_str()).filter(|document| !document.is_empty());
        let list = period::read_list(&bytes, column.as_deref(), known).map_err(ReportError::BadErpList)?;
        period::reconcile(&mut rows, &list);
        let (count, hash) = (list.documents.len(), blake3::hash(&bytes));
        facts.push((
            "The ERP's list",
            format!("{:.200}: {count} rows in the column {}, BLAKE3 {hash}", erp.name, list.column),
        ));
        let lines: Vec<_> = list.passed_over.iter().map(u64::to_string).collect();
        facts.extend((!lines.is_empty()).then(|| ("Its lines of titles and sums", lines.join(", "))));
    }
    let heading = Heading { facts, is_reconciled: erp.is_some(), discrepancies };
    let report =
        services.archive.with(|archive| Ok(period::write(rows, heading, &archive.signing_key()?)?)).await?;
    let blake3 = blake3::hash(report.csv.as_bytes()).to_string();
    services
        .archive
        .enter(LedgerFact::ReportMade { by: viewer.principal.clone(), period: span, blake3 })
        .await?;
    Ok(Made { report, scope, sessions: reported })
}
