//! Whether this replica's controllers can start. One that cannot leaves the work to those that can.

use tokio_util::sync::CancellationToken;

/// Each token is cancelled when what it stands for has come about.
#[derive(Clone, Default)]
pub(crate) struct Ability {
    /// Every controller has its caches, and whatever else its passes wait for.
    pub(crate) whole: CancellationToken,
    /// At least one has.
    pub(crate) partial: CancellationToken,
}
