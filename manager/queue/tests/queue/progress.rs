//! What follows a run, a decision and a retry.

use std::time::Duration;

use deskgate_api::*;
use deskgate_gate::profile::Profile;
use deskgate_queue::progress::{Facts, advance};
use deskgate_queue::{retry, run};
use serde_json::json;

const DAY: Duration = Duration::from_secs(86_400);

/// An agent's job behind a wire gate, whose latest run has ended.
struct Case {
    record: JobRecord,
    profile: Profile,
    session: Session,
    approvals: Vec<Approval>,
    now: Timestamp,
}

impl Case {
    fn after_run(end: Option<RunEnd>) -> Self {
        let new = NewJob { profile: "p".into(), key: "k".into(), ..NewJob::default() };
        let (now, mut record) =
            (Timestamp::now(), JobRecord::new("j".into(), "team".into(), "olga".into(), new.clone()));
        let profile = "image = 'a'\nwire.default = 'hold'\negress = { host = 'erp.test', ports = [{ port = 80, protocol = 'http' }] }";
        let profile = Profile::parse(profile.as_bytes()).unwrap();
        (record.job.state, record.job.sessions, record.profile_blake3) =
            (JobState::Running, vec!["s".into()], profile.blake3());
        let session = Session::starting("s".into(), "olga".into(), new.into(), Size { width: 1, height: 1 });
        let session = Session {
            ended: Some(now),
            job: Some(JobRun { was_ready: true, end, ..JobRun::default() }),
            ..session
        };
        Self { record, profile, session, approvals: Vec::new(), now }
    }

    fn parked() -> Self {
        let mut case = Self::after_run(Some(RunEnd::Deliberate));
        case.add_approval(ApprovalState::Pending).parked = true;
        assert_eq!(case.advance(), (JobState::Parked, None));
        case
    }

    fn add_approval(&mut self, state: ApprovalState) -> &mut Approval {
        self.approvals.push(Approval {
            state,
            ..Approval::preparing("a".into(), "s".into(), Evidence::default(), DAY)
        });
        self.approvals.last_mut().unwrap()
    }

    /// The job's state, and what becomes of its parked approval.
    fn advance(&mut self) -> (JobState, Option<ApprovalState>) {
        let Self { record, profile, session, approvals, now } = self;
        let approval = approvals.iter().find(|approval| Some(&approval.id) == record.job.approval.as_ref());
        let lapse =
            advance(record, &Facts { profile: Some(profile), session, approvals, approval, now: *now });
        (record.job.state, lapse.map(|lapse| lapse.state))
    }
}

#[test]
fn a_run_that_was_cut_short_is_tried_again_only_if_it_can_have_written_nothing() {
    let mut case = Case::after_run(None);
    let mut cut_short = || {
        case.record.job.state = JobState::Running;
        case.advance().0
    };
    assert_eq!([(); 5].map(|()| cut_short())[3..], [JobState::Queued, JobState::NeedsHelp]);

    let mut with_draft = Case::after_run(Some(RunEnd::Outage));
    with_draft.session.job.as_mut().unwrap().drafts.push("IN-1".into());
    assert_eq!(with_draft.advance().0, JobState::Unknown);

    for (outcome, posting, state) in [
        (None, None, JobState::Unknown),
        (Some(Outcome::Unknown), None, JobState::Unknown),
        (Some(Outcome::Done), None, JobState::Unknown),
        (Some(Outcome::Done), Some(PostingState::Unknown), JobState::Unknown),
        (Some(Outcome::Done), Some(PostingState::Posted), JobState::Unknown),
    ] {
        let mut case = Case::after_run(None);
        let approval = case.add_approval(ApprovalState::Approved);
        (approval.outcome, approval.posting) = (outcome, posting.map(|state| Posting::new(state, None)));
        assert_eq!(case.advance().0, state);
        assert!(retry::retry(&mut case.record, Retry::default(), "ann", &case.profile, case.now).is_err());
    }
}

/// Its steps are in the lines 2 to 4, and the first has been approved. With no `ran`, an agent did it.
fn after_first_of_two_steps(ran: Option<(ProcedureState, Option<usize>)>) -> Case {
    let mut case = Case::after_run(Some(RunEnd::Deliberate));
    let steps = "steps = [\n{ click = { name = 'Receive' } },\n{ click = { name = 'Done' } },\n{ wait_for = { name = 'Closed' } },\n]";
    case.record.learned = ran.map(|_| steps.into());
    case.session.procedure = ran.map(|(state, line)| {
        let step = line.map(|line| json!({"line": line, "text": ""}));
        serde_json::from_value(json!({"name": "p", "blake3": "", "state": state, "step": step})).unwrap()
    });
    let first = case.add_approval(ApprovalState::Approved);
    (first.outcome, first.posting) = (Some(Outcome::Done), Some(Posting::new(PostingState::Posted, None)));
    case
}

#[test]
fn a_commit_that_the_database_confirms_finishes_a_job_only_if_it_was_the_last_step() {
    for (line, state) in [(2, JobState::Unknown), (3, JobState::Posted)] {
        let mut case = after_first_of_two_steps(Some((ProcedureState::Stopped, Some(line))));
        case.approvals[0].posting = Some(Posting::new(PostingState::Unknown, None));
        assert_eq!(case.advance().0, JobState::Unknown);
        let (posted, by) = (Some("B-1".into()), Resolution::BY_DATABASE.into());
        case.session.resolution = Some(Resolution { posted, reason: "r".into(), by, time: case.now });
        assert_eq!([case.advance().0, case.advance().0], [state; 2]);
    }
}

