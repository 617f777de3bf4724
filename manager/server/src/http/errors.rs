//! The status that each error from below the HTTP layer is answered with.

use axum::http::StatusCode;
use deskgate_desktop::HelperError;
use deskgate_gate::approval::Refusal;
use deskgate_gate::files::FileRefusal;
use deskgate_queue::retry;
use deskgate_reports::export::ExportError;
use deskgate_session::Error as SessionError;

use super::problem::Problem;
use crate::admission::AdmissionError;
use crate::catalog::UnknownProfile;
use crate::launch::StartError;
use crate::procedures::ProcedureError;
use crate::queue::{DecisionError, NotStarted};
use crate::report::ReportError;
use crate::session::{RateError, ViewError};
use crate::sign_in::SignInError;

const RETRY_FOR_PEOPLE_SECONDS: u64 = 60;
const RETRY_FOR_LEASES_SECONDS: u64 = 10;

impl From<UnknownProfile> for Problem {
    fn from(error: UnknownProfile) -> Self {
        Self::not_found(error)
    }
}

impl From<AdmissionError> for Problem {
    fn from(error: AdmissionError) -> Self {
        use AdmissionError::*;
        match error {
            KeyTaken { ref session, .. } => Self::conflict(&error).naming(session.clone()),
            NotCaughtUp { .. } | EgressReviewOverdue(_) | ProfileStopped(_) => Self::forbidden(error),
            NoReviewer | TooManyWaiting(_) => Self::unavailable(error).retry_after(RETRY_FOR_PEOPLE_SECONDS),
            AllLeased { .. } => Self::unavailable(error).retry_after(RETRY_FOR_LEASES_SECONDS),
            Store(error) => error.into(),
        }
    }
}

impl From<StartError> for Problem {
    fn from(error: StartError) -> Self {
        match error {
            StartError::UnknownProfile(error) => error.into(),
            StartError::NotAdmitted(error) => error.into(),
            StartError::HostUnavailable(_) | StartError::NoRoom(_) => Self::unavailable(error),
            StartError::BadDocument(_) => Self::invalid(error),
            StartError::Procedure(error) => error.into(),
            StartError::GuestFailed(_) => Self::bad_gateway(error),
            StartError::Internal(error) => error.into(),
        }
    }
}

impl From<ProcedureError> for Problem {
    fn from(error: ProcedureError) -> Self {
        match error {
            ProcedureError::Unknown { .. } | ProcedureError::BadValues(_) => Self::invalid(error),
            ProcedureError::NotStopped => Self::conflict(error),
            ProcedureError::Session(error) => error.into(),
        }
    }
}

impl From<NotStarted> for Problem {
    fn from(error: NotStarted) -> Self {
        match error {
            NotStarted::Moved => Self::conflict(error),
            NotStarted::NoJob => Self::not_found(error),
            NotStarted::Refused(error) => error.into(),
        }
    }
}

impl From<DecisionError> for Problem {
    fn from(error: DecisionError) -> Self {
        match error {
            DecisionError::Refused(refusal) => SessionError::Vote(refusal).into(),
            DecisionError::ProfileChanged => Self::conflict(error),
            DecisionError::Store(error) => error.into(),
            DecisionError::Internal(error) => error.into(),
        }
    }
}

impl From<retry::Refusal> for Problem {
    fn from(refusal: retry::Refusal) -> Self {
        match refusal {
            retry::Refusal::NotNow(why) => Self::conflict(why),
            retry::Refusal::BadValues(why) => ProcedureError::BadValues(why).into(),
        }
    }
}

impl From<SignInError> for Problem {
    fn from(error: SignInError) -> Self {
        match error {
            SignInError::TooMany { wait } => Self::too_many(error).retry_after(wait.as_secs() + 1),
            SignInError::Provider(_) => Self::bad_gateway(error),
            SignInError::Declined(_) | SignInError::NoRole(_) => Self::forbidden(error),
        }
    }
}

impl From<ReportError> for Problem {
    fn from(error: ReportError) -> Self {
        match error {
            ReportError::TooManyRows | ReportError::BadRecipients(_) | ReportError::BadErpList(_) => {
                Self::invalid(error)
            }
            ReportError::Store(error) => error.into(),
            ReportError::Internal(error) => error.into(),
        }
    }
}

impl From<ExportError> for Problem {
    fn from(error: ExportError) -> Self {
        match error {
            ExportError::Absent(_) => Self::not_found(error),
            _ => anyhow::Error::from(error).into(),
        }
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        tracing::error!("{error:#}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }
}

impl From<deskgate_store::Error> for Problem {
    fn from(error: deskgate_store::Error) -> Self {
        match error {
            deskgate_store::Error::KeyTaken(ref session) => Self::conflict(&error).naming(session.clone()),
            deskgate_store::Error::KeyQueued(ref job) => Self::conflict(&error).naming_job(job.clone()),
            deskgate_store::Error::JobChanged | deskgate_store::Error::IncompleteBatch { .. } => {
                Self::conflict(error)
            }
            deskgate_store::Error::BadSearch(_) => Self::invalid(error),
            _ => anyhow::Error::msg(error.to_string()).into(),
        }
    }
}

impl From<HelperError> for Problem {
    fn from(error: HelperError) -> Self {
        match error {
            HelperError::NotFound => Self::not_found(error),
            HelperError::TooLarge(_) => Self::too_large(error),
            _ => Self::bad_gateway(error),
        }
    }
}

impl From<SessionError> for Problem {
    fn from(error: SessionError) -> Self {
        use SessionError::*;
        match &error {
            InvalidBatch(_) | File(FileRefusal::BadName) => Self::invalid(error),
            Busy => Self::unavailable(error),
            Waiting { approval, .. } => Self::conflict(&error).about(approval.clone()),
            FileRejected { approval, .. } => Self::forbidden(&error).about(approval.clone()),
            NotYoursToHandBack(_) | File(FileRefusal::NotAllowed) => Self::forbidden(error),
            Vote(Refusal::OwnSession | Refusal::OwnInput | Refusal::OwnJob | Refusal::OtherGroup(_)) => {
                Self::forbidden(error)
            }
            NoHeldFile | NoSuchFile => Self::not_found(error),
            FileTooLarge(_) | File(FileRefusal::TooLarge(_) | FileRefusal::TooMany(_)) => {
                Self::too_large(error)
            }
            Guest(_) | Missing(_) => Self::bad_gateway(error),
            Ended(_) | NotReady(_) | Frozen | NotFrozen | TooManyApprovals | Withdrawn | Vote(_) => {
                Self::conflict(error)
            }
            LockedOut(_) | AlreadyTakenOver(_) | NotTakenOver | NotTheDriver | ProcedureRuns(_) => {
                Self::conflict(error)
            }
        }
    }
}

impl From<ViewError> for Problem {
    fn from(error: ViewError) -> Self {
        match error {
            ViewError::NoScreen => Self::conflict(error),
            ViewError::BadOptions(_) => Self::invalid(error),
            ViewError::Internal(error) => error.into(),
        }
    }
}

impl From<RateError> for Problem {
    fn from(error: RateError) -> Self {
        match error {
            RateError::TooManyAtOnce { .. } => Self::invalid(error),
            RateError::TooFast { wait, .. } => Self::too_many(error).retry_after(wait.as_secs() + 1),
        }
    }
}
