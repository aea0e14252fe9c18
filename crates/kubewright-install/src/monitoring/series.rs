//! The words in capitals that the queries are written with.

/// The replicas that do the work, and so know the state of the objects. A standby has the same objects in its caches, and with slots
/// each replica has a part of them. The minute bridges a change of leader.
const AT_WORK: &str = "(max_over_time(leader_election_master_status{OURS}[1m]) == 1 or kubewright_slots{OURS} > 0)";
/// The same, with no replica that has just lost the lead, so that sums over it count nothing twice.
const AT_WORK_NOW: &str = "(LEADERS or kubewright_slots{OURS} > 0)";
const LEADERS: &str = "(leader_election_master_status{OURS} == 1)";

/// `ours` has the label matchers that select one install.
pub(super) fn expand(query: &str, ours: &str) -> String {
    let words = [
        ("AT_WORK_NOW", AT_WORK_NOW),
        ("AT_WORK", AT_WORK),
        ("LEADERS", LEADERS),
        ("OURS", ours),
    ];
    words
        .iter()
        .fold(query.to_owned(), |query, (word, meaning)| query.replace(word, meaning))
}
