//! One build after another, in either order.

mod dropped;
mod renamed;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kubewright::{Operator, Outcome, Owned, OwnedOptions, Pass, Reconciler, Setup};
use serde_json::json;

use crate::bench::*;

/// Applies a ConfigMap for each of `spec.children` that begins with its prefix, in the namespace `spec.mode`.
struct Maps {
    maps: Owned<ConfigMap>,
    prefix: &'static str,
}

impl Reconciler for Maps {
    type Target = Widget;

    async fn reconcile(&self, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        for name in widget.spec.children.iter().filter(|it| it.starts_with(self.prefix)) {
            let namespace = Some(&widget.spec.mode).filter(|it| !it.is_empty());
            let data = json!({format!("key-{}", widget.spec.n): ""});
            let map = json!({"metadata": {"name": name, "namespace": namespace}, "data": data});
            self.maps.apply(pass, from(map)).await?;
        }
        Ok(Outcome::done())
    }
}

/// Adds a controller whose children may be anywhere. The one with the prefix `a` keeps the status.
fn with_maps(operator: Operator, name: &str, prefix: &'static str) -> Operator {
    operator.controller(name, |setup: &mut Setup<Maps>| {
        if prefix == "a" {
            setup.status::<WidgetStatus>();
        }
        let maps = setup.owns_with(OwnedOptions::default().other_namespaces());
        Maps { maps, prefix }
    })
}

fn managers(object: &impl ResourceExt) -> String {
    Vec::from_iter(object.managed_fields().iter().filter_map(|it| it.manager.clone())).join(" ") + " "
}
