//! Feeds [`Records`] with the rows in the answers that the profile names.

use deskgate_api::Timestamp;

use super::rpc::results;
use super::{Answer, Decoded};
use crate::change::RecordId;
use crate::profile::{AnyOf, Pattern, WireRules};
use crate::records::Records;

fn includes(methods: &AnyOf<Pattern>, method: &str) -> bool {
    methods.0.iter().any(|pattern| pattern.matches_exactly(method))
}

impl Records {
    /// The request's method, if its answer lists records or their lines.
    pub fn worth_learning<'a>(wire: &WireRules, request: &'a Decoded) -> Option<&'a str> {
        let [call] = request.shown.calls.as_slice() else { return None };
        wire.records
            .values()
            .any(|kind| includes(&kind.read_by, &call.method) || includes(&kind.lines_read_by, &call.method))
            .then_some(&call.method)
    }

    /// Takes in the answer to a request that was sent at `asked`.
    pub fn learn(&mut self, wire: &WireRules, method: &str, answer: &Answer, asked: Timestamp) {
        if answer.status != 200 {
            return;
        }
        let json = answer.json();
        for (name, kind) in &wire.records {
            for (key, row) in results::rows(&json, &kind.id.0) {
                if includes(&kind.read_by, method) {
                    self.observe_record(RecordId::new(name, &key), &kind.key.0, row, asked);
                } else if includes(&kind.lines_read_by, method) {
                    self.observe_line(name, &key, row, asked);
                }
            }
        }
    }
}
