//! Which earlier versions can upgrade to a bundle, and what OLM would refuse on the way. Pure.

use anyhow::{Context, Result, bail, ensure};
use kubewright_crd::{Finding, Severity};
use semver::Version;

use super::catalog::{Entry, predecessor};
use crate::package::FILE;

/// The names of the bundles that `version` skips. A bad version that an earlier bundle has led past is left out.
pub(super) fn skipped(entries: &[Entry], version: &Version, bad: &[String]) -> Result<Vec<String>> {
    for bad in bad {
        let is_known = entries
            .iter()
            .map(|it| &it.version)
            .chain([version])
            .any(|it| it.to_string() == *bad);
        ensure!(
            is_known,
            "there is no bundle of the version {bad}; correct bundle.skips in {FILE}"
        );
    }
    let is_bad = |entry: &&Entry| bad.contains(&entry.version.to_string());
    let is_passed = |bad: &Entry| {
        entries
            .iter()
            .any(|it| it.version < *version && it.skips().contains(&bad.name()))
    };
    let skipped = entries
        .iter()
        .filter(is_bad)
        .filter(|it| it.version < *version && !is_passed(it));
    let mut names = Vec::from_iter(skipped.map(Entry::name));
    names.sort();
    Ok(names)
}

/// What would stop each upgrade to `new`, with the version that it starts from.
pub(super) fn obstacles<'a>(entries: &'a [Entry], new: &Entry) -> Result<Vec<(&'a Version, Vec<Finding>)>> {
    let mut direct = new.skips();
    let replaced = new
        .channels
        .iter()
        .filter_map(|channel| predecessor(entries, &new.version, channel, &direct));
    direct.extend(Vec::from_iter(replaced.map(Entry::name)));
    let is_in_range = |version: &Version| new.skip_range().map_or(Ok(false), |range| is_in(range, version));
    ensure!(
        !is_in_range(&new.version)?,
        "bundle.skipRange in {FILE} includes {} itself; end it with <{0}",
        new.version
    );
    let mut obstacles = Vec::new();
    for old in entries.iter().filter(|it| it.version < new.version) {
        if direct.contains(&old.name()) || is_in_range(&old.version)? {
            // v0 refuses a schema that a stored object does not fit, and the loss of a stored version.
            let mut findings = kubewright_crd::diff(&old.crds, &new.crds);
            findings.retain(|it| it.severity == Severity::Error);
            findings.extend(kubewright_crd::refused_by_olm(&old.crds, &new.crds));
            obstacles.push((&old.version, findings));
        }
    }
    Ok(obstacles)
}

/// OLM's ranges are not Cargo's: a space is "and", `||` is "or", and a prerelease compares as any other version.
fn is_in(range: &str, version: &Version) -> Result<bool> {
    let fix = || format!("correct bundle.skipRange in {FILE}: write it like \">=1.0.0 <1.4.0\"");
    let holds = |term: &str| {
        let number = term.trim_start_matches(['<', '>', '=', '!']);
        let order = version.cmp_precedence(&number.parse().with_context(fix)?);
        Ok(match &term[..term.len() - number.len()] {
            "<" => order.is_lt(),
            "<=" => order.is_le(),
            ">" => order.is_gt(),
            ">=" => order.is_ge(),
            "" | "=" | "==" => order.is_eq(),
            "!" | "!=" => order.is_ne(),
            _ => bail!(fix()),
        })
    };
    let mut is_in = false;
    for alternative in range.split("||") {
        let terms = alternative
            .split_whitespace()
            .map(holds)
            .collect::<Result<Vec<bool>>>()?;
        ensure!(!terms.is_empty(), fix());
        is_in |= !terms.contains(&false);
    }
    Ok(is_in)
}
