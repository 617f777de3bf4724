//! The Windows guest helper. It runs in the desktop's session, as SYSTEM, and answers the manager
//! on a virtio-serial port or on COM2. It is a witness, not a barrier.

#![windows_subsystem = "windows"]
// Every call into Windows is unsafe. Each passes handles and local buffers with their own lengths.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

#[path = "../dialog.rs"]
mod dialog;
mod files;
mod input;
mod launcher;
mod line;
mod lists;
mod msaa;
mod observer;
mod system;
mod test_window;
mod uia;
mod waiting;
mod win32;
mod window;
mod written;

use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use deskgate_helper_protocol::{Envelope, MAX_LINE_BYTES, Reply, Request, UNKNOWN_REQUEST, VERSION};

use crate::observer::Observer;

const USAGE: &str = "usage: deskgate-helper --home FOLDER [--launch] [--no-uia] [--stdio]";

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
    let home =
        PathBuf::from(arguments.iter().skip_while(|argument| *argument != "--home").nth(1).context(USAGE)?);
    if has("--launch") {
        launcher::keep_running();
    } else if has(test_window::FLAG) {
        // Like most old programs it knows nothing of scale, so Windows stretches it.
        test_window::run(&home);
        return Ok(());
    }
    system::use_real_pixels();
    system::hide_pointer();
    input::watch()?;
    let mut helper =
        Helper { observer: Observer::new(!has("--no-uia")), watcher: written::Watcher::default(), home };

    let (input, mut output) = if has("--stdio") { line::standard() } else { line::port()? };
    let mut input = BufReader::new(input);
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        let Ok(Envelope { id, body }) = serde_json::from_slice(&line) else { continue };
        let reply = serde_json::from_value(body)
            .context(UNKNOWN_REQUEST)
            .and_then(|request| helper.answer(request))
            .unwrap_or_else(|error| Reply::Failed(format!("{error:#}")));
        // The first newline ends any half line that an earlier manager left unread.
        output.write_all(
            &[b"\n", serde_json::to_vec(&Envelope { id, body: reply })?.as_slice(), b"\n"].concat(),
        )?;
        output.flush()?;
    }
}

struct Helper {
    observer: Observer,
    watcher: written::Watcher,
    home: PathBuf,
}

impl Helper {
    fn answer(&mut self, request: Request) -> Result<Reply> {
        let (Self { observer, watcher, home }, done) = (self, |()| Reply::Done);
        Ok(match request {
            Request::Version => Reply::Version(VERSION),
            // Windows reseeds itself when the machine's generation id changes.
            Request::Wake { unix_ms, .. } => system::set_clock(unix_ms).map(done)?,
            Request::Trust { certificate_pem } => system::trust(&certificate_pem).map(done)?,
            Request::Limit { .. } => bail!("the Windows helper cannot limit processes"),
            Request::Keys { .. } => bail!("on Windows, keys come from the keyboard"),
            Request::Arrived { events, pointer } => input::wait_for(events, pointer).map(done)?,
            Request::Locks => Reply::Locks(input::locks()),
            Request::Tap { keysyms } => input::tap(&keysyms).and_then(|()| waiting::settle()).map(done)?,
            Request::Buttons { changes } => input::change_buttons(&changes).map(done)?,
            Request::Repeat { on } => {
                input::set_repeat(on);
                Reply::Done
            }
            Request::TestWindow => {
                let mut command = Command::new(std::env::current_exe()?);
                command
                    .args([test_window::FLAG, "--home"])
                    .arg(home)
                    .stdin(Stdio::null())
                    .stdout(Stdio::null());
                command.spawn().map(|_| Reply::Done)?
            }
            Request::Settle => waiting::settle().map(done)?,
            Request::Rest { limit_ms } => {
                Reply::Activity(waiting::rest(Duration::from_millis(limit_ms.into())))
            }
            Request::Elements => Reply::Elements(observer.elements()?),
            Request::FrontWindow => Reply::FrontWindow(observer.front_window()?),
            Request::HitTest => Reply::Target(observer.hit_test()?),
            Request::Focus => Reply::Target(observer.focus()?),
            Request::Identify { labels } => Reply::Identity(observer.identify(&labels)?),
            Request::ActiveForm => Reply::Form(Default::default()),
            Request::Form { labels } => Reply::Form(observer.form(&labels)?),
            Request::WriteFile { name, offset, data, last } => {
                files::write(home, &name, offset, &data, last).map(done)?
            }
            Request::ReadFile { name, offset } => files::read(home, &name, offset)?,
            Request::ListFiles => Reply::Files(files::list(home)?),
            Request::Written { seen } => Reply::Written(watcher.report(home, seen)?),
        })
    }
}
