//! Screenshots, and long forms, in the real ERP.

use std::process::Command;
use std::time::Instant;

use deskgate_api::{Action, Button, Selector};
use deskgate_bench::{Figures, Target, ms_since, timed};
use deskgate_tests::*;
use serde_json::json;

use crate::run;

/// The same picture as the root window of an X server on this machine. Gives milliseconds and bytes.
fn native_screenshot(display: &str, png: &[u8]) -> (f64, f64) {
    let folder = tempfile::tempdir().unwrap();
    let shell = |script: &str| {
        run(Command::new("sh").args(["-c", script]).env("DISPLAY", display).current_dir(&folder))
    };
    std::fs::write(folder.path().join("shown.png"), png).unwrap();
    shell("display -window root shown.png || true");
    let start = Instant::now();
    shell("scrot -p shot.png && convert shot.png -resize 1280x800! shot.png && base64 shot.png");
    let (time, shot) = (ms_since(start), std::fs::read(folder.path().join("shot.png")).unwrap());
    assert!(shot.len() > png.len() / 10, "the X server shows nothing");
    (time, shot.len() as f64)
}

/// The time from a click on Receive to its evidence, and the manager's memory afterwards.
async fn long_form(demo: &Demo, rows: usize) -> (Vec<f64>, f64) {
    let mut draft = demo.erp.new_draft().await;
    while draft.lines.len() < rows {
        let copied = &draft.lines[..draft.lines.len().min(rows - draft.lines.len())];
        demo.erp.result("stock.move.copy", json!([copied, {}])).await;
        draft = demo.erp.shipment(&draft.number).await;
    }
    let manager = demo.serve(&stock_profile("goods-receipt", &[]));
    let (desktop, mut times) = (Desktop::start(&manager, "test").await, Vec::new());
    desktop.open_shipment(&draft.number).await;
    desktop.fill("Reference", "DN-1").await;
    for _ in 0..3 {
        let click = desktop.on("button", "Receive", 1).await;
        let (time, approval) = timed(desktop.hold(click)).await;
        let quantities = approval.evidence.fields.iter().filter(|field| field.label == "Quantity");
        assert_eq!(quantities.count(), rows, "{:?}", approval.evidence.warnings);
        desktop.reject(&approval).await;
        times.push(time);
    }
    (times, manager.peak_memory_mib() as f64)
}

pub async fn measure(figures: &mut Figures) {
    let demo = Demo::start();
    let ((short, short_memory), (long, long_memory)) =
        (long_form(&demo, 50).await, long_form(&demo, 500).await);
    figures.compare(
        "The evidence of a form with 500 rows",
        "ms",
        &long,
        ("50", &short),
        Target::AtMost(10.0),
    );
    figures.compare(
        "The manager's memory for it",
        "MiB",
        &[long_memory],
        ("50", &[short_memory]),
        Target::AtMost(10.0),
    );

    let desktop = Desktop::start(&demo.manager, "goods-receipt").await;
    desktop.open_shipment("IN-1041").await;
    let (_server, number) = Process::start(
        Command::new("Xvfb").args("-displayfd 1 -nolisten tcp -noreset -screen 0 1280x800x24".split(' ')),
    );
    let [mut own, mut own_bytes, mut native, mut native_bytes]: [Vec<f64>; 4] = Default::default();
    // From the form to the list and back, which changes most of the screen.
    for _ in 0..12 {
        desktop.run(vec![Action::click_on(Selector::new("button", "Switch View"), Button::Left, 1)]).await;
        let (time, png) = timed(desktop.agent.screenshot(&desktop.id)).await;
        let (png, display) = (png.unwrap(), format!(":{number}"));
        let (native_time, bytes) = native_screenshot(&display, &png);
        own.push(time);
        own_bytes.push(png.len() as f64 / 1e3);
        native.push(native_time);
        native_bytes.push(bytes / 1e3);
    }
    figures.compare(
        "PNG of a changed screen",
        "ms",
        &own,
        ("scrot, convert and base64", &native),
        Target::TimesBetter(15.0),
    );
    figures.compare("Its size", "kB", &own_bytes, ("convert's", &native_bytes), Target::AtMost(1.5));
}
