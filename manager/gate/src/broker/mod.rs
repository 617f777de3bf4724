//! The secret broker. The guest holds placeholders; the real values exist only between the gateway
//! and the host.

mod hiding;
mod message;
mod places;

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use hiding::Hider;
pub use message::Message;
use serde_json::Value;

use crate::profile::{AnyOf, BrokerRules, Credential, OwnRequest, Pattern, Place, Put, RequestPattern};
use crate::wire::{Decoded, is_exactly_at};

const MAX_CREDENTIALS: usize = 1000;
const RECENT_CREDENTIALS: usize = 50;
/// A shorter credential, such as a cookie set to `deleted`, is swapped at its own place only.
const MIN_HIDDEN_CREDENTIAL_BYTES: usize = 8;

#[derive(Clone)]
struct Swap {
    name: String,
    real: String,
    placeholder: String,
}

pub struct LogoutRequest {
    pub name: String,
    pub port: u16,
    pub method: String,
    pub path: String,
    pub message: Message,
}

/// What one request means for its answer.
#[derive(Default)]
pub struct Exchange {
    port: u16,
    /// The secrets, not the credentials, that were put in.
    pub secrets: Vec<String>,
    /// Each thing that was sent, and what the guest gets if it comes back.
    hidden: Vec<(String, String)>,
    expected_credentials: Vec<String>,
    /// A credential is expected in the answer's body, which therefore cannot be a stream.
    pub needs_body: bool,
}

impl Exchange {
    /// Whether the answer has to pass [`Broker::take`].
    pub fn concerns_answer(&self) -> bool {
        !self.hidden.is_empty() || !self.expected_credentials.is_empty()
    }
}

pub fn placeholder(name: &str) -> String {
    format!("deskgate-{name}-placeholder")
}

pub struct Broker {
    rules: BrokerRules,
    secrets: Vec<Swap>,
    credentials: Vec<Swap>,
    logouts: Vec<LogoutRequest>,
}

impl Broker {
    pub fn new(rules: BrokerRules, secrets: &BTreeMap<String, String>) -> Self {
        let swap = |(name, real): (&String, &String)| Swap {
            name: name.clone(),
            real: real.clone(),
            placeholder: placeholder(name),
        };
        Self {
            rules,
            secrets: secrets.iter().map(swap).collect(),
            credentials: Vec::new(),
            logouts: Vec::new(),
        }
    }

    /// Puts the real values into `message`, which is what `request` was read from. After an error
    /// it must not be sent.
    pub fn put(&self, port: u16, request: &Decoded, message: &mut Message) -> Result<Exchange, String> {
        let expected_credentials = self.expected_credentials(port, request)?;
        let needs_body = expected_credentials
            .iter()
            .any(|name| matches!(self.rules.credentials[name].get_ref().at, Place::Json(_)));
        let mut exchange = Exchange { port, expected_credentials, needs_body, ..Exchange::default() };
        // The host might take a request that is in doubt for another one.
        let puts = self.rules.put.iter().map(toml::Spanned::get_ref).filter(|_| request.doubt.is_none());
        let is_as_read = |put: &&Put| match put.at {
            Place::Json(_) => request.unread.is_none() && request.shown.format.is_none(),
            Place::Form(_) => request.unread.is_none(),
            Place::Header(_) | Place::Base64Header(_) | Place::Cookie(_) => true,
        };
        for put in
            puts.filter(is_as_read).filter(|put| matches(&put.request, port, request, Strictness::Surely))
        {
            let mut swaps = self
                .secrets
                .iter()
                .chain(self.credentials.iter().rev())
                .filter(|swap| swap.name == put.name.0);
            let placed = swaps
                .find_map(|swap| Some((swap, places::put(&put.at, &swap.placeholder, &swap.real, message)?)));
            if let Some((swap, spelled)) = placed {
                let is_secret = !self.rules.credentials.contains_key(&swap.name);
                exchange.secrets.extend(is_secret.then(|| swap.name.clone()));
                if is_secret || swap.real.len() >= MIN_HIDDEN_CREDENTIAL_BYTES {
                    exchange.hidden.extend([spelled, (swap.real.clone(), swap.placeholder.clone())]);
                }
            }
        }
        Ok(exchange)
    }

    fn expected_credentials(&self, port: u16, request: &Decoded) -> Result<Vec<String>, String> {
        let rules = self.rules.credentials.iter().map(|(name, rule)| (name, rule.get_ref()));
        let expected = rules.filter(|(_, rule)| matches(&rule.request, port, request, Strictness::Perhaps));
        let is_batch = || {
            let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
            request.shown.calls.iter().any(|call| body["method"] != call.method.as_str())
        };
        let name_of = |(name, rule): (&String, &Credential)| match rule.at {
            // The answer would have the credential at another place.
            Place::Json(_) if is_batch() => Err(format!("a request for {name} must be one plain JSON call")),
            _ => Ok(name.clone()),
        };
        expected.map(name_of).collect()
    }

