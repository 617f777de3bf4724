//! Text from the pixels, by Tesseract. It misreads, so never present it as exact.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use deskgate_api::Rect;
use deskgate_recordings::Frame;
use image::{GrayImage, Luma, imageops};
use tokio::io::AsyncWriteExt;
use tokio::process::Child;
use tokio::sync::Mutex;

use crate::ink::Piece;

const TEXT_BLOCK: &str = "6";
const TEXT_LINE: &str = "7";
const MAX_KNOWN_PIECES: usize = 5000;
const CROP_LIMIT: Duration = Duration::from_secs(30);
/// Tesseract reads screen-sized letters badly, and those at the edge not at all.
const ENLARGEMENT: u32 = 3;
const BORDER: u32 = 12;
/// An area with less contrast is blank.
const MIN_CONTRAST: u8 = 24;

/// Its words, with one space between them. `None` if the area is off the frame.
pub async fn text_in(frame: &Frame, area: Rect) -> Result<Option<String>> {
    let Some(area) = frame.clip(area) else { return Ok(None) };
    let Some(picture) = dark_on_white(frame, area) else { return Ok(Some(String::new())) };
    let picture = tokio::task::spawn_blocking(move || enlarged_pgm(&picture)).await?;
    Ok(Some(words(&tesseract(start(TEXT_BLOCK)?, &picture).await?)))
}

/// Reads pieces of text, each only once.
#[derive(Default)]
pub struct Reader {
    known: Mutex<HashMap<blake3::Hash, String>>,
    started: std::sync::Mutex<Weak<Engine>>,
}

/// A Tesseract that has been started ahead of its input. Dropping it ends the process, if nothing has used it.
pub struct Engine(std::sync::Mutex<Option<Child>>);

impl Reader {
    /// Lets Tesseract load while the caller finds out what is to be read.
    pub fn start_ahead(&self) -> Arc<Engine> {
        let engine = Arc::new(Engine(start(TEXT_LINE).ok().into()));
        *self.started.lock().expect("no holder panics") = Arc::downgrade(&engine);
        engine
    }

    fn engine(&self) -> Result<Child> {
        let started = self.started.lock().expect("no holder panics").upgrade();
        started
            .and_then(|engine| engine.0.lock().expect("no holder panics").take())
            .map_or_else(|| start(TEXT_LINE), Ok)
    }

    /// One text for each piece. They are read in one run, since Tesseract takes longer to start than to read a line.
    pub async fn read(&self, pieces: &[Piece]) -> Result<Vec<String>> {
        let key = |Piece { picture, .. }: &Piece| {
            blake3::Hasher::new().update(&picture.width().to_le_bytes()).update(picture.as_raw()).finalize()
        };
        let mut known = self.known.lock().await;
        if known.len() > MAX_KNOWN_PIECES {
            known.clear();
        }
        let unread: HashMap<_, _> = pieces.iter().map(|piece| (key(piece), piece)).collect();
        let unread: Vec<_> = unread.into_iter().filter(|(key, _)| !known.contains_key(key)).collect();
        if !unread.is_empty() {
            let (folder, mut list) = (tempfile::tempdir()?, String::new());
            for (key, piece) in &unread {
                let path = folder.path().join(key.to_string());
                tokio::fs::write(&path, enlarged_pgm(&piece.picture)).await?;
                list += &format!("{}\n", path.display());
            }
            let pages = tesseract(self.engine()?, list.as_bytes()).await?;
            let texts: Vec<_> = pages.split('\x0c').map(words).collect();
            ensure!(texts.len() >= unread.len(), "tesseract left out a picture");
            known.extend(unread.into_iter().map(|(key, _)| key).zip(texts));
        }
        Ok(pieces.iter().map(|piece| known[&key(piece)].clone()).collect())
    }

    /// All pieces as one text.
    pub async fn text(&self, pieces: &[Piece]) -> Result<String> {
        Ok(words(&self.read(pieces).await?.join(" ")))
    }
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn start(layout: &str) -> Result<Child> {
    let mut command = tokio::process::Command::new("tesseract");
    command.args(["stdin", "stdout", "--psm", layout]).env("OMP_THREAD_LIMIT", "1").kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    command.spawn().context("cannot run tesseract")
}

/// `input` is a picture, or a list of pictures' paths.
async fn tesseract(mut child: Child, input: &[u8]) -> Result<String> {
    let run = async {
        child.stdin.take().context("no pipe")?.write_all(input).await?;
        anyhow::Ok(child.wait_with_output().await?)
    };
    let output = tokio::time::timeout(CROP_LIMIT, run).await.context("tesseract took too long")??;
    ensure!(output.status.success(), "tesseract failed: {}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// `None` if it is blank.
fn dark_on_white(frame: &Frame, area: Rect) -> Option<GrayImage> {
    let pixels = frame.rows(area).flat_map(|row| row.chunks_exact(3));
    let mut grey: Vec<_> =
        pixels.map(|pixel| (pixel.iter().map(|c| u32::from(*c)).sum::<u32>() / 3) as u8).collect();
    let (darkest, lightest) = (*grey.iter().min()?, *grey.iter().max()?);
    if lightest - darkest < MIN_CONTRAST {
        return None;
    }
    grey.iter_mut()
        .for_each(|shade| *shade = (u32::from(*shade - darkest) * 255 / u32::from(lightest - darkest)) as u8);
    if grey.iter().filter(|shade| **shade < 128).count() > grey.len() / 2 {
        grey.iter_mut().for_each(|shade| *shade = !*shade);
    }
    GrayImage::from_raw(area.width as u32, area.height as u32, grey)
}

fn enlarged_pgm(crop: &GrayImage) -> Vec<u8> {
    let (width, height) = (crop.width() * ENLARGEMENT, crop.height() * ENLARGEMENT);
    let enlarged = imageops::resize(crop, width, height, imageops::FilterType::Triangle);
    let mut page = GrayImage::from_pixel(width + 2 * BORDER, height + 2 * BORDER, Luma([255]));
    imageops::replace(&mut page, &enlarged, BORDER.into(), BORDER.into());
    [format!("P5 {} {} 255\n", page.width(), page.height()).as_bytes(), page.as_raw()].concat()
}
