mod export;
mod period;

use deskgate_recordings::SigningKey;

fn key() -> SigningKey {
    SigningKey::from_bytes(&[7; 32])
}
