//! Each export, of a short session with hostile text in it.

use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use deskgate_api::{Action, EventKind, Evidence, ExportFormat, Point, Size, Timestamp};
use deskgate_recordings::{Frame, Verification, Writer};
use deskgate_reports::export::{Export, ExportError};
use image::RgbImage;

use crate::key;

const HOSTILE: &str = "=cmd|\"<script>alert(1)</script>\",\n\u{202e}株";

/// Grey for a second, then a click, and a second later a wider, lighter screen.
fn session(folder: &Path) -> PathBuf {
    let (path, start) = (folder.join("s.dgrec"), Timestamp::now());
    let mut writer = Writer::create(&path, "s", &[]).unwrap();
    let screen = |width, shade| {
        let mut frame = Frame::black(Size { width, height: 101 }).unwrap();
        frame.rows_mut(frame.size().into()).for_each(|row| row.fill(shade));
        frame.into()
    };
    writer.frame(screen(150, 100)).unwrap();
    writer.advance_to(start + Duration::from_secs(1));
    writer
        .event(EventKind::Action {
            focus: None,
            by_name: false,
            actor: HOSTILE.into(),
            action: Action::click(Point { x: 40, y: 40 }, 1),
            continues: false,
        })
        .unwrap();
    let evidence =
        Evidence { summary: HOSTILE.into(), agent_note: Some(HOSTILE.into()), ..Evidence::default() }.into();
    writer
        .event(EventKind::ApprovalRequested {
            approval: HOSTILE.into(),
            evidence_digest: HOSTILE.into(),
            evidence,
        })
        .unwrap();
    writer.advance_to(start + Duration::from_secs(2));
    writer.frame(screen(901, 200)).unwrap();
    writer.seal(&key()).map(|()| path).unwrap()
}

fn export(recording: &Path, format: ExportFormat, at: &str, output: &Path) -> Result<Vec<u8>, ExportError> {
    let verification = Verification::of(std::fs::File::open(recording).unwrap(), &[]);
    Export { recording, verification: &verification, format, moment: at.parse().unwrap() }.save(output)?;
    Ok(std::fs::read(output).unwrap())
}

fn exported(format: ExportFormat, at: &str) -> Result<Vec<u8>, ExportError> {
    let folder = tempfile::tempdir().unwrap();
    export(&session(folder.path()), format, at, &folder.path().join("out"))
}

#[test]
fn text_stays_text_in_json_csv_and_html() {
    let [lines, table, page] = [ExportFormat::Jsonl, ExportFormat::Csv, ExportFormat::Html]
        .map(|format| String::from_utf8(exported(format, "end").unwrap()).unwrap());
    let events: Vec<serde_json::Value> =
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((events.len(), events[0]["actor"].as_str()), (2, Some(HOSTILE)));

    let rows: Vec<_> =
        csv::Reader::from_reader(table.as_bytes()).into_records().map(Result::unwrap).collect();
    assert!(
        rows.len() == 2
            && rows[0][4].starts_with("'=cmd|\"")
            && rows.iter().flatten().all(|cell| !cell.starts_with('='))
    );
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&rows[1][7]).unwrap()["evidence"],
        events[1]["evidence"]
    );

    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains('\u{202e}'));
    assert!(page.contains("signed by an unknown key") && page.contains("No decision is recorded"));
}

#[test]
fn a_png_is_the_screen_at_its_moment_and_no_export_replaces_a_recording() {
    let width =
        |at| exported(ExportFormat::Png, at).map(|png| image::load_from_memory(&png).unwrap().width());
    assert_eq!(
        ["0", "0:01.5", "event:2", "frame:1", " END "].map(|at| width(at).unwrap()),
        [150, 150, 150, 901, 901]
    );
    for at in ["1:00:00", "frame:2", "event:3", "2001-01-01T00:00:00Z"] {
        assert!(matches!(width(at), Err(ExportError::Absent(_))), "{at}");
    }
    let folder = tempfile::tempdir().unwrap();
    let path = session(folder.path());
    assert!(
        export(&path, ExportFormat::Csv, "end", &path).unwrap_err().to_string().contains("would be lost")
    );
}

#[test]
fn a_video_keeps_time_and_shows_the_pointer_and_captions() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, exported(ExportFormat::Mp4, "end").unwrap()).unwrap();
    let picture_at = |second: u32| -> RgbImage {
        let filter = format!("fps=10,select=eq(n\\,{})", second * 10 + 5);
        let mut ffmpeg = Command::new("ffmpeg");
        ffmpeg.args(["-v", "error", "-i"]).arg(file.path()).args([
            "-vf",
            &filter,
            "-frames:v",
            "1",
            "-c:v",
            "png",
            "-f",
            "image2pipe",
            "-",
        ]);
        image::load(Cursor::new(ffmpeg.output().unwrap().stdout), image::ImageFormat::Png)
            .unwrap()
            .into_rgb8()
    };
    let [before, clicked, after] = [0, 1, 2].map(picture_at);
    let is_near = |picture: &RgbImage, (x, y), shade: u8| picture[(x, y)][1].abs_diff(shade) < 25;
    assert!(is_near(&before, (43, 47), 100) && is_near(&clicked, (43, 47), 255), "the pointer");
    assert!(is_near(&clicked, (500, 50), 0) && is_near(&after, (500, 50), 200), "the wider screen");
    let has_caption = |picture: &RgbImage| (0..600).any(|x| picture[(x, 118)][1] > 150);
    assert_eq!([&before, &clicked].map(has_caption), [false, true]);
}
