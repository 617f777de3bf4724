//! Which servers are trusted.

use std::sync::{Arc, LazyLock};

use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

/// Names a PEM file with authorities to trust besides the system's.
const CA_FILE: &str = "DESKGATE_CA_FILE";

pub fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly and for Windows")]
    ring::default_provider().into()
}

fn trusting(roots: RootCertStore) -> Arc<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    builder.expect("ring has these versions").with_root_certificates(roots).with_no_client_auth().into()
}

/// For a plain connection, which needs no certificates read.
pub fn trusting_nobody() -> Arc<ClientConfig> {
    trusting(RootCertStore::empty())
}

pub fn configuration() -> Result<Arc<ClientConfig>, String> {
    static READ: LazyLock<Result<Arc<ClientConfig>, String>> = LazyLock::new(|| {
        let mut roots = RootCertStore::empty();
        if let Some(path) = std::env::var_os(CA_FILE).filter(|path| !path.is_empty()) {
            let own = CertificateDer::pem_file_iter(&path).into_iter().flatten().flatten();
            if roots.add_parsable_certificates(own).0 == 0 {
                return Err(format!("{CA_FILE}: cannot read a certificate from {}", path.display()));
            }
        }
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        Ok(trusting(roots))
    });
    READ.clone()
}

/// It uses no proxy, which would see a token in plain text, and follows no redirect.
pub fn http_client(tls: &ClientConfig) -> reqwest::Result<reqwest::Client> {
    let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    // A manager closes an idle connection after 20 s, and a call sent at that moment would be lost.
    let builder = builder.pool_idle_timeout(std::time::Duration::from_secs(15));
    builder.connect_timeout(std::time::Duration::from_secs(10)).tls_backend_preconfigured(tls.clone()).build()
}
