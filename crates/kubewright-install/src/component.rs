use serde_json::Value;

/// An optional part of an install. It is a kustomize component, and a switch of the chart.
pub struct Component {
    pub name: &'static str,
    pub about: &'static str,
    pub objects: Vec<Value>,
    /// Strategic merge patches to the base.
    pub patches: Vec<Value>,
}