#[test]
fn a_job_has_posted_only_once_all_its_steps_have_run() {
    let mut timed_out = after_first_of_two_steps(None);
    timed_out.session.job.as_mut().unwrap().reached_limit = true;
    assert_eq!(timed_out.advance().0, JobState::Unknown);

    let after_posting = |ran, later: Option<ApprovalState>| {
        let mut case = after_first_of_two_steps(ran);
        later.into_iter().for_each(|state| _ = case.add_approval(state));
        case.advance().0
    };
    use ProcedureState::{Done, Stopped};
    for ran in [None, Some((Done, None)), Some((Stopped, Some(4)))] {
        assert_eq!(after_posting(ran, None), JobState::Posted, "{ran:?}");
        for later in [ApprovalState::Rejected, ApprovalState::Expired] {
            assert_eq!(after_posting(ran, Some(later)), JobState::Unknown, "{ran:?}");
        }
    }
    for line in [Some(3), None] {
        assert_eq!(after_posting(Some((Stopped, line)), None), JobState::Unknown, "{line:?}");
    }
}

#[test]
fn a_run_that_never_logged_in_costs_its_job_nothing() {
    let mut case = Case::after_run(Some(RunEnd::Outage));
    case.session.job.as_mut().unwrap().was_ready = false;
    assert_eq!(
        (case.advance().0, case.record.tries, case.record.job.sessions.len()),
        (JobState::Queued, 0, 0)
    );
}

#[test]
fn an_unknown_job_goes_on_as_a_person_resolves_it() {
    for (posted, state) in [(Some("GR-7".to_owned()), JobState::Posted), (None, JobState::Queued)] {
        let mut case = Case::after_run(None);
        case.add_approval(ApprovalState::Approved);
        assert_eq!([case.advance().0, case.advance().0], [JobState::Unknown; 2]);
        case.session.resolution =
            Some(Resolution { posted: posted.clone(), reason: "r".into(), by: "ann".into(), time: case.now });
        assert_eq!(
            (case.advance().0, &case.record.job.document, &case.record.job.approval),
            (state, &posted, &None)
        );
    }
}

#[test]
fn a_parked_approval_lapses_with_time_with_the_profile_and_with_a_correction() {
    let mut case = Case::parked();
    case.now += 2 * DAY;
    assert_eq!(case.advance(), (JobState::NeedsHelp, Some(ApprovalState::Expired)));

    let mut case = Case::parked();
    case.approvals[0].state = ApprovalState::Approved;
    assert_eq!(case.advance(), (JobState::Queued, None));
    let check = |profile: &Profile, now| {
        run::check_approval(&mut case.record.clone(), &case.approvals[0], profile, now)
            .map(|lapse| lapse.state)
    };
    assert_eq!(check(&case.profile, case.now), None);
    assert_eq!(check(&case.profile, case.now + 2 * DAY), Some(ApprovalState::Expired));
    assert_eq!(check(&Profile::parse(b"image = 'b'").unwrap(), case.now), Some(ApprovalState::Stale));

    let wish = serde_json::from_value(json!({"values": {"lines": "of no usual form"}})).unwrap();
    let (_, lapse) = retry::retry(&mut case.record, wish, "ann", &case.profile, case.now).unwrap();
    assert_eq!(
        (lapse.unwrap().state, case.record.job.barred),
        (ApprovalState::Withdrawn, vec!["olga".into(), "ann".into()])
    );
}

#[test]
fn with_no_gate_a_run_may_have_posted_however_it_ended() {
    for end in [None, Some(RunEnd::Deliberate)] {
        let mut case = Case::after_run(end);
        let ungated = "image = 'a'\nungated = true\negress = { host = 'erp.test', ports = [{ port = 80, protocol = 'tcp' }] }";
        case.profile = Profile::parse(ungated.as_bytes()).unwrap();
        case.record.learned = Some("repeatable = true\nsteps = [{ click = { name = 'Post' } }]".into());
        case.add_approval(ApprovalState::Rejected).evidence.asks = Some(Ask::HandOver);
        assert_eq!(case.advance().0, JobState::Unknown, "{end:?}");
    }
}

#[test]
fn finding_that_nothing_was_posted_does_not_clear_a_draft() {
    let mut case = Case::after_run(None);
    case.session.job.as_mut().unwrap().drafts.push("IN-1".into());
    case.add_approval(ApprovalState::Approved);
    case.advance();
    case.session.resolution =
        Some(Resolution { posted: None, reason: "still a draft".into(), by: "ann".into(), time: case.now });
    assert_eq!(case.advance().0, JobState::NeedsHelp);
    let mut retry = |afresh| {
        retry::retry(&mut case.record, Retry { afresh, ..Retry::default() }, "ann", &case.profile, case.now)
            .is_ok()
    };
    assert_eq!([retry(false), retry(true)], [false, true]);
}

#[test]
fn the_results_name_who_approved_a_job_that_was_never_parked() {
    let mut case = after_first_of_two_steps(None);
    let decision = json!({"reviewer": "rita", "approve": true, "time": case.now});
    case.approvals[0].decisions.push(serde_json::from_value(decision).unwrap());
    case.advance();
    let csv = String::from_utf8(deskgate_queue::results::to_csv(&[case.record.job]).unwrap()).unwrap();
    assert!(csv.contains("\nk,posted,,,,rita,"), "{csv}");
}
