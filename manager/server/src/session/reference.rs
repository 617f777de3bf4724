//! What the operator gives to check a session's work against.

use std::fs::File;
use std::io::{Cursor, Read};
use std::ops::Deref;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::{Attachment, Document, Evidence, Expected, PostingState, visible};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::{block_in_place, spawn_blocking};

use super::desk::Desk;

const MAX_DOCUMENT_BYTES: usize = 10 << 20;
const MAX_PAGES: usize = 20;
const PAGE_SIDE: u32 = 1800;
const RENDER_LIMIT: Duration = Duration::from_secs(60);
const MAX_PICTURE_SIDE: u32 = 65_535;
const MAX_DECODED_PNG_MIB: u64 = 256;
/// Decoding a progressive JPEG takes nearly three times as much again.
const MAX_DECODED_JPEG_MIB: u64 = 160;
/// For what a picture holds besides its pixels, such as a packed colour profile.
const MAX_METADATA_BYTES: u64 = 32 << 20;
const PDF_MEMORY_MIB: u64 = 640;
/// Room for a page of noise. It also stops endless warnings.
const MAX_WRITTEN_FILE_BYTES: u64 = 16 << 20;
const MAX_UNSTORED_BYTES: usize = 256 << 20;

/// One document is drawn at a time, so the limits above bound the memory of all.
static DRAWING: Semaphore = Semaphore::const_new(1);
static UNSTORED_BYTES: Semaphore = Semaphore::const_new(MAX_UNSTORED_BYTES);

/// The file, and then each page as PNG, until they are in the store.
#[derive(Default)]
pub struct Pages {
    all: Vec<Vec<u8>>,
    _memory: Option<SemaphorePermit<'static>>,
}

impl Deref for Pages {
    type Target = [Vec<u8>];

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

#[derive(Default)]
pub struct Reference {
    pub expected: Vec<Expected>,
    pub document: Option<Document>,
    pub pages: Pages,
}

impl Reference {
    pub async fn prepare(expected: Vec<Expected>, attachment: Option<Attachment>) -> Result<Self> {
        let Some(Attachment { name, base64 }) = attachment else {
            return Ok(Self { expected, ..Self::default() });
        };
        let turn = DRAWING.acquire().await?;
        // The thread has the turn meanwhile, since it goes on if the caller hangs up.
        let (_turn, decoded) = spawn_blocking(move || (turn, decode(base64))).await?;
        let (file, picture) = decoded?;
        let mut all = match picture {
            Some(page) => vec![page],
            None => pages_of_pdf(&file).await?,
        };
        let document = Document { name, blake3: blake3::hash(&file).to_string(), pages: all.len() as u32 };
        all.insert(0, file);
        let bytes = all.iter().map(Vec::len).sum::<usize>().min(MAX_UNSTORED_BYTES);
        let pages = Pages { all, _memory: Some(UNSTORED_BYTES.acquire_many(bytes as u32).await?) };
        Ok(Self { expected, document: Some(document), pages })
    }
}

/// The file and, unless it is a PDF, its one page.
fn decode(mut base64: String) -> Result<(Vec<u8>, Option<Vec<u8>>)> {
    base64.retain(|character| !character.is_whitespace());
    let file = BASE64_STANDARD.decode(base64).context("it is not base64")?;
    ensure!(file.len() <= MAX_DOCUMENT_BYTES, "it is limited to 10 MiB");
    let page = match image::guess_format(&file) {
        Ok(ImageFormat::Png) => Some(page_of_picture(&file, MAX_DECODED_PNG_MIB)?),
        Ok(ImageFormat::Jpeg) => Some(page_of_picture(&file, MAX_DECODED_JPEG_MIB)?),
        _ if file.windows(5).take(1024).any(|start| start == b"%PDF-") => None,
        _ => bail!("it is not a PDF, PNG or JPEG"),
    };
    Ok((file, page))
}

fn page_of_picture(file: &[u8], max_decoded_mib: u64) -> Result<Vec<u8>> {
    let (mut reader, mut limits) =
        (ImageReader::new(Cursor::new(file)).with_guessed_format()?, Limits::default());
    (limits.max_image_width, limits.max_image_height) = (Some(MAX_PICTURE_SIDE), Some(MAX_PICTURE_SIDE));
    limits.max_alloc = Some(MAX_METADATA_BYTES);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    ensure!(
        decoder.total_bytes() <= max_decoded_mib << 20,
        "the picture has too many pixels: they are limited to {max_decoded_mib} MiB"
    );
    let (orientation, mut png) = (decoder.orientation()?, Vec::new());
    let mut picture = DynamicImage::from_decoder(decoder)?;
    if picture.width().max(picture.height()) > PAGE_SIDE {
        picture = picture.thumbnail(PAGE_SIDE, PAGE_SIDE);
    }
    picture.apply_orientation(orientation);
    // What is transparent lies on white paper.
    let mut page = image::RgbaImage::from_pixel(picture.width(), picture.height(), [255; 4].into());
    image::imageops::overlay(&mut page, &picture.into_rgba8(), 0, 0);
    DynamicImage::from(page).into_rgb8().write_to(&mut Cursor::new(&mut png), ImageFormat::Png)?;
    Ok(png)
}

/// A supplier made the file, so it is read in another process, which is never root.
async fn pages_of_pdf(file: &[u8]) -> Result<Vec<Vec<u8>>> {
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

impl Desk {
    /// Call before the reviewers are counted.
    pub fn compare_with_reference(&self, evidence: &mut Evidence, unread_rows: u64) {
        let locale = self.profile.evidence.locale.map(|locale| locale.0).unwrap_or_default();
        let expected = &self.reference.expected;
        block_in_place(|| {
            deskgate_gate::expected::check(&mut evidence.fields, unread_rows, expected, locale)
        });
        evidence.document = self.reference.document.clone();
        if let Some(posting) =
            self.info.posting.as_ref().filter(|posting| posting.state != PostingState::Failed)
        {
            evidence
                .warnings
                .push(format!("This session had a posting approved already. {}", posting.describe()));
        }
    }
}
