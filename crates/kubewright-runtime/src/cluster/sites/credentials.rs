use super::Kubeconfig;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Credentials {
    Kubeconfig(Kubeconfig),
    /// Our own cluster, as the user of this name.
    Impersonating(String),
    /// The harness has one store, which stands in for every cluster.
    Simulated,
}
