//! The flags that say which objects to reconcile.

use kubewright_runtime::Runtime;

// What to reconcile. `plan` takes these after its name too. A doc comment would replace the commands' own.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Scope {
    /// Reconcile only in this namespace. Repeat it, or separate names by commas. The default is all
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    namespace: Vec<String>,
    /// Reconcile also in the namespaces that match this label selector, as they gain and lose their labels
    #[arg(long, value_name = "SELECTOR")]
    namespace_selector: Option<String>,
    /// Reconcile only the objects that match this label selector
    #[arg(long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// Do not watch this resource, such as secrets or cronjobs.batch, if the operator can do without. Repeat it, or separate
    /// them by commas
    #[arg(long, value_name = "RESOURCE", value_delimiter = ',')]
    no_watch: Vec<String>,
    /// Reconcile only the objects labelled `<domain>/shard=NAME`, with a Lease of its own
    #[arg(long, value_name = "NAME")]
    shard: Option<String>,
    /// Sharding is on: without --shard, reconcile only the objects that have no shard label
    #[arg(long)]
    sharded: bool,
    /// Let kubeconfigs and credentials in Secrets name this server: HOST:PORT, *.DOMAIN:PORT, or * for any. Repeat it, or separate them
    /// by commas. The default is none
    #[arg(long, value_name = "SERVER", value_delimiter = ',')]
    remote_server: Vec<String>,
}

impl Scope {
    /// With `other`'s settings where this has none.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            namespace: if self.namespace.is_empty() {
                other.namespace
            } else {
                self.namespace
            },
            namespace_selector: self.namespace_selector.or(other.namespace_selector),
            selector: self.selector.or(other.selector),
            no_watch: [self.no_watch, other.no_watch].concat(),
            shard: self.shard.or(other.shard),
            sharded: self.sharded || other.sharded,
            remote_server: if self.remote_server.is_empty() {
                other.remote_server
            } else {
                self.remote_server
            },
        }
    }

    /// The variable is empty in a pod that has no shard label.
    pub(crate) fn shard(&self) -> Option<&str> {
        self.shard.as_deref().filter(|name| !name.is_empty())
    }

    pub(crate) fn is_limited_to_namespaces(&self) -> bool {
        let mut limits = self.namespace.iter().chain(&self.namespace_selector);
        limits.any(|limit| not_blank(limit).is_some())
    }

    /// Limits `runtime` to the namespaces and objects that the flags name.
    pub(crate) fn limit(&self, mut runtime: Runtime) -> Runtime {
        for name in self.namespace.iter().filter_map(|name| not_blank(name)) {
            runtime = runtime.namespace(name);
        }
        if let Some(selector) = self.namespace_selector.as_deref().and_then(not_blank) {
            runtime = runtime.namespace_selector(selector);
        }
        if let Some(selector) = self.selector.as_deref().and_then(not_blank) {
            runtime = runtime.selector(selector);
        }
        for resource in self.no_watch.iter().filter_map(|resource| not_blank(resource)) {
            runtime = runtime.no_watch(resource);
        }
        for server in self.remote_server.iter().filter_map(|server| not_blank(server)) {
            runtime = runtime.remote_server(server);
        }
        if self.sharded || self.shard().is_some() {
            runtime = runtime.shard(self.shard());
        }
        runtime
    }
}

/// A chart sets a variable to nothing where it has no value for it.
fn not_blank(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}
