//! What came of each job, as CSV.

use std::collections::BTreeSet;

use deskgate_api::{Job, visible};
use deskgate_reports::export::cell;

const COLUMNS: [&str; 10] =
    ["key", "state", "document", "reason", "drafts", "approved_by", "finished", "profile", "job", "sessions"];

/// Each value that a procedure has read gets a column too.
pub fn to_csv(jobs: &[Job]) -> Result<Vec<u8>, csv::Error> {
    let read: BTreeSet<_> = jobs.iter().flat_map(|job| job.results.keys()).collect();
    let mut table = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .from_writer("\u{feff}".as_bytes().to_vec());
    table.write_record(
        COLUMNS.map(str::to_owned).into_iter().chain(read.iter().map(|name| cell(visible(name)))),
    )?;
    for job in jobs {
        let own = [
            job.key.clone(),
            job.state.to_string(),
            job.document.clone().unwrap_or_default(),
            job.reason.clone().unwrap_or_default(),
            job.drafts.join(", "),
            job.approved_by.join(", "),
            job.finished.map(|time| format!("{time:.0}")).unwrap_or_default(),
            job.profile.clone(),
            job.id.clone(),
            job.sessions.join(" "),
        ];
        let read = read.iter().map(|name| job.results.get(*name).cloned().unwrap_or_default());
        table.write_record(own.into_iter().chain(read).map(|text| cell(visible(&text))))?;
    }
    table.into_inner().map_err(|error| error.into_error().into())
}
