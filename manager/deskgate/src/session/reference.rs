//! What the operator gives to check a session's work against.

use std::io::Cursor;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::{Attachment, Document, Evidence, Expected, PostingState, visible};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use super::desk::Desk;

const MAX_DOCUMENT_BYTES: usize = 10 << 20;
const MAX_PAGES: usize = 20;
const PAGE_SIDE: u32 = 1800;
const RENDER_LIMIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Reference {
    pub expected: Vec<Expected>,
    pub document: Option<Document>,
    /// The file, and then each page as PNG, until they are in the store.
    pub pages: Vec<Vec<u8>>,
}

impl Reference {
    pub async fn prepare(expected: Vec<Expected>, attachment: Option<Attachment>) -> Result<Self> {
        let Some(Attachment { name, base64 }) = attachment else {
            return Ok(Self { expected, ..Self::default() });
        };
        let file =
            BASE64_STANDARD.decode(base64.replace(char::is_whitespace, "")).context("it is not base64")?;
        ensure!(file.len() <= MAX_DOCUMENT_BYTES, "it is limited to 10 MiB");
        let mut pages = match image::guess_format(&file) {
            Ok(ImageFormat::Png | ImageFormat::Jpeg) => {
                let file = file.clone();
                vec![tokio::task::spawn_blocking(move || page_of_picture(&file)).await??]
            }
            _ if file.windows(5).take(1024).any(|start| start == b"%PDF-") => pages_of_pdf(&file).await?,
            _ => bail!("it is not a PDF, PNG or JPEG"),
        };
        let document = Document { name, blake3: blake3::hash(&file).to_string(), pages: pages.len() as u32 };
        pages.insert(0, file);
        Ok(Self { expected, document: Some(document), pages })
    }
}

fn page_of_picture(file: &[u8]) -> Result<Vec<u8>> {
    let mut decoder = ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()?;
    ensure!(decoder.total_bytes() <= 256 << 20, "the picture has too many pixels");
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
    std::fs::write(&path, file)?;
    let mut command = deskgate_vm::process::unprivileged("pdftoppm", &[folder.path(), &path])?;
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
        .kill_on_drop(true);
    let output =
        tokio::time::timeout(RENDER_LIMIT, command.output()).await.context("it takes too long to draw")?;
    let output = output.context("the manager cannot run pdftoppm")?;
    ensure!(output.status.success(), "{:.200}", visible(String::from_utf8_lossy(&output.stderr).trim()));
    let mut pages: Vec<_> = std::fs::read_dir(&folder)?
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
    pub fn compare_with_reference(&self, evidence: &mut Evidence) {
        let locale = self.profile.evidence.locale.map(|locale| locale.0).unwrap_or_default();
        deskgate_gate::expected::check(&mut evidence.fields, &self.reference.expected, locale);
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
