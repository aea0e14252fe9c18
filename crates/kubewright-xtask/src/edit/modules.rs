//! `mod` declarations.

use syn::{Item, UseTree};

use super::Edits;
use super::syntax::{cut, insert_below, parse, range};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    Private,
    Public,
    /// Private, with its items exported.
    Flattened,
}

pub(crate) fn declare(edits: &mut Edits<'_>, path: &str, name: &str, style: Style) {
    let lines = match style {
        Style::Private => vec![format!("mod {name};")],
        Style::Public => vec![format!("pub mod {name};")],
        Style::Flattened => vec![format!("mod {name};"), format!("pub use self::{name}::*;")],
    };
    let instruction = format!(
        "{path} is missing or does not parse. Declare the new module:\n{}",
        lines.join("\n")
    );
    let Some(mut text) = edits.read(path) else {
        return edits.leave_to_author(instruction);
    };
    for (line, find) in lines.iter().zip([declared, exported]) {
        let Some(file) = parse(&text) else {
            return edits.leave_to_author(instruction);
        };
        let peers: Vec<(String, &Item)> = file.items.iter().filter_map(|item| Some((find(item)?, item))).collect();
        text = match peers.iter().rfind(|(other, _)| **other <= *name).or(peers.last()) {
            _ if peers.iter().any(|(other, _)| other == name) => text,
            Some((_, item)) => insert_below(&text, range(item).end, line),
            None if text.trim().is_empty() => format!("{line}\n"),
            None => format!("{}\n\n{line}\n", text.trim_end()),
        };
    }
    edits.update_rust(path, text);
}

pub(crate) fn undeclare(edits: &mut Edits<'_>, path: &str, name: &str) {
    let Some((file, text)) = edits.read(path).and_then(|text| Some((parse(&text)?, text))) else {
        return edits.leave_to_author(format!(
            "{path} is missing or does not parse. Remove this line:\nmod {name};"
        ));
    };
    let its = file
        .items
        .iter()
        .rev()
        .filter(|item| declared(item).or(exported(item)).is_some_and(|it| it == name));
    edits.update_rust(path, its.fold(text, |text, item| cut(&text, range(item))));
}

fn declared(item: &Item) -> Option<String> {
    if let Item::Mod(module) = item {
        module.content.is_none().then(|| module.ident.to_string())
    } else {
        None
    }
}

/// The module of `pub use self::name::..`.
fn exported(item: &Item) -> Option<String> {
    let Item::Use(syn::ItemUse {
        vis: syn::Visibility::Public(_),
        tree: UseTree::Path(first),
        ..
    }) = item
    else {
        return None;
    };
    match &*first.tree {
        UseTree::Path(second) if first.ident == "self" || first.ident == "crate" => Some(second.ident.to_string()),
        _ => Some(first.ident.to_string()),
    }
}
