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
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;

use crate::recorder::Snapshot;

const MAX_FINDINGS: usize = 20;
/// Past this many unsearched frames a screenshot waits, so that a fast agent cannot pile them up.
const MAX_WAITING_FRAMES: u32 = 8;
const MAX_READ_AT_ONCE: usize = 40;
/// An approval waits for the reading. It counts from the screenshot, so a backlog does not add up.
const READING_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Findings {
    last_frame: Option<u64>,
    texts: Vec<FaintText>,
    reader: Reader,
    known: HashSet<blake3::Hash>,
}

#[derive(Clone)]
pub struct FaintWatch {
    findings: Arc<Mutex<Findings>>,
    /// Each frame holds a permit until it has been searched.
    room: Arc<Semaphore>,
}

impl Default for FaintWatch {
    fn default() -> Self {
        Self { findings: Arc::default(), room: Arc::new(Semaphore::new(MAX_WAITING_FRAMES as usize)) }
    }
}

impl FaintWatch {
    pub async fn look_at(&self, snapshot: Snapshot) {
        let permit = self.room.clone().acquire_owned().await.expect("it is never closed");
        let (findings, deadline) = (self.findings.clone(), Instant::now() + READING_LIMIT);
        tokio::spawn(async move {
            let mut findings = findings.lock().await;
            if findings.last_frame.replace(snapshot.number) != Some(snapshot.number)
                && findings.texts.len() < MAX_FINDINGS
            {
                findings.add(snapshot, deadline).await;
            }
            drop(permit);
        });
    }

    /// Of every frame so far.
    pub async fn findings(&self) -> Vec<FaintText> {
        let _all_searched = self.room.acquire_many(MAX_WAITING_FRAMES).await;
        self.findings.lock().await.texts.clone()
    }
}

impl Findings {
    async fn add(&mut self, Snapshot { number, frame }: Snapshot, deadline: Instant) {
        let hash = |piece: &Piece| blake3::hash(piece.picture.as_raw());
        let mut pieces =
            tokio::task::spawn_blocking(move || faint::candidates(&frame)).await.unwrap_or_default();
        pieces.retain(|piece| !self.known.contains(&hash(piece)));
        let reading = self.reader.read(&pieces[..pieces.len().min(MAX_READ_AT_ONCE)]);
        let mut readings =
            tokio::time::timeout_at(deadline, reading).await.ok().and_then(Result::ok).into_iter().flatten();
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

#[cfg(test)]
mod tests {
    use deskgate_api::Size;
    use deskgate_recordings::Frame;
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_slow_search_holds_up_an_approval_but_only_a_flood_of_screenshots() {
        let frame = Arc::new(Frame::black(Size { width: 64, height: 64 }).unwrap());
        let watch = FaintWatch::default();
        let look = |number| watch.look_at(Snapshot { number, frame: frame.clone() }).now_or_never();
        let slow_search = watch.findings.lock().await;
        assert!((1..=MAX_WAITING_FRAMES).all(|number| look(number.into()).is_some()));
        assert!(look(99).is_none());

        drop(slow_search);
        assert!(watch.findings().now_or_never().is_none(), "no frame has been searched yet");
        assert!(watch.findings().await.is_empty());
        assert_eq!(watch.findings.lock().await.last_frame, Some(MAX_WAITING_FRAMES.into()));
    }
}
