//! What a host's answer says of the request: done, refused, or neither.

use deskgate_api::{BodyFormat, WriteOutcome};
use serde_json::{Value, json};

use super::documents::{soap, xml};
use super::json::{self, is_given};
use super::rpc::{results, xml_rpc};

pub struct Answer<'a> {
    pub status: u16,
    /// The body is unpacked. It is empty if it was too long or could not be unpacked.
    pub body: &'a [u8],
}

impl Answer<'_> {
    /// JSON as it is; XML-RPC and SOAP as `{"result": …}` or `{"error": …}`; other XML under its root's name.
    pub fn json(&self) -> Value {
        self.read().map(|(value, _)| value).unwrap_or_default()
    }

    pub(super) fn read(&self) -> Option<(Value, Option<BodyFormat>)> {
        if let Ok(value) = json::parse(self.body) {
            return Some((value, None));
        }
        let source = xml::decode_text(None, self.body).ok()?;
        let document = xml::parse(&source).ok()?;
        match document.root_element().tag_name().name() {
            "methodResponse" => Some((xml_rpc::parse_answer(&document).ok()?, None)),
            "Envelope" => Some((soap::answer(&document)?, Some(BodyFormat::Soap))),
            root => Some((json!({root: xml::value(document.root_element()).ok()?}), Some(BodyFormat::Xml))),
        }
    }

    /// A proxy or a load balancer gives these when it stops waiting, whatever the ERP goes on to do.
    pub fn may_be_a_proxys(&self) -> bool {
        // SOAP sends every fault with 500.
        let is_refusal = || {
            self.read().is_some_and(|(answer, format)| {
                format == Some(BodyFormat::Soap) && soap::blames_the_sender(&answer["error"])
            })
        };
        (self.status >= 500 && !(self.status == 500 && is_refusal())) || [408, 499].contains(&self.status)
    }

    /// Whether the host confirmed the request's changes. `calls` is the number of RPC calls in the request.
    pub fn outcome(&self, calls: usize) -> WriteOutcome {
        // Plain XML has no agreed way to say yes.
        let json = self.read().filter(|(_, format)| *format != Some(BodyFormat::Xml)).unwrap_or_default().0;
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
