//! TLS towards the guest, which may be as old as it likes, and towards the host, which is checked.

use std::io::Read;
use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use deskgate_gate::profile::Egress;
use openssl::ssl::{
    NameType, SniError, Ssl, SslContext, SslContextBuilder, SslMethod, SslMode, SslOptions, SslVerifyMode,
    SslVersion,
};
use openssl::x509::verify::{X509CheckFlags, X509VerifyFlags};
use openssl::x509::{X509, X509VerifyResult};
use tokio::net::TcpStream;
use tokio_openssl::SslStream;
use tokio_util::io::InspectReader;

use crate::Authority;
use crate::stream::Stream;

const MAX_CA_FILE_BYTES: u64 = 1 << 20;
/// Old hosts end an answer by just closing, as every browser lets them.
const IGNORE_UNEXPECTED_EOF: SslOptions = SslOptions::from_bits_retain(1 << 7);
/// For hosts from before secure renegotiation.
const LEGACY_SERVER_CONNECT: SslOptions = SslOptions::from_bits_retain(1 << 2);

pub struct Tls {
    to_guest: SslContext,
    to_host: SslContext,
}

/// PEM, or one certificate in DER as Windows exports it.
pub fn read_certificates(path: &Path) -> Result<Vec<X509>> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(MAX_CA_FILE_BYTES + 1).read_to_end(&mut bytes));
    let length = read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(length as u64 <= MAX_CA_FILE_BYTES, "{} is larger than 1 MiB", path.display());
    let found = X509::from_der(&bytes).map(|only| vec![only]).or_else(|_| X509::stack_from_pem(&bytes));
    found
        .ok()
        .filter(|found| !found.is_empty())
        .with_context(|| format!("{} holds no certificate, in PEM or DER", path.display()))
}

fn context(allows_old: bool) -> Result<SslContextBuilder> {
    let mut context = SslContext::builder(SslMethod::tls())?;
    context.set_mode(SslMode::ACCEPT_MOVING_WRITE_BUFFER | SslMode::ENABLE_PARTIAL_WRITE);
    context.set_options(IGNORE_UNEXPECTED_EOF);
    context.set_min_proto_version(Some(if allows_old { SslVersion::TLS1 } else { SslVersion::TLS1_2 }))?;
    context.set_security_level(if allows_old { 0 } else { 2 });
    if allows_old {
        context.set_cipher_list("ALL:!aNULL:!eNULL")?;
        context.set_options(LEGACY_SERVER_CONNECT);
    }
    Ok(context)
}

impl Tls {
    pub fn new(egress: &Egress, authority: &Authority) -> Result<Self> {
        // Nobody else is on the guest's wire.
        let (mut to_guest, (certificate, key)) = (context(true)?, authority.certify(&egress.host)?);
        to_guest.set_certificate(&certificate)?;
        to_guest.set_private_key(&key)?;

        let mut to_host = context(egress.old_tls)?;
        let trusted = egress.ca_file.as_deref().map(read_certificates).transpose()?.unwrap_or_default();
        if trusted.is_empty() {
            to_host.set_default_verify_paths()?;
        }
        trusted.iter().try_for_each(|certificate| to_host.cert_store_mut().add_cert(certificate.clone()))?;
        to_host.verify_param_mut().set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
        to_host.verify_param_mut().set_hostflags(X509CheckFlags::NO_PARTIAL_WILDCARDS);
        to_host.verify_param_mut().set_host(&egress.host)?;
        // The very certificate that the profile names proves the host, whatever name and dates it has.
        to_host.set_verify_callback(SslVerifyMode::PEER, move |is_valid, check| {
            let own = check.chain().and_then(|chain| chain.get(0));
            is_valid || own.is_some_and(|own| trusted.iter().any(|known| **known == *own))
        });
        Ok(Self { to_guest: to_guest.build(), to_host: to_host.build() })
    }

    pub async fn accept<S: Stream>(&self, guest: S) -> Result<SslStream<S>> {
        let mut stream = SslStream::new(Ssl::new(&self.to_guest)?, guest)?;
        Pin::new(&mut stream)
            .accept()
            .await
            .map_err(reason)
            .context("the guest broke off its TLS greeting; it may not trust the gateway's authority")?;
        Ok(stream)
    }

    pub async fn connect(&self, egress: &Egress, host: TcpStream) -> Result<SslStream<TcpStream>> {
        let mut settings = Ssl::new(&self.to_host)?;
        settings.set_hostname(&egress.host)?;
        let mut stream = SslStream::new(settings, host)?;
        let Err(error) = Pin::new(&mut stream).connect().await else { return Ok(stream) };
        let (error, verdict) = (reason(error), stream.ssl().verify_result());
        Err(if verdict != X509VerifyResult::OK && error.to_string().contains("verify") {
            anyhow!(
                "its certificate is not trusted ({verdict}); name that certificate, or its authority's, as `ca_file`"
            )
        } else if egress.old_tls {
            anyhow!(
                "TLS failed ({error}); see that the port speaks TLS 1.0 or later, and needs no client certificate"
            )
        } else {
            anyhow!(
                "TLS failed ({error}); if the host has only TLS 1.0 or 1.1, or weak keys, set `old_tls = true` in [egress]"
            )
        })
    }
}

/// OpenSSL's own message lists its source files.
fn reason(error: openssl::ssl::Error) -> anyhow::Error {
    let first = error.ssl_error().and_then(|stack| stack.errors().first()?.reason());
    first.map_or_else(|| anyhow!("{error}"), anyhow::Error::msg)
}

/// Reads up to the end of a ClientHello. Gives the name that it asks for, and its bytes.
pub async fn read_hello(guest: &mut impl Stream) -> Result<(String, Vec<u8>)> {
    let (name, mut bytes, mut context) = (Arc::new(OnceLock::new()), Vec::new(), context(true)?);
    let found = name.clone();
    context.set_servername_callback(move |hello, _| {
        found.get_or_init(|| hello.servername(NameType::HOST_NAME).unwrap_or("no name").to_owned());
        Err(SniError::ALERT_FATAL)
    });
    // The guest is to hear nothing of this handshake.
    let listener =
        tokio::io::join(InspectReader::new(guest, |read| bytes.extend_from_slice(read)), tokio::io::sink());
    let stopped =
        Pin::new(&mut SslStream::new(Ssl::new(&context.build())?, listener)?).accept().await.map_err(reason);
    match name.get() {
        Some(name) => Ok((name.clone(), bytes)),
        None => Err(stopped
            .err()
            .unwrap_or_else(|| anyhow!("it names no host"))
            .context("the guest's TLS greeting cannot be read")),
    }
}
