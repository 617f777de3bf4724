//! The roles by which a rule can name a control.

use std::str::FromStr;

use deskgate_helper_protocol::{Control, role};

/// These roles are recognised from the pixels. No helper reports them.
pub mod seen {
    pub const SCREEN: &str = "screen";
    pub const PASSWORD_SCREEN: &str = "password screen";
    pub const REGION: &str = "region";
    pub const ALL: [&str; 3] = [SCREEN, PASSWORD_SCREEN, REGION];
}

pub fn is_seen(control: &Control) -> bool {
    seen::ALL.contains(&control.role.as_str())
}

/// One of the helper protocol's roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RoleName(pub &'static str);

impl FromStr for RoleName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let all = [&role::ALL[..], &seen::ALL].concat();
        let known = all.iter().copied().find(|role| role.eq_ignore_ascii_case(text));
        known.map(Self).ok_or_else(|| format!("{text:?} is not a role; the roles are: {}", all.join(", ")))
    }
}
