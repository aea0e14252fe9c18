//! Rust types from a CRD. They read every object that the CRD admits, and write it back as it was.

mod model;
mod names;
mod root;
mod shapes;
mod source;

use kubewright_schema::node::{self, text};
use serde_json::Value;

use self::source::Source;

/// A Rust module, not yet formatted.
pub struct Module {
    pub source: String,
    /// The name of the type of a whole object.
    pub root: String,
}

/// `version` is one of the versions of `crd`, in which `lint` has found no error. `with_schema` derives `JsonSchema`,
/// which doubles the time to compile and which only an operator's own kinds need.
pub fn module(crd: &Value, version: &Value, with_schema: bool) -> Module {
    let model = shapes::model(text(&crd["spec"]["names"]["kind"]), node::root(version));
    let mut source = Source::new(with_schema);
    let mut body = root::write(&mut source, &model, crd, version);
    for item in &model.items {
        body += &source.item(item);
    }
    Module {
        source: source.finish(&body),
        root: model.name,
    }
}
