//! What a release has shipped: its controllers, and their cleanups, kinds of child and `Fields`. Pure.
//!
//! An operator prunes only the kinds that it watches, and releases only the finalizers that it knows. So if one of those
//! left the code and nothing said so, what an earlier release made would stay for ever.

mod advice;

use std::collections::BTreeMap;
use std::fmt;

use kubewright_internal::description::{Description, ShippedController};

pub(crate) use self::advice::advice;

pub(crate) const FILE: &str = "deploy/shipped-kinds.txt";
const RETIRED: &str = "retired";

/// One line of the record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ShippedLine {
    pub(crate) controller: String,
    pub(crate) part: ShippedPart,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ShippedPart {
    /// With the kind of its Targets.
    Controller(String),
    /// With the whole name of its finalizer.
    Cleanup(String),
    /// On this kind, or on the Target itself.
    Fields(Option<String>),
    Children {
        site: Option<String>,
        kind: String,
        other_namespaces: bool,
    },
}

impl ShippedLine {
    /// `None` if it is no entry. Whether it was retired does not matter any more.
    fn parse(line: &str) -> Option<Self> {
        let words = Vec::from_iter(line.split_whitespace());
        let (place, rest) = words.strip_suffix(&[RETIRED]).unwrap_or(&words).split_first()?;
        let (controller, site) = place
            .split_once('/')
            .map_or((*place, None), |(name, site)| (name, Some(site)));
        let children = |kind: &str, other_namespaces| ShippedPart::Children {
            site: site.map(str::to_owned),
            kind: kind.to_owned(),
            other_namespaces,
        };
        let part = match *rest {
            ["controller", "of", kind] => ShippedPart::Controller(kind.to_owned()),
            ["cleanup", finalizer] => ShippedPart::Cleanup(finalizer.to_owned()),
            ["fields", "of", "its", "target"] => ShippedPart::Fields(None),
            ["fields", "of", kind] => ShippedPart::Fields(Some(kind.to_owned())),
            [kind] => children(kind, false),
            [kind, "in", "other", "namespaces"] => children(kind, true),
            _ => return None,
        };
        let controller = controller.to_owned();
        kubewright_internal::description::is_dns_label(&controller).then_some(Self { controller, part })
    }
}

impl fmt::Display for ShippedLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.controller)?;
        match &self.part {
            ShippedPart::Controller(kind) => write!(f, " controller of {kind}"),
            ShippedPart::Cleanup(finalizer) => write!(f, " cleanup {finalizer}"),
            ShippedPart::Fields(kind) => write!(f, " fields of {}", kind.as_deref().unwrap_or("its target")),
            ShippedPart::Children {
                site,
                kind,
                other_namespaces,
            } => {
                let site = site.as_ref().map(|site| format!("/{site}")).unwrap_or_default();
                let reach = if *other_namespaces { " in other namespaces" } else { "" };
                write!(f, "{site} {kind}{reach}")
            }
        }
    }
}

/// The entries of a record. It fails with a line that is none.
pub(crate) fn parse(text: &str) -> Result<Vec<ShippedLine>, &str> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    let lines = lines.map(|line| line.split('#').next().unwrap_or_default().trim());
    let lines = lines.filter(|line| !line.is_empty());
    lines.map(|line| ShippedLine::parse(line).ok_or(line)).collect()
}

/// A record without the lines of one controller.
pub(crate) fn without(text: &str, controller: &str) -> String {
    let is_its = |line: &str| parse(line).is_ok_and(|entries| entries.iter().any(|it| it.controller == controller));
    text.split_inclusive('\n').filter(|line| !is_its(line)).collect()
}

/// The lines that record a build.
pub(crate) fn print(description: &Description) -> String {
    let line = |(entry, is_retired)| match is_retired {
        true => format!("{entry} {RETIRED}\n"),
        false => format!("{entry}\n"),
    };
    entries(description).into_iter().map(line).collect()
}

/// All that a build knows of, each with whether it is retired.
pub(crate) fn entries(description: &Description) -> BTreeMap<ShippedLine, bool> {
    let mut entries = BTreeMap::new();
    let mut add = |controller: &str, part, is_retired: bool| {
        let controller = controller.to_owned();
        *entries.entry(ShippedLine { controller, part }).or_insert(true) &= is_retired;
    };
    for controller in &description.controllers {
        let ShippedController { name, kind, .. } = controller;
        add(name, ShippedPart::Controller(kind.clone()), false);
        for former in &controller.former_names {
            add(former, ShippedPart::Controller(kind.clone()), true);
        }
        for (finalizers, is_retired) in [(&controller.cleanups, false), (&controller.retired_cleanups, true)] {
            for finalizer in finalizers {
                add(name, ShippedPart::Cleanup(finalizer.clone()), is_retired);
            }
        }
        for kind in &controller.fields {
            add(name, ShippedPart::Fields(kind.clone()), false);
        }
    }
    for shipped in &description.shipped_kinds {
        for other_namespaces in [false, shipped.other_namespaces] {
            let part = ShippedPart::Children {
                site: shipped.site.clone(),
                kind: shipped.kind.clone(),
                other_namespaces,
            };
            add(&shipped.controller, part, shipped.is_retired);
        }
    }
    entries
}

/// Those of `earlier` that a build does not know. Each is under the name that its controller now has.
pub(crate) fn vanished(earlier: &[ShippedLine], description: &Description) -> Vec<ShippedLine> {
    let known = entries(description);
    let mut vanished = Vec::new();
    for entry in earlier.iter().filter(|entry| !known.contains_key(entry)) {
        let heir =
            heir_of(&entry.controller, description).filter(|_| !matches!(entry.part, ShippedPart::Controller(_)));
        let entry = ShippedLine {
            controller: heir.map_or(&entry.controller, |heir| &heir.name).clone(),
            part: entry.part.clone(),
        };
        // A finalizer's name has no controller's in it, so its cleanup can move to another one of that kind.
        let has_moved = |other: &ShippedController| {
            let mut cleanups = other.cleanups.iter().chain(&other.retired_cleanups);
            heir.is_some_and(|heir| heir.kind == other.kind)
                && cleanups.any(|it| entry.part == ShippedPart::Cleanup(it.clone()))
        };
        if !known.contains_key(&entry) && !description.controllers.iter().any(has_moved) {
            vanished.push(entry);
        }
    }
    vanished.sort();
    vanished.dedup();
    vanished
}

fn heir_of<'a>(name: &str, description: &'a Description) -> Option<&'a ShippedController> {
    let controllers = || description.controllers.iter();
    let renamed = controllers().find(|it| it.former_names.iter().any(|former| former == name));
    controllers().find(|it| it.name == name).or(renamed)
}
