//! `cargo xtask new` and `cargo xtask remove`.

mod add;
mod import;
mod kinds;
mod parts;
mod remove;
mod scaffold;

pub(crate) use add::{New, run as add};
pub(crate) use import::Import;
pub(crate) use remove::{Remove, run as remove};

/// A kind that exists already.
#[derive(Clone, clap::Args)]
struct Named {
    /// The kind, such as Backup
    kind: String,
    /// Its API group, where two groups have the kind. `core` is that of Pods and ConfigMaps
    #[arg(long)]
    group: Option<String>,
}
