//! Deletes a Target's children in a location that it has left, or reports that they have to stay there.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::connect::{enter, reach};
use super::record::{Location, Record};
use super::{abandon, discovery, guards};
use crate::cluster::events::Severity;
use crate::model::{Outcome, Result};
use crate::pass::children::{late, prune};
use crate::pass::state::{Complete, PassContext, SiteConfig};

/// How often a former location is tried, beside whenever its connection changes.
const RECHECK: Duration = Duration::from_secs(30);

enum Emptying {
    /// It is empty, or has been given up.
    Over,
    /// This child is still being deleted.
    Lingering(String),
}

/// For a Target that lives on. What goes wrong in a cluster that it has left does not fail its pass.
pub(crate) async fn former_locations(pass: &PassContext, record: &mut Record, complete: &Complete) -> Option<Duration> {
    let now = pass.cluster().environment.clock.now();
    let mut recheck = None;
    for mut location in std::mem::take(&mut record.locations) {
        // A step that did not run may be the one that connects.
        let may_be_current = location.is_open_in(pass) || (location.left_at.is_none() && complete.spares_unknowns());
        if let Some(site) = location.site_in(pass)
            && !may_be_current
        {
            let left_at = *location.left_at.get_or_insert(now);
            match clean_up(pass, site, &location, record.home.as_deref(), Some(left_at)).await {
                Ok(Emptying::Over) => continue,
                Ok(Emptying::Lingering(_)) => {}
                Err(error) if error.is_offline() => {}
                Err(error) => {
                    let note = format!(
                        "cannot yet delete the children in the former cluster: {error}. {}",
                        abandon::advice(pass, site)
                    );
                    pass.event(Severity::Warning, "LeavingCluster", &note);
                }
            }
            recheck = Some(RECHECK);
        }
        record.locations.push(location);
    }
    recheck
}

/// For a terminating Target. One location that is out of reach does not hold the others up.
pub(crate) async fn every_location(pass: &PassContext) -> Result<Outcome> {
    let mut record = Record::of(pass)?;
    let mut unfinished = Vec::new();
    for location in std::mem::take(&mut record.locations) {
        if let Some(site) = location.site_in(pass) {
            let result = match clean_up(pass, site, &location, record.home.as_deref(), None).await {
                Ok(Emptying::Over) => continue,
                Ok(Emptying::Lingering(child)) => Ok(Outcome::waiting(
                    "Terminating",
                    format!("{child} is still being deleted"),
                )),
                Err(error) if error.is_lasting() => {
                    let message = format!("{error}. {}", abandon::advice(pass, site));
                    Ok(Outcome::waiting("ClusterUnreachable", message))
                }
                Err(error) => Err(error),
            };
            unfinished.push(result);
        }
        record.locations.push(location);
    }
    if let Some(unfinished) = most_pressing(unfinished) {
        record.store(pass).await?;
        return unfinished;
    }
    for location in record.locations.iter().filter(|location| location.site.is_none()) {
        discovery::open_recorded(pass, location).await?;
    }
    Ok(Outcome::done())
}

/// Waiting for one location must not hide an error at another.
fn most_pressing(results: Vec<Result<Outcome>>) -> Option<Result<Outcome>> {
    results.into_iter().min_by_key(Result::is_ok)
}

async fn clean_up(
    pass: &PassContext,
    site: &SiteConfig,
    location: &Location,
    home: Option<&str>,
    left_at: Option<Timestamp>,
) -> Result<Emptying> {
    // This pass's handles may lead to the Target's new cluster.
    let sibling = PassContext::new(
        pass.controller.clone(),
        pass.target.clone(),
        pass.assignment.clone(),
        pass.cause.clone(),
    );
    let result = delete_children(&sibling, site, location, home).await;
    pass.adopt_reads(&sibling);
    sibling.clear_dry_runs();
    match result {
        Err(error) if error.is_lasting() && abandon::is_due(pass, site, left_at).await? => {
            Ok(give_up(pass, site, location, &error.to_string()))
        }
        result => result,
    }
}

async fn delete_children(
    pass: &PassContext,
    site: &SiteConfig,
    location: &Location,
    home: Option<&str>,
) -> Result<Emptying> {
    let reached = reach(pass, site, &location.via).await?;
    if reached.id != location.cluster {
        let why = format!("the Secret {} now leads to another cluster", location.via);
        return Ok(give_up(pass, site, location, &why));
    }
    enter(pass, site, reached, &location.via, home);
    discovery::open_recorded(pass, location).await?;
    let lingering = prune::delete_all(
        pass,
        prune::disposable_children(pass, |handle, _| !handle.kind().is_at_home()),
    )
    .await;
    pass.ledger.check(&Outcome::done())?;
    let guards = guards::guards_for_late_children(pass, site);
    if lingering.is_none() && pass.target.terminating && !guards.is_empty() {
        late::expect(pass, guards);
    }
    Ok(lingering.map_or(Emptying::Over, Emptying::Lingering))
}

fn give_up(pass: &PassContext, site: &SiteConfig, location: &Location, why: &str) -> Emptying {
    let cluster = if site.pool.name.is_remote {
        format!(
            "the cluster whose namespace kube-system has the uid {}",
            location.cluster
        )
    } else {
        "this cluster".to_owned()
    };
    super::undeclared::report_left_behind(pass, &format!("in {cluster}: {why}"));
    Emptying::Over
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_at_one_place_outranks_a_wait_at_another() {
        let wait = || Ok(Outcome::waiting("Terminating", "a child lingers"));
        for results in [vec![wait(), Err("refused".into())], vec![Err("refused".into()), wait()]] {
            assert!(most_pressing(results).is_some_and(|result| result.is_err()));
        }
    }
}
