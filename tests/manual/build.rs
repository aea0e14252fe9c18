//! Makes a module of each page, from its blocks of Rust. A block can use what an earlier one on its page declares.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Its blocks are the files of a project, which a test of its own builds.
const TUTORIAL: &str = "tutorial.md";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../../README.md");
    println!("cargo::rerun-if-changed=../../docs");
    let mut pages = vec![PathBuf::from("../../README.md")];
    for entry in fs::read_dir("../../docs")? {
        pages.push(entry?.path());
    }
    let mut source = String::new();
    for page in &pages {
        if page.extension().is_some_and(|it| it == "md") && !page.ends_with(TUTORIAL) {
            source += &module(page, &fs::read_to_string(page)?);
        }
    }
    let output = PathBuf::from(env::var("OUT_DIR")?);
    // The page on manifests embeds this file, which is looked for beside the source.
    fs::copy("../../examples/addon/greeter.yaml", output.join("greeter.yaml"))?;
    Ok(fs::write(output.join("pages.rs"), source)?)
}

fn module(page: &Path, text: &str) -> String {
    let name = page.file_stem().unwrap_or_default().to_string_lossy();
    let name = name.to_lowercase().replace('-', "_");
    let blocks = text.split("```rust\n").skip(1);
    let code: String = blocks.filter_map(|rest| rest.split("```").next()).collect();
    // The compiler skips a test outside a build for tests, so each becomes a plain function.
    format!("mod page_{name} {{\n{}}}\n", code.replace("#[tokio::test]", ""))
}
