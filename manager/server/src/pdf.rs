//! The pages of a PDF, as PNG. A supplier made the file, so it is read in another process, which is never
//! root. The service cannot change its user, so it has systemd start that process, behind a socket.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::visible;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::spawn_blocking;

pub const MAX_DOCUMENT_BYTES: usize = 10 << 20;
pub const PAGE_SIDE: u32 = 1800;
const MAX_PAGES: usize = 20;
const RENDER_LIMIT: Duration = Duration::from_secs(60);
const PDF_MEMORY_MIB: u64 = 640;
/// Room for a page of noise. It also stops endless warnings.
const MAX_WRITTEN_FILE_BYTES: u64 = 16 << 20;

/// What comes back through the socket, as JSON. The pages are in base64.
type Answer = Result<Vec<String>, String>;

pub async fn pages(file: &[u8]) -> Result<Vec<Vec<u8>>> {
    let Some(socket) = std::env::var_os("DESKGATE_PDF_SOCKET") else { return draw(file).await };
    let ask = async {
        let (mut line, mut answer) = (tokio::net::UnixStream::connect(&socket).await?, Vec::new());
        line.write_all(file).await?;
        line.shutdown().await?;
        line.take(MAX_PAGES as u64 * MAX_WRITTEN_FILE_BYTES).read_to_end(&mut answer).await?;
        anyhow::Ok(spawn_blocking(move || serde_json::from_slice::<Answer>(&answer)).await??)
    };
    let answer = tokio::time::timeout(2 * RENDER_LIMIT, ask).await.context("it takes too long to draw")?;
    let pages = answer.context("it was not drawn; see `journalctl -u 'deskgate-pdf*'`")?;
    let pages = pages.map_err(|error| anyhow::anyhow!("{}", visible(&format!("{error:.300}"))))?;
    ensure!((1..=MAX_PAGES).contains(&pages.len()), "a document has from 1 to {MAX_PAGES} pages");
    Ok(spawn_blocking(move || {
        pages.iter().map(|page| BASE64_STANDARD.decode(page)).collect::<Result<_, _>>()
    })
    .await??)
}

/// The other end of the socket, on standard input and output.
pub async fn serve_one() -> Result<()> {
    let mut file = Vec::new();
    std::io::stdin().take(MAX_DOCUMENT_BYTES as u64).read_to_end(&mut file)?;
    let pages = draw(&file).await.map_err(|error| format!("{error:#}"));
    let answer: Answer = pages.map(|pages| pages.iter().map(|page| BASE64_STANDARD.encode(page)).collect());
    Ok(serde_json::to_writer(std::io::BufWriter::new(std::io::stdout()), &answer)?)
}

async fn draw(file: &[u8]) -> Result<Vec<Vec<u8>>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("document");
    tokio::fs::write(&path, file).await?;
    let program = deskgate_vm::process::find_program("pdftoppm");
    let program = program.context("pdftoppm is missing; see `deskgate doctor`")?;
    let mut command = deskgate_vm::process::unprivileged("prlimit", &[folder.path(), &path])?;
    command.args([format!("--as={}", PDF_MEMORY_MIB << 20), format!("--fsize={MAX_WRITTEN_FILE_BYTES}")]);
    command.arg("--core=0").arg(program);
    let log = tempfile::NamedTempFile::new()?;
    command.args([
        "-png",
        "-scale-to",
        &PAGE_SIDE.to_string(),
        "-l",
        &(MAX_PAGES + 1).to_string(),
        "document",
        "page",
    ]);
    command
        .current_dir(&folder)
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(log.reopen()?)
        .kill_on_drop(true);
    let status =
        tokio::time::timeout(RENDER_LIMIT, command.status()).await.context("it takes too long to draw")?;
    let status = status.context("the manager cannot run pdftoppm")?;
    spawn_blocking(move || {
        check_drawing(status, log.reopen()?)?;
        read_pages(folder.path())
    })
    .await?
}

fn check_drawing(status: ExitStatus, mut log: File) -> Result<()> {
    let mut said = Vec::new();
    log.read_to_end(&mut said)?;
    let said = String::from_utf8_lossy(&said);
    // It may leave out a picture that it has no memory for, and still succeed.
    ensure!(
        !said.contains("Out of memory") && !said.contains("bad_alloc"),
        "drawing it takes more than {PDF_MEMORY_MIB} MiB of memory"
    );
    ensure!(status.success(), "it cannot be drawn ({status}): {}", visible(&format!("{:.200}", said.trim())));
    Ok(())
}

fn read_pages(folder: &Path) -> Result<Vec<Vec<u8>>> {
    let mut pages: Vec<_> = std::fs::read_dir(folder)?
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
        .map(|entry| entry.path())
        .collect();
    pages.retain(|path| path.extension().is_some());
    pages.sort();
    ensure!((1..=MAX_PAGES).contains(&pages.len()), "a document has from 1 to {MAX_PAGES} pages");
    Ok(pages.iter().map(std::fs::read).collect::<Result<_, _>>()?)
}
