//! The promises of `docs/children.md`, a file for each.

mod data;
mod deleting;
mod handing_over;
mod history;
mod migration;
mod refusals;
mod returning;
mod scene;
mod stale_views;
