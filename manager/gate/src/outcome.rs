//! Reading what came of an approved step, from the ERP's answer or from the screen.

use deskgate_api::{Posting, PostingState, Source};
use serde_json::Value;

pub use crate::profile::OutcomeRule;
use crate::profile::Sign;
use crate::wire::Answer;

const MAX_TEXT_CHARACTERS: usize = 500;

impl Sign {
    fn in_texts(&self, texts: &[String]) -> Option<String> {
        texts.iter().find_map(|text| self.text.0.iter().find_map(|pattern| pattern.capture(text)))
    }

    pub(crate) fn is_in(&self, answer: &Answer) -> bool {
        self.in_answer(&answer.json(), &texts_of(answer), false).is_some()
    }

    fn in_answer(&self, json: &Value, texts: &[String], null_counts: bool) -> Option<String> {
        let Some(pointer) = &self.at else { return self.in_texts(texts) };
        let is_empty =
            |value: &Value| [Value::Null, false.into(), "".into(), Value::Array(Vec::new())].contains(value);
        let value =
            json.pointer(&pointer.0).filter(|value| (null_counts && value.is_null()) || !is_empty(value))?;
        let text = words(value).join(" ");
        if self.text.is_given() { self.in_texts(&[text]) } else { Some(text) }
    }
}

fn texts_of(answer: &Answer) -> Vec<String> {
    String::from_utf8_lossy(answer.body).split(['<', '>', '\n']).map(str::to_owned).collect()
}

fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(words).collect(),
        Value::Object(members) => members.values().flat_map(words).collect(),
        other => vec![other.to_string()],
    }
}

impl OutcomeRule {
    /// Gives `None` while neither sign shows.
    pub fn on_screen(&self, texts: &[String], source: Source) -> Option<Posting> {
        let failed = self.failed.as_ref().and_then(|sign| sign.in_texts(texts));
        conclude(self.posted.in_texts(texts), failed, source)
    }

    pub fn in_answer(&self, answer: &Answer) -> Posting {
        let (status, json, texts) = (answer.status, answer.json(), texts_of(answer));
        let failed = self.failed.as_ref().and_then(|sign| sign.in_answer(&json, &texts, false));
        if answer.may_be_a_proxys() {
            let said = failed.map(|message| format!(" ({message:.200})")).unwrap_or_default();
            let message = format!("the answer was {status}{said}, which does not say what the ERP did");
            return Posting {
                source: Some(Source::Wire),
                ..Posting::new(PostingState::Unknown, Some(message))
            };
        }
        let failed = failed.or((status == 401).then(|| "the ERP asked for a login".into()));
        // Some servers give a result of null beside their error.
        let posted = self.posted.in_answer(&json, &texts, failed.is_none()).filter(|_| status < 400);
        let posted = posted.map(|text| if text == "true" { String::new() } else { text });
        conclude(posted, failed, Source::Wire).unwrap_or_else(|| {
            let message = format!("the ERP answered {status}, with neither sign");
            Posting { source: Some(Source::Wire), ..Posting::new(PostingState::Unknown, Some(message)) }
        })
    }
}

fn conclude(posted: Option<String>, failed: Option<String>, source: Source) -> Option<Posting> {
    let brief =
        |text: String| Some(format!("{:.MAX_TEXT_CHARACTERS$}", text.trim())).filter(|text| !text.is_empty());
    let (state, document, message) = match (posted, failed) {
        (Some(document), None) => (PostingState::Posted, brief(document), None),
        (None, Some(message)) => (PostingState::Failed, None, brief(message)),
        (Some(_), Some(message)) => {
            (PostingState::Unknown, None, brief(format!("both signs show: {message}")))
        }
        (None, None) => return None,
    };
    Some(Posting { state, document, message, source: Some(source) })
}
