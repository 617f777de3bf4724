//! Asking the ERP for a record, just before a request for it goes and again afterwards.

use deskgate_api::{Posting, PostingState, Source};

use crate::change::RecordId;
use crate::profile::{OwnRequest, Sign, WireRules};
use crate::wire::{Answer, WireJudgement};

/// A request for one record, as the gateway sends it.
#[derive(Clone, Debug)]
pub struct ReadBack {
    pub record: RecordId,
    pub request: OwnRequest,
    /// What shows that the request which it goes with has posted.
    posted: Option<Sign>,
}

impl ReadBack {
    /// `None` unless the request is for one record, and the profile says how to read that.
    pub fn of(wire: &WireRules, judgement: &WireJudgement) -> Option<Self> {
        let ([rule], [effect]) = (&judgement.rules[..], &judgement.effects[..]) else { return None };
        let [record] = &effect.records[..] else { return None };
        let mut request = wire.records.get(&record.kind)?.read_back.clone()?;
        // The guest chose the key, and these characters mean nothing in JSON, XML, a form or a header.
        if !record.id.chars().all(|c| c.is_ascii_alphanumeric() || "-_/".contains(c)) || record.id.is_empty()
        {
            return None;
        }
        request.path = request.path.replace("${id}", &record.id.replace('/', "%2F"));
        for text in request.headers.values_mut().chain([&mut request.body]) {
            *text = text.replace("${id}", &record.id);
        }
        let posted = rule.outcome.as_ref().and_then(|outcome| outcome.read_back.clone());
        Some(Self { record: record.clone(), request, posted })
    }

    /// `None` if the answer is not the record.
    pub fn shows_posted(&self, answer: &Answer) -> Option<bool> {
        let sign = self.posted.as_ref().filter(|_| answer.status == 200 && !answer.is_error())?;
        Some(sign.is_in(answer))
    }

    /// Corrects what a request's own answer said, by whether the record has become posted since.
    pub fn correct(said: Posting, is_posted: Option<bool>) -> Posting {
        let (state, message) = match (said.state, is_posted) {
            (PostingState::Unknown, Some(true)) => (PostingState::Posted, "found by reading the record back"),
            (PostingState::Failed, Some(true)) => {
                (PostingState::Unknown, "the ERP refused it, but the record reads as posted")
            }
            (PostingState::Posted, Some(false)) => {
                (PostingState::Unknown, "the ERP took it, but the record does not read as posted")
            }
            _ => return said,
        };
        Posting { state, message: Some(message.into()), source: Some(Source::Wire), ..said }
    }
}
