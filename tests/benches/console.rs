//! The time that the console takes to lay out a frame, with a large diff or wall against a small one.

use std::time::{Duration, Instant};

use deskgate_console::Console;
use deskgate_tests::{StandIn, Window};
use eframe::egui::{Key, Modifiers};

async fn frame_time(window: &mut Window) -> Duration {
    let mut times = Vec::new();
    for _ in 0..200 {
        tokio::time::sleep(Duration::from_millis(10)).await;
        let began = Instant::now();
        window.0.step();
        times.push(began.elapsed());
    }
    times.iter().sum::<Duration>() / times.len() as u32
}

/// Of the approval, and of the wall.
async fn measure(sessions: usize, rows: usize) -> [Duration; 2] {
    let stand_in = StandIn::start(sessions).await;
    stand_in.hold("a", rows);
    let mut window = Window::new(Console::connected(stand_in.client(), Vec::new()).unwrap());
    window.shows("The screen now").await;
    let approval = frame_time(&mut window).await;
    window.key(Modifiers::COMMAND, Key::Num2);
    window.shows("The screen of").await;
    [approval, frame_time(&mut window).await]
}

#[tokio::main]
async fn main() {
    let (small, large) = (measure(1, 0).await, measure(50, 2000).await);
    println!("The mean time of a frame, without its drawing:");
    for (name, (small, large)) in
        ["2 changed rows and 2,002", "1 live session and 50"].into_iter().zip(small.into_iter().zip(large))
    {
        println!("  {name}: {small:.1?} and {large:.1?}; ratio {:.1}", large.div_duration_f64(small));
    }
}
