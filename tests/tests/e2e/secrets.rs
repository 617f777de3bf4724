//! Secrets, brokered and typed.

use std::io::{Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::*;
use deskgate_tests::*;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::contains;

/// The client keeps it, which shows that the search finds what is there.
const PLACEHOLDER: &str = "deskgate-session-key-1-placeholder";

/// Stands between the gateway and the ERP, and keeps what is sent to it.
async fn tap(erp: &Erp) -> (Erp, Arc<Mutex<Vec<u8>>>) {
    let (listener, sent) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Vec<u8>>>::default());
    let (mut tapped, kept, behind) = (erp.clone(), sent.clone(), erp.url.replace("http://", ""));
    tapped.url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let ((mut from_client, mut to_client), kept) = (client.into_split(), kept.clone());
            let (mut from_erp, mut to_erp) = TcpStream::connect(&behind).await.unwrap().into_split();
            tokio::spawn(async move { tokio::io::copy(&mut from_erp, &mut to_client).await });
            tokio::spawn(async move {
                let mut bytes = [0; 4096];
                while let Ok(length @ 1..) = from_client.read(&mut bytes).await {
                    kept.lock().unwrap().extend(&bytes[..length]);
                    let _ = to_erp.write_all(&bytes[..length]).await;
                }
            });
        }
    });
    (tapped, sent)
}

/// Which of `texts` are anywhere in the guest's memory or in what it has written to its disk.
fn found_in_guest<'a>(session: &str, texts: &[&'a str]) -> Vec<&'a str> {
    let qemu = qemu_of(session).unwrap();
    let maps = std::fs::read_to_string(qemu.join("maps")).unwrap();
    let (mut memory, mut bytes) = (
        std::fs::File::open(qemu.join("mem")).unwrap(),
        std::fs::read(overlay_of(session).unwrap()).unwrap(),
    );
    for line in maps.lines().filter(|line| line.ends_with("/memory")) {
        let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
        let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).unwrap());
        memory.seek(SeekFrom::Start(start)).unwrap();
        memory.by_ref().take(end - start).read_to_end(&mut bytes).unwrap();
    }
    assert!(bytes.len() > 768 << 20);
    texts.iter().copied().filter(|text| contains(&bytes, text)).collect()
}

#[tokio::test]
async fn the_demo_logs_in_over_tls_with_no_secret_in_the_guest_and_is_logged_out() {
    let Demo { erp, manager: _demo, .. } = Demo::start();
    let (tapped, sent) = tap(&erp).await;
    let (port, pem) = crate::tls::tls_front("erp.test", &tapped.url).await;
    let profile = stock_profile("goods-receipt", &[])
        .replace(
            "upstream_port = 8000 }]",
            &format!("upstream_port = {port}, upstream_tls = true }}]\nca_file = 'erp.pem'"),
        )
        .replace(r#"{ file = "erp-password" }"#, "{ command = ['cat', 'erp-password'] }");
    let manager =
        Manager::serve(&[("test.toml", &profile), ("erp.pem", &pem), ("erp-password", &erp.password)]);
    let desktop = Desktop::start(&manager, "test").await;
    desktop.find("cell", "IN-1041").await;

    let sent = String::from_utf8_lossy(&sent.lock().unwrap()).into_owned();
    let encoded = sent.split("Session ").nth(1).unwrap().lines().next().unwrap();
    let key = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap())
        .unwrap()
        .rsplit(':')
        .next()
        .unwrap()
        .to_owned();
    assert!(sent.contains(&erp.password) && !sent.contains("placeholder"));
    let secrets = [erp.password.as_str(), &key, encoded];
    assert_eq!(found_in_guest(&desktop.id, &[&secrets[..], &[PLACEHOLDER]].concat()), [PLACEHOLDER]);

    let status_with_the_key = async || {
        let call = json!({"id": 1, "method": "model.res.user.get_preferences", "params": [true, {}]});
        let request =
            http().post(format!("{}/demo/", erp.url)).header("authorization", format!("Session {encoded}"));
        request.json(&call).send().await.unwrap().status().as_u16()
    };
    assert_eq!(status_with_the_key().await, 200);
    let elements = desktop.elements().await;
    desktop.end().await;
    assert_eq!(status_with_the_key().await, 401);

    let events = desktop.events().await;
    assert!(events.contains(&EventKind::SecretPut { name: "erp-password".into() }));
    assert!(events.contains(&EventKind::LoggedOut { name: "session-key".into(), error: None }));
    let kept = [desktop.recorded_text().await, manager.database_bytes(), format!("{elements:?}").into()];
    assert!(!secrets.iter().any(|secret| contains(&kept.concat(), secret)));
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_typed_secret_goes_only_into_the_password_field_that_is_named() {
    let demo = Demo::start();
    let setup = |steps: &str| {
        format!("image = 'goods-receipt'\nsetup = [{steps}]\nsecrets.p.file = 'erp-password'\n")
    };
    let at_the_prompt = "{ click = { role = 'button', name = 'Connect' } }, { wait_for.role = 'password' }";
    let elsewhere = setup(&format!("{at_the_prompt}, {{ type_secret = {{ name = 'p', field = 'PIN' }} }}"));
    let egress = "ungated = true\negress = { host = 'erp.test', address = '127.0.0.1', ports = [{ port = 8000, protocol = 'http', upstream_port = 8000 }] }";
    for (profile, cause) in [
        (setup("{ type_secret = 'p' }"), "no password field has the focus"),
        (elsewhere + egress, "another password field"),
    ] {
        let manager = demo.serve(&profile);
        let refused = manager
            .operator
            .start_session(&NewSession { profile: "test".into(), ..Default::default() })
            .await;
        let error = refused.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains(&demo.erp.password), "{error}");
        assert!(!contains(&manager.database_bytes(), &demo.erp.password));
    }
}

#[tokio::test]
#[ignore = "one more login; run by make test-full"]
async fn a_typed_secret_logs_in_and_is_in_no_record() {
    let demo = Demo::start();
    let (manager, password) =
        (demo.serve(&stock_profile("goods-receipt", &["broker"])), demo.erp.password.as_str());
    let desktop = Desktop::start(&manager, "test").await;
    desktop.find("cell", "IN-1041").await;
    desktop.end().await;
    assert!(!contains(&[desktop.recorded_text().await, manager.database_bytes()].concat(), password));
}
