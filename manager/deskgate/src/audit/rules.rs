//! `deskgate profile suggest` and `deskgate profile test`.

use std::path::Path;

use anyhow::{Context, Result};
use deskgate_api::{Verdict, visible};
use deskgate_gate::rehearsal::{Finding, rehearse};
use deskgate_recordings::Recording;
use deskgate_reports::export::clock;

use crate::output::write_out;

pub fn open(path: &Path, how: &str) -> Result<Recording> {
    let recording = Recording::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    super::readings::enter_reading(path, how.to_owned()).map(|()| recording)
}

pub fn suggest(recording: &Path) -> Result<()> {
    let draft = deskgate_gate::suggest::suggest(open(recording, "profile suggest")?.events());
    write_out(draft.map_err(|error| anyhow::anyhow!(visible(&error)))?.as_bytes())
}

pub fn test(profile: &Path, recording: &Path, as_json: bool) -> Result<()> {
    // Either order will do.
    let is_swapped = std::fs::File::open(profile).is_ok_and(deskgate_recordings::is_recording);
    let (profile, recording) = if is_swapped { (recording, profile) } else { (profile, recording) };
    let (profile, recording) = (deskgate_server::profiles::load(profile)?, open(recording, "profile test")?);
    let rehearsal = rehearse(&profile, recording.events());
    if as_json {
        return write_out((serde_json::to_string(&rehearsal)? + "\n").as_bytes());
    }
    let fate = |finding: &Finding| match finding.verdict {
        _ if finding.uncertain => "unsure",
        _ if finding.covered => "covered",
        Verdict::Hold => "held",
        Verdict::Deny => "denied",
        Verdict::Allow => "allowed",
    };
    let mut text = String::new();
    for finding in &rehearsal.findings {
        let Finding { time, gate, what, rule, recorded, verdict, .. } = finding;
        let remark = match recorded {
            _ if finding.uncertain => "; it turns on arguments that were not recorded".to_owned(),
            _ if finding.covered => "; the approval before covers it, if its values match".to_owned(),
            _ if recorded != verdict => format!("; the session's verdict was {recorded}"),
            _ => String::new(),
        };
        let time = clock(recording.start().duration_until(*time).as_secs_f64());
        text += &(visible(&format!("{time:>7}  {:<7}  {gate:<6}  {what} ({rule}){remark}", fate(finding)))
            + "\n");
    }
    let [held, denied] = ["held", "denied"]
        .map(|wanted| rehearsal.findings.iter().filter(|finding| fate(finding) == wanted).count());
    text += &format!(
        "Of {} steps and {} requests, {held} would have been held and {denied} denied.\n",
        rehearsal.steps, rehearsal.requests
    );
    if rehearsal.unjudged_actions > 0 && profile.screen.is_some() {
        text += &format!(
            "{} actions cannot be judged: controls are recorded only under a profile with a [screen] table.\n",
            rehearsal.unjudged_actions
        );
    }
    write_out(text.as_bytes())
}
