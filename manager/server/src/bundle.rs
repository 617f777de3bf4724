//! Gathering a period's bundle: its report, and the recordings and ledgers of every host.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufWriter;
use std::path::PathBuf;

use anyhow::{Context, Result};
use deskgate_api::{BundleRequest, LedgerFact};
use deskgate_recordings::bundle::BundleWriter;
use deskgate_recordings::keyring::MAX_RECIPIENTS;
use deskgate_recordings::ledger::{Scope, write_excerpt};
use deskgate_recordings::timestamps::{self, Imprint};
use deskgate_recordings::{Recipient, trusted_keys};
use deskgate_store::Identity;

use crate::archive::Archive;
use crate::report::{self, Made, Recorded, ReportError};
use crate::services::Services;

const MAX_RECORDINGS: usize = 100_000;

fn recipients(given: &[String]) -> Result<Vec<Recipient>, ReportError> {
    let all: Option<Vec<_>> = given.iter().map(|recipient| recipient.trim().parse().ok()).collect();
    all.filter(|all| all.len() <= MAX_RECIPIENTS).ok_or(ReportError::BadRecipients(MAX_RECIPIENTS))
}

#[derive(Default)]
struct Excerpts {
    /// Each session that a ledger has for the bundle, and whether it is closed.
    sessions: BTreeMap<String, bool>,
    /// By their hosts' names in the bundle.
    imprints: Vec<(String, Imprint)>,
}

fn add_ledgers(
    bundle: &mut BundleWriter,
    ledgers: Vec<(String, PathBuf)>,
    scope: (&Scope, bool),
    reported: &BTreeSet<String>,
) -> Result<Excerpts> {
    let mut excerpts = Excerpts::default();
    for (host, path) in ledgers {
        let mut excerpt = BufWriter::new(tempfile::tempfile()?);
        excerpts.sessions.extend(write_excerpt(&path, scope, reported, &mut excerpt)?);
        let host = host.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
        let imprint = bundle.add_ledger(&host, excerpt.into_inner()?)?;
        excerpts.imprints.push((host, imprint));
    }
    Ok(excerpts)
}

/// Gives the ZIP file, rewound.
pub async fn make(
    services: &Services,
    viewer: &Identity,
    request: BundleRequest,
) -> Result<File, ReportError> {
    let readers = recipients(&request.recipients)?;
    let Made { mut report, scope, sessions: reported } =
        report::make(services, viewer, request.report).await?;
    let folder = tempfile::tempdir_in(services.hypervisor.run_folder()).context("cannot make a folder")?;
    let (ledgers, own_scope) = (services.ledgers(folder.path()).await?, scope.clone());
    let has_other_teams = services.store.has_other_teams(&scope.team).await?;
    let begin = move |archive: &Archive| {
        let (mut bundle, known) =
            (BundleWriter::new(tempfile::tempfile_in(archive.folder())?), reported.keys().cloned().collect());
        let Excerpts { mut sessions, imprints } =
            add_ledgers(&mut bundle, ledgers, (&own_scope, has_other_teams), &known)?;
        for (session, recorded) in reported {
            match (recorded, sessions.get(&session)) {
                (Recorded::Deleted, _) => _ = sessions.remove(&session),
                (Recorded::Live, _) | (_, Some(true)) => {}
                // It is older than the ledger, or damaged. The check tells which.
                _ if archive.path(&session).exists() && !archive.marker(&session).exists() => {
                    _ = sessions.insert(session, true)
                }
                _ => bundle.left_out.push(session),
            }
        }
        Ok((bundle, Excerpts { sessions, imprints }))
    };
    let (mut bundle, Excerpts { sessions, imprints }) = services.archive.with(begin).await?;
    if sessions.len() > MAX_RECORDINGS {
        return Err(ReportError::TooManyRows);
    }

    // An authority that is down is not asked again for each file.
    let mut authority = services.timestamps.as_ref();
    for (host, imprint) in imprints {
        let Some(own) = authority else { break };
        match own.stamp(&imprint).await {
            Ok(stamp) => bundle.add_ledger_stamp(&host, &stamp).context("cannot write the bundle")?,
            Err(error) => {
                tracing::warn!("no timestamp for a bundle: {error:#}");
                report.discrepancies.push("its ledgers have no timestamp yet; make it again later".into());
                authority = None;
            }
        }
    }

    let (mut missing, mut locked, mut unstamped) = (0, 0, 0);
    for (session, _) in sessions.into_iter().filter(|(_, is_closed)| *is_closed) {
        if let Some(own) = authority
            && own.stamp_recording(&services.archive, &session).await.is_err()
        {
            authority = None;
        }
        let path = services.stamped_recording_path(&session).await?;
        if !path.exists() {
            missing += 1;
            continue;
        }
        unstamped += usize::from(services.timestamps.is_some() && !timestamps::file_of(&path).exists());
        let by = viewer.principal.clone();
        let add = move |archive: &Archive| {
            archive.ledger.append(LedgerFact::RecordingRead {
                session: session.clone(),
                by,
                how: "bundle".into(),
            })?;
            Ok((bundle.add_recording(&session, &path)?, bundle))
        };
        let opens;
        (opens, bundle) = services.archive.with(add).await?;
        locked += usize::from(!opens);
    }
    for (count, what) in [
        (missing, "are missing"),
        (bundle.left_out.len(), "are left out, since their host's ledger does not close them yet"),
        (locked, "cannot be opened"),
        (unstamped, "have no timestamp yet"),
    ] {
        report
            .discrepancies
            .extend((count > 0).then(|| format!("{count} of the period's recordings {what}")));
    }
    let finish = move |archive: &Archive| {
        Ok(bundle.finish((scope, report), &readers, (&archive.signing_key()?, &trusted_keys(&[])?))?)
    };
    Ok(services.archive.with(finish).await?)
}