    /// Swaps what the guest must not have for placeholders, and names the new credentials. After an
    /// error the guest must not get the answer. The hider is for whatever of it is still to come.
    pub fn take(
        &mut self,
        mut exchange: Exchange,
        is_success: bool,
        answer: &mut Message,
    ) -> Result<(Vec<String>, Hider), String> {
        let (mut kept, original) = (Vec::new(), serde_json::from_slice(&answer.body).unwrap_or_default());
        for name in exchange.expected_credentials {
            let rule = self.rules.credentials[&name].get_ref().clone();
            places::take(&rule.at, is_success, answer, |real| {
                let known = self.credentials.iter().find(|swap| swap.name == name && swap.real == real);
                let swap = match known {
                    Some(swap) => swap,
                    None if self.credentials.len() >= MAX_CREDENTIALS => {
                        return Err(format!("a session is limited to {MAX_CREDENTIALS} credentials"));
                    }
                    None => {
                        kept.push(name.clone());
                        let logout = rule
                            .logout
                            .as_ref()
                            .map(|logout| fill(logout, &name, exchange.port, real, &original));
                        self.logouts.extend(logout);
                        let placeholder = placeholder(&format!("{name}-{}", self.credentials.len() + 1));
                        self.credentials.push_mut(Swap {
                            name: name.clone(),
                            real: real.to_owned(),
                            placeholder,
                        })
                    }
                };
                if real.len() >= MIN_HIDDEN_CREDENTIAL_BYTES {
                    exchange.hidden.push((swap.real.clone(), swap.placeholder.clone()));
                }
                Ok(swap.placeholder.clone())
            })?;
        }
        // The host may also list what it was given earlier.
        let secrets = self.secrets.iter().filter(|swap| self.rules.puts(&swap.name));
        let known = secrets.chain(self.credentials.iter().rev().take(RECENT_CREDENTIALS));
        let known = known.filter(|swap| swap.real.len() >= MIN_HIDDEN_CREDENTIAL_BYTES);
        exchange.hidden.extend(known.map(|swap| (swap.real.clone(), swap.placeholder.clone())));
        let hider = Hider::new(&exchange.hidden);
        for bytes in answer.headers.iter_mut().map(|(_, value)| value).chain([&mut answer.body]) {
            *bytes = hider.hide(bytes);
        }
        Ok((kept, hider))
    }

    pub fn take_logouts(&mut self) -> Vec<LogoutRequest> {
        std::mem::take(&mut self.logouts)
    }
}

/// A secret goes only into what surely is its request; a credential is looked for wherever it may be.
#[derive(Clone, Copy, PartialEq)]
enum Strictness {
    Surely,
    Perhaps,
}

fn matches(pattern: &RequestPattern, port: u16, request: &Decoded, strictness: Strictness) -> bool {
    let is_lenient = strictness == Strictness::Perhaps;
    let fits = |patterns: &AnyOf<Pattern>, text: &str| {
        patterns
            .admits(|pattern| if is_lenient { pattern.matches(text) } else { pattern.matches_exactly(text) })
    };
    let holds = |params: &Value| {
        pattern.when.iter().all(|(pointer, patterns)| {
            params.pointer(pointer).and_then(scalar).is_some_and(|text| fits(patterns, &text))
        })
    };
    let mut calls =
        request.shown.calls.iter().map(|call| fits(&pattern.method, &call.method) && holds(&call.params));
    let has_the_calls = match strictness {
        Strictness::Perhaps if request.doubt.is_some() || request.unread.is_some() => true,
        Strictness::Surely if request.unread.is_some() && !pattern.when.is_empty() => false,
        _ if request.shown.calls.is_empty() => !pattern.method.is_given() && holds(&request.content),
        Strictness::Surely => calls.all(|fits| fits),
        Strictness::Perhaps => calls.any(|fits| fits),
    };
    let bare = request.shown.path.split('?').next().unwrap_or_default().trim_end_matches('/');
    has_the_calls
        && pattern.port.is_none_or(|named| named == port)
        && pattern.http_method.admits(|method| method.matches(&request.shown.method))
        && match strictness {
            Strictness::Surely => pattern.path.admits(|path| is_exactly_at(path, &request.shown.path)),
            Strictness::Perhaps => [&request.shown.path, bare, &format!("{bare}/")]
                .into_iter()
                .any(|path| fits(&pattern.path, path)),
        }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Array(_) | Value::Object(_) => None,
        other => Some(other.to_string()),
    }
}

fn fill(logout: &OwnRequest, name: &str, port: u16, value: &str, answer: &Value) -> LogoutRequest {
    let expanded = |mut template: &str| expand(&mut template, value, answer, false);
    let headers =
        logout.headers.iter().map(|(name, text)| (name.to_lowercase(), expanded(text).into_bytes()));
    LogoutRequest {
        name: name.to_owned(),
        port,
        method: logout.method(),
        path: expanded(&logout.path),
        message: Message { headers: headers.collect(), body: expanded(&logout.body).into_bytes() },
    }
}

/// Reads `rest` to its end or, inside `${`, to the closing brace. What is put in is never read again.
fn expand(rest: &mut &str, value: &str, answer: &Value, is_inside: bool) -> String {
    let mut text = String::new();
    while let Some(c) = rest.chars().next() {
        *rest = &rest[c.len_utf8()..];
        if c == '}' && is_inside {
            break;
        } else if let Some(after) = rest.strip_prefix('{').filter(|_| c == '$') {
            *rest = after;
            text += &match expand(rest, value, answer, true) {
                word if word == "value" => value.to_owned(),
                word => match word.strip_prefix("base64:") {
                    Some(plain) => BASE64_STANDARD.encode(plain),
                    None => answer.pointer(&word).and_then(scalar).unwrap_or_default(),
                },
            };
        } else {
            text.push(c);
        }
    }
    text
}
