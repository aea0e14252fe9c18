//! What authors write against: `Reconciler`, `Setup`, `Pass` and the handles.
//!
//! This is the only layer that knows the author's types. It turns them into bytes and back, and leaves every decision
//! to the layers below.

mod declarations;
mod effects;
mod ending;
mod extensions;
pub(crate) mod handles;
mod logic;
mod manifests;
pub(crate) mod outside;
mod pass;
mod reconciler;
mod retired;
mod setup;
mod target;
mod workflow;

pub(crate) use self::declarations::Declarations;
pub use self::ending::PassEnding;
pub use self::extensions::PassExtensions;
pub use self::logic::OutsideChildren;
pub use self::manifests::{ManifestOptions, ManifestSet, Manifests};
pub use self::pass::Pass;
pub use self::reconciler::{Handler, Reconciler};
pub use self::retired::Retired;
pub use self::setup::{Handle, Setup, SetupExtensions};
pub use self::target::{Dynamic, External, Singleton, Target};
pub use self::workflow::{Step, Workflow};
