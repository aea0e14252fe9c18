//! The manual's links, and the overview that it shares with the crate. `tests/manual` compiles its examples.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xtask::checkout::{files, repository};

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

#[test]
fn the_first_page_has_a_whole_operator_of_at_most_25_lines() -> Result<()> {
    let concepts = fs::read_to_string(repository().join("docs/concepts.md"))?;
    let blocks = concepts.split("```rust\n").skip(1);
    let code: String = blocks.filter_map(|rest| rest.split("```").next()).collect();
    assert!(
        code.contains("#[resource(") && code.contains("fn main()") && code.lines().count() <= 25,
        "{code}"
    );
    assert!(fs::read_to_string(repository().join("README.md"))?.contains(&code));
    Ok(())
}

#[tokio::test]
async fn every_page_is_in_the_site_in_its_search_and_in_the_guide_for_agents() -> Result<()> {
    let site = xtask::site::build().await?;
    let is_the_index = |path: &PathBuf| path.to_string_lossy().starts_with("searchindex");
    let index = files(&site, "")?
        .into_iter()
        .find(is_the_index)
        .context("the site has no search")?;
    let index = fs::read_to_string(site.join(index))?;
    let guide = fs::read_to_string(repository().join("crates/kubewright-xtask/assets/agents.md"))?;
    for page in pages()?
        .iter()
        .filter(|page| page.starts_with(repository().join("docs")))
    {
        let name = page.file_stem().unwrap_or_default().to_string_lossy();
        let is_for_authors = !["api", "architecture", "benchmarks", "compatibility", "from-go"].contains(&&*name);
        if name != "SUMMARY" {
            assert!(
                index.contains(&format!("\"{name}.html#")),
                "add {name}.md to docs/SUMMARY.md"
            );
            assert!(!is_for_authors || guide.contains(&format!("`{name}.md`")), "{name}");
            assert!(
                !fs::read_to_string(page)?.contains("](../"),
                "a link in {name}.md leads out of the site"
            );
        }
    }
    Ok(())
}
