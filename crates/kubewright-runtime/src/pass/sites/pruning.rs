//! What the order of a pass calls, for a controller that has sites or discovery.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::record::Record;
use super::{clean_up, discovery, guards};
use crate::model::{Outcome, Result};
use crate::pass::children::prune;
use crate::pass::state::{Complete, PassContext};

/// The pass calls this module through a trait, so that an operator without such locations does not contain it.
pub(crate) trait Locations: Send + Sync {
    /// Prunes, at home and in every location. Returns a delay if a cluster that the Target has left is still to be emptied.
    fn prune<'a>(&self, pass: &'a PassContext, complete: &'a Complete) -> BoxFuture<'a, Result<Option<Duration>>>;

    /// Empties every site of a terminating Target, and opens the kinds that it has at home.
    fn leave<'a>(&self, pass: &'a PassContext) -> BoxFuture<'a, Result<Outcome>>;

    fn remember(&self, pass: &PassContext);
}

pub(crate) struct RecordedLocations;

impl Locations for RecordedLocations {
    fn prune<'a>(&self, pass: &'a PassContext, complete: &'a Complete) -> BoxFuture<'a, Result<Option<Duration>>> {
        let work = async move {
            let mut record = Record::of(pass)?;
            for location in record.locations.iter().filter(|location| location.is_open_in(pass)) {
                discovery::open_recorded(pass, location).await?;
            }
            prune::undeclared(pass, complete).await;
            for location in record.locations.iter_mut().filter(|location| location.is_open_in(pass)) {
                discovery::forget_unused(pass, location);
            }
            let recheck = clean_up::former_locations(pass, &mut record, complete).await;
            record.store(pass).await?;
            guards::release_other_connections(pass, &record);
            Ok(recheck)
        };
        work.boxed()
    }

    fn leave<'a>(&self, pass: &'a PassContext) -> BoxFuture<'a, Result<Outcome>> {
        clean_up::every_location(pass).boxed()
    }

    fn remember(&self, pass: &PassContext) {
        let planned = &pass.definition().handles.children;
        let mut locations = pass.child_locations();
        locations.retain(|it| !planned.iter().any(|other| Arc::ptr_eq(other, &it.handle)));
        // A Target that has gone must leave nothing behind in the memory.
        if !locations.is_empty() && pass.controller.targets.peek(pass.key()).is_some() {
            pass.controller.memory.of(pass.key(), |it| it.locations = locations);
        }
    }
}
