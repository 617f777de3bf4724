//! The certificate authority through which the gateway reads HTTPS. Each installation has its own,
//! and only its guests trust it.

use anyhow::Result;
use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate_pem: String,
}

impl Authority {
    pub fn new_key_pem() -> Result<String> {
        Ok(KeyPair::generate()?.serialize_pem())
    }

    pub fn from_key_pem(key_pem: &str) -> Result<Self> {
        let key = KeyPair::from_pem(key_pem)?;
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "deskgate gateway");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self { certificate_pem: params.self_signed(&key)?.pem(), issuer: Issuer::new(params, key) })
    }

    pub fn certificate_pem(&self) -> &str {
        &self.certificate_pem
    }

    pub(crate) fn certify(&self, host: &str) -> Result<(X509, PKey<Private>)> {
        let key = KeyPair::generate()?;
        let mut params = CertificateParams::new([host.to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, host);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let certificate = X509::from_der(params.signed_by(&key, &self.issuer)?.der())?;
        Ok((certificate, PKey::private_key_from_pkcs8(&key.serialize_der())?))
    }
}
