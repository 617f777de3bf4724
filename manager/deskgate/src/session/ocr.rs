//! Values from the pixels, for applications that expose no fields. OCR misreads, so each value
//! carries its place on the screen and is shown beside that crop.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use deskgate_api::{FieldChange, Rect, Source};
use deskgate_gate::profile::EvidenceSettings;
use deskgate_recordings::Frame;
use tokio::io::AsyncWriteExt;

const MAX_CHANGED_REGIONS: usize = 12;
const CROP_LIMIT: Duration = Duration::from_secs(30);
/// Tesseract reads screen-sized letters badly.
const ENLARGEMENT: u32 = 3;
const MARGIN: i32 = 6;

/// The fields, and warnings for the reviewer.
pub async fn read(
    before: &Frame,
    now: &Frame,
    settings: &EvidenceSettings,
    changed: &[Rect],
) -> (Vec<FieldChange>, Vec<String>) {
    let named: Vec<_> = settings.regions.iter().map(|(name, region)| (name.clone(), region.rect())).collect();
    let known: Vec<_> = named
        .iter()
        .map(|(_, area)| *area)
        .chain(settings.volatile_regions.iter().map(|region| region.rect()))
        .collect();
    let changed: Vec<_> = changed
        .iter()
        .filter(|area| !known.iter().any(|known| known.grown(8).union(**area) == known.grown(8)))
        .collect();
    let mut warnings = vec![
        "These values were read from the pixels by OCR and may be wrong; check each against its crop"
            .to_owned(),
    ];
    if changed.len() > MAX_CHANGED_REGIONS {
        warnings
            .push(format!("{} further changed regions were not read", changed.len() - MAX_CHANGED_REGIONS));
    }
    let numbered = (1..=MAX_CHANGED_REGIONS)
        .zip(changed)
        .map(|(number, area)| (format!("Changed region {number}"), area.grown(MARGIN)));

    let mut fields = Vec::new();
    for (label, area) in named.iter().cloned().chain(numbered) {
        let (old, new) = tokio::join!(text_in(before, area), text_in(now, area));
        match old.and_then(|old| Ok((old, new?))) {
            Ok((before, after)) => fields.push(FieldChange {
                label,
                before,
                after,
                source: Source::Pixels,
                section: String::new(),
                row: None,
                bounds: Some(area),
            }),
            Err(error) => {
                warnings.push(format!("OCR stopped at {label}: {error:#}"));
                break;
            }
        }
    }
    (fields, warnings)
}

/// `None` if the area is off the frame.
async fn text_in(frame: &Frame, area: Rect) -> Result<Option<String>> {
    let Some(picture) = enlarged_grey(frame, area) else { return Ok(None) };
    let mut command = tokio::process::Command::new("tesseract");
    command.args(["stdin", "stdout", "--psm", "6"]).env("OMP_THREAD_LIMIT", "1").kill_on_drop(true);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .context("cannot run tesseract")?;
    let run = async {
        child.stdin.take().context("no pipe")?.write_all(&picture).await?;
        anyhow::Ok(child.wait_with_output().await?)
    };
    let output = tokio::time::timeout(CROP_LIMIT, run).await.context("tesseract took too long")??;
    ensure!(output.status.success(), "tesseract failed: {}", output.status);
    Ok(Some(String::from_utf8_lossy(&output.stdout).split_whitespace().collect::<Vec<_>>().join(" ")))
}

/// As a binary PGM file.
fn enlarged_grey(frame: &Frame, area: Rect) -> Option<Vec<u8>> {
    let area = frame.clip(area)?;
    let grey = frame
        .rows(area)
        .flat_map(|row| row.chunks_exact(3))
        .map(|pixel| (pixel.iter().map(|c| u32::from(*c)).sum::<u32>() / 3) as u8);
    let crop = image::GrayImage::from_raw(area.width as u32, area.height as u32, grey.collect())?;
    let (width, height) = (crop.width() * ENLARGEMENT, crop.height() * ENLARGEMENT);
    let enlarged = image::imageops::resize(&crop, width, height, image::imageops::FilterType::Triangle);
    Some([format!("P5 {width} {height} 255\n").as_bytes(), enlarged.as_raw()].concat())
}
