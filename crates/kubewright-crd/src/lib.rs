//! Reads CRD files, whoever wrote them, and checks, compares and documents them. It does no I/O, and is not public API.

#![allow(missing_docs)]

mod cel;
mod diff;
mod editor;
mod finding;
mod input;
mod lint;
mod reference;
mod validate;

pub use diff::diff;
pub use editor::editor_schema;
pub use finding::{Finding, Severity};
pub use input::{SIZE_LIMIT, crds, documents};
pub use lint::lint;
pub use reference::reference;
pub use validate::validate_object;
