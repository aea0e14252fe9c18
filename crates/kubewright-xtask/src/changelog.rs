//! The upgrade steps in Kubewright's `CHANGELOG.md`.

use std::fs;
use std::path::Path;

use anyhow::Result;
use semver::Version;

use crate::project::Project;
use crate::shell::print;

const VENDORED: &str = "vendor/kubewright/CHANGELOG.md";

/// Prints the steps from the Kubewright of the project's last commit to the one in the checkout `source`.
pub(crate) fn show_steps_to(source: &Path, project: &Project) -> Result<()> {
    show(&source.join("CHANGELOG.md"), project)
}

/// Prints the steps of an upgrade that has not been committed yet.
///
/// The old release runs `upgrade`, and may know nothing of the changelog. But every release ends an upgrade with the new
/// one's `manifests`, or asks the author to run that after a conflict.
pub(crate) fn show_pending_steps(project: &Project) -> Result<()> {
    let changed = project.git(&["diff", "--name-only", "HEAD", "--", ".kubewright"]);
    if changed.unwrap_or_default().is_empty() {
        return Ok(());
    }
    let vendored = project.root.join(VENDORED);
    if vendored.exists() {
        return show(&vendored, project);
    }
    // As a git dependency, this crate is built within a checkout of the whole repository.
    show_steps_to(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), project)
}

fn show(changelog: &Path, project: &Project) -> Result<()> {
    let committed = |path: &str| project.git(&["show", &format!("HEAD:./{path}")]).unwrap_or_default();
    // The first releases have no changelog. If the old version is unknown, every step may apply.
    let new = fs::read_to_string(changelog).unwrap_or_default();
    let from = locked_version(&committed("Cargo.lock")).unwrap_or(Version::new(0, 0, 0));
    print(report(&from, &committed(VENDORED), &new))
}

fn locked_version(lock: &str) -> Option<Version> {
    let mut from_ours = lock.lines().skip_while(|line| *line != r#"name = "kubewright""#);
    from_ours.nth(1)?.split('"').nth(1)?.parse().ok()
}

/// One bullet under `### Upgrade steps`, with the lines that continue it.
#[derive(PartialEq)]
struct UpgradeStep {
    release: Version,
    text: String,
}

fn steps(changelog: &str) -> Vec<UpgradeStep> {
    let mut steps = Vec::<UpgradeStep>::new();
    let mut release = None;
    let mut section = "";
    let mut is_in_a_step = false;
    for line in changelog.lines() {
        if let Some(heading) = line.strip_prefix("## ") {
            release = heading.split(' ').next().and_then(|word| Version::parse(word).ok());
            (section, is_in_a_step) = ("", false);
        } else if let Some(heading) = line.strip_prefix("### ") {
            (section, is_in_a_step) = (heading.trim(), false);
        } else if let (Some(release), "Upgrade steps", true) = (&release, section, line.starts_with("- ")) {
            steps.push(UpgradeStep {
                release: release.clone(),
                text: line.to_owned(),
            });
            is_in_a_step = true;
        } else if let Some(step) = steps.last_mut().filter(|_| is_in_a_step) {
            step.text.extend(["\n", line]);
        }
    }
    for step in &mut steps {
        step.text.truncate(step.text.trim_end().len());
    }
    steps
}

/// The steps of the releases after `from`, oldest first. Between two releases, the `old` changelog has some already.
fn report(from: &Version, old: &str, new: &str) -> String {
    let taken = steps(old);
    let mut due = steps(new);
    due.retain(|step| step.release > *from && !taken.contains(step));
    due.sort_by(|a, b| a.release.cmp(&b.release));
    let mut report = String::new();
    for of_one_release in due.chunk_by(|a, b| a.release == b.release) {
        report += &format!("\nUpgrade steps for Kubewright {}:\n\n", of_one_release[0].release);
        for step in of_one_release {
            report.extend([&step.text, "\n"]);
        }
    }
    report
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANGELOG: &str = "# Changelog

- Not a step.

## 0.10.0 (unreleased)

### Upgrade steps

- Rename `a`,
  and `b` too.

  ```rust
  b()
  ```
- Delete `c`.

### Fixes

- Not a step.

## 0.9.0

### Upgrade steps

- Set `d`.

## 0.2.0

### Upgrade steps

None.
";

    #[test]
    fn the_steps_are_those_after_the_old_version_that_it_did_not_have() {
        let report = |from: &str, old: &str| report(&from.parse().unwrap(), old, CHANGELOG);
        let ninth = "\nUpgrade steps for Kubewright 0.9.0:\n\n- Set `d`.\n";
        let heading = "\nUpgrade steps for Kubewright 0.10.0:\n\n";
        let tenth = format!("{heading}- Rename `a`,\n  and `b` too.\n\n  ```rust\n  b()\n  ```\n- Delete `c`.\n");
        assert_eq!(report("0.1.0", ""), format!("{ninth}{tenth}"));
        assert_eq!(report("0.9.0", ""), tenth);
        assert_eq!(report("0.10.0", ""), "");
        let earlier = CHANGELOG.replace("- Delete `c`.\n", "").replace('\n', "\r\n");
        assert_eq!(report("0.9.0", &earlier), format!("{heading}- Delete `c`.\n"));
    }
}
