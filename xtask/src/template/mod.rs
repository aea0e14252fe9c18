//! The project template: writing a project from it, and keeping its derived files current.

mod derived;
mod layout;
mod render;

pub use self::derived::sync;
pub use self::render::render;
