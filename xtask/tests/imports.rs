//! No two files of a framework crate import each other, and no two of its types have one name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, UseTree, Visibility};

use self::sources::{Sources, framework};

mod sources;

/// The segments of a path, such as `super::a::B`. That of a module starts at the crate's root.
type Segments = Vec<String>;

/// What one module defines and names, outside `#[cfg(test)]`.
#[derive(Default)]
struct Module {
    file: PathBuf,
    items: BTreeSet<String>,
    types: BTreeSet<String>,
    /// The path that each `use` gives a name to.
    aliases: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// The paths in its code and in its private imports. A re-export counts only once the code names it.
    paths: BTreeSet<Segments>,
}

impl Module {
    fn add_use(&mut self, mut path: Segments, tree: &UseTree, is_private: bool) {
        let (last, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_private);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree, is_private);
                }
                return;
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        if last != "self" {
            path.push(last.to_string());
        }
        if is_private {
            self.paths.insert(path.clone());
        }
        if let Some(alias) = alias.or(path.last().cloned()) {
            self.aliases.insert(alias, path);
        }
    }

    /// A macro's arguments have no syntax tree, so each run of names that `::` joins is taken for a path.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut punctuation = String::new();
        for token in tokens {
            match token {
                TokenTree::Punct(punct) => {
                    punctuation.push(punct.as_char());
                    continue;
                }
                // A field or a method.
                TokenTree::Ident(_) if punctuation == "." => {}
                TokenTree::Ident(name) => {
                    if punctuation != "::" {
                        self.paths.insert(std::mem::take(&mut path));
                    }
                    path.push(name.to_string());
                }
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                TokenTree::Literal(_) => {}
            }
            punctuation.clear();
        }
        self.paths.insert(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(it) => (&it.attrs, Some(&it.ident)),
            Item::Enum(it) => (&it.attrs, Some(&it.ident)),
            Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
            Item::Impl(it) => (&it.attrs, None),
            Item::Macro(it) => (&it.attrs, it.ident.as_ref()),
            Item::Static(it) => (&it.attrs, Some(&it.ident)),
            Item::Struct(it) => (&it.attrs, Some(&it.ident)),
            Item::Trait(it) => (&it.attrs, Some(&it.ident)),
            Item::Type(it) => (&it.attrs, Some(&it.ident)),
            Item::Use(it) => (&it.attrs, None),
            _ => return,
        };
        if is_for_tests(attributes) {
            return;
        }
        self.items.extend(name.map(ToString::to_string));
        match item {
            Item::Use(it) => self.add_use(Segments::new(), &it.tree, matches!(it.vis, Visibility::Inherited)),
            Item::Enum(_) | Item::Struct(_) | Item::Trait(_) | Item::Type(_) => {
                self.types.extend(name.map(ToString::to_string));
            }
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(method) if is_for_tests(&method.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments = path.segments.iter().map(|segment| segment.ident.to_string());
        self.paths.insert(segments.collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add_tokens(call.tokens.clone());
        visit::visit_macro(self, call);
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|it| it.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

/// What a path leads to.
enum Definition {
    Module(Segments),
    /// The module that defines the item, and the item's name.
    Item(Segments, String),
}

#[derive(Default)]
struct Crate {
    modules: BTreeMap<Segments, Module>,
}

impl Crate {
    fn read(sources: &Sources) -> Result<Self> {
        let mut read = Self::default();
        read.add_file(sources, Segments::new(), Path::new("lib.rs"))?;
        Ok(read)
    }

    fn add_file(&mut self, sources: &Sources, path: Segments, file: &Path) -> Result<()> {
        let text = sources.get(file).with_context(|| format!("there is no {file:?}"))?;
        let parsed = syn::parse_file(text).with_context(|| format!("cannot parse {file:?}"))?;
        self.add_module(sources, path, file, &parsed.items)
    }

    fn add_module(&mut self, sources: &Sources, path: Segments, file: &Path, items: &[Item]) -> Result<()> {
        let mut module = Module {
            file: file.to_owned(),
            ..Module::default()
        };
        for item in items {
            match item {
                Item::Mod(child) if !is_for_tests(&child.attrs) => {
                    let path = [&path[..], &[child.ident.to_string()]].concat();
                    let directory = PathBuf::from_iter(&path);
                    let flat = directory.with_extension("rs");
                    match &child.content {
                        Some((_, items)) => self.add_module(sources, path, file, items)?,
                        None if sources.contains_key(&flat) => self.add_file(sources, path, &flat)?,
                        None => self.add_file(sources, path, &directory.join("mod.rs"))?,
                    }
                }
                item => module.visit_item(item),
            }
        }
        self.modules.insert(path, module);
        Ok(())
    }

    /// `None` for what is not in this crate. `pending` are the lookups under way, since imports may go in a circle.
    fn resolve(&self, from: &[String], path: &[String], pending: &[(&[String], &str)]) -> Option<Definition> {
        let mut at = from.to_vec();
        for (index, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => at.clear(),
                "self" => {}
                "super" => drop(at.pop()),
                _ => match self.look_up(&at, name, index + 1 == path.len(), pending)? {
                    Definition::Module(module) => at = module,
                    item => return Some(item),
                },
            }
        }
        Some(Definition::Module(at))
    }

    /// A function and a module may share a name. At the end of a path it means the function.
    fn look_up(&self, at: &[String], name: &str, is_last: bool, pending: &[(&[String], &str)]) -> Option<Definition> {
        let module = self.modules.get(at)?;
        let child = [at, &[name.to_owned()]].concat();
        let is_an_item = module.items.contains(name);
        let alias = module.aliases.get(name);
        if self.modules.contains_key(&child) && !(is_last && (is_an_item || alias.is_some())) {
            return Some(Definition::Module(child));
        }
        if is_an_item {
            return Some(Definition::Item(at.to_vec(), name.to_owned()));
        }
        if pending.contains(&(at, name)) {
            return None;
        }
        let pending = [pending, &[(at, name)]].concat();
        if let Some(path) = alias {
            return self.resolve(at, path, &pending);
        }
        let through = |glob: &Segments| match self.resolve(at, glob, &pending)? {
            Definition::Module(other) => self.look_up(&other, name, is_last, &pending),
            Definition::Item(..) => None,
        };
        module.globs.iter().find_map(through)
    }

    /// A line for each two files that use each other's items.
    fn mutual_imports(&self) -> Vec<String> {
        let mut imports = BTreeMap::<(&Path, &Path), BTreeSet<String>>::new();
        for (from, module) in &self.modules {
            for path in &module.paths {
                if let Some(Definition::Item(other, name)) = self.resolve(from, path, &[]) {
                    let files = (&*module.file, &*self.modules[&other].file);
                    imports.entry(files).or_default().insert(name);
                }
            }
        }
        let mut lines = Vec::new();
        for (&(one, other), names) in imports.iter().filter(|((one, other), _)| one < other) {
            if let Some(back) = imports.get(&(other, one)) {
                let (one, other) = (one.display(), other.display());
                lines.push(format!("{one} uses {names:?} of {other}, which uses its {back:?}"));
            }
        }
        lines
    }

    /// A line for each name that several types have.
    fn shared_type_names(&self) -> Vec<String> {
        let mut files = BTreeMap::<&str, Vec<&Path>>::new();
        for module in self.modules.values() {
            for name in &module.types {
                files.entry(name).or_default().push(&module.file);
            }
        }
        let shared = files.iter().filter(|(_, files)| files.len() > 1);
        shared.map(|(name, files)| format!("{name} is in {files:?}")).collect()
    }
}

fn assert_no_crate_has(problems: fn(&Crate) -> Vec<String>, remedy: &str) -> Result<()> {
    let crates = framework()?;
    assert!(crates.contains_key("kubewright-runtime"));
    let mut lines = String::new();
    for (name, sources) in crates {
        let read = Crate::read(&sources).with_context(|| format!("in {name}"))?;
        lines.extend(problems(&read).iter().map(|line| format!("{name}: {line}\n")));
    }
    assert!(lines.is_empty(), "{remedy}:\n{lines}");
    Ok(())
}

#[test]
fn no_two_files_import_each_other() -> Result<()> {
    assert_no_crate_has(
        Crate::mutual_imports,
        "move what both files need into one of them, or into a third",
    )
}

#[test]
fn no_two_types_of_a_crate_have_one_name() -> Result<()> {
    assert_no_crate_has(Crate::shared_type_names, "give each type a name of its own")
}

/// A crate in which `a/mod.rs` defines `Parent` and `a/child.rs` defines `Child`, each with this code after it.
fn family(parent: &str, child: &str) -> Crate {
    let files = [
        ("lib.rs", "mod a; pub use a::{Parent as Exported};".to_owned()),
        ("a/mod.rs", format!("mod child; pub struct Parent; {parent}")),
        ("a/child.rs", format!("pub struct Child; pub fn child() {{}} {child}")),
    ];
    Crate::read(&files.map(|(path, text)| (path.into(), text)).into()).unwrap()
}

#[test]
fn a_mutual_import_is_found_however_it_is_written() {
    let (down, up) = ("use self::child::Child;", "use super::Parent;");
    for (parent, child) in [
        (down, up),
        (down, "use crate::a::{self as b}; fn f(_: b::Parent) {}"),
        (down, "use crate::Exported;"),
        (down, "use super::*; fn f(_: Vec<Parent>) {}"),
        (down, "fn f() { use super::Parent as _; }"),
        (down, "fn f() { println!(\"{:?}\", (crate::a::Parent::new(), 1)) }"),
        (down, "mod inner { impl super::super::Parent {} }"),
        ("fn f() { child::child() }", up),
        ("pub use child::child; fn f() { child() }", up),
        ("pub(crate) use child::*; struct Both(Child);", up),
    ] {
        assert_eq!(family(parent, child).mutual_imports().len(), 1, "{parent} {child}");
    }
    for (parent, child) in [
        ("", up),
        ("pub use child::Child;", up),
        ("pub use child::child; fn f(x: X) { assert!(x.child()) }", up),
        ("fn f(child: u8) -> u8 { child }", up),
        ("#[cfg(test)] mod tests;  #[cfg(test)] use child::Child;", up),
        ("impl Parent { #[cfg(test)] fn f(_: child::Child) {} }", up),
        (down, "use super::Child as Same; use anyhow::anyhow;"),
        (down, "/// [`super::Parent`]\nfn f() {}"),
    ] {
        assert_eq!(family(parent, child).mutual_imports(), [""; 0], "{parent} {child}");
    }
}

#[test]
fn a_second_type_of_one_name_is_found_whatever_its_sort() {
    for second in [
        "struct Parent;",
        "enum Parent {}",
        "trait Parent {}",
        "fn f() { type Parent = u8; }",
    ] {
        assert_eq!(family("", second).shared_type_names().len(), 1, "{second}");
    }
    for harmless in [
        "pub use super::Parent;",
        "impl Trait for Child { type Parent = u8; }",
        "#[cfg(test)] mod tests { struct Parent; }",
    ] {
        assert_eq!(family("", harmless).shared_type_names(), [""; 0], "{harmless}");
    }
}
