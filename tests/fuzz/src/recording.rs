//! Any bytes as a recording, as a live stream's message and as a ledger.

use std::io::Cursor;

use deskgate_recordings::{
    Frame, Player, PointerTrack, Recording, SigningKey, Verification, apply_update, ledger,
};

pub fn read(input: &[u8]) {
    // This key has signed nothing.
    let trusted = [SigningKey::from_bytes(&[1; 32]).public()];
    assert!(Verification::of(input, &trusted).closed().is_none() && ledger::audit(input, &trusted).is_err());
    let _ = apply_update(&mut Frame::default(), input);
    let Ok(mut player) = Player::new(Cursor::new(input.to_vec())) else { return };
    let (count, end) = (player.frame_count(), player.end());
    for number in
        [count.saturating_sub(1), 0, count / 2, player.frame_number_at(end).ok().flatten().unwrap_or(1)]
    {
        let _ = player.frame(number);
    }
    if let Ok(recording) = Recording::load(player) {
        PointerTrack::of(recording.events());
        recording.events().iter().for_each(|event| _ = event.kind.describe());
        if let Ok(draft) = deskgate_gate::suggest::suggest(recording.events())
            && let Ok(profile) = deskgate_gate::profile::Profile::parse(draft.as_bytes())
        {
            deskgate_gate::rehearsal::rehearse(&profile, recording.events());
        }
    }
}
