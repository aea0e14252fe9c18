//! The line that an author adds for what has vanished.

use kubewright_internal::description::{Description, is_dns_label};

use super::{ShippedLine, ShippedPart};

/// A paragraph for each of `vanished`. `is_remote` says whether a site of that name was another cluster.
pub(crate) fn advice(
    vanished: &[ShippedLine],
    description: &Description,
    is_remote: impl Fn(&str) -> bool,
) -> Vec<String> {
    let is_gone = |name: &str| {
        let is_it = |it: &ShippedLine| it.controller == name && matches!(it.part, ShippedPart::Controller(_));
        vanished.iter().any(is_it)
    };
    let mut paragraphs = Vec::new();
    for entry @ ShippedLine { controller, part } in vanished {
        let in_its_setup =
            |line: String| format!("in the setup of `{controller}`, add `{line}`{}", as_attribute(&line));
        let (harm, remedy) = match part {
            ShippedPart::Controller(kind) => (
                "its Targets and children",
                for_controller(controller, kind, description),
            ),
            // What it had can be judged only once it is known what became of it.
            _ if is_gone(controller) => continue,
            ShippedPart::Cleanup(finalizer) => (
                "the Targets that have this finalizer",
                in_its_setup(for_cleanup(finalizer, description)) + ", which releases it with no cleanup",
            ),
            ShippedPart::Fields(kind) => {
                let call = kind.as_ref().map_or("target_fields()".to_owned(), |kind| {
                    format!("fields::<{}>(Default::default())", type_of(kind))
                });
                let line = format!("let _ = setup.{call};");
                ("these fields", in_its_setup(line) + ", which releases them")
            }
            ShippedPart::Children {
                other_namespaces: false,
                ..
            } if is_covered(entry, vanished) => continue,
            ShippedPart::Children {
                site,
                kind,
                other_namespaces,
            } => {
                let call = match other_namespaces {
                    true => format!(
                        "setup.retired_with::<{}>(kubewright::OwnedOptions::default().other_namespaces());",
                        type_of(kind)
                    ),
                    false => format!("setup.retired::<{}>();", type_of(kind)),
                };
                let remedy = match site {
                    None => in_its_setup(call) + ", which deletes them",
                    Some(site) => {
                        let sort = if is_remote(site) {
                            "remote_cluster"
                        } else {
                            "service_account"
                        };
                        let line = in_its_setup(format!("setup.at(&site, |setup| {{ {call} }});"));
                        format!("{line}, which deletes them. Keep `let site = setup.{sort}({site:?});` for that")
                    }
                };
                ("these children", remedy)
            }
        };
        paragraphs.push(format!("{entry}\n    Nothing would look after {harm}: {remedy}"));
    }
    paragraphs
}

/// How a reconciler that has no `new` of its own makes this call.
fn as_attribute(line: &str) -> String {
    let call = line.split_once("setup.").and_then(|(_, call)| call.strip_suffix(';'));
    match call.filter(|call| !call.starts_with("at(")) {
        Some(call) => format!(" (with `#[derive(Handles)]`, that is `#[setup({call})]` on the struct)"),
        None => String::new(),
    }
}

/// Whether the line for the same kind in other namespaces does for this entry too.
fn is_covered(entry: &ShippedLine, vanished: &[ShippedLine]) -> bool {
    let mut wider = entry.clone();
    if let ShippedPart::Children { other_namespaces, .. } = &mut wider.part {
        *other_namespaces = true;
    }
    vanished.contains(&wider)
}

fn type_of(kind: &str) -> &str {
    kind.split('.').next().unwrap_or(kind)
}

fn for_controller(name: &str, kind: &str, description: &Description) -> String {
    let retired = format!("kubewright::Retired::<{}>::default()", type_of(kind));
    if description.controllers.iter().any(|it| it.name == name) {
        return format!(
            "add `.controller(\"old-{name}\", |setup| {{ setup.renamed_from({name:?}); {retired} }})` to the operator"
        );
    }
    let removed = format!("add `.controller({name:?}, |_| {retired})` to the operator");
    let heirs = description.controllers.iter().filter(|it| it.kind == kind);
    let heirs = Vec::from_iter(heirs.map(|it| format!("`{}`", it.name)));
    if heirs.is_empty() {
        return removed;
    }
    format!(
        "if it was renamed, add `setup.renamed_from({name:?});` to the setup of {}. If it was removed, {removed}",
        heirs.join(" or ")
    )
}

fn for_cleanup(finalizer: &str, description: &Description) -> String {
    let prefix = format!("{}/{}-", description.domain, description.name);
    match finalizer.strip_prefix(&prefix).filter(|name| is_dns_label(name)) {
        Some(name) => format!("setup.retired_finalizer({name:?});"),
        None => format!("setup.retired_finalizer_named({finalizer:?});"),
    }
}
