//! What a manager's process uses, and callers that try to make it use more.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::{Attachment, ReportRequest, Search};
use deskgate_client::Client;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::Manager;

impl Manager {
    fn counter(&self, file: &str, name: &str) -> u64 {
        let text = std::fs::read_to_string(format!("/proc/{}/{file}", self.process.0.id())).unwrap();
        let line = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn memory_kib(&self) -> u64 {
        self.counter("status", "VmRSS:")
    }

    pub fn peak_memory_mib(&self) -> u64 {
        self.counter("status", "VmHWM:") >> 10
    }

    /// So far, from files.
    pub fn bytes_read(&self) -> u64 {
        self.counter("io", "rchar:")
    }

    pub fn open_files(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.process.0.id())).unwrap().count()
    }

    /// Of its address space. The VMs are not under it.
    pub fn cap_memory_at_2_gib(&self) {
        let mut cap = std::process::Command::new("prlimit");
        assert!(
            cap.arg("--as=2147483648")
                .arg(format!("--pid={}", self.process.0.id()))
                .status()
                .unwrap()
                .success()
        );
    }

    /// A connection that has sent just this.
    pub async fn connect(&self, sent: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://")).await.unwrap();
        stream.write_all(sent.as_bytes()).await.unwrap();
        stream
    }

    pub async fn silent_connections(&self, count: usize) -> Vec<TcpStream> {
        let (_, hard) = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE).unwrap();
        nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, hard, hard).unwrap();
        let mut streams = Vec::new();
        for _ in 0..count {
            streams.push(self.connect("").await);
        }
        streams
    }

    /// Thirty auditors, who each repeat a search that reads the whole history, until this is dropped.
    pub fn searching_auditors(&self) -> JoinSet<()> {
        let token = |number| self.token(&format!("--role auditor --principal auditor{number}"));
        let auditors: Vec<_> =
            (0..30).map(|number| Client::new(&self.url, &token(number)).unwrap()).collect();
        let search = |auditor: Client| async move {
            for _ in 0..1000 {
                let search = Search { text: Some("nowhere".into()), ..Search::default() };
                assert_eq!(auditor.search(&search).await.unwrap(), []);
            }
        };
        auditors.into_iter().map(search).collect()
    }
}

pub fn attachment(bytes: impl AsRef<[u8]>) -> Option<Attachment> {
    Some(Attachment { name: "file".into(), base64: BASE64_STANDARD.encode(bytes) })
}

/// With four bytes to a pixel.
pub fn blank_png(width: u32, height: u32) -> Vec<u8> {
    let mut png = Cursor::new(Vec::new());
    image::RgbaImage::new(width, height).write_to(&mut png, image::ImageFormat::Png).unwrap();
    png.into_inner()
}

/// With an ERP list of this many numbers.
pub fn report_on(numbers: u32) -> ReportRequest {
    let list: String = (0..numbers).map(|number| format!("{}\n", 1_000_000 + number)).collect();
    let (since, until) = ("2020-01-01".into(), "2020-01-31".into());
    ReportRequest { since, until, profile: None, erp: attachment(list), column: None }
}
