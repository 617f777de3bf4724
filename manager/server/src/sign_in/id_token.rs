//! Checking an ID token's signature, issuer, audience and expiry.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use openidconnect::core::{CoreIdToken, CoreIdTokenVerifier, CoreJsonWebKeySet};
use openidconnect::{ClientId, IssuerUrl, Nonce};
use serde_json::Value;

/// How far this host's clock may be ahead of the provider's.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// Gives the claims as the provider wrote them, since the configuration may name any of them.
pub fn verified_claims(
    token: &str,
    issuer: &IssuerUrl,
    client_id: &str,
    keys: CoreJsonWebKeySet,
) -> Result<Value> {
    // Knowing no client secret, it takes nothing but a public-key signature.
    let verifier =
        CoreIdTokenVerifier::new_public_client(ClientId::new(client_id.into()), issuer.clone(), keys)
            .allow_any_alg()
            .set_other_audience_verifier_fn(|_| true)
            .set_time_fn(|| (SystemTime::now() - CLOCK_SKEW).into());
    // The device flow has no nonce.
    token.parse::<CoreIdToken>()?.claims(&verifier, |_: Option<&Nonce>| Ok(()))?;
    let payload = token.split('.').nth(1).context("it has no claims")?;
    Ok(serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload)?)?)
}

#[cfg(test)]
mod tests {
    use ring::hmac;
    use ring::signature::{Ed25519KeyPair, KeyPair};
    use serde_json::json;

    use super::*;

    const ISSUER: &str = "https://provider.test";

    fn key(seed: u8) -> Ed25519KeyPair {
        Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
    }

    /// Checks a good token, changed by `changes`, against the provider's key 1.
    fn check(algorithm: &str, changes: Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> Result<Value, String> {
        let (encode, now) =
            (|bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes), jiff::Timestamp::now().as_second());
        let mut claims =
            json!({"iss": ISSUER, "aud": "deskgate", "sub": "ann", "iat": now, "exp": now + 600});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let signed =
            [json!({"alg": algorithm}), claims].map(|part| encode(part.to_string().as_bytes())).join(".");
        let token = format!("{signed}.{}", encode(&sign(signed.as_bytes())));
        let keys =
            json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "x": encode(key(1).public_key().as_ref())}]});
        let (issuer, keys) = (IssuerUrl::new(ISSUER.into()).unwrap(), serde_json::from_value(keys).unwrap());
        verified_claims(&token, &issuer, "deskgate", keys).map_err(|error| format!("{error:#}"))
    }

    fn signed_by(seed: u8) -> impl Fn(&[u8]) -> Vec<u8> {
        move |bytes| key(seed).sign(bytes).as_ref().to_vec()
    }

    #[test]
    fn a_good_token_gives_its_claims_as_they_were_written() {
        for (name, value) in [
            ("email_verified", json!("false")),
            ("email_verified", json!(null)),
            ("aud", json!(["deskgate", "other"])),
            ("updated_at", json!("2026-03-01T09:30:00Z")),
        ] {
            assert_eq!(check("EdDSA", json!({name: value}), signed_by(1)).unwrap().get(name), Some(&value));
        }
    }

    #[test]
    fn a_token_is_refused_unless_the_provider_signed_it_for_this_client_and_it_is_current() {
        let shared = hmac::Key::new(hmac::HMAC_SHA256, key(1).public_key().as_ref());
        for (checked, cause) in [
            (check("EdDSA", json!({"iss": "https://other.test"}), signed_by(1)), "Invalid issuer"),
            (check("EdDSA", json!({"aud": "other"}), signed_by(1)), "Invalid audience"),
            (check("EdDSA", json!({"exp": 1}), signed_by(1)), "Expired"),
            (check("EdDSA", json!({}), signed_by(2)), "Signature verification failed"),
            (check("HS256", json!({}), |bytes| hmac::sign(&shared, bytes).as_ref().to_vec()), "symmetric"),
            (check("none", json!({}), |_| Vec::new()), "No signature"),
        ] {
            assert!(checked.as_ref().is_err_and(|error| error.contains(cause)), "{cause}: {checked:?}");
        }
    }
}
