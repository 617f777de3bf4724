//! Values from the pixels, for applications that expose no fields. OCR misreads, so each value
//! carries its place on the screen and is shown beside that crop.

use deskgate_api::{FieldChange, Rect, Source};
use deskgate_desktop::ocr::text_in;
use deskgate_gate::profile::EvidenceSettings;
use deskgate_recordings::Frame;

const MAX_CHANGED_REGIONS: usize = 12;
const MARGIN: i32 = 6;

/// The fields, and warnings for the reviewer. `named` are those of a known screen.
pub async fn read(
    before: &Frame,
    now: &Frame,
    settings: &EvidenceSettings,
    mut named: Vec<(String, Rect)>,
    changed: &[Rect],
) -> (Vec<FieldChange>, Vec<String>) {
    named.extend(settings.regions.iter().map(|(name, region)| (name.clone(), region.rect())));
    let known: Vec<_> = named
        .iter()
        .map(|(_, area)| *area)
        .chain(settings.volatile_regions.iter().map(|region| region.rect()))
        .collect();
    let changed: Vec<_> = changed
        .iter()
        .filter(|area| !known.iter().any(|known| known.grown(8).union(**area) == known.grown(8)))
        .collect();
    let mut warnings = vec![Source::OCR_WARNING.to_owned()];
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
                bounds: Some(area),
                ..FieldChange::new(&label, before, after, Source::Pixels)
            }),
            Err(error) => {
                warnings.push(format!("OCR stopped at {label}: {error:#}"));
                break;
            }
        }
    }
    (fields, warnings)
}
