//! What the compiler says about the mistakes in `tests/compile-fail`.
//!
//! Each file names, after `//~`, the words that the author must get to read. The rest of a message is the compiler's,
//! and changes between its releases, so it is not compared. A line that ends in `// HERE` is the one that the first error must point at.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::checkout::{cargo, files, repository};

use crate::output;

/// The compiled `kubewright` crate. `cargo xtask test` has already run this very build, so it takes no time.
fn library() -> Result<PathBuf> {
    let built = cargo(repository())
        .args(["build", "--workspace", "--bin=webapp-operator", "--message-format=json"])
        .output()?;
    let mut messages = serde_json::Deserializer::from_slice(&built.stdout)
        .into_iter::<Value>()
        .flatten();
    let artifact = messages.find(|it| it["reason"] == "compiler-artifact" && it["target"]["name"] == "kubewright");
    let artifact = artifact.with_context(|| String::from_utf8_lossy(&built.stderr).into_owned())?;
    let mut paths = artifact["filenames"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    Ok(paths
        .find(|path| path.ends_with(".rmeta"))
        .context("cargo names no metadata file")?
        .into())
}

#[test]
fn each_mistake_fails_to_compile_with_its_advice() -> Result<()> {
    let library = library()?;
    let scratch = tempfile::tempdir()?;
    let cases = files(repository(), "tests/compile-fail")?;
    assert!(!cases.is_empty());
    for case in cases {
        let mut rustc = Command::new("rustc");
        rustc
            .current_dir(repository())
            .arg(&case)
            .args(["--edition=2024", "--crate-type=lib", "--emit=metadata"]);
        rustc
            .arg(format!("--extern=kubewright={}", library.display()))
            .arg("-L")
            .arg(library.with_file_name(""));
        let message = output(rustc.arg("--out-dir").arg(scratch.path()))
            .err()
            .context("it compiles")?
            .to_string();
        let source = fs::read_to_string(repository().join(&case))?;
        let expected: Vec<&str> = source.lines().filter_map(|line| line.strip_prefix("//~ ")).collect();
        // The compiler quotes the source, so a line that only repeats the expectation must not count.
        let says = |words: &&str| {
            message
                .lines()
                .any(|line| line.contains(words) && !line.contains("//~"))
        };
        assert!(
            !expected.is_empty() && expected.iter().all(says),
            "{}:\n{message}",
            case.display()
        );
        if let Some(line) = source.lines().position(|line| line.ends_with("// HERE")) {
            let first = message
                .lines()
                .skip_while(|it| !it.starts_with("error"))
                .nth(1)
                .unwrap_or_default();
            assert!(
                first.contains(&format!("{}:{}:", case.display(), line + 1)),
                "{message}"
            );
        }
    }
    Ok(())
}
