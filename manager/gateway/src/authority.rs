//! The certificate authority through which the gateway reads HTTPS. Each installation has its own,
//! and only its guests trust it.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use deskgate_gate::profile::Egress;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate_pem: String,
}

pub struct Tls {
    pub acceptor: TlsAcceptor,
    pub connector: TlsConnector,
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

    pub(crate) fn tls_for(&self, egress: &Egress) -> Result<Tls> {
        let key = KeyPair::generate()?;
        let mut params = CertificateParams::new([egress.host.clone()])?;
        params.distinguished_name.push(DnType::CommonName, &egress.host);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds quickly and for Windows"
        )]
        let provider = Arc::new(ring::default_provider());
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;

        let trusted = match &egress.ca_file {
            Some(path) => CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect)
                .with_context(|| format!("cannot read {}", path.display()))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        ensure!(
            roots.add_parsable_certificates(trusted).0 > 0,
            "no certificate authority is known for {}; check `ca_file`",
            egress.host
        );
        let client = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Tls { acceptor: Arc::new(server).into(), connector: Arc::new(client).into() })
    }
}
