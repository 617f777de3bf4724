//! Tells a screen that is being drawn from one on which only a caret blinks or a spinner turns.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use deskgate_recordings::Frame;
use tokio::time::{Instant, timeout_at};

use crate::Screen;

const CELL: i32 = 16;
/// Room for a large spinner, or a thin progress bar across a dialog.
const MAX_ANIMATED_CELLS: usize = 64;
/// A place that has changed this often during one wait is taken to be animated.
const REPEATS: u32 = 2;

#[derive(Default)]
pub struct Motion {
    last: Option<Arc<Frame>>,
    changes: HashMap<(i32, i32), u32>,
}

impl Motion {
    /// Waits until there has been nothing but animation for `quiet`. True if that took no second start.
    pub async fn quiet(&mut self, screen: &Screen, quiet: Duration) -> bool {
        let (mut screen, mut was_quiet) = (screen.clone(), true);
        self.is_real_change(screen.frame());
        let mut until = Instant::now() + quiet;
        while let Ok(Some(frame)) = timeout_at(until, screen.changed()).await {
            if self.is_real_change(frame) {
                (until, was_quiet) = (Instant::now() + quiet, false);
            } else if Instant::now() >= until {
                break;
            }
        }
        was_quiet
    }

    fn is_real_change(&mut self, frame: Arc<Frame>) -> bool {
        let Some(last) = self.last.replace(frame.clone()).filter(|last| !Arc::ptr_eq(last, &frame)) else {
            return false;
        };
        let (mut cells, mut has_new_place) = (0, false);
        for cell in frame.grid(CELL).filter(|cell| frame.differs(&last, *cell)) {
            let changes = self.changes.entry((cell.x, cell.y)).or_default();
            (cells, has_new_place, *changes) = (cells + 1, has_new_place || *changes < REPEATS, *changes + 1);
        }
        has_new_place || cells > MAX_ANIMATED_CELLS
    }
}

#[cfg(test)]
mod tests {
    use deskgate_api::{Rect, Size};

    use super::*;

    #[test]
    fn a_small_place_that_keeps_changing_stops_counting_and_nothing_else_does() {
        let (mut motion, mut frame, mut shade) =
            (Motion::default(), Frame::black(Size { width: 640, height: 480 }).unwrap(), 0);
        let mut paint = |x, side| {
            shade += 1;
            frame.rows_mut(Rect { x, y: 0, width: side, height: side }).for_each(|row| row.fill(shade));
            motion.is_real_change(Arc::new(frame.clone()))
        };
        assert_eq!([0; 5].map(|x| paint(x, 32)), [false, true, true, false, false]);
        assert!(paint(300, 2), "a digit elsewhere");
        assert_eq!([0; 4].map(|x| paint(x, 400)), [true; 4], "a window that is redrawn");
    }
}
