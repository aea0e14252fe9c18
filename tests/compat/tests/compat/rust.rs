//! The public Rust items, read from the source. The lint `unreachable_pub` keeps `pub` from meaning anything else.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use syn::spanned::Spanned;
use syn::{Attribute, ImplItem, Item, TraitItem, UseTree, Visibility};

const CRATES: [&str; 7] = [
    "kubewright",
    "kubewright-api",
    "kubewright-kit",
    "kubewright-runtime",
    "kubewright-server",
    "kubewright-test",
    "kubewright-xtask",
];

/// Source text on one line, without what only the layout or the body needs.
fn text(node: &impl Spanned) -> String {
    let text = node
        .span()
        .source_text()
        .unwrap_or_default()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    text.replace("( ", "(")
        .replace(", )", ")")
        .replace("(mut self", "(self")
        .trim_end_matches(',')
        .to_owned()
}

fn is_shown(visibility: &Visibility, attributes: &[Attribute]) -> bool {
    matches!(visibility, Visibility::Public(_)) && !is_hidden(attributes)
}

fn is_hidden(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| text(attribute) == "#[doc(hidden)]")
}

fn names(tree: &UseTree) -> Vec<String> {
    match tree {
        UseTree::Path(path) => names(&path.tree),
        UseTree::Group(group) => group.items.iter().flat_map(names).collect(),
        leaf => vec![text(leaf)],
    }
}

fn items(path: &Path) -> Result<Vec<Item>> {
    if !path.is_dir() {
        return Ok(syn::parse_file(&std::fs::read_to_string(path)?)?.items);
    }
    let each = std::fs::read_dir(path)?.map(|entry| items(&entry?.path()));
    Ok(each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

fn traits(attributes: &[Attribute]) -> Vec<String> {
    let all = attributes.iter().map(text);
    let lists = all.filter_map(|it| Some(it.strip_prefix("#[derive(")?.strip_suffix(")]")?.to_owned()));
    lists
        .flat_map(|list| {
            list.split(", ")
                .map(|name| format!("derives {name}"))
                .collect::<Vec<_>>()
        })
        .collect()
}

/// The name that an item belongs to, and what it promises.
fn promises(item: &Item) -> Option<(String, Vec<String>)> {
    let (name, lines) = match item {
        Item::Fn(it) if is_shown(&it.vis, &it.attrs) => (&it.sig.ident, vec![text(&it.sig)]),
        Item::Type(it) if is_shown(&it.vis, &it.attrs) => (
            &it.ident,
            vec![format!("type{} = {}", text(&it.generics), text(&it.ty))],
        ),
        Item::Struct(it) if is_shown(&it.vis, &it.attrs) => {
            let fields = it
                .fields
                .iter()
                .filter(|field| is_shown(&field.vis, &field.attrs))
                .map(text);
            (
                &it.ident,
                fields
                    .chain([format!("struct{}", text(&it.generics))])
                    .chain(traits(&it.attrs))
                    .collect(),
            )
        }
        Item::Enum(it) if is_shown(&it.vis, &it.attrs) => (
            &it.ident,
            it.variants
                .iter()
                .map(|it| format!("variant {}{}", it.ident, text(&it.fields)))
                .chain(traits(&it.attrs))
                .collect(),
        ),
        Item::Trait(it) if is_shown(&it.vis, &it.attrs) => {
            let members = it.items.iter().filter_map(|member| match member {
                TraitItem::Fn(it) if !is_hidden(&it.attrs) => Some((text(&it.sig), it.default.is_none())),
                TraitItem::Type(it) => Some((format!("type {}: {}", it.ident, text(&it.bounds)), true)),
                _ => None,
            });
            // A new member without a default would break implementors, so those that have none share a line.
            let (required, provided): (Vec<_>, Vec<_>) = members.partition(|(_, required)| *required);
            let required: String = required.iter().map(|(line, _)| format!(" {line};")).collect();
            let head = format!("trait{}: {} {{{required} }}", text(&it.generics), text(&it.supertraits));
            (
                &it.ident,
                provided.into_iter().map(|(line, _)| line).chain([head]).collect(),
            )
        }
        Item::Impl(it) if !is_hidden(&it.attrs) => {
            let syn::Type::Path(subject) = &*it.self_ty else {
                return None;
            };
            let head = format!("impl{} ", text(&it.generics));
            let methods = it.items.iter().filter_map(|member| match member {
                ImplItem::Fn(it) if is_shown(&it.vis, &it.attrs) => {
                    Some(format!("{head}{}: {}", text(subject), text(&it.sig)))
                }
                _ => None,
            });
            let implemented = it
                .trait_
                .iter()
                .map(|(_, path, _)| text(path))
                .filter(|name| !["Drop", "Sealed"].contains(&&**name));
            let implemented = implemented.map(|name| format!("{head}{name} for {}", text(subject)));
            (
                &subject.path.segments.last()?.ident,
                methods.chain(implemented).collect(),
            )
        }
        _ => return None,
    };
    Some((name.to_string(), lines))
}

#[test]
fn the_rust_api_is_as_promised() -> Result<()> {
    let mut found = BTreeSet::new();
    for name in CRATES {
        let source = crate::here("../../crates").join(name).join("src");
        let mut exported = Vec::new();
        for item in items(&source.join("lib.rs"))? {
            match item {
                Item::Use(it) if is_shown(&it.vis, &it.attrs) => exported.extend(names(&it.tree)),
                Item::Mod(it) => assert!(!is_shown(&it.vis, &it.attrs), "the module {} is public", it.ident),
                _ => {}
            }
        }
        found.extend(exported.iter().map(|item| format!("{name}::{item}")));
        for item in items(&source)? {
            let Some((owner, lines)) = promises(&item).filter(|(owner, _)| exported.contains(owner)) else {
                continue;
            };
            if let Item::Enum(it) = &item {
                assert!(
                    it.attrs.iter().any(|it| text(it) == "#[non_exhaustive]"),
                    "{owner} could never grow"
                );
            }
            found.extend(lines.iter().map(|line| format!("{name}::{owner} {line}")));
        }
    }
    crate::check("rust.txt", found)
}
