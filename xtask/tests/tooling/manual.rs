//! The manual's links, and the overview that it shares with the crate. `tests/manual` compiles its examples.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use xtask::checkout::repository;

fn pages() -> Result<Vec<PathBuf>> {
    let mut pages = vec![repository().join("README.md"), repository().join("CONTRIBUTING.md")];
    for entry in fs::read_dir(repository().join("docs"))? {
        pages.push(entry?.path());
    }
    pages.retain(|page| page.extension().is_some_and(|it| it == "md"));
    Ok(pages)
}

/// The anchor that GitHub gives to a heading.
fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    title.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() -> Result<()> {
    let mut broken = Vec::new();
    let mut links = 0;
    for page in pages()? {
        let text = fs::read_to_string(&page)?;
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in targets.filter(|link| !link.contains("://")) {
            links += 1;
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let is_the_heading = |line: &str| line.starts_with('#') && anchor(line) == heading;
            if !fs::read_to_string(path).is_ok_and(|text| heading.is_empty() || text.lines().any(is_the_heading)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(links > 0 && broken.is_empty(), "{broken:#?}");
    Ok(())
}

#[test]
fn the_crate_opens_with_the_manuals_overview() -> Result<()> {
    let concepts = fs::read_to_string(repository().join("docs/concepts.md"))?;
    let rustdoc = fs::read_to_string(repository().join("crates/kubewright/src/lib.rs"))?;
    let overview: Vec<&str> = concepts
        .lines()
        .skip(1)
        .take_while(|line| !line.starts_with('#'))
        .collect();
    assert!(overview.len() > 5);
    for line in overview {
        assert!(rustdoc.contains(line), "lib.rs lacks: {line}");
    }
    Ok(())
}
