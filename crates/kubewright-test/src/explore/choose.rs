//! Draws the next step. It looks at the last moment of rest and not at the present, so that a seed gives the same steps
//! however the operator's work is timed.

use std::collections::BTreeSet;

use fastrand::Rng;
use kubewright_internal::json::merge_patch;
use serde_json::{Value, json};

use super::field::Field;
use super::id::{Id, NEIGHBOUR};
use super::rules::ClusterState;
use super::runner::Runner;
use super::step::{Action, Addition, Metadata, Step};
use super::{addresses, drift, spec_edits};
use crate::Result;
use crate::installed::Build;
use crate::proxy::Fault;
use kubewright_internal::rollouts;

/// `None` if the kind of step that was drawn has nothing to work on.
pub(super) fn step(runner: &Runner<'_>, rest: &ClusterState<'_>, random: &mut Rng) -> Result<Option<Step>> {
    let target = random.choice(&runner.fixture.targets).cloned();
    let own_steps = &runner.fixture.config.own_steps;
    let action = match random.u8(..100) {
        _ if runner.fixture.installed.earlier.is_some() && random.u8(..4) == 0 => Some(match runner.replicas.build {
            Build::Earlier => Action::Upgrade,
            Build::Current => Action::RollBack,
        }),
        _ if !own_steps.is_empty() && random.u8(..4) == 0 => {
            let name = random.choice(own_steps.keys()).cloned();
            name.map(|name| Action::Own { name })
        }
        _ if !runner.absent.is_empty() && random.bool() => random
            .choice(&runner.absent)
            .map(|id| Action::Create { object: id.clone() }),
        0..23 => target.map(|id| edit(runner, id, random)).transpose()?.flatten(),
        23..26 => target.map(|object| Action::Delete { object }),
        26..29 => target.map(|object| Action::Orphan { object }),
        29..32 => target.map(|object| Action::Replace { object, force: false }),
        32..34 => target.map(|object| {
            let to = copy_of(&object);
            Action::Copy { object, to }
        }),
        34..37 => Some(Action::Backup),
        37..40 => Some(Action::Restore),
        40..44 => {
            // An operator that needs no Target would install everything before any restore could begin.
            let running = target.is_some() && random.u8(..4) > 0;
            Some(Action::VeleroRestore { running })
        }
        // As one child among many, a password would seldom be lost.
        44..47 => {
            let generated = rest.objects.keys().filter(|id| runner.is_generated(id));
            let object = random.choice(Vec::from_iter(generated)).cloned();
            object.map(|object| Action::Delete { object })
        }
        47..52 => Some(Action::Crash),
        52..54 => Some(Action::Restart),
        54..56 => Some(Action::ChangeLeader),
        56..64 => random.choice(Fault::ALL).map(|fault| {
            let after = random.usize(..3);
            Action::Inject { fault, after }
        }),
        64..68 => workload(rest, random).map(|object| Action::RolloutRestart { object }),
        68..71 => workload(rest, random).map(|object| Action::RefusePods { object }),
        71..74 => random
            .choice([1, 60, 25 * 60])
            .map(|minutes| Action::AdvanceClock { minutes }),
        _ => on_a_child(runner, rest, random),
    };
    Ok(action.map(|action| Step {
        rush: match action {
            Action::Inject { .. } | Action::Backup => true,
            Action::Crash => random.u8(..4) > 0,
            _ => random.u8(..3) == 0,
        },
        action,
    }))
}

fn workload(rest: &ClusterState<'_>, random: &mut Rng) -> Option<Id> {
    let children = rest.record.children.iter().filter(|id| rest.objects.contains_key(id));
    let workloads = children.filter(|id| rollouts::runs_pods_for_good(id.kind()));
    random.choice(Vec::from_iter(workloads)).cloned()
}

fn copy_of(id: &Id) -> Id {
    Id::new(id.kind_name(), id.namespace(), &format!("{}-copy", id.name()))
}

fn edit(runner: &Runner<'_>, object: Id, random: &mut Rng) -> Result<Option<Action>> {
    let fixture = runner.fixture;
    let input = &runner.inputs[&object];
    if let Some(editor) = fixture.config.editors.get(object.kind()) {
        let patch = editor(input, random.u64(..))?;
        return Ok(Some(Action::Edit { object, patch }));
    }
    let Some(schema) = fixture.schemas.get(object.kind_name()) else {
        return Ok(None);
    };
    let Some((name, part)) = spec_edits::part_to_edit(schema, random) else {
        return Ok(None);
    };
    let edited = spec_edits::edited(part, &input[name], &fixture.samples[&object][name], random);
    let mut patch = json!({name: merge_patch(&input[name], &edited)});
    if fixture.has_real_rollouts {
        spec_edits::keep_numbers_small(&mut patch);
    }
    let mut after = input.clone();
    json_patch::merge(&mut after, &patch);
    if addresses::of(schema, &after) != addresses::of(schema, input) {
        return Ok(None);
    }
    Ok(Some(Action::Edit { object, patch }))
}

fn on_a_child(runner: &Runner<'_>, rest: &ClusterState<'_>, random: &mut Rng) -> Option<Action> {
    let ownership = &runner.fixture.ownership;
    // A child with more fields has more that can go wrong, so each field has the same chance.
    let children = rest
        .record
        .children
        .iter()
        .filter_map(|id| rest.objects.get_key_value(id));
    let mut fields: Vec<(&Id, &Value, Field)> = Vec::new();
    for (id, child) in children {
        let declared = rest.record.ever_declared.get(id).cloned();
        let declared: BTreeSet<Field> = declared.unwrap_or_else(|| Field::applied_by(&ownership.operator, child));
        let present = declared.into_iter().filter(|field| field.get(child).is_some());
        fields.extend(present.map(|field| (id, &**child, field)));
    }
    let (id, child, field) = random.choice(fields)?;
    let object = id.clone();
    // Kubernetes holds a claim for as long as a pod uses it.
    let can_go = !runner.fixture.has_real_rollouts || id.kind() != "PersistentVolumeClaim";
    match random.u8(..100) {
        // The rest of an ensured child is not the operator's to put back.
        0..52 if rest.record.ensured.contains(id) && !field.starts_with(&["metadata"]) => None,
        0..28 if !ownership.is_about_ownership(&field) => {
            let field = random
                .choice(field.keys())
                .map_or(field.clone(), |key| field.member(&key));
            let to = drift::other_value(id.kind(), field.get(child)?)?;
            Some(Action::Change { object, field, to })
        }
        // Its reference has the Target's uid, which another run of these steps would not have.
        28..52 if !field.starts_with(&["metadata", "ownerReferences"]) => Some(Action::Remove { object, field }),
        52..61 => random.choice(Addition::ALL).map(|what| Action::Add { object, what }),
        61..78 => random.choice(Metadata::ALL).map(|what| Action::Strip { object, what }),
        78..86 => {
            let force = can_go && random.bool();
            Some(Action::Replace { object, force })
        }
        86..93 => {
            let to = match runner.view.scope.is_cluster_wide || random.bool() {
                true => copy_of(id),
                false => Id::new(id.kind_name(), Some(NEIGHBOUR), id.name()),
            };
            Some(Action::Copy { object, to })
        }
        93.. if can_go => Some(Action::Delete { object }),
        _ => None,
    }
}
