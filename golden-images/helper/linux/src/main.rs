//! The Linux guest helper. It runs as root, apart from the desktop user, and answers the manager
//! on a virtio-serial port. It is a witness, not a barrier.

mod accessible;
mod bus;
mod files;
mod focus;
mod form;
mod keyboard;
mod labels;
mod observer;
mod pointing;
mod processes;
mod tables;
mod wake;
mod walk;
mod wine;
mod written;
mod x11;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use async_io::Timer;
use deskgate_helper_protocol::{
    Envelope, MAX_LINE_BYTES, PORT_NAME, Reply, Request, UNKNOWN_REQUEST, VERSION,
};
use futures_util::future::{Either, select};

use crate::files::Folders;
use crate::keyboard::Keyboard;
use crate::observer::Observer;
use crate::wine::Wine;
use crate::written::Watcher;

/// A hung application must not hang the helper.
const OBSERVATION_LIMIT: Duration = Duration::from_secs(25);

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (user, port) = match arguments.as_slice() {
        [flag, user] if flag == "--user" => (user, find_port()?),
        [flag, user, port_flag, port] if flag == "--user" && port_flag == "--port" => (user, port.into()),
        _ => bail!("usage: deskgate-helper --user DESKTOP_USER [--port DEVICE]"),
    };
    let owner = nix::unistd::User::from_name(user)?.with_context(|| format!("no user {user}"))?;
    let mut observer = Observer::new(owner.uid)?;
    let folders = Folders { owner };
    let (mut keyboard, mut watcher, mut wine) = (Keyboard::default(), Watcher::default(), Wine::start()?);

    let mut output = File::options().read(true).write(true).open(port)?;
    let mut input = BufReader::new(output.try_clone()?);
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
            // The port reads as ended for as long as no manager is connected.
            std::thread::sleep(Duration::from_millis(10));
            continue;
        }
        let Ok(Envelope { id, body }) = serde_json::from_slice(&line) else { continue };
        let reply = serde_json::from_value(body)
            .context(UNKNOWN_REQUEST)
            .and_then(|request: Request| {
                let mut own = |request| answer(request, &folders, &mut observer, &mut keyboard, &mut watcher);
                match (&mut wine, &request) {
                    (None, _)
                    | (_, Request::Wake { .. } | Request::Limit { .. } | Request::Written { .. }) => {
                        own(request)
                    }
                    (
                        Some(wine),
                        Request::Arrived { .. } | Request::Repeat { .. } | Request::Trust { .. },
                    ) => own(request.clone()).and_then(|_| wine.ask(&request)),
                    (Some(wine), _) => wine.ask(&request),
                }
            })
            .unwrap_or_else(|error| Reply::Failed(format!("{error:#}")));
        // The first newline ends any half line that an earlier manager left unread.
        output.write_all(
            &[b"\n", serde_json::to_vec(&Envelope { id, body: reply })?.as_slice(), b"\n"].concat(),
        )?;
    }
}

fn answer(
    request: Request,
    folders: &Folders,
    observer: &mut Observer,
    keyboard: &mut Keyboard,
    watcher: &mut Watcher,
) -> Result<Reply> {
    accessible::forget_answers();
    let deadline = Instant::now() + OBSERVATION_LIMIT;
    accessible::answer_by(deadline);
    let is_observation = matches!(
        request,
        Request::Elements
            | Request::FrontWindow
            | Request::HitTest
            | Request::Focus
            | Request::Identify { .. }
            | Request::Form { .. }
            | Request::ActiveForm
    );
    let work = async {
        Ok(match request {
            Request::Version => Reply::Version(VERSION),
            Request::Wake { unix_ms, entropy } => wake::wake(unix_ms, entropy).map(|()| Reply::Done)?,
            Request::Trust { certificate_pem } => wake::trust(&certificate_pem).map(|()| Reply::Done)?,
            Request::Arrived { events, pointer } => {
                observer.display.wait_for_input(events, pointer).map(|()| Reply::Done)?
            }
            Request::Settle => observer.display.settle().map(|()| Reply::Done)?,
            Request::Elements => Reply::Elements(observer.elements().await?),
            Request::FrontWindow => Reply::FrontWindow(observer.front_window().await?),
            Request::HitTest => Reply::Target(observer.hit_test().await?),
            Request::Focus => Reply::Target(observer.focus().await?),
            Request::Identify { labels } => Reply::Identity(observer.identify(&labels).await?),
            Request::Form { labels } => Reply::Form(observer.form(&labels).await?),
            Request::ActiveForm => Reply::Form(observer.active_form().await?),
            Request::WriteFile { name, offset, data, last } => folders.write(&name, offset, &data, last)?,
            Request::ReadFile { name, offset } => folders.read(&name, offset)?,
            Request::Limit { processes } => processes::limit(processes).map(|()| Reply::Done)?,
            Request::ListFiles => Reply::Files(folders.list()?),
            Request::Written { seen } => Reply::Written(watcher.report(seen)?),
            Request::Locks => Reply::Locks(observer.display.locks()?),
            Request::Tap { keysyms } => {
                keyboard.tap(&mut observer.display, &keysyms).map(|()| Reply::Done)?
            }
            Request::Keys { changes } => observer.display.change_keys(&changes).map(|()| Reply::Done)?,
            Request::Buttons { changes } => {
                observer.display.change_buttons(&changes).map(|()| Reply::Done)?
            }
            Request::TestWindow => bail!("only the Windows helper has a test window"),
            Request::Repeat { on } => observer.display.set_repeat(on).map(|()| Reply::Done)?,
            Request::Rest { limit_ms } => {
                Reply::Activity(observer.display.rest(Duration::from_millis(limit_ms.into()))?)
            }
        })
    };
    match async_io::block_on(select(Box::pin(work), Timer::at(deadline))) {
        // What was put together after the deadline has gaps where the application was not waited for.
        Either::Left((reply, _)) if !is_observation || Instant::now() < deadline => reply,
        _ => bail!("the application does not answer"),
    }
}

fn find_port() -> Result<PathBuf> {
    let mut ports = fs::read_dir("/sys/class/virtio-ports")?.flatten();
    let named = |port: &fs::DirEntry| {
        fs::read_to_string(port.path().join("name")).is_ok_and(|name| name.trim() == PORT_NAME)
    };
    Ok(PathBuf::from("/dev")
        .join(ports.find(named).context("no virtio-serial port for the helper")?.file_name()))
}
