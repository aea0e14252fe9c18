//! Generating projects from this checkout's template.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kubewright_tools::cargo_generate;

/// The name of the project that the template's lock file is made from.
const PLACEHOLDER: &str = "project-name";

/// The root of this checkout.
pub fn repository() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// Cargo in `directory`, building into this checkout's build directory, where the dependencies already are.
pub fn cargo(directory: &Path) -> Command {
    let mut command = kubewright_tools::cargo();
    command.current_dir(directory).env("CARGO_TARGET_DIR", target_directory());
    command
}

/// The build directory that this program was built in.
pub fn target_directory() -> PathBuf {
    let program = std::env::current_exe().unwrap_or_default();
    let tagged = program.ancestors().find(|directory| directory.join("CACHEDIR.TAG").exists());
    tagged.map_or_else(|| repository().join("target"), Path::to_owned)
}

/// Runs `command` with our own output.
pub fn run(command: &mut Command) -> Result<()> {
    let words: Vec<_> =
        [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()).collect();
    let line = words.join(" ");
    ensure!(command.status().with_context(|| format!("cannot run `{line}`"))?.success(), "`{line}` failed");
    Ok(())
}

/// A copy of the checkout as it is now, without its history and its builds. `--path` would copy the whole build directory.
pub fn snapshot() -> Result<tempfile::TempDir> {
    let copy = tempfile::tempdir()?;
    for entry in fs::read_dir(repository())? {
        let path = entry?.path();
        if !path.ends_with(".git") && !path.ends_with("target") && !path.join("CACHEDIR.TAG").exists() {
            run(Command::new("cp").arg("-R").arg(path).arg(copy.path()))?;
        }
    }
    Ok(copy)
}

/// Generates the project `name` in `parent`, with `key=value` definitions, and returns its directory.
pub fn generate(parent: &Path, name: &str, definitions: &[&str]) -> Result<PathBuf> {
    let (source, mut generate) = (snapshot()?, cargo_generate()?);
    generate.current_dir(parent).arg("--path").arg(source.path()).args(["--name", name, "--no-workspace"]);
    let output = generate.args(definitions.iter().flat_map(|definition| ["--define", definition])).output()?;
    ensure!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    // cargo-generate may have changed the name's case.
    let plain = |name: &str| name.replace(['-', '_', ' ', '.'], "").to_lowercase();
    let mut made =
        fs::read_dir(parent)?.flatten().filter(|entry| plain(&entry.file_name().to_string_lossy()) == plain(name));
    let exact = Some(parent.join(name)).filter(|path| path.exists());
    exact.or_else(|| Some(made.next()?.path())).context("cargo-generate wrote no project")
}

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
    let copy = |(path, source): &(&str, &str)| {
        Ok((format!("template/{path}.liquid"), fs::read_to_string(directory.join(format!("{source}.txt")))?))
    };
    SCAFFOLDS.iter().map(copy).collect()
}

/// A hook cannot read or copy a file, so the base of later merges is a template of its own: all the others in one.
fn record() -> Result<Files> {
    let mut find = Command::new("find");
    find.current_dir(repository()).args([
        ".cargo",
        ".dockerignore",
        ".github",
        "rustfmt.toml",
        "template",
        "-type",
        "f",
    ]);
    let (listing, mut text) = (String::from_utf8(find.output()?.stdout)?, RECORD_HEAD.to_owned());
    let others = [".kubewright/", "Cargo.lock", "cargo-generate.toml", "hooks/", "vendor/", "wrong-directory.rhai"];
    for source in listing.lines().collect::<std::collections::BTreeSet<_>>() {
        let (path, content) = (source.trim_start_matches("template/"), fs::read_to_string(repository().join(source))?);
        match path.strip_suffix(".liquid") {
            _ if others.iter().any(|other| path.starts_with(other)) => {}
            Some(path) => text += &format!("==> {path}\n{content}"),
            None => text += &format!("==> {path}\n{{% raw %}}{content}{{% endraw %}}"),
        }
    }
    Ok(vec![("template/.kubewright/template.txt.liquid".to_owned(), text)])
}

/// What follows from this repository's `Cargo.toml` and `Cargo.lock`.
fn dependencies() -> Result<Files> {
    let manifest = fs::read_to_string(repository().join("Cargo.toml"))?;
    let section = |from: &str, to: &str| Some(&manifest[manifest.find(from)?..manifest.find(to)?]);
    let shared = section("[workspace.package]", "\n# The profiles").context("Cargo.toml has been rearranged")?;
    let shared: String = shared.split_inclusive('\n').filter(|line| !line.starts_with("webapp-")).collect();
    let vendored =
        format!("[workspace]\nresolver = \"3\"\nmembers = [\"kubewright*\"]\n\n{}", shared.replace("crates/", ""));

    let scratch = tempfile::tempdir()?;
    let project = generate(scratch.path(), PLACEHOLDER, &[])?;
    fs::write(project.join("vendor/kubewright/Cargo.toml"), &vendored)?;
    fs::copy(repository().join("Cargo.lock"), project.join("Cargo.lock"))?;
    run(cargo(&project).args(["update", "--workspace", "--quiet"]))?;
    let lock = fs::read_to_string(project.join("Cargo.lock"))?;
    let names = lock.lines().filter_map(|line| line.strip_prefix("name = \"")?.strip_suffix('"'));
    let names: Vec<&str> = names.filter(|name| !name.starts_with(PLACEHOLDER)).collect();
    let hook = format!(
        "// Written by `cargo xtask sync-template`: the packages whose names a project cannot take.\n\
         variable::set(\"dependencies\", \"{}\");\n",
        names.join(" ")
    );
    let lock = lock.replace(&format!("{PLACEHOLDER}-"), "{{label}}-").replace(PLACEHOLDER, "{{binary}}");
    let files = [
        ("template/vendor/kubewright/Cargo.toml.liquid", vendored),
        ("template/Cargo.lock.liquid", lock),
        ("template/hooks/dependencies.rhai", hook),
    ];
    Ok(files.map(|(path, text)| (path.to_owned(), text)).into())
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
