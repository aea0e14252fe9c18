//! Which work is this replica's: leader election with client-go's Lease protocol, labelled shards, slots, and whose
//! turn it is to restart.

mod ability;
mod assigner;
mod candidate;
mod election;
mod instances;
mod leadership;
mod lease;
pub(crate) mod restarts;
mod shard;
mod slots;

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub(crate) use self::ability::Ability;
pub(crate) use self::assigner::{Assigner, Assignment};
use self::candidate::Candidate;
pub use self::election::LeaderElection;
pub(crate) use self::instances::Instance;
pub(crate) use self::leadership::Leadership;
use self::leadership::Term;
pub(crate) use self::shard::Shard;
use self::slots::Member;
pub(crate) use self::slots::{HeldSlot, Share};
use crate::cluster::Cluster;

/// What a replica that shares the slots has beside its part in the election.
pub(crate) struct Sharing {
    pub(crate) share: Arc<Share>,
    /// Whether it may work in its slots.
    pub(crate) term: Arc<Leadership>,
    /// How long work gets to end in a slot that is given up.
    pub(crate) grace: Duration,
    pub(crate) stop: CancellationToken,
}

/// Leads, or stands by, until `release`. Without an election this replica leads all the time.
pub(crate) async fn lead(
    election: Option<LeaderElection>,
    cluster: Arc<Cluster>,
    leadership: Arc<Leadership>,
    sharing: Option<Sharing>,
    ability: Ability,
    release: CancellationToken,
) {
    let Some(election) = election else {
        leadership.set(Term::Unlimited);
        release.cancelled().await;
        leadership.set(Term::None);
        return;
    };
    let mut candidate = Candidate::new(election.clone(), &cluster, ability.whole.clone());
    let identity = candidate.identity().to_owned();
    let taking_part = async {
        let Sharing {
            share,
            term,
            grace,
            stop,
        } = &sharing?;
        stop.run_until_cancelled(may_take_slots(&ability, &leadership)).await?;
        // Boxing keeps this large future out of an operator that does not use it.
        Box::pin(Member::new(&election, &cluster, share, term, *grace).run(&identity, stop)).await
    };
    let (_, successor) = tokio::join!(
        release.run_until_cancelled(candidate.campaign(&leadership)),
        taking_part
    );
    leadership.set(Term::None);
    candidate.release(successor.as_deref()).await;
}

/// A replica that can run only some of its controllers gets the lead only if no better one wants it. It then does what it can.
async fn may_take_slots(ability: &Ability, leadership: &Leadership) {
    let is_the_best_there_is = async {
        ability.partial.cancelled().await;
        // The sender is `leadership`'s, so the channel cannot close.
        let _ = leadership.subscribe().wait_for(|leading| *leading).await;
    };
    ability.whole.run_until_cancelled(is_the_best_there_is).await;
}
