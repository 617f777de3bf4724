//! What the operator gives to check a session's work against.

use std::io::Cursor;
use std::ops::Deref;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::{Attachment, Document, Expected};
use deskgate_store::Store;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::spawn_blocking;

use crate::pdf::{self, MAX_DOCUMENT_BYTES, PAGE_SIDE};
use crate::recorder::Recorder;

const MAX_PICTURE_SIDE: u32 = 65_535;
const MAX_DECODED_PNG_MIB: u64 = 256;
/// Decoding a progressive JPEG takes nearly three times as much again.
const MAX_DECODED_JPEG_MIB: u64 = 160;
/// For what a picture holds besides its pixels, such as a packed colour profile.
const MAX_METADATA_BYTES: u64 = 32 << 20;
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

impl Pages {
    /// The recording has them for good. The store serves them to reviewers, on any host.
    pub async fn keep(self: Arc<Self>, store: &Store, recorder: &Recorder, session: &str) -> Result<()> {
        if !self.is_empty() {
            recorder.document(self.all.clone()).await?;
            store.add_document(session, &self).await?;
        }
        Ok(())
    }
}

#[derive(Clone, Default)]
pub struct Reference {
    pub expected: Vec<Expected>,
    pub document: Option<Document>,
    pub pages: Arc<Pages>,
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
            None => pdf::pages(&file).await?,
        };
        let document = Document { name, blake3: blake3::hash(&file).to_string(), pages: all.len() as u32 };
        all.insert(0, file);
        let bytes = all.iter().map(Vec::len).sum::<usize>().min(MAX_UNSTORED_BYTES);
        let pages = Pages { all, _memory: Some(UNSTORED_BYTES.acquire_many(bytes as u32).await?) }.into();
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
