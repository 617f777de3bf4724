//! What the end-to-end tests share: real `deskgate` processes, the real ERP, and sessions on real
//! VMs. Everything listens on loopback. `make test` builds the programs and the images first.

mod accounts;
mod cable;
mod desktop;
mod display;
mod erp;
mod history;
mod host;
mod listener;
mod portal_site;
mod site;
mod stand_in;
mod usage;
mod watchdog;
mod window;

use std::time::{Duration, Instant};

pub use accounts::{ACCOUNTS, serve_with_pool};
pub use cable::Cable;
pub use desktop::{Desktop, actions};
pub use display::Display;
pub use erp::{Erp, HOSE, Shipment};
pub use host::*;
pub use listener::Listener;
pub use portal_site::PortalSite;
pub use site::{BooksDemo, Demo, Manager, Process, deskgate, program, stock_profile};
pub use stand_in::{SAMPLE, StandIn};
pub use usage::{attachment, blank_png, report_on};
pub use watchdog::allow_long_run;
pub use window::Window;

/// Long enough for emulated guests on a busy machine. It only bounds a test that is failing.
fn patience() -> Duration {
    Duration::from_secs(
        std::env::var("DESKGATE_TEST_PATIENCE").map_or(180, |seconds| seconds.parse().unwrap()),
    )
}

/// Asks until `condition` gives something.
pub async fn eventually<T>(what: &str, mut condition: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = condition().await {
            return found;
        }
        assert!(start.elapsed() < patience(), "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

pub fn http() -> reqwest::Client {
    deskgate_client::tls::http_client(&deskgate_client::tls::trusting_nobody()).unwrap()
}

/// The HTTP status of a call that must be refused.
pub fn refusal<T: std::fmt::Debug>(result: deskgate_client::Result<T>) -> u16 {
    result.unwrap_err().status().expect("the manager answered")
}
