//! Imports go one way. `docs/architecture.md` describes the layers that this holds the source to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::{Item, UseTree};

use self::sources::{Sources, framework};

mod sources;

/// Each layer of the runtime, and the layers that it may use.
const RUNTIME_LAYERS: [(&str, &str); 10] = [
    ("model", ""),
    ("queue", "model"),
    ("store", "model"),
    ("transport", "model"),
    ("cluster", "model store transport"),
    ("assignment", "model store transport cluster"),
    ("pass", "model store transport cluster assignment"),
    ("controller", "model store transport cluster assignment pass queue"),
    (
        "author",
        "model store transport cluster assignment pass queue controller",
    ),
    (
        "host",
        "model store transport cluster assignment pass queue controller author",
    ),
];

/// The layers inside `pass`, from the lowest up. The modules of one layer may not use each other.
const PASS_LAYERS: [&str; 8] = [
    "decide stats",
    "actions",
    "state",
    "writes",
    "target",
    "children",
    "pacing sharding sites takeover",
    "run",
];

/// For each top-level module, the other top-level modules that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

/// The modules that lead to a file: `a/b.rs` and `a/b/mod.rs` both give `a` and `b`.
fn module_path(file: &Path) -> Vec<String> {
    let names = file
        .with_extension("")
        .iter()
        .map(|name| name.to_string_lossy().into_owned())
        .collect::<Vec<_>>();
    names.into_iter().filter(|name| name != "mod").collect()
}

/// What each name at a crate's root stands for: a module, or the module that it is exported from.
fn root_names(lib: &str) -> BTreeMap<String, String> {
    fn leaves(tree: &UseTree) -> Vec<String> {
        match tree {
            UseTree::Path(path) => leaves(&path.tree),
            UseTree::Group(group) => group.items.iter().flat_map(leaves).collect(),
            UseTree::Name(name) => vec![name.ident.to_string()],
            UseTree::Rename(rename) => vec![rename.rename.to_string()],
            UseTree::Glob(_) => panic!("a glob at a crate's root hides where names come from"),
        }
    }
    let items = syn::parse_file(lib).unwrap().items;
    let mut names = BTreeMap::new();
    for item in &items {
        if let Item::Mod(module) = item {
            names.insert(module.ident.to_string(), module.ident.to_string());
        }
    }
    for item in &items {
        if let Item::Use(export) = item
            && let UseTree::Path(path) = &export.tree
            && let Some(module) = names.get(&path.ident.to_string()).cloned()
        {
            names.extend(leaves(&path.tree).into_iter().map(|name| (name, module.clone())));
        }
    }
    names
}

/// Adds every name that `tokens` take from the crate's root, by `crate::` or by enough of `super::`. It reads tokens
/// and not items, so that paths in expressions and in macros count too. `depth` is that of the module they are in.
fn names_from_root(tokens: TokenStream, depth: usize, found: &mut BTreeSet<String>) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let is = |place: usize, text: &str| tokens.get(place).is_some_and(|token| token.to_string() == text);
    let is_segment = |place: usize, name: &str| is(place, name) && is(place + 1, ":") && is(place + 2, ":");
    for (place, token) in tokens.iter().enumerate() {
        if let TokenTree::Group(group) = token {
            let is_module = place >= 2 && is(place - 2, "mod") && group.delimiter() == Delimiter::Brace;
            names_from_root(group.stream(), depth + usize::from(is_module), found);
        } else if is_segment(place, "crate") {
            found.extend(first_segments(&tokens[place + 3]));
        } else if (0..depth).all(|step| is_segment(place + 3 * step, "super")) {
            found.extend(first_segments(&tokens[place + 3 * depth]));
        }
    }
}

/// A name itself, or the start of each path in `{a::b, c}`.
fn first_segments(token: &TokenTree) -> Vec<String> {
    let TokenTree::Group(group) = token else {
        return vec![token.to_string()];
    };
    let tokens: Vec<TokenTree> = group.stream().into_iter().collect();
    tokens
        .split(|token| token.to_string() == ",")
        .filter_map(|path| path.first())
        .flat_map(first_segments)
        .collect()
}

fn imports(sources: &Sources) -> Imports {
    let root = root_names(&sources[Path::new("lib.rs")]);
    let mut imports = Imports::new();
    for (file, text) in sources.iter().filter(|(file, _)| *file != Path::new("lib.rs")) {
        let path = module_path(file);
        let mut names = BTreeSet::new();
        names_from_root(text.parse().unwrap(), path.len(), &mut names);
        let used = root
            .iter()
            .filter(|(name, _)| names.contains(*name) || names.contains("*"));
        let others = used
            .map(|(_, module)| module.clone())
            .filter(|module| *module != path[0]);
        imports.entry(path[0].clone()).or_default().extend(others);
    }
    imports
}

/// Takes away the modules that need no other, and those that no other needs, until only cycles are left.
fn cycles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        let is_needed = |module: &String| before.values().any(|used| used.contains(module));
        imports.retain(|module, used| {
            used.retain(|other| before.contains_key(other));
            !used.is_empty() && is_needed(module)
        });
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_crate_has_a_cycle_between_its_top_level_modules() -> Result<()> {
    let crates = framework()?;
    assert!(crates.contains_key("kubewright") && crates.contains_key("kubewright-xtask"));
    for (name, sources) in crates {
        assert_eq!(cycles(imports(&sources)), Imports::new(), "in {name}");
    }
    Ok(())
}

