//! Reads CRD files, whoever wrote them, and checks, compares, documents and imports them. It does no I/O, and is not public API.

#![allow(missing_docs)]

mod cel;
mod diff;
mod editor;
mod finding;
mod import;
mod input;
mod lint;
mod reference;
mod validate;

pub use diff::{diff, invalid_sides};
pub use editor::editor_schema;
pub use finding::{Finding, Severity};
pub use import::{Module, module};
pub use input::{SIZE_LIMIT, crds, documents, original_text};
pub use lint::lint;
pub use reference::reference;
pub use validate::validate_object;
