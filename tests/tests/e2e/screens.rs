//! Screenshots: when they are ready, and what their coordinates mean.

use deskgate_api::*;
use deskgate_tests::*;
use image::RgbImage;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::OFFLINE;

const RED: [u8; 3] = [255, 0, 0];
const GREEN: [u8; 3] = [0, 255, 0];
const WHITE: [u8; 3] = [255; 3];

/// A command that gives the whole terminal this colour.
fn paint([red, green, blue]: [u8; 3]) -> String {
    format!(r"printf '\e]11;#{red:02x}{green:02x}{blue:02x}\a'")
}

fn decode(bytes: &[u8]) -> RgbImage {
    image::load_from_memory(bytes).unwrap().into_rgb8()
}

fn background(picture: &RgbImage) -> [u8; 3] {
    picture.get_pixel(picture.width() - 20, picture.height() - 20).0
}

async fn look(desktop: &Desktop, options: PictureOptions) -> RgbImage {
    decode(&desktop.agent.screenshot_with(&desktop.id, &options, false).await.unwrap().0)
}

/// Gives what had not settled, and the screenshot of the same answer.
async fn act(desktop: &Desktop, batch: Value) -> (Option<Unrest>, RgbImage) {
    use base64::Engine;
    let batch = ActionBatch {
        screenshot: Some(WantedPicture::Plain(true)),
        ..serde_json::from_value(batch).unwrap()
    };
    let answer = desktop.agent.act_and_look(&desktop.id, &batch).await.unwrap();
    assert!(answer.results.iter().all(|result| result.status == ActionStatus::Done), "{:?}", answer.results);
    assert_eq!(answer.settled, answer.unsettled.is_none());
    (
        answer.unsettled,
        decode(&base64::prelude::BASE64_STANDARD.decode(answer.screenshot.unwrap().data).unwrap()),
    )
}

async fn command(desktop: &Desktop, line: &str, settle_seconds: u32) -> (Option<Unrest>, RgbImage) {
    act(
        desktop,
        json!({"actions": [{"type": "type", "text": format!("{line}\n")}], "settle_seconds": settle_seconds}),
    )
    .await
}

#[tokio::test]
async fn the_answer_waits_for_the_application_but_not_for_a_spinner_and_says_when_it_gave_up() {
    let manager = Manager::serve(&[("test.toml", OFFLINE)]);
    let desktop = Desktop::start(&manager, "test").await;
    let first = look(&desktop, Default::default()).await;
    assert!(
        background(&first) == WHITE && first.pixels().any(|pixel| pixel.0 == [0; 3]),
        "the first frame is drawn"
    );

    let work = "for ((i = 0; i < 20000; i++)); do :; done";
    for colour in [RED, GREEN] {
        let (unrest, picture) = command(&desktop, &format!("{work}; {}", paint(colour)), 60).await;
        assert_eq!((unrest, background(&picture)), (None, colour));
    }
    let spin = r"(while :; do for c in / - '\' '|'; do printf '\e7\e[1;99H%s\e8' $c; read -t.02 <>/tmp/nap; done; done) &";
    assert_eq!(command(&desktop, &format!("mkfifo /tmp/nap; {spin}"), 60).await.0, None);
    let (unrest, picture) = command(&desktop, &paint(RED), 60).await;
    assert_eq!((unrest, background(&picture)), (None, RED));
    assert_eq!(command(&desktop, "kill %1; while :; do :; done", 1).await.0, Some(Unrest::Application));
}

#[tokio::test]
async fn the_answer_waits_for_the_host_but_not_for_a_long_poll_or_a_held_request() {
    let host = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let profile = format!(
        "{OFFLINE}ungated = true\negress = {{ host = 'erp.test', address = '127.0.0.1', ports = [{{ port = 80, protocol = 'http', upstream_port = {} }}] }}
        [wire]\ndefault = 'hold'
        rules = [{{ name = 'a', verdict = 'allow', path = '/slow' }}, {{ name = 'b', verdict = 'allow', path = '/bus', long_poll = true }}]",
        host.local_addr().unwrap().port()
    );
    let manager = Manager::serve(&[("test.toml", &profile)]);
    let desktop = Desktop::start(&manager, "test").await;
    let next_request = async || {
        let mut connection = host.accept().await.unwrap().0;
        assert!(connection.read(&mut [0; 1000]).await.unwrap() > 0);
        connection
    };
    let nothing = |seconds: u32| act(&desktop, json!({"actions": [], "settle_seconds": seconds}));

    command(&desktop, "curl -s erp.test/bus &", 60).await;
    let _long_poll = next_request().await;
    assert_eq!(nothing(20).await.0, None);

    command(&desktop, &format!("curl -s erp.test/slow; {}", paint(GREEN)), 1).await;
    let mut slow = next_request().await;
    assert_eq!(nothing(1).await.0, Some(Unrest::Network));
    slow.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n").await.unwrap();
    assert_eq!(nothing(1).await.0, Some(Unrest::Network), "the body is still to come");
    let ((unrest, picture), _) = tokio::join!(nothing(60), slow.write_all(b"."));
    assert_eq!((unrest, background(&picture)), (None, GREEN));

    let held = desktop
        .attempt(vec![Action::type_text("curl -s erp.test/post\n"), Action::Wait { seconds: 120.0 }])
        .await;
    assert_eq!(held.status, ActionStatus::Held);
    assert_eq!(nothing(20).await.0, None);
}

