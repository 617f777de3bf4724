//! Looking for faint text in each frame that is handed out, without making the agent wait for that.

use std::collections::HashSet;
use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use deskgate_api::FaintText;
use deskgate_desktop::faint;
use deskgate_desktop::ink::Piece;
use deskgate_desktop::ocr::Reader;
use tokio::sync::Mutex;

use crate::recorder::Snapshot;

const MAX_FINDINGS: usize = 20;
const MAX_READ_AT_ONCE: usize = 40;
/// An approval waits for the reading.
const READING_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Findings {
    last_frame: Option<u64>,
    texts: Vec<FaintText>,
    reader: Reader,
    known: HashSet<blake3::Hash>,
}

#[derive(Clone, Default)]
pub struct FaintWatch(Arc<Mutex<Findings>>);

impl FaintWatch {
    /// Waits only for the frame before, so that a fast agent cannot pile them up.
    pub async fn look_at(&self, snapshot: Snapshot) {
        let mut findings = self.0.clone().lock_owned().await;
        if findings.last_frame.replace(snapshot.number) != Some(snapshot.number)
            && findings.texts.len() < MAX_FINDINGS
        {
            tokio::spawn(async move { findings.add(snapshot).await });
        }
    }

    /// Of every frame so far.
    pub async fn findings(&self) -> Vec<FaintText> {
        self.0.lock().await.texts.clone()
    }
}

impl Findings {
    async fn add(&mut self, Snapshot { number, frame }: Snapshot) {
        let hash = |piece: &Piece| blake3::hash(piece.picture.as_raw());
        let mut pieces =
            tokio::task::spawn_blocking(move || faint::candidates(&frame)).await.unwrap_or_default();
        pieces.retain(|piece| !self.known.contains(&hash(piece)));
        let reading = self.reader.read(&pieces[..pieces.len().min(MAX_READ_AT_ONCE)]);
        let mut readings = tokio::time::timeout(READING_LIMIT, reading)
            .await
            .ok()
            .and_then(Result::ok)
            .into_iter()
            .flatten();
        // What could not be read may be text, so the reviewer sees it.
        let read = pieces.into_iter().map(|piece| (piece, readings.next()));
        let mut found = Vec::from_iter(read.filter(|(_, text)| text.as_deref().is_none_or(faint::is_text)));
        found.truncate(MAX_FINDINGS - self.texts.len());
        found.sort_by_key(|(piece, _)| (piece.area.y, piece.area.x));
        for (piece, text) in found {
            self.known.insert(hash(&piece));
            let mut png = Cursor::new(Vec::new());
            piece.picture.write_to(&mut png, image::ImageFormat::Png).expect("encoding in memory");
            let (text, enhanced) = (text.unwrap_or_default(), BASE64_STANDARD.encode(png.into_inner()));
            if text.is_empty() || self.texts.iter().all(|earlier| earlier.text != text) {
                self.texts.push(FaintText { frame: number, area: piece.area, text, enhanced });
            }
        }
    }
}
