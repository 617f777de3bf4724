mod export;
mod period;
mod story;

use deskgate_recordings::SigningKey;

fn key() -> SigningKey {
    SigningKey::from_bytes(&[7; 32])
}
