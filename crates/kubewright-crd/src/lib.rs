//! Reads CRD files, whoever wrote them, and checks, compares, documents and imports them. It does no I/O, and is not public API.

#![allow(missing_docs)]
#![cfg_attr(
    not(all(feature = "cel", feature = "import")),
    allow(dead_code, reason = "what is left out uses it")
)]

#[cfg(feature = "cel")]
mod cel;
#[cfg(feature = "cel")]
mod diff;
mod editor;
mod finding;
#[cfg(feature = "import")]
mod import;
mod input;
mod lint;
#[cfg(feature = "cel")]
mod olm;
mod reference;
mod validate;

#[cfg(feature = "cel")]
pub use diff::{diff, invalid_sides};
pub use editor::editor_schema;
pub use finding::{Finding, Severity};
#[cfg(feature = "import")]
pub use import::{Module, module};
pub use input::{SIZE_LIMIT, crds, documents, original_text};
pub use lint::lint;
#[cfg(feature = "cel")]
pub use olm::refused_by_olm;
pub use reference::reference;
pub use validate::validate_object;
