//! The operator's flags. They take kubebuilder's names where it has one.

use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use humantime::parse_duration;
use tracing_subscriber::filter::Targets;

use super::commands::{Command, Format};
use super::restarts::RestartFlags;
use super::scope::Scope;

/// A Kubernetes operator. It finds its cluster through KUBECONFIG, ~/.kube/config, or its pod's ServiceAccount.
#[derive(Debug, Parser)]
// Otherwise an author's struct could not be named `Flags` too.
#[group(skip)]
pub(crate) struct Flags {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,

    #[command(flatten)]
    pub(crate) scope: Scope,
    /// The namespace that the operator runs in. The default is the pod's, or the kubeconfig context's
    #[arg(long, value_name = "NAME")]
    pub(crate) own_namespace: Option<String>,
    /// How long running passes, and the final steps of actions, get to end after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    pub(crate) graceful_shutdown_timeout: Duration,

    #[command(flatten)]
    pub(crate) restarts: RestartFlags,

    /// Where /healthz and /readyz are served. `:PORT` is every interface, and 0 is off
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8081", value_parser = parse_address)]
    pub(crate) health_probe_bind_address: Address,
    /// Where /metrics is served
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080", value_parser = parse_address)]
    pub(crate) metrics_bind_address: Address,
    /// Serve metrics over HTTPS, and only to callers that RBAC allows
    #[arg(long)]
    pub(crate) metrics_secure: bool,
    /// Serve secure metrics with tls.crt and tls.key from this directory, and not with a self-signed certificate
    #[arg(long, value_name = "DIR")]
    pub(crate) metrics_cert_path: Option<PathBuf>,

    /// Where admission and conversion webhooks are served
    #[arg(long, value_name = "ADDRESS", default_value = "0", value_parser = parse_address)]
    pub(crate) webhook_bind_address: Address,
    /// Serve webhooks with tls.crt and tls.key from this directory, and not with a certificate of the operator's own
    #[arg(long, value_name = "DIR")]
    pub(crate) webhook_cert_path: Option<PathBuf>,
    /// How long the operator's own certificates last. They are replaced after two thirds of this
    #[arg(long, value_name = "DURATION", default_value = "365days", value_parser = parse_validity)]
    pub(crate) webhook_cert_validity: Duration,
    /// How long webhooks are still served after SIGTERM, while the Service stops routing to this pod
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = parse_duration)]
    pub(crate) webhook_shutdown_delay: Duration,

    /// For a second install in one cluster: what the names of its webhook configurations end in. It then leaves the CRDs'
    /// conversion to the first
    #[arg(long, value_name = "SUFFIX", allow_hyphen_values = true)]
    pub(crate) webhook_name_suffix: Option<String>,

    /// Reconcile only while holding a Lease, so that several replicas can run
    #[arg(long)]
    pub(crate) leader_elect: bool,
    /// Have every replica reconcile a share of the objects, and not only the leader. It implies --leader-elect
    #[arg(long)]
    pub(crate) auto_shard: bool,
    /// Outside a pod, run although another instance of this operator holds a Lease in the cluster. The two must not have
    /// any object in common
    #[arg(long)]
    pub(crate) allow_other_instances: bool,
    /// The Lease's namespace. The default is the operator's own
    #[arg(long, value_name = "NAME")]
    pub(crate) leader_election_namespace: Option<String>,
    /// The Lease's name. The default is the operator's
    #[arg(long, value_name = "NAME")]
    pub(crate) leader_election_id: Option<String>,
    /// How long a standby waits for a Lease that is no longer renewed
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_duration)]
    pub(crate) leader_elect_lease_duration: Duration,
    /// How long a leader goes on without a renewal
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    pub(crate) leader_elect_renew_deadline: Duration,
    /// How often the leader renews
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = parse_duration)]
    pub(crate) leader_elect_retry_period: Duration,

    /// A level, and optionally levels for modules: `info,kubewright_runtime=debug`
    #[arg(long, value_name = "FILTER", default_value = "info", value_parser = parse_filter)]
    pub(crate) log_level: Targets,
    /// How log lines are written to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub(crate) log_format: Format,
}

/// Where to listen, if anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address(pub(crate) Option<SocketAddr>);

fn parse_address(text: &str) -> Result<Address, String> {
    let address = match text.strip_prefix(':') {
        _ if text == "0" || text.is_empty() => return Ok(Address(None)),
        Some(port) => port
            .parse::<u16>()
            .ok()
            .map(|port| (Ipv6Addr::UNSPECIFIED, port).into()),
        None => text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next()),
    };
    address
        .map(|address| Address(Some(address)))
        .ok_or_else(|| "write HOST:PORT, :PORT, or 0 for off".to_owned())
}

fn parse_validity(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(10)..=Duration::from_secs(3650 * 24 * 3600);
    let validity = parse_duration(text).map_err(|error| error.to_string())?;
    if allowed.contains(&validity) {
        Ok(validity)
    } else {
        Err("it must be from 10s to 3650days".to_owned())
    }
}

fn parse_filter(text: &str) -> Result<Targets, String> {
    // A bare word that is no level would be taken for a module, and silence everything else.
    let filter = text
        .parse::<Targets>()
        .ok()
        .filter(|filter| filter.default_level().is_some());
    filter.ok_or_else(|| "start with one of error, warn, info, debug and trace".to_owned())
}