#[test]
fn no_layer_of_the_runtime_uses_one_above_it() -> Result<()> {
    let imports = imports(&framework()?["kubewright-runtime"]);
    let allowed = BTreeMap::from(RUNTIME_LAYERS);
    assert!(
        imports.keys().eq(allowed.keys()),
        "give each module its place among the layers: {:?}",
        imports.keys()
    );
    for (layer, used) in imports {
        for other in used {
            assert!(
                allowed[&*layer].split(' ').any(|below| below == other),
                "{layer} must not use {other}"
            );
        }
    }
    Ok(())
}

/// The source of `pass`, as if it were a crate.
fn pass_alone() -> Result<Sources> {
    let mut sources = Sources::new();
    for (file, text) in &framework()?["kubewright-runtime"] {
        let Ok(inner) = file.strip_prefix("pass") else { continue };
        let inner = if inner == Path::new("mod.rs") {
            Path::new("lib.rs")
        } else {
            inner
        };
        let text = text
            .replace("crate::", "outside::")
            .replace("outside::pass::", "crate::");
        sources.insert(inner.to_owned(), text);
    }
    Ok(sources)
}

#[test]
fn no_layer_of_a_pass_uses_one_above_it() -> Result<()> {
    let level = |module: &str| {
        PASS_LAYERS
            .iter()
            .position(|layer| layer.split(' ').any(|it| it == module))
    };
    let imports = imports(&pass_alone()?);
    assert!(imports["run"].contains("children"), "{imports:?}");
    for (module, used) in imports {
        assert!(level(&module).is_some(), "give {module} its place among the layers");
        for other in used {
            assert!(level(&other) < level(&module), "{module} must not use {other}");
        }
    }
    Ok(())
}

#[test]
fn how_a_child_is_applied_depends_on_no_mode() -> Result<()> {
    let sources = pass_alone()?;
    for file in ["apply", "declare", "delete", "desired", "refusal", "repair"] {
        let text = sources[Path::new(&format!("children/{file}.rs"))].to_lowercase();
        let words: BTreeSet<&str> = text.split(|c: char| !c.is_alphabetic()).collect();
        for mode in ["assignment", "plan", "predecessor", "shard", "site", "slot", "step"] {
            assert!(!words.contains(mode), "{file}.rs speaks of a {mode}");
        }
        assert!(!text.contains("dry_run"), "{file}.rs asks whether it is in a plan");
    }
    Ok(())
}

/// A method that a higher layer adds to a lower layer's type could be called from below with no import at all.
#[test]
fn a_type_of_the_runtime_has_all_its_own_methods_in_its_own_layer() -> Result<()> {
    assert_methods_are_in_their_types_layer(&framework()?["kubewright-runtime"])?;
    assert_methods_are_in_their_types_layer(&pass_alone()?)
}

fn assert_methods_are_in_their_types_layer(sources: &Sources) -> Result<()> {
    let mut types = BTreeSet::new();
    let mut extended = BTreeSet::new();
    for (file, text) in sources {
        let layer = module_path(file).remove(0);
        for item in syn::parse_file(text)?.items {
            match &item {
                Item::Struct(it) => types.insert((layer.clone(), it.ident.to_string())),
                Item::Enum(it) => types.insert((layer.clone(), it.ident.to_string())),
                Item::Impl(it) if let (None, syn::Type::Path(subject)) = (&it.trait_, &*it.self_ty) => {
                    extended.insert((layer.clone(), subject.path.segments.last().unwrap().ident.to_string()))
                }
                _ => false,
            };
        }
    }
    assert!(
        !extended.is_empty() && extended.is_subset(&types),
        "{:?}",
        extended.difference(&types)
    );
    Ok(())
}

#[test]
fn at_most_six_items_are_hidden() -> Result<()> {
    let crates = framework()?;
    let texts = crates.values().flat_map(Sources::values);
    let hidden: usize = texts.map(|text| text.matches("doc(hidden)").count()).sum();
    assert!(
        hidden <= 6,
        "{hidden} items are hidden; put what crates share in kubewright-internal, or in `internal`"
    );
    Ok(())
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    let has_cycle = |low: &str| {
        let lib = "mod high; mod low; pub use high::{inner::Exported};";
        let files = [
            ("lib.rs", lib),
            ("high.rs", "use crate::low::Thing;"),
            ("low/inner.rs", low),
        ];
        !cycles(imports(
            &files.map(|(path, text)| (path.into(), text.to_owned())).into(),
        ))
        .is_empty()
    };
    for upward in [
        "use crate::high::Thing;",
        "use crate::{low::A, high::{B, C}};",
        "use crate::Exported;",
        "use crate::*;",
        "use super::super::high;",
        "mod tests { use super::super::super::high; }",
        "fn f() { println!(\"{}\", crate::high::NAME) }",
    ] {
        assert!(has_cycle(upward), "{upward}");
    }
    for harmless in [
        "use super::high;",
        "mod tests { use super::super::*; }",
        "/// [`crate::high`]\npub(crate) fn high() {}",
    ] {
        assert!(!has_cycle(harmless), "{harmless}");
    }
}
