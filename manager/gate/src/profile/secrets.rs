//! Where secrets come from, and the only places that they go.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use toml::Spanned;

use super::values::{AnyOf, Parsed, Pattern};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Secret {
    /// The path is relative to the profile's folder.
    File(PathBuf),
    Env(String),
    /// A program and its arguments, with no shell. It prints the secret.
    Command(Vec<String>),
}

impl Secret {
    pub fn file(&self) -> Option<PathBuf> {
        if let Self::File(file) = self { Some(file.clone()) } else { None }
    }
}

/// A pool of ERP accounts, of which each session has one to itself.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accounts {
    /// The name by which set-up steps and the broker know the account's password.
    pub secret: Parsed<String>,
    pub pool: Vec<Account>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    pub user: Parsed<String>,
    pub password: Secret,
}

/// A secret's name, alone or with the password field that it is for.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "give a secret's name, or { name, field, window }")]
pub enum TypedSecret {
    Anywhere(Parsed<String>),
    Into {
        name: Parsed<String>,
        #[serde(default)]
        field: AnyOf<Pattern>,
        #[serde(default)]
        window: AnyOf<Pattern>,
    },
}

impl TypedSecret {
    pub fn name(&self) -> &str {
        let (Self::Anywhere(name) | Self::Into { name, .. }) = self;
        &name.0
    }

    pub fn is_for(&self, title: &str, label: &str) -> bool {
        let Self::Into { field, window, .. } = self else { return true };
        field.admits(|field| field.matches(label)) && window.admits(|window| window.matches(title))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BrokerRules {
    pub put: Vec<Spanned<Put>>,
    pub credentials: BTreeMap<String, Spanned<Credential>>,
}

impl BrokerRules {
    pub fn puts(&self, name: &str) -> bool {
        self.put.iter().any(|put| put.get_ref().name.0 == name)
    }
}

/// One place of one request, where a placeholder becomes the real value.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Put {
    /// The name of a secret or a credential.
    pub name: Parsed<String>,
    pub request: RequestPattern,
    pub at: Place,
}

/// Something in an answer that the guest must not have, such as a session key.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    pub request: RequestPattern,
    pub at: Place,
    /// Its texts may hold `${value}`, `${/pointer}` into the answer that gave the credential, and `${base64:…}`.
    pub logout: Option<OwnRequest>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RequestPattern {
    pub path: AnyOf<Pattern>,
    pub port: Option<u16>,
    #[serde(default)]
    pub http_method: AnyOf<Pattern>,
    #[serde(default)]
    pub method: AnyOf<Pattern>,
    #[serde(default)]
    pub when: BTreeMap<String, AnyOf<Pattern>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Header(Parsed<String>),
    /// Inside the base64 that ends this header, as in Basic authentication.
    Base64Header(Parsed<String>),
    Cookie(Parsed<String>),
    Form(Parsed<String>),
    /// A pointer into the whole body.
    Json(Parsed<String>),
}

/// A request that the gateway sends by itself.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnRequest {
    pub http_method: Option<Parsed<String>>,
    pub path: String,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default)]
    pub body: String,
}

impl OwnRequest {
    pub fn method(&self) -> String {
        self.http_method.as_ref().map_or("POST".to_owned(), |method| method.0.to_uppercase())
    }

    pub fn headline(&self) -> String {
        format!("{} {}", self.method(), self.path)
    }
}
