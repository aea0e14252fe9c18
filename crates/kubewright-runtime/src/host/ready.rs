//! Gives `Ready` to a controller of each of the operator's own kinds, if none has asked for the status.
//!
//! Without it, a kind with the standard status would never be ready, and whoever waits for it would wait for ever.

use kube::core::ApiResource;
use serde_json::Value;

use crate::author::Declarations;
use crate::controller::Config;
use crate::pass::state::StatusRole;

#[derive(Default)]
pub(super) struct ReadyByDefault {
    /// Each version of a kind that the operator ships, and what makes its schema.
    pub(super) kinds: Vec<(ApiResource, fn() -> Value)>,
    /// The places of the controllers that keep `Ready` only because no other does.
    assigned: Vec<usize>,
}

impl ReadyByDefault {
    /// A controller that is added later may ask for the status itself.
    pub(super) fn withdraw(&mut self, controllers: &mut [Config]) {
        for place in self.assigned.drain(..) {
            controllers[place].definition.handles.status = StatusRole::None;
        }
    }

    pub(super) fn assign(&mut self, controllers: &mut [Config], declarations: &mut Declarations) {
        for place in 0..controllers.len() {
            if self.is_to_keep_ready(&controllers[place], controllers) {
                let controller = &mut controllers[place];
                controller.definition.handles.status = StatusRole::Owner;
                declarations.grant(&controller.targets, "/status", &["patch"]);
                self.assigned.push(place);
            }
        }
    }

    fn is_to_keep_ready(&self, controller: &Config, all: &[Config]) -> bool {
        let kind = &controller.targets.kind;
        let writes_the_status = |other: &Config| {
            let has_the_kind = other.targets.kind.qualified == kind.qualified;
            let stands_on_it = other
                .definition
                .origin
                .status_object()
                .is_some_and(|it| it.source.kind.qualified == kind.qualified);
            (has_the_kind || stands_on_it) && other.definition.handles.status != StatusRole::None
        };
        let is_standard = |schema: Value| {
            let fields = &schema["properties"]["status"]["properties"];
            fields["conditions"].is_object() && fields["observedGeneration"].is_object()
        };
        !controller.is_a_companion
            && !all.iter().any(writes_the_status)
            && self
                .kinds
                .iter()
                .any(|(shipped, schema)| *shipped == kind.api && is_standard(schema()))
    }
}
