//! The messages of RFC 3161, and the check of a token's signature and certificates.

use cms::cert::CertificateChoices;
use cms::cert::x509::Certificate;
use cms::cert::x509::ext::pkix::ExtendedKeyUsage;
use cms::cert::x509::spki::AlgorithmIdentifierOwned;
use cms::content_info::ContentInfo;
use cms::signed_data::{SignedData, SignerInfo};
use der::asn1::{Any, AnyRef, ObjectIdentifier, OctetString};
use der::{Decode, Encode, Sequence};
use deskgate_api::Timestamp;
use ring::digest;
use rustls_pki_types::{CertificateDer, UnixTime};
use webpki::{ALL_VERIFICATION_ALGS, EndEntityCert, KeyUsage};

const SHA_256: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.1");
const SHA_384: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.2");
const SHA_512: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.3");
const MESSAGE_DIGEST: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.4");
const TST_INFO: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.16.1.4");
static TIME_STAMPING: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.8");

/// The SHA-256 hash of what is stamped.
pub type Imprint = [u8; 32];

#[derive(Debug, thiserror::Error)]
pub enum StampFault {
    #[error("it is not an RFC 3161 answer ({0})")]
    Malformed(#[from] der::Error),
    #[error("the authority refused to give one")]
    Refused,
    #[error("it is for other bytes")]
    OtherBytes,
    #[error("its signature is wrong, or is not RSA, or ECDSA with SHA-256 or SHA-384")]
    BadSignature,
    #[error("it is by {0}, whose certificate is not for timestamps")]
    WrongUse(String),
    #[error("it is by {0}, whom the given certificates do not vouch for ({1})")]
    Untrusted(String, webpki::Error),
}

pub struct Stamp {
    pub time: Timestamp,
    /// The subject of the authority's certificate.
    pub by: String,
}

#[derive(Sequence)]
struct MessageImprint {
    algorithm: AlgorithmIdentifierOwned,
    hash: OctetString,
}

#[derive(Sequence)]
struct Request {
    version: u8,
    imprint: MessageImprint,
    wants_certificate: bool,
}

#[derive(Sequence)]
struct Response {
    status: Any,
    token: Option<ContentInfo>,
}

/// It has no nonce: an earlier stamp for the same bytes would only prove more.
pub fn request(imprint: &Imprint) -> Vec<u8> {
    let algorithm = AlgorithmIdentifierOwned { oid: SHA_256, parameters: Some(Any::null()) };
    let imprint = OctetString::new(imprint.as_slice()).map(|hash| MessageImprint { algorithm, hash });
    let request =
        imprint.and_then(|imprint| Request { version: 1, imprint, wants_certificate: true }.to_der());
    request.expect("a hash fits any length that DER has")
}

/// The imprint and the time in a `TSTInfo`. The time may have a fraction, which `der` would refuse.
fn statement(info: &[u8]) -> der::Result<(MessageImprint, Timestamp)> {
    let [_version, _policy, imprint, _serial, time, ..] = Vec::<AnyRef>::from_der(info)?[..] else {
        return Err(der::Tag::Sequence.value_error());
    };
    let time = jiff::civil::DateTime::strptime("%Y%m%d%H%M%S%.fZ", time.value())
        .and_then(|time| jiff::tz::Offset::UTC.to_timestamp(time));
    Ok((imprint.decode_as()?, time.map_err(|_| der::Tag::GeneralizedTime.value_error())?))
}

/// The bytes that the signer has signed, if they name the hash of `info`.
fn signed_bytes(signer: &SignerInfo, info: &[u8]) -> Option<Vec<u8>> {
    let hashes = [(SHA_256, &digest::SHA256), (SHA_384, &digest::SHA384), (SHA_512, &digest::SHA512)];
    let (_, algorithm) = hashes.into_iter().find(|(oid, _)| *oid == signer.digest_alg.oid)?;
    let attributes = signer.signed_attrs.as_ref()?;
    let named = attributes.iter().find(|attribute| attribute.oid == MESSAGE_DIGEST)?.values.get(0)?;
    attributes.to_der().ok().filter(|_| named.value() == digest::digest(algorithm, info).as_ref())
}

/// `trusted` holds the authority's own certificate, or one that has issued it.
pub fn check(response: &[u8], imprint: &Imprint, trusted: &[CertificateDer]) -> Result<Stamp, StampFault> {
    let token: SignedData =
        Response::from_der(response)?.token.ok_or(StampFault::Refused)?.content.decode_as()?;
    let content = token.encap_content_info;
    let info = content.econtent.filter(|_| content.econtent_type == TST_INFO).ok_or(StampFault::Refused)?;
    let (stamped, time) = statement(info.value())?;
    if stamped.algorithm.oid != SHA_256 || stamped.hash.as_bytes() != imprint {
        return Err(StampFault::OtherBytes);
    }

    let mut certificates = trusted.to_vec();
    for enclosed in token.certificates.iter().flat_map(|set| set.0.iter()) {
        if let CertificateChoices::Certificate(certificate) = enclosed {
            certificates.push(certificate.to_der()?.into());
        }
    }
    let signer = token.signer_infos.0.get(0).ok_or(StampFault::BadSignature)?;
    let message = signed_bytes(signer, info.value()).ok_or(StampFault::BadSignature)?;
    let has_signed = |leaf: &EndEntityCert| {
        ALL_VERIFICATION_ALGS
            .iter()
            .any(|way| leaf.verify_signature(*way, &message, signer.signature.as_bytes()).is_ok())
    };
    let mut parsed = certificates.iter().filter_map(|der| Some((der, EndEntityCert::try_from(der).ok()?)));
    let (der, leaf) = parsed.find(|(_, leaf)| has_signed(leaf)).ok_or(StampFault::BadSignature)?;

    let details = Certificate::from_der(der)?.tbs_certificate;
    let by = deskgate_api::visible(&details.subject.to_string());
    if !details.get::<ExtendedKeyUsage>()?.is_some_and(|(_, uses)| uses.0.contains(&TIME_STAMPING)) {
        return Err(StampFault::WrongUse(by));
    } else if !trusted.contains(der) {
        let anchors: Vec<_> =
            trusted.iter().filter_map(|der| webpki::anchor_from_trusted_cert(der).ok()).collect();
        // A stamp outlives its certificate, which need only have been valid then.
        let then = UnixTime::since_unix_epoch(time.as_duration().unsigned_abs());
        let usage = KeyUsage::required_if_present(TIME_STAMPING.as_bytes());
        leaf.verify_for_usage(ALL_VERIFICATION_ALGS, &anchors, &certificates, then, usage, None, None)
            .map_err(|error| StampFault::Untrusted(by.clone(), error))?;
    }
    Ok(Stamp { time, by })
}
