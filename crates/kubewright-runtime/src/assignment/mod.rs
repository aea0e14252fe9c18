//! Which work is this replica's: leader election with client-go's Lease protocol, and shards.

mod candidate;
mod election;
mod leadership;
mod lease;
mod shard;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use self::candidate::Candidate;
pub use self::election::LeaderElection;
pub(crate) use self::leadership::Leadership;
use self::leadership::Term;
pub(crate) use self::shard::Shard;
use crate::cluster::Cluster;

/// Leads, or stands by, until `release`. Without an election this replica leads all the time.
pub(crate) async fn lead(
    election: Option<LeaderElection>,
    cluster: Arc<Cluster>,
    leadership: Arc<Leadership>,
    release: CancellationToken,
) {
    let Some(election) = election else {
        leadership.set(Term::Unlimited);
        release.cancelled().await;
        leadership.set(Term::None);
        return;
    };
    let mut candidate = Candidate::new(election, &cluster);
    release.run_until_cancelled(candidate.campaign(&leadership)).await;
    leadership.set(Term::None);
    candidate.release().await;
}
