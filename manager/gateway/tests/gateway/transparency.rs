//! Real clients against real servers, directly and through the gateway.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::rig::{Rig, run};
use crate::servers::Server;
use crate::transcript::{Message, Tap};

fn client(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/gateway/clients").join(name)
}

/// Leaves out the differences that the manual lists.
fn comparable(tap: &Tap) -> Vec<[(Vec<String>, String); 2]> {
    let plain = |message: &Message, is_old: bool| {
        let is_offer = |line: &&String| {
            let line = line.to_lowercase();
            ["upgrade:", "http2-settings:", "expect:", "connection: upgrade"]
                .iter()
                .any(|start| line.starts_with(start))
        };
        let is_upload = !message.lines[0].starts_with("HTTP/") && !message.body.is_empty();
        let is_framing = |line: &str| {
            ["content-length:", "transfer-encoding:"]
                .iter()
                .any(|start| line.to_lowercase().starts_with(start))
        };
        let lines = message.lines.iter().filter(|line| !(is_offer(line) || (is_upload && is_framing(line))));
        let lines =
            lines.map(|line| if is_old { line.replace("HTTP/1.1 ", "HTTP/1.0 ") } else { line.clone() });
        (lines.collect(), blake3::hash(&message.body).to_string())
    };
    let exchanges = tap.exchanges().into_iter().filter(|[request, _]| !request.lines[0].contains("favicon"));
    let mut all: Vec<_> = exchanges
        .map(|pair| pair.each_ref().map(|message| plain(message, pair[0].lines[0].ends_with("1.0"))))
        .collect();
    all.sort();
    all
}

/// The program is given the site's address. What it prints must hold `expected`, and `held` of its requests post.
fn compare(program: impl Fn() -> Command, expected: &str, held: usize) {
    for server in [Server::nginx(), Server::apache()] {
        let output = |port| run(program().arg(format!("http://localhost:{port}/app/")));
        let at_host = Tap::before(server.port);
        let rig = Rig::http(at_host.port);
        let at_guest = Tap::before(rig.port);
        let (direct, through) = (output(server.port), output(at_guest.port));
        assert!(direct.contains(expected), "{direct}");
        assert_eq!(direct, through);
        let (sent, arrived) = (comparable(&at_guest), comparable(&at_host));
        sent.iter().zip(&arrived).for_each(|(sent, arrived)| assert_eq!(sent, arrived));
        assert!(sent.len() == arrived.len() && sent.len() >= 4 && rig.has_no_denial(), "{sent:#?}");
        let seen = rig.seen();
        assert_eq!(seen.held.len(), held, "{:?}", seen.held);
    }
}

fn program(name: impl AsRef<Path>, script: &str) -> Command {
    let mut program = Command::new(name.as_ref());
    program.arg(client(script));
    program
}

#[test]
#[ignore = "run by make test-full"]
fn curl_gets_the_same() {
    compare(|| program("sh", "curl.sh"), "posted", 1);
}

#[test]
#[ignore = "run by make test-full"]
fn requests_and_zeep_get_the_same() {
    let python = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/python/bin/python");
    compare(|| program(&python, "client.py"), "posted\nGR-7", 1);
}

#[test]
#[ignore = "run by make test-full"]
fn javas_client_gets_the_same() {
    compare(|| program("java", "Client.java"), "200 330000", 0);
}

#[test]
#[ignore = "run by make test-full"]
fn winhttp_gets_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let built = folder.path().join("client.exe");
    run(program("x86_64-w64-mingw32-gcc", "winhttp.c").args(["-municode", "-lwinhttp", "-o"]).arg(&built));
    let under_wine = |name: &str| {
        let mut wine = Command::new(name);
        wine.env("WINEPREFIX", folder.path().join("wine"))
            .env("WINEDEBUG", "-all")
            .env("WINEDLLOVERRIDES", "mscoree,mshtml=")
            .env_remove("DISPLAY");
        wine
    };
    let client = || {
        let mut wine = under_wine("wine");
        wine.arg(&built);
        wine
    };
    compare(client, "200 330000", 0);
    run(under_wine("wineserver").arg("-w"));
}

#[test]
#[ignore = "run by make test-full"]
fn chromium_gets_the_same() {
    compare(|| program("sh", "chromium.sh"), "200 330000,200 2,200 2,200 2", 0);
}
