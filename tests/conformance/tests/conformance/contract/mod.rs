//! The promises of `docs/children.md`, a file for each.

mod cleaning_up;
mod data;
mod deleting;
mod handing_over;
mod history;
mod made_once;
mod migration;
mod notes;
mod refusals;
mod retaining;
mod returning;
mod scene;
mod stale_views;
mod stopping_early;
