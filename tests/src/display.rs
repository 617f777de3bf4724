//! The console's real window, on an X server of the test's own.

use std::process::Command;

use tempfile::TempDir;

use crate::{Manager, Process, eventually, program};

const SIZE: (usize, usize) = (1366, 768);
/// The fill of the main button while it can be pressed, as blue, green and red.
const ACCENT: [u8; 3] = [0xdd, 0x66, 0x1f];

pub struct Display {
    _console: Process,
    _server: Process,
    name: String,
    folder: TempDir,
}

impl Display {
    pub fn with_console(manager: &Manager, role: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let screen = format!("{}x{}x24", SIZE.0, SIZE.1);
        let (server, number) = Process::start(
            Command::new("Xvfb")
                .args(["-displayfd", "1", "-nolisten", "tcp", "-screen", "0", &screen, "-fbdir"])
                .arg(folder.path()),
        );
        let (name, mut console) = (format!(":{number}"), program("deskgate-console"));
        console
            .env("DISPLAY", &name)
            .env("XDG_CONFIG_HOME", folder.path())
            .env("DBUS_SESSION_BUS_ADDRESS", "disabled:");
        console
            .env("DESKGATE_URL", &manager.url)
            .env("DESKGATE_TOKEN", manager.tokens[role].as_str().unwrap());
        Self { _console: Process(console.spawn().unwrap()), _server: server, name, folder }
    }

    /// Waits until the button in the bottom right corner can be pressed, and clicks it with the mouse.
    pub async fn click_approve(&self) {
        let look = async || {
            // The pixels are the end of the server's file.
            let dump = std::fs::read(self.folder.path().join("Xvfb_screen0")).unwrap();
            let pixels = dump[dump.len() - SIZE.0 * SIZE.1 * 4..].as_chunks::<4>().0;
            let corner = (SIZE.1 - 60..SIZE.1).flat_map(|y| (SIZE.0 - 130..SIZE.0).map(move |x| (x, y)));
            let lit: Vec<_> = corner.filter(|(x, y)| pixels[y * SIZE.0 + x].starts_with(&ACCENT)).collect();
            (lit.len() > 2000).then(|| (lit[0].0 + 20, lit[0].1 + 10))
        };
        let (x, y) = eventually("the Approve button", look).await;
        let click = format!("mousemove {x} {y} click 1");
        assert!(
            Command::new("xdotool")
                .args(click.split(' '))
                .env("DISPLAY", &self.name)
                .status()
                .unwrap()
                .success()
        );
    }
}
