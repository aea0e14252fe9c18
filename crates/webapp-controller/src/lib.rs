//! What the reference operator does with a WebApp.

mod admission;
mod children;
mod webapp;

pub use admission::{NameLabel, PinnedImage};
pub use webapp::WebApps;
