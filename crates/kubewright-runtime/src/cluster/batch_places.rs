use tokio::sync::Semaphore;

/// How many writes the batches of all passes may have under way, beside one for each batch. By default the API server queues
/// 300 requests of one ServiceAccount before it refuses any.
pub(crate) struct BatchPlaces {
    pub(crate) prompt: Semaphore,
    /// For those that have been kept waiting, as by a webhook that does not answer.
    pub(crate) slow: Semaphore,
}

impl Default for BatchPlaces {
    fn default() -> Self {
        Self {
            prompt: Semaphore::new(48),
            slow: Semaphore::new(128),
        }
    }
}
