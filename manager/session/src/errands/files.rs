//! Files in and out of the guest.

use deskgate_api::{EventKind, Evidence, FieldChange, FileInfo, Files, ListedFile, Source, Verdict};
use deskgate_gate::files::describe;

use super::wait::{Wait, Wake};
use crate::Error;
use crate::guest::{Report, Task};
use crate::state::inbox::{Sender, Subject};
use crate::state::{Obstacle, State};

/// Refuses the agent while the session is frozen or taken over. Gives the approval that it waits for.
pub fn admit_agent(state: &State) -> Result<Option<String>, Error> {
    match state.obstacle(Sender::Agent) {
        Some(Obstacle::Frozen) => Err(Error::Frozen),
        Some(Obstacle::TakenOver { by }) => Err(Error::LockedOut(by)),
        Some(Obstacle::Approval(approval)) => Ok(Some(approval)),
        None => Ok(None),
    }
}

pub fn session_waits_for(approval: String) -> Error {
    Error::Waiting { what: "the session", approval }
}

pub fn begin_put(state: &mut State, name: String, content: Vec<u8>) -> Result<(FileInfo, Wait), Error> {
    if let Some(approval) = admit_agent(state)? {
        return Err(session_waits_for(approval));
    }
    let permit = state.profile.permit_put(name, content, &state.memory.files_put)?;
    state.phase.replace_grant(None);
    state.books.commit(EventKind::FilePut(permit.info().clone()));
    // Even if the copy fails, the guest may have seen it.
    state.memory.files_put.add(permit.info());
    Ok((permit.info().clone(), Wait::guest(Task::PutFile(permit))))
}

pub fn may_list_results(state: &State) -> bool {
    !state.phase.is_frozen() && state.profile.files.get != Verdict::Deny
}

pub fn list(state: &State, wake: Wake) -> Result<Files, Error> {
    let results = match wake {
        _ if state.phase.is_frozen() => return Err(Error::Frozen),
        Wake::Now => Vec::new(),
        Wake::Guest(Report::Files(files)) => {
            files.into_iter().map(|(name, bytes)| ListedFile { name, bytes }).collect()
        }
        other => return Err(other.failure()),
    };
    let inputs = &state.memory.files_put;
    Ok(Files { inputs: inputs.list(), inputs_blake3: inputs.blake3(), results })
}

pub fn begin_get(state: &State, name: &str) -> Result<Wait, Error> {
    admit_agent(state)?;
    state.profile.check_get(name)?;
    Ok(Wait::guest(Task::GetFile { name: name.to_owned(), max_bytes: state.profile.file_limit_bytes() }))
}

pub fn finish_get(state: &mut State, name: &str, wake: Wake) -> Result<Vec<u8>, Error> {
    admit_agent(state)?;
    let Wake::Guest(Report::File(content)) = wake else { return Err(wake.failure()) };
    let file = describe(name.to_owned(), &content);
    if state.profile.files.get == Verdict::Hold && !state.memory.may_leave(&file)? {
        return Err(hold(state, file, content));
    }
    state.books.commit(EventKind::FileFetched(file));
    Ok(content)
}

/// The evidence holds none of the content, since the agent can read its own approvals.
fn hold(state: &mut State, file: FileInfo, content: Vec<u8>) -> Error {
    let file_waits_for = |approval| Error::Waiting { what: "the file", approval };
    let open = || state.phase.open_approvals().map(|held| &held.approval);
    if let Some(same) = open().find(|approval| approval.evidence.file.as_ref() == Some(&file)) {
        return file_waits_for(same.id.clone());
    } else if let Some(other) = open().find(|approval| approval.evidence.file.is_none()) {
        return session_waits_for(other.id.clone());
    }
    let field = |(label, value)| FieldChange::new(label, None, Some(value), Source::File);
    let evidence = Evidence {
        summary: format!("Let the file “{}” leave the desktop", file.name),
        rule: "results leave only with an approval".into(),
        reviewers: 1,
        fields: [("Bytes", file.bytes.to_string()), ("BLAKE3", file.blake3.clone())].map(field).into(),
        file: Some(file),
        ..Evidence::default()
    };
    state.open_approval(Subject::File(content), evidence).map_or(Error::TooManyApprovals, file_waits_for)
}
