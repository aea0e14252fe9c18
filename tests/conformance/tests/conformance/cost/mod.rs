//! What a job costs in writes and passes, and that this grows no faster than the job.

mod batches;
mod progress;
mod turns;
mod wakes;
