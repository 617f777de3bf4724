//! Ports that speak TLS: read through the installation's authority, or passed on by name.

use std::sync::Arc;

use deskgate_tests::*;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

use crate::curl;

fn certificate(host: &str) -> rcgen::CertifiedKey<rcgen::KeyPair> {
    rcgen::generate_simple_self_signed([host.to_owned()]).unwrap()
}

/// Puts TLS in front of a server. Gives the port and the certificate.
pub async fn tls_front(host: &str, behind: &str) -> (u16, String) {
    let (own, listener) = (certificate(host), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let builder = ServerConfig::builder_with_provider(deskgate_client::tls::provider())
        .with_safe_default_protocol_versions()
        .unwrap();
    let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der()).into();
    let acceptor = TlsAcceptor::from(Arc::new(
        builder.with_no_client_auth().with_single_cert(vec![own.cert.der().clone()], key).unwrap(),
    ));
    let (port, behind) = (listener.local_addr().unwrap().port(), behind.replace("http://", ""));
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (acceptor, behind) = (acceptor.clone(), behind.clone());
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(
                    &mut acceptor.accept(client).await?,
                    &mut TcpStream::connect(behind).await?,
                )
                .await
            });
        }
    });
    (port, own.cert.pem())
}

#[tokio::test]
async fn https_is_gated_like_http_and_the_hosts_certificate_is_checked() {
    let erp_only = Demo::start();
    let (erp, (port, pem)) = (&erp_only.erp, tls_front("erp.test", &erp_only.erp.url).await);
    let profile = |without, protocol: &str, authority: &str| {
        let ports = format!("\"{protocol}\", upstream_port = {port} }}]\nca_file = '{authority}'");
        stock_profile("workbench", without).replace("\"http\", upstream_port = 8000 }]", &ports)
    };
    let manager = Manager::serve(&[
        ("read.toml", &profile(&[], "https", "erp.pem")),
        ("impostor.toml", &profile(&[], "https", "other.pem")),
        ("unread.toml", &profile(&["wire"], "tls", "erp.pem")),
        ("erp.pem", &pem),
        ("other.pem", &certificate("erp.test").cert.pem()),
    ]);
    let call = |method, params| curl(erp, method, params).replace("http://", "https://");
    let read = call("read", json!([[1], ["number"], {"company": 1}]));

    let desktop = Desktop::start(&manager, "read").await;
    assert!(desktop.shell(&read).await.contains("IN-1041"));
    desktop.start_script(&call("receive", json!([[1], {"company": 1}]))).await;
    let approval = desktop.next_pending().await;
    assert_eq!(erp.postings().await, 0);
    desktop.approve(&approval).await;
    assert_eq!(erp.shipment("IN-1041").await.state, "received");

    let answer = Desktop::start(&manager, "impostor").await.shell(&read).await;
    assert!(answer.ends_with("502") && answer.contains("certificate"), "{answer}");

    let desktop = Desktop::start(&manager, "unread").await;
    assert!(desktop.shell(&format!("{read} --insecure")).await.contains("IN-1041"));
    desktop.shell("curl -k --connect-to ::erp.test: https://decoy.test:8000/").await;
    assert!(
        desktop
            .events()
            .await
            .iter()
            .any(|event| event.describe() == "Refused tls to decoy.test on port 8000")
    );
}
