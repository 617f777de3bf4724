//! A bundle's signed list of contents, and the names of its parts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ledger::Scope;

pub const CONTENTS: &str = "contents.txt";
pub const LEDGERS: &str = "ledgers/";
pub const RECORDINGS: &str = "recordings/";

#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub scope: Scope,
    /// The report's rows of each kind, and what it says does not add up.
    pub counts: BTreeMap<String, usize>,
    pub discrepancies: Vec<String>,
    /// The sessions that the database has as ended, and no ledger does.
    pub left_out: Vec<String>,
    /// The signing keys that the bundle's signer vouches for.
    pub keys: Vec<String>,
    /// Each other file's hash, by its name.
    pub files: BTreeMap<String, String>,
}
