//! Writes the project that cargo-generate writes for the kind `WebSite`, without cargo-generate, which takes minutes to
//! build. A test compares the two, byte for byte.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use heck::{ToKebabCase, ToSnakeCase};

use super::layout::{template_files, vendored_files};
use crate::checkout::repository;

const NAME_LIMIT: usize = 40;

/// Writes the project `name` in `parent`, and returns its directory. Its name may differ from `name` in style.
pub fn render(parent: &Path, name: &str) -> Result<PathBuf> {
    let binary = binary_name(name)?;
    let project = parent.join(&binary);
    // Only an empty directory can be removed.
    ensure!(
        !project.exists() || fs::remove_dir(&project).is_ok(),
        "{} is not empty; give a new directory",
        project.display()
    );
    let parser = liquid::ParserBuilder::with_stdlib().build()?;
    let variables = variables(&binary);
    let fill = |text: &str| parser.parse(text)?.render(&variables);
    for file in template_files()?.into_iter().chain(vendored_files()?) {
        let source = repository().join(&file.source);
        let destination = project.join(fill(&file.destination.to_string_lossy())?);
        let write = || -> Result<()> {
            fs::create_dir_all(destination.parent().unwrap_or(&project))?;
            if file.is_liquid {
                fs::write(&destination, fill(&fs::read_to_string(&source)?)?)?;
            } else {
                fs::copy(&source, &destination)?;
            }
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", destination.display()))?;
    }
    Ok(project)
}

/// The rules of `template/hooks/project.rhai`.
fn binary_name(name: &str) -> Result<String> {
    let binary = if name == name.to_snake_case() {
        name.to_owned()
    } else {
        name.to_kebab_case()
    };
    let label = label(&binary);
    let is_legal = label.starts_with(|c: char| c.is_ascii_lowercase())
        && label.len() <= NAME_LIMIT
        && label
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    ensure!(
        is_legal,
        "the name {name:?} cannot be used: start it with a letter, and use at most {NAME_LIMIT} ASCII letters, digits and dashes"
    );
    let hook = fs::read_to_string(repository().join("template/hooks/dependencies.rhai"))?;
    let dependencies = hook
        .rsplit('"')
        .nth(1)
        .context("the list of dependencies has been rearranged")?;
    let taken: Vec<&str> = dependencies
        .split(' ')
        .chain("build deps examples incremental std core alloc".split(' '))
        .collect();
    for wanted in [&binary, &label, &format!("{label}-api"), &format!("{label}-controller")] {
        ensure!(
            !taken.contains(&wanted.as_str()),
            "the name {name:?} cannot be used: Cargo or a dependency has the name {wanted}. Try {label}-operator"
        );
    }
    Ok(binary)
}

fn label(binary: &str) -> String {
    binary.replace('_', "-")
}

/// What `template/hooks/kind.rhai` derives from the answer `kind=WebSite`.
fn variables(binary: &str) -> liquid::Object {
    liquid::object!({
        "binary": binary,
        "label": label(binary),
        "api_group": format!("{}.example.com", label(binary)),
        "version": "v1",
        "namespaced": true,
        "is_vendored": true,
        "sets_rust_aside": false,
        "kubernetes_feature": "v1_37",
        "Kind": "WebSite",
        "Name": "WebSite",
        "singular": "website",
        "resource": "websites",
        "sample": "website-sample",
        "file": "web_site",
        "stem": "web_site",
        "import": "api::v1",
        "Type": "v1::WebSite",
        "Target": "v1::WebSite",
        "Object": "v1::WebSite",
    })
}
