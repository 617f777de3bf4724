//! A recording with its events and its frames' times at hand, for a timeline or a report.

use std::path::Path;

use deskgate_api::{Event, Size, Timestamp};

use crate::{Error, Frame, Player};

/// A recording as far as it has been written. Reading proves nothing: see [`crate::verify`].
pub struct Recording {
    player: Player,
    events: Vec<Event>,
    damaged_events: u64,
    frame_times: Vec<Timestamp>,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::load(Player::open(path)?)
    }

    pub fn load(mut player: Player) -> Result<Self, Error> {
        let (mut events, mut damaged_events) = (Vec::new(), 0);
        for event in player.events()? {
            match event {
                Ok(event) => events.push(event),
                Err(Error::Damaged(_)) => damaged_events += 1,
                Err(error) => return Err(error),
            }
        }
        Ok(Self { frame_times: player.frame_times()?, player, events, damaged_events })
    }

    pub fn session(&self) -> &str {
        self.player.session()
    }

    pub fn start(&self) -> Timestamp {
        self.player.start()
    }

    pub fn end(&self) -> Timestamp {
        self.player.end()
    }

    pub fn largest_size(&self) -> Size {
        self.player.largest_size()
    }

    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// How many events could not be read, and are left out.
    pub fn damaged_events(&self) -> u64 {
        self.damaged_events
    }

    /// When each frame appeared, in the order of their numbers.
    pub fn frame_times(&self) -> impl ExactSizeIterator<Item = Timestamp> + DoubleEndedIterator {
        self.frame_times.iter().copied()
    }

    /// The number of the frame that was showing at `time`.
    pub fn frame_number_at(&self, time: Timestamp) -> Option<u64> {
        (self.frame_times.partition_point(|appeared| *appeared <= time) as u64).checked_sub(1)
    }

    /// The pages of the source document.
    pub fn document_pages(&mut self) -> Result<Vec<Vec<u8>>, Error> {
        Ok(self.player.document()?.into_iter().skip(1).collect())
    }

    pub fn frame(&mut self, number: u64) -> Result<Frame, Error> {
        self.player.frame(number).cloned()
    }
}
