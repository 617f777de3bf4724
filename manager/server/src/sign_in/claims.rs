//! From what a provider says of a person to their name and role here.

use anyhow::{Context, Result, ensure};
use deskgate_store::{ALL_PROFILES, Identity};
use serde_json::Value;

use crate::config::Oidc;
use crate::tokens::{DEFAULT_TEAM, name};

const EMAIL: &str = "email";
const VERIFIED: &str = "email_verified";

/// Providers refuse a scope that they do not have, and many have no `groups`.
pub fn usual_scope(supported: &[String]) -> String {
    let more = ["profile", "groups"].into_iter().filter(|scope| supported.iter().any(|own| own == scope));
    ["openid", EMAIL].into_iter().chain(more).collect::<Vec<_>>().join(" ")
}

fn is_entra(settings: &Oidc) -> bool {
    let hosts = ["login.microsoftonline.com", "login.microsoftonline.us", "login.partner.microsoftonline.cn"];
    settings.issuer.0.host_str().is_some_and(|host| hosts.contains(&host))
}

/// Entra may give no address, but gives the log-on name under the usual scope. No token has a say in
/// the choice, or one person could sign in under two names.
fn name_claim(settings: &Oidc) -> &str {
    let usual = if is_entra(settings) && settings.scope.is_none() { "preferred_username" } else { EMAIL };
    settings.name_claim.as_ref().map_or(usual, |claim| &claim.0)
}

fn groups_claim(settings: &Oidc) -> &str {
    settings.groups_claim.as_ref().map_or("groups", |claim| &claim.0)
}

/// Whether it is worth asking the provider for more than the ID token has.
pub fn lacks_some(settings: &Oidc, claims: &Value) -> bool {
    let name_claim = name_claim(settings);
    let mut wanted =
        [name_claim, groups_claim(settings)].into_iter().chain((name_claim == EMAIL).then_some(VERIFIED));
    !is_entra(settings) && wanted.any(|name| claims[name].is_null())
}

/// Some providers give it as a string.
fn is_true(claim: &Value) -> bool {
    *claim == true || *claim == "true"
}

fn texts(claim: &Value) -> impl Iterator<Item = &str> {
    claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice).iter().filter_map(Value::as_str)
}

/// The first listed group that the person is in decides.
pub fn identity(settings: &Oidc, claims: &Value) -> Result<Identity> {
    let (name_claim, groups_claim) = (name_claim(settings), groups_claim(settings));
    let principal =
        name(claims[name_claim].as_str().with_context(|| format!("the provider gave no `{name_claim}`"))?)?;
    ensure!(
        name_claim != EMAIL || claims.get(VERIFIED).is_none_or(is_true),
        "the address {principal} is not verified"
    );
    let (is_entra, is_google) =
        (is_entra(settings), settings.issuer.0.host_str() == Some("accounts.google.com"));
    let is_in = |group: &str| {
        // Entra names a group by an id, which its tools show in either case, and has application roles besides.
        texts(&claims[groups_claim]).any(|own| own == group || (is_entra && own.eq_ignore_ascii_case(group)))
            || (is_entra && texts(&claims["roles"]).any(|own| own == group))
            // Google gives no groups.
            || (is_google && is_true(&claims[VERIFIED]) && texts(&claims[EMAIL]).any(|own| own.eq_ignore_ascii_case(group)))
    };
    let group = settings.groups.iter().find(|group| is_in(&group.name.0));
    let are_left_out = !claims["_claim_names"][groups_claim].is_null() || is_true(&claims["hasgroups"]);
    let group = group.with_context(|| match are_left_out {
        true => format!(
            "{principal} is in too many groups for the provider to list; have it send only those assigned to the application, or use application roles"
        ),
        false if claims[groups_claim].is_null() => {
            format!("{principal} is in no group that has a role here: the provider gave no `{groups_claim}`")
        }
        false => format!("{principal} is in no group that has a role here"),
    })?;
    Ok(Identity {
        role: group.role.0,
        principal,
        team: name(group.team.as_deref().unwrap_or(DEFAULT_TEAM))?,
        profiles: group.profiles.clone().unwrap_or(vec![ALL_PROFILES.into()]),
        session: None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sign_in(claims: Value) -> String {
        sign_in_at("login.example", claims)
    }

    fn sign_in_at(host: &str, claims: Value) -> String {
        let settings = toml::from_str(
            &(format!("issuer = 'https://{host}'\n")
                + "client_id = 'deskgate'\ngroups = [
                { name = '0760B6CF-170E-4A14-91B3-4B78E0739963', role = 'admin' },
                { name = 'Reviewers', role = 'reviewer' },
                { name = 'audit@example.com', role = 'auditor' },
            ]"),
        );
        identity(&settings.unwrap(), &claims)
            .map_or_else(|error| error.to_string(), |person| format!("{} {}", person.role, person.principal))
    }

    #[test]
    fn groups_are_asked_for_only_where_that_scope_exists() {
        let scope = |supported: &str| usual_scope(&Vec::from_iter(supported.split(' ').map(String::from)));
        assert_eq!(scope("openid profile email offline_access"), "openid email profile");
        assert_eq!(scope("openid email groups"), "openid email groups");
    }

    #[test]
    fn entra_needs_no_address_and_says_when_groups_are_left_out() {
        let entra = |key: &str, value: Value| {
            sign_in_at(
                "login.microsoftonline.com",
                json!({"preferred_username": "lead@example.com", key: value}),
            )
        };
        assert_eq!(
            entra("groups", json!(["0760b6cf-170e-4a14-91b3-4b78e0739963"])),
            "admin lead@example.com"
        );
        assert_eq!(entra("roles", json!(["Reviewers"])), "reviewer lead@example.com");
        assert!(entra("email", json!("other@example.com")).starts_with("lead@example.com"));
        assert!(entra("_claim_names", json!({"groups": "src1"})).contains("too many groups"));
    }

    #[test]
    fn other_providers_give_no_role_through_what_a_person_may_edit() {
        assert!(
            sign_in(json!({"preferred_username": "lead", "groups": ["Reviewers"]}))
                .contains("gave no `email`")
        );
        assert!(
            sign_in(json!({"email": "a@example.com", "roles": ["Reviewers"]})).contains("gave no `groups`")
        );
        assert!(sign_in(json!({"email": "a@example.com", "groups": ["reviewers"]})).contains("in no group"));
        let address = json!({"email": "Audit@example.com", "email_verified": true});
        assert!(sign_in(address.clone()).contains("in no group"));
        assert_eq!(sign_in_at("accounts.google.com", address), "auditor audit@example.com");
    }

    #[test]
    fn only_a_true_or_absent_claim_passes_for_verified() {
        let with = |claim: &Value| {
            sign_in(json!({"email": "a@example.com", "email_verified": claim, "groups": "Reviewers"}))
        };
        for claim in [json!(true), json!("true")] {
            assert_eq!(with(&claim), "reviewer a@example.com");
        }
        for claim in json!([false, "false", "False", "no", "", 0, 1, null, [true], {}]).as_array().unwrap() {
            assert!(with(claim).contains("not verified"), "{claim}");
        }
    }
}