#[tokio::test]
#[ignore = "run by make test-full"]
async fn a_shrunk_session_has_one_coordinate_space_even_through_a_change_of_resolution() {
    let manager = Manager::serve(&[("test.toml", OFFLINE)]);
    let screenshots = ScreenshotSettings { max_width: Some(640), ..Default::default() };
    let new = NewSession { profile: "test".into(), screenshots, ..Default::default() };
    let desktop = Desktop::start_as(&manager, &manager.operator, new).await;
    let screen = async || desktop.agent.session(&desktop.id).await.unwrap().screen.to_string();
    assert_eq!(screen().await, "640x400");
    assert_eq!(desktop.find("window", "Terminal").await, Rect { x: 0, y: 0, width: 640, height: 400 });

    // One red character cell at the top right.
    let (_, picture) = command(&desktop, r"clear; printf '\e7\e[3;135H\e[48;2;255;0;0m \e[m\e8'", 60).await;
    let red_in = |picture: &RgbImage| {
        let red: Vec<_> = picture.enumerate_pixels().filter(|(_, _, pixel)| pixel.0 == RED).collect();
        let middle = |side: fn(&(u32, u32, &image::Rgb<u8>)) -> u32| {
            red.iter().map(side).sum::<u32>() as i32 / red.len() as i32
        };
        Point { x: middle(|pixel| pixel.0), y: middle(|pixel| pixel.1) }
    };
    let mark = red_in(&picture);
    let zoomed = look(
        &desktop,
        PictureOptions { zoom: Some(Rect { x: 480, y: 0, width: 160, height: 100 }), ..Default::default() },
    )
    .await;
    let seen = red_in(&zoomed);
    assert_eq!(zoomed.dimensions(), (640, 400));
    assert!(
        (480 + seen.x / 4).abs_diff(mark.x) <= 1 && (seen.y / 4).abs_diff(mark.y) <= 1,
        "{seen:?} {mark:?}"
    );
    desktop.run(vec![Action::type_text("printf '\\e[?9;1006h\\e[6n'; read -sdR\n")]).await;
    assert_eq!(desktop.received(vec![Action::click(mark, 1), Action::key("Enter")]).await, "\x1b[<0;135;3M");
    assert_eq!(
        refusal(desktop.agent.act(&desktop.id, vec![Action::click(Point { x: 640, y: 0 }, 1)]).await),
        422
    );

    // 1400 is no multiple of 16, which QEMU pads to.
    for (mode, shown, clicked) in [("1024x768", (640, 480), "960,640"), ("1400x1050", (640, 480), "1313,876")]
    {
        let (unrest, picture) = command(&desktop, &format!("xrandr -s {mode}"), 60).await;
        assert_eq!((unrest, picture.dimensions(), background(&picture)), (None, shown, WHITE), "{mode}");
        assert_eq!(screen().await, "640x480");
        desktop.run(actions(json!([{"type": "move", "x": 600, "y": 400}]))).await;
        let place = desktop.shell("eval $(xdotool getmouselocation --shell); echo $X,$Y").await;
        assert_eq!(place, clicked, "{mode}");
    }
}

#[tokio::test]
async fn the_pointer_can_be_shown_and_is_never_a_change() {
    let manager = Manager::serve(&[("test.toml", OFFLINE)]);
    let desktop = Desktop::start(&manager, "test").await;
    let (_, before) = act(&desktop, json!({"actions": []})).await;
    let (_, after) = act(&desktop, json!({"actions": [{"type": "move", "x": 700, "y": 500}]})).await;
    assert!(before == after);
    let shown = look(&desktop, PictureOptions { pointer: Some(true), ..Default::default() }).await;
    let drawn = shown.enumerate_pixels().find(|(x, y, pixel)| *pixel != after.get_pixel(*x, *y));
    assert_eq!(drawn.map(|(x, y, _)| (x, y)), Some((700, 500)));

    let jpeg = PictureOptions { format: Some(Format::Jpeg), quality: Some(60), ..Default::default() };
    let (bytes, _) = desktop.agent.screenshot_with(&desktop.id, &jpeg, true).await.unwrap();
    assert_eq!(
        (image::guess_format(&bytes).unwrap(), background(&decode(&bytes))),
        (image::ImageFormat::Jpeg, WHITE)
    );
    let given = desktop.events().await.into_iter().filter_map(|event| match event {
        EventKind::Screenshot { frame, rendering, .. } => {
            Some((frame, rendering.and_then(|drawn| drawn.jpeg_quality)))
        }
        _ => None,
    });
    let (frames, qualities): (Vec<_>, Vec<_>) = given.unzip();
    assert_eq!((frames.first(), qualities), (frames.last(), vec![None, None, None, Some(60)]));
}

#[tokio::test]
#[ignore = "the guest idles for a minute; run by make test-full"]
async fn a_screen_that_was_still_for_a_minute_is_current() {
    let manager = Manager::serve(&[("test.toml", OFFLINE)]);
    let desktop = Desktop::start(&manager, "test").await;
    desktop.shell(&format!("sleep 60; {} >/dev/tty", paint(GREEN))).await;
    for _ in 0..2 {
        let (bytes, unrest) =
            desktop.agent.screenshot_with(&desktop.id, &Default::default(), true).await.unwrap();
        assert_eq!((unrest, background(&decode(&bytes))), (None, GREEN));
    }
}

#[tokio::test]
#[ignore = "a few minutes; run by make test-full"]
async fn no_picture_is_stale_in_five_hundred_steps() {
    let manager = Manager::serve(&[("test.toml", OFFLINE)]);
    let desktop = Desktop::start(&manager, "test").await;
    command(&desktop, r"while read -sn1 c; do printf '\e]11;#%s%s0000\a' $c $c; done", 60).await;
    for digit in (1..=9).cycle().take(500) {
        let (unrest, picture) =
            act(&desktop, json!({"actions": [{"type": "key", "keys": digit.to_string()}]})).await;
        assert_eq!((unrest, background(&picture)), (None, [digit * 0x11, 0, 0]));
    }
}
