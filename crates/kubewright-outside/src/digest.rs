//! Short names for long or random things.

use kubewright_runtime::Result;
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};

/// Twenty hex digits. They are stored, so this never changes.
pub(crate) fn short(text: impl AsRef<[u8]>) -> String {
    hex::encode(&digest(&SHA256, text.as_ref()).as_ref()[..10])
}

/// Twice as many hex digits as `BYTES`.
pub(crate) fn random<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    let filled = SystemRandom::new().fill(&mut bytes);
    filled.map_err(|_| "the system gives no random numbers")?;
    Ok(hex::encode(bytes))
}
