//! Hosts and clients with old TLS, and certificates that no authority signed.

use std::io::{BufReader, Read, Write};

use openssl::pkey::PKey;
use openssl::rsa::Rsa;
use openssl::ssl::{Ssl, SslContext, SslContextBuilder, SslMethod, SslVersion};
use openssl::x509::{X509, X509Name};
use tempfile::NamedTempFile;

use crate::rig::{HOLDS_POST, Rig, curl};
use crate::transcript::{Message, answer, listen};

fn context(version: SslVersion, ciphers: &str) -> SslContextBuilder {
    let mut context = SslContext::builder(SslMethod::tls()).unwrap();
    context.set_security_level(0);
    context.set_min_proto_version(Some(version)).unwrap();
    context.set_max_proto_version(Some(version)).unwrap();
    context.set_cipher_list(ciphers).unwrap();
    context
}

/// Its certificate is as an installer makes one: version 1, for the machine's own name, and long expired.
fn host(version: SslVersion) -> (u16, X509) {
    let (key, mut name) =
        (PKey::from_rsa(Rsa::generate(2048).unwrap()).unwrap(), X509Name::builder().unwrap());
    name.append_entry_by_text("CN", "WIN-ERP01").unwrap();
    let (name, mut certificate) = (name.build(), X509::builder().unwrap());
    let then = openssl::asn1::Asn1Time::from_unix(1_300_000_000).unwrap();
    certificate.set_subject_name(&name).and(certificate.set_issuer_name(&name)).unwrap();
    certificate.set_not_before(&then).and(certificate.set_not_after(&then)).unwrap();
    certificate.set_pubkey(&key).unwrap();
    certificate.sign(&key, openssl::hash::MessageDigest::sha1()).unwrap();
    let (certificate, mut context) = (certificate.build(), context(version, "AES128-SHA"));
    context.set_certificate(&certificate).and(context.set_private_key(&key)).unwrap();
    let context = context.build();
    let port = listen(move |stream| {
        let Ok(stream) = Ssl::new(&context).unwrap().accept(stream) else { return };
        let mut stream = BufReader::new(stream);
        if Message::read(&mut stream, false).is_some() {
            stream.get_mut().write_all(&answer("200 OK", "Connection: close\r\n", "hello")).unwrap();
        }
    });
    (port, certificate)
}

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

fn fetch(port: u16, trusted: &[u8], more: &str) -> (Rig, String) {
    let trusted = file(trusted);
    let rig =
        Rig::start("https", port, &format!("ca_file = '{}'\n{more}\n{HOLDS_POST}", trusted.path().display()));
    let authority = file(&rig.authority_pem);
    let got = curl(
        &["--cacert", authority.path().to_str().unwrap()],
        &format!("https://localhost:{}/app/", rig.port),
    );
    (rig, got)
}

#[test]
fn a_hosts_own_certificate_can_be_trusted_and_then_no_other_is() {
    let ((port, own), (_, other)) = (host(SslVersion::TLS1_2), host(SslVersion::TLS1_2));
    for trusted in [own.to_pem(), own.to_der()] {
        assert_eq!(fetch(port, &trusted.unwrap(), "").1, "hello");
    }
    let (rig, got) = fetch(port, &other.to_pem().unwrap(), "old_tls = true");
    assert!(got.contains("502") && got.contains("`ca_file`"), "{got}");
    rig.has_event("certificate is not trusted");

    let empty = file("no certificate");
    let error = deskgate_gateway::read_certificates(empty.path()).unwrap_err().to_string();
    assert!(error.contains(empty.path().to_str().unwrap()), "{error}");
}

#[test]
fn a_host_with_only_tls_1_0_is_reached_once_the_profile_says_so() {
    let (port, own) = host(SslVersion::TLS1);
    let (rig, got) = fetch(port, &own.to_pem().unwrap(), "");
    assert!(got.contains("old_tls = true"), "{got}");
    rig.has_event("old_tls = true");
    assert_eq!(fetch(port, &own.to_pem().unwrap(), "old_tls = true").1, "hello");
}

#[test]
fn a_client_with_only_tls_1_0_gets_through_if_it_names_the_host() {
    let (port, own) = host(SslVersion::TLS1);
    let trusted = file(own.to_pem().unwrap());
    let read =
        Rig::start("https", port, &format!("old_tls = true\nca_file = '{}'", trusted.path().display()));
    let unread = Rig::start("tls", port, "");
    let fetch = |rig: &Rig, name: &str| {
        let mut settings = Ssl::new(&context(SslVersion::TLS1, "ALL:!aNULL").build()).unwrap();
        settings.set_hostname(name).unwrap();
        let (mut stream, mut got) = (settings.connect(rig.connect(b"")).ok()?, String::new());
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        let _ = stream.read_to_string(&mut got);
        Some(got.ends_with("hello"))
    };
    assert_eq!(
        [fetch(&read, "localhost"), fetch(&unread, "localhost"), fetch(&unread, "other.test")],
        [Some(true), Some(true), None]
    );
    unread.has_event("Refused tls to other.test");
}
