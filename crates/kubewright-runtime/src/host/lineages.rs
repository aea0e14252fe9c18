//! Tells each controller what the others in its build could inherit too.

use crate::controller::Config;
use crate::model::{Estate, Identity, Lineage};
use crate::pass::state::FieldsOf;

pub(super) fn settle(controllers: &mut [Config], identity: &Identity) {
    let lineages = Vec::from_iter(controllers.iter().map(|it| lineage_of(it, controllers, identity)));
    for (controller, lineage) in controllers.iter_mut().zip(lineages) {
        controller.definition.lineage = lineage;
    }
}

fn lineage_of(own: &Config, all: &[Config], identity: &Identity) -> Lineage {
    let mut lineage = Lineage {
        former_names: own.definition.lineage.former_names.clone(),
        ..Lineage::default()
    };
    for other in all {
        let (definition, handles) = (&other.definition, &other.definition.handles);
        let is_itself = definition.id == own.definition.id;
        let is_on_its_kind = other.targets.kind.qualified == own.targets.kind.qualified;
        let former_names = definition.lineage.former_names.iter().filter(|_| !is_itself);
        for name in former_names.chain([&definition.name]) {
            lineage.all_names.insert(name.clone());
            if is_on_its_kind {
                lineage.names_on_its_kind.insert(name.clone());
                lineage.known_finalizers.insert(identity.children_finalizer(name));
            }
        }
        if is_on_its_kind {
            let cleanups = handles.finalizers.iter().chain(&handles.retired_finalizers);
            lineage.known_finalizers.extend(cleanups.cloned());
        }
        if is_itself {
            continue;
        }
        let is_contested = |estate: &Estate| is_on_its_kind || matches!(estate, Estate::Fields(_));
        lineage.contested.extend(estates(other).filter(is_contested));
        let selector = &other.targets.selector;
        if is_on_its_kind && (*selector == own.targets.selector || selector.selects_all()) {
            lineage
                .finalizers_of_siblings
                .extend(handles.children_finalizer.clone());
        }
    }
    lineage
}

fn estates(controller: &Config) -> impl Iterator<Item = Estate> {
    let handles = &controller.definition.handles;
    let at_sites = handles.sites.iter().flat_map(|site| &site.children);
    let children = handles.children.iter().chain(at_sites);
    let fields = handles.fields.iter().map(|handle| match handle {
        FieldsOf::Target(_) => &controller.targets.kind,
        FieldsOf::Others { source, .. } => &source.kind,
    });
    children
        .map(|handle| Estate::Children(handle.kind().qualified.clone()))
        .chain(fields.map(|kind| Estate::Fields(kind.qualified.clone())))
        .chain((!handles.discoveries.is_empty()).then_some(Estate::AnyChildren))
        .chain(handles.note_backups.is_some().then_some(Estate::Notes))
        .chain(controller.locations.is_some().then_some(Estate::Locations))
}
