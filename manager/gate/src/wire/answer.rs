//! What a host's answer says of the request: done, refused, or neither.

use deskgate_api::WriteOutcome;
use serde_json::Value;

use super::json::{self, is_given};
use super::rpc::{results, xml_rpc};

pub struct Answer<'a> {
    pub status: u16,
    /// The body is unpacked. It is empty if it was too long or could not be unpacked.
    pub body: &'a [u8],
}

impl Answer<'_> {
    /// A JSON answer as it is, and an XML-RPC one as `{"result": …}` or `{"error": …}`.
    pub fn json(&self) -> Value {
        json::parse(self.body).or_else(|_| xml_rpc::parse_answer(self.body)).unwrap_or_default()
    }

    /// A proxy or a load balancer gives these when it stops waiting, whatever the ERP goes on to do.
    pub fn may_be_a_proxys(&self) -> bool {
        self.status >= 500 || [408, 499].contains(&self.status)
    }

    /// Whether the host confirmed the request's changes. `calls` is the number of RPC calls in the request.
    pub fn outcome(&self, calls: usize) -> WriteOutcome {
        let json = self.json();
        let confirmed_if = |is_so| if is_so { WriteOutcome::Confirmed } else { WriteOutcome::Unknown };
        match (self.status, calls) {
            _ if self.may_be_a_proxys() => WriteOutcome::Unknown,
            (400.., 0 | 1) => WriteOutcome::Refused,
            (204, 0) => WriteOutcome::Confirmed,
            // A page can say anything, and many say no with 200.
            (200 | 201, 0) => {
                confirmed_if(!json.is_null() && !is_given(&json["error"]) && !is_given(&json["errors"]))
            }
            (200, _) => results::outcome(&json, calls),
            _ => WriteOutcome::Unknown,
        }
    }

    /// Whether it is an error in HTTP's terms or in RPC's.
    pub fn is_error(&self) -> bool {
        self.status >= 400 || is_given(&self.json()["error"])
    }
}
