//! A person sends a job round again, with other values or the same, or takes it out of the queue.

use deskgate_api::{ApprovalState, JobRecord, JobState, Lapse, Retry, Timestamp, Values};
use deskgate_gate::profile::{LINES, Profile};
use serde_json::Value;

use crate::progress::add_note;
use crate::run;
use crate::run::lapse;

const MAX_NOTED_VALUES: usize = 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The job's state does not allow it.
    NotNow(String),
    BadValues(String),
}

fn refuse_unless_idle(record: &JobRecord) -> Result<(), Refusal> {
    let last = record.job.sessions.last().map_or("", String::as_str);
    Err(Refusal::NotNow(match record.job.state {
        JobState::Running => format!("the job is running; end its session {last} first"),
        JobState::Posted => "the job has posted".into(),
        JobState::Unknown => {
            format!("the job may have posted; look in the ERP, and resolve its session {last}")
        }
        _ if record.is_forgotten => "the job's content was deleted with its recording; add it again".into(),
        _ => return Ok(()),
    }))
}

/// Each value by its name and its line, which is 0 for the document's own.
fn flattened(values: &Values) -> Vec<((&str, usize), String)> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let lines = values.get(LINES).and_then(Value::as_array).into_iter().flatten().zip(1..);
    let of_lines = lines
        .flat_map(|(line, number)| line.as_object().into_iter().flatten().map(move |value| (value, number)));
    let own = values.iter().filter(|(name, _)| *name != LINES).map(|value| (value, 0));
    own.chain(of_lines).map(|((name, value), line)| ((name.as_str(), line), text(value))).collect()
}

/// The name of each value that differs, and the difference in words.
fn corrections(old: &Values, new: &Values) -> Vec<(String, String)> {
    let [old, new] = [old, new].map(|values| std::collections::BTreeMap::from_iter(flattened(values)));
    let places: std::collections::BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let describe = |place @ (name, line): &(&str, usize)| {
        let [old, new] = [&old, &new]
            .map(|values| values.get(place).map_or("nothing".into(), |text| format!("“{text:.60}”")));
        let line = if *line == 0 { String::new() } else { format!(" of line {line}") };
        ((*name).to_owned(), format!("{name}{line} from {old} to {new}"))
    };
    places.into_iter().filter(|place| old.get(place) != new.get(place)).map(describe).collect()
}

/// Gives whether a value was corrected. The expected values stay as they are.
pub fn retry(
    record: &mut JobRecord,
    wish: Retry,
    by: &str,
    profile: &Profile,
    now: Timestamp,
) -> Result<(bool, Option<Lapse>), Refusal> {
    refuse_unless_idle(record)?;
    if wish.afresh {
        (record.has_draft, record.needs_clearing, record.job.drafts) = (false, false, Vec::new());
    } else if record.needs_clearing {
        let advice = "it may have left a draft, which another run would make twice. Remove that in the ERP, and retry it afresh";
        return Err(Refusal::NotNow(advice.into()));
    }
    let old = record.job.values.clone();
    record.job.values.extend(wish.values);
    let mut corrections = corrections(&old, &record.job.values);
    corrections.extend(
        (corrections.is_empty() && old != record.job.values)
            .then(|| (LINES.into(), "the form of its values".into())),
    );
    let keeps_approval = corrections.is_empty()
        && !wish.afresh
        && matches!(record.job.state, JobState::NeedsHelp | JobState::Queued);
    record.learned.take_if(|_| !keeps_approval);
    if let Some(procedure) = run::procedure_of(record, profile).map_err(Refusal::NotNow)? {
        procedure.plan(&run::values_of(record)).map_err(Refusal::BadValues)?;
        if let Some((name, _)) = corrections.iter().find(|(name, _)| !procedure.uses(name)) {
            return Err(Refusal::NotNow(format!(
                "its draft is saved, and the procedure's `resume` steps do not set `{name}`. Remove the draft in the ERP, and retry it afresh"
            )));
        }
    }
    let reason =
        Some(wish.reason.trim()).filter(|reason| !reason.is_empty()).map(|reason| format!(": {reason}"));
    let what = match &corrections[..] {
        [] => format!("{by} sent it round again"),
        all => format!(
            "{by} corrected {}",
            Vec::from_iter(all.iter().take(MAX_NOTED_VALUES).map(|(_, words)| words.as_str())).join(", ")
        ),
    } + &reason.unwrap_or_default();
    if !corrections.is_empty() {
        record.bar(by);
        add_note(record, what.clone());
    }
    (record.is_attended, record.tries, record.stale_rounds, record.wake) =
        (record.is_attended || wish.attended, 0, 0, None);
    record.enter(JobState::Queued, Some(what.clone()), now);
    Ok((
        !corrections.is_empty(),
        if keeps_approval { None } else { lapse(record, ApprovalState::Withdrawn, &what) },
    ))
}

pub fn cancel(record: &mut JobRecord, by: &str, now: Timestamp) -> Result<Option<Lapse>, Refusal> {
    refuse_unless_idle(record)?;
    if record.job.state.is_finished() {
        return Err(Refusal::NotNow(format!("the job is {} already", record.job.state)));
    }
    let reason = format!("{by} cancelled it");
    record.enter(JobState::Failed, Some(reason.clone()), now);
    record.wake = None;
    Ok(lapse(record, ApprovalState::Withdrawn, &reason))
}
