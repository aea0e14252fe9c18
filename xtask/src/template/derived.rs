//! The files of the template that follow from others.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::layout::template_files;
use super::render;
use crate::checkout::{cargo, repository, run};

/// The name of the project that the template's lock file is made from.
const PLACEHOLDER: &str = "project-name";

/// The files of the template that `cargo xtask new` writes too, and their sources.
const SCAFFOLDS: [(&str, &str); 7] = [
    ("crates/api/src/v1/{{file}}.rs", "type"),
    ("crates/controller/src/{{file}}.rs", "reconciler"),
    ("crates/controller/src/{{file}}_webhook.rs", "webhook"),
    ("crates/operator/tests/{{file}}_test.rs", "reconciler_test"),
    ("crates/operator/tests/{{file}}_webhook_test.rs", "webhook_test"),
    ("deploy/samples/{{file}}.yaml", "sample"),
    ("e2e/tests/e2e/{{file}}.rs", "e2e_test"),
];

const RECORD_HEAD: &str =
    "The files of this project as the template wrote them, for `cargo xtask upgrade`. Do not edit.
format: 1
name: {{binary}}
group: {{api_group}}
kind: {{Kind}}
plural: {{resource}}
";

/// The template's files that follow from others, as they should be, given that the earlier ones are.
const DERIVED: [fn() -> Result<Files>; 3] = [scaffolds, record, dependencies];

type Files = Vec<(String, String)>;

fn scaffolds() -> Result<Files> {
    let directory = repository().join("crates/kubewright-xtask/assets/scaffold");
    let read = |source: &str| fs::read_to_string(directory.join(format!("{source}.txt")));
    let copy = |(path, source): &(&str, &str)| Ok((format!("template/{path}.liquid"), read(source)?));
    SCAFFOLDS.iter().map(copy).collect()
}

/// A hook cannot read or copy a file, so the base of later merges is a template of its own: all that are merged, in one.
fn record() -> Result<Files> {
    let not_the_authors = [".kubewright", "Cargo.lock", "vendor"];
    let mut text = RECORD_HEAD.to_owned();
    for file in template_files()? {
        let is_rust = file.destination.extension().is_some_and(|extension| extension == "rs");
        if is_rust || not_the_authors.iter().any(|path| file.destination.starts_with(path)) {
            continue;
        }
        let path = file.destination.display();
        let content = fs::read_to_string(repository().join(&file.source))?;
        if file.is_liquid {
            text += &format!("==> {path}\n{content}");
        } else {
            text += &format!("==> {path}\n{{% raw %}}{content}{{% endraw %}}");
        }
    }
    Ok(vec![("template/.kubewright/template.txt.liquid".to_owned(), text)])
}

/// What follows from this repository's `Cargo.toml` and `Cargo.lock`.
fn dependencies() -> Result<Files> {
    let manifest = fs::read_to_string(repository().join("Cargo.toml"))?;
    let section = |from: &str, to: &str| Some(&manifest[manifest.find(from)?..manifest.find(to)?]);
    let shared = section("[workspace.package]", "\n# The profiles").context("Cargo.toml has been rearranged")?;
    let shared: String = shared
        .split_inclusive('\n')
        .filter(|line| !line.starts_with("webapp-"))
        .collect();
    let vendored = format!(
        "[workspace]\nresolver = \"3\"\nmembers = [\"kubewright*\"]\n\n{}",
        shared.replace("crates/", "")
    );

    let scratch = tempfile::tempdir()?;
    let project = render(scratch.path(), PLACEHOLDER)?;
    fs::write(project.join("vendor/kubewright/Cargo.toml"), &vendored)?;
    fs::copy(repository().join("Cargo.lock"), project.join("Cargo.lock"))?;
    run(cargo(&project).args(["update", "--workspace", "--quiet"]))?;
    let lock = fs::read_to_string(project.join("Cargo.lock"))?;
    let names = lock
        .lines()
        .filter_map(|line| line.strip_prefix("name = \"")?.strip_suffix('"'));
    let names: Vec<&str> = names.filter(|name| !name.starts_with(PLACEHOLDER)).collect();
    let hook = format!(
        "// Written by `cargo xtask sync-template`: the packages whose names a project cannot take.\n\
         variable::set(\"dependencies\", \"{}\");\n",
        names.join(" ")
    );
    let lock = sorted_by_liquid(&lock)
        .replace(&format!("{PLACEHOLDER}-"), "{{label}}-")
        .replace(PLACEHOLDER, "{{binary}}");
    let files = [
        ("template/vendor/kubewright/Cargo.toml.liquid", vendored),
        ("template/Cargo.lock.liquid", lock),
        ("template/hooks/dependencies.rhai", hook),
    ];
    Ok(files.map(|(path, text)| (path.to_owned(), text)).into())
}

/// Cargo sorts packages and dependencies by name, and would rewrite the lock file at the first build if the project's own
/// were out of place. Their names are known only to Liquid, so that does the sorting.
fn sorted_by_liquid(lock: &str) -> String {
    let sorted = |name: &str, items: &[String], glue: &str| {
        let list = items.join(&format!("@{name}@"));
        format!(
            "{{% capture {name} %}}{list}{{% endcapture %}}{{% capture glue %}}{glue}{{% endcapture %}}\
             {{{{ {name} | split: '@{name}@' | sort | join: glue }}}}"
        )
    };
    let mut sections = lock.trim_end().split("\n\n");
    let head = sections.next().unwrap_or_default();
    let mut packages: Vec<String> = Vec::new();
    for section in sections {
        let mut package = section.to_owned();
        if let Some((start, list)) = section.split_once("dependencies = [\n")
            && list.contains(PLACEHOLDER)
        {
            let lines: Vec<String> = list.lines().filter(|line| *line != "]").map(str::to_owned).collect();
            package = format!("{start}dependencies = [\n{}\n]", sorted("needs", &lines, "\n"));
        }
        // The versions of one package stay together, as they are not in the order of their text.
        match packages
            .last_mut()
            .filter(|last| last.lines().nth(1) == section.lines().nth(1))
        {
            Some(last) => *last += &format!("\n\n{package}"),
            None => packages.push(package),
        }
    }
    format!("{head}\n\n{}\n", sorted("packages", &packages, "\n\n"))
}

/// Writes the template's derived files, or with `check`, fails if one is stale.
pub fn sync(check: bool) -> Result<()> {
    for derive in DERIVED {
        for (path, text) in derive()? {
            if fs::read_to_string(repository().join(&path)).ok().as_ref() != Some(&text) {
                ensure!(!check, "{path} is stale; run `cargo xtask sync-template`");
                fs::write(repository().join(&path), text)?;
            }
        }
    }
    Ok(())
}
