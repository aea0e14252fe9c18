//! `Send` and the other auto traits. They follow from private fields and from the bodies of `async fn`s, so no
//! signature shows when one is lost. The compiler is asked here, and its answers are compared with `api/traits.txt`.

use std::collections::BTreeSet;
use std::future::{Pending, Ready};
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};

use anyhow::Result;
use k8s_openapi::api::core::v1::{Pod, PodStatus};
use kubewright::kit::{
    Amount, Component, ConfigMapKey, ConfigMaps, Jobs, Member, Password, PodOverrides, Pods, Schedule, SecretKey,
    Secrets, StatefulSets,
};
use kubewright::*;
use kubewright_server::{Certificate, Listener, Webhooks};
use kubewright_test::{
    Clock, Cluster, ContainerCall, Containers, Explore, Harness, Launch, PassResult, Request, Running, Sandbox,
    Snapshot, Sweep, eventually,
};

/// Method lookup prefers a type's own methods, but passes over one whose bounds do not hold. So each method of this
/// gives its trait's name if `T` has the trait, and otherwise falls back to the method of `Lacks`.
struct Probe<T>(PhantomData<T>);

macro_rules! probes {
    ($($method:ident: $auto_trait:ident),*) => {
        $(impl<T: $auto_trait> Probe<T> {
            fn $method(&self) -> Option<&'static str> {
                Some(stringify!($auto_trait))
            }
        })*
        #[allow(dead_code, reason = "a fallback is unused for as long as every type has the trait")]
        trait Lacks {
            $(fn $method(&self) -> Option<&'static str> {
                None
            })*
        }
    };
}

probes!(send: Send, sync: Sync, unpin: Unpin, unwind_safe: UnwindSafe, ref_unwind_safe: RefUnwindSafe);

impl<T> Lacks for Probe<T> {}

/// Each name, with the auto traits that it has.
type Findings = Vec<(&'static str, Vec<Option<&'static str>>)>;

macro_rules! types {
    ($($name:ident $(<$parameter:ty>)?),* $(,)?) => {
        vec![$({
            let probe = Probe::<$name $(<$parameter>)?>(PhantomData);
            let traits = vec![probe.send(), probe.sync(), probe.unpin(), probe.unwind_safe(), probe.ref_unwind_safe()];
            (stringify!($name), traits)
        }),*]
    };
}

/// The calls are type-checked and never made. This file stops compiling when one of the futures is no longer `Send`.
macro_rules! futures {
    ($($name:literal => $call:expr),* $(,)?) => {{
        $(let _ = || must_be_send($call);)*
        vec![$(($name, vec![Some("Send")])),*]
    }};
}

fn must_be_send(_: impl Future + Send) {}

/// Stands for any argument.
fn any<T>() -> T {
    unreachable!("the calls are never made")
}

fn a<T>() -> &'static T {
    any()
}

struct Idle;

impl Reconciler for Idle {
    type Target = Pod;

    async fn reconcile(&self, _: &Pod, _: &Pass<Pod>) -> kubewright::Result<Outcome> {
        Ok(Outcome::done())
    }
}

#[derive(kube::CustomResource, Clone, Debug, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Thing")]
struct ThingSpec {}

fn public_types() -> Findings {
    types![
        ActionOptions,
        ActionState,
        Actions,
        ApiError,
        Backoff,
        Cached<Pod>,
        Certificate,
        Child<Pod>,
        Cluster,
        ConfigFile<u8>,
        ConnectOptions,
        Denial,
        Direct<Pod>,
        Dynamic,
        Error,
        External<u8>,
        Fields<Pod>,
        Grant,
        Harness,
        HookOptions,
        Index<Pod>,
        Key,
        Launch,
        LeaderElection,
        Listener,
        ManifestOptions,
        ManifestSet,
        Manifests,
        Monitor,
        Operation,
        Operator,
        OperatorError,
        Outcome,
        Owned<Pod>,
        OwnedOptions<Pod>,
        Pass<Pod>,
        PassEnding,
        PassResult,
        Request,
        Review<Pod>,
        Running,
        Runtime,
        RuntimeError,
        Sandbox,
        SchemaError,
        Setup<Idle>,
        Shared<u8>,
        Singleton,
        Site,
        StandardStatus,
        Status<PodStatus>,
        Step<Idle>,
        Sweep,
        Clock,
        ContainerCall,
        Containers,
        Explore,
        Snapshot,
        Trigger,
        WatchOptions,
        Watched<Pod>,
        Webhooks,
        Workflow<Idle>,
        FieldsOptions,
        Notes,
        Amount,
        Component,
        ConfigMapKey,
        ConfigMaps,
        Jobs,
        Member,
        Password,
        PodOverrides,
        Pods,
        Schedule,
        SecretKey,
        Secrets,
        StatefulSets,
    ]
}

/// These futures of the test kit were not `Send` when they were released, so there is nothing to lose.
const NEVER_SEND: &[&str] = &[
    "Cluster::simulate_containers",
    "Cluster::simulate_volumes",
    "Sandbox::fail_job",
    "Sandbox::set_pod_ready",
    "Sandbox::succeed_job",
    "Cluster::client_for",
    "Cluster::install_crds",
    "Cluster::remote_kubeconfig",
    "Cluster::restart_api_server",
    "Cluster::run",
    "Cluster::sandbox",
    "Cluster::shared",
    "Cluster::simulate_pods",
    "Cluster::start",
    "Launch::start",
    "Running::stop",
    "Sandbox::apply",
    "Sandbox::apply_yaml",
    "Sandbox::delete",
    "Sandbox::get",
    "Sandbox::patch",
    "Sandbox::patch_status",
    "Sandbox::wait_condition",
    "Sandbox::wait_for",
    "Sandbox::wait_gone",
    "Sandbox::wait_ready",
    "Sweep::run",
    "Sweep::run_after",
    "Explore::replay",
    "Explore::run",
];

fn public_futures() -> Findings {
    let pass = a::<Pass<Pod>>;
    let never = any::<Pending<()>>;
    futures![
        "Cached::get" => a::<Cached<Pod>>().get(None, ""),
        "Cached::list" => a::<Cached<Pod>>().list(None),
        "Certificate::follow_files" => any::<Certificate>().follow_files(any()),
        "Cluster::e2e" => Cluster::e2e(),
        "ConfigFile::get" => a::<ConfigFile<u8>>().get(),
        "ConfigMaps::read" => a::<ConfigMaps>().read(pass(), any()),
        "ConfigMaps::restart_on_change" => a::<ConfigMaps>().restart_on_change(pass(), any(), any()),
        "Fields::apply" => a::<Fields<Pod>>().apply(pass(), any(), any()),
        "Harness::new" => Harness::new(any()),
        "Harness::pass" => a::<Harness>().pass::<Pod>(""),
        "Harness::pass_of" => a::<Harness>().pass_of("", any()),
        "Harness::with_flags" => Harness::with_flags(any(), &[]),
        "Jobs::run_on_schedule" => a::<Jobs>().run_on_schedule(pass(), any(), any()),
        "Jobs::run_once" => a::<Jobs>().run_once(pass(), any()),
        "Listener::bind" => Listener::bind(any()),
        "Listener::serve" => any::<Listener>().serve(any(), never()),
        "Manifests::apply" => a::<Manifests>().apply(pass(), any()),
        "Monitor::client" => a::<Monitor>().client(),
        "Monitor::leading" => a::<Monitor>().leading(),
        "Monitor::standing_by" => a::<Monitor>().standing_by(),
        "Monitor::synced" => a::<Monitor>().synced(),
        "Notes::set" => a::<Notes>().set(pass(), any(), any()),
        "Operator::run" => any::<Operator>().run(any(), any::<Vec<String>>(), never()),
        "Owned::apply" => a::<Owned<Pod>>().apply(pass(), any()),
        "Owned::apply_all" => a::<Owned<Pod>>().apply_all(pass(), any::<Vec<Pod>>()),
        "Owned::delete" => a::<Owned<Pod>>().delete(pass(), any()),
        "Owned::delete_with" => a::<Owned<Pod>>().delete_with(pass(), any(), any()),
        "Owned::ensure" => a::<Owned<Pod>>().ensure(pass(), any()),
        "Owned::ensure_with" => a::<Owned<Pod>>().ensure_with(pass(), "", any::<Ready<kubewright::Result<Pod>>>()),
        "Owned::update" => a::<Owned<Pod>>().update(pass(), any()),
        "Pods::evict" => a::<Pods>().evict(pass(), any()),
        "Pods::exec" => a::<Pods>().exec(pass(), any(), any(), any()),
        "Pods::label" => a::<Pods>().label(pass(), any(), any()),
        "Pods::roll" => a::<Pods>().roll(pass(), any(), any(), |_| any::<Ready<kubewright::Result<Outcome>>>()),
        "Running::metric" => a::<Running>().metric("", &[]),
        "Runtime::run" => any::<Runtime>().run(any(), never()),
        "Sandbox::assert_storable" => a::<Sandbox>().assert_storable::<Thing>(),
        "Sandbox::events" => a::<Sandbox>().events(""),
        "Secrets::generate" => a::<Secrets>().generate(pass(), any(), any()),
        "Secrets::read" => a::<Secrets>().read(pass(), any()),
        "Secrets::restart_on_change" => a::<Secrets>().restart_on_change(pass(), any(), any()),
        "Shared::get" => a::<Shared<u8>>().get(),
        "Site::connect" => a::<Site>().connect(pass(), ""),
        "StatefulSets::apply" => a::<StatefulSets>().apply(pass(), any()),
        "Status::checkpoint" => a::<Status<PodStatus>>().checkpoint(pass()),
        "Watched::fetch" => a::<Watched<Pod>>().fetch(pass(), ""),
        "Watched::fetch_in" => a::<Watched<Pod>>().fetch_in(pass(), "", ""),
        "Workflow::run" => a::<Workflow<Idle>>().run(any(), any(), pass()),
        "eventually" => eventually(any::<fn() -> Ready<Result<()>>>()),
    ]
}

/// The name under which a line of `api/rust.txt` has to be probed, if it is a type or returns a future.
fn name_to_probe(line: &str) -> Option<String> {
    let (owner, promise) = line.split_once("::")?.1.split_once(' ')?;
    if promise.starts_with("struct") || promise.starts_with("variant") {
        return Some(owner.to_owned());
    }
    if promise.starts_with("async fn") {
        return Some(owner.to_owned());
    }
    // A trait's methods spell out their bounds, so only those of an `impl` are left.
    let is_async = promise.contains(": async fn ") || promise.contains(") -> impl Future");
    let method = promise
        .strip_prefix("impl")?
        .split_once("fn ")?
        .1
        .split(['(', '<'])
        .next()?;
    is_async.then(|| format!("{owner}::{method}"))
}

#[test]
fn the_auto_traits_are_as_promised() -> Result<()> {
    let findings = [public_types(), public_futures()].concat();
    let mut probed: BTreeSet<String> = findings.iter().map(|(name, _)| (*name).to_owned()).collect();
    probed.extend(NEVER_SEND.iter().map(|name| (*name).to_owned()));
    let public: BTreeSet<String> = std::fs::read_to_string(crate::here("api/rust.txt"))?
        .lines()
        .filter_map(name_to_probe)
        .collect();
    assert_eq!(
        probed, public,
        "every public type and future needs a probe in this file"
    );

    let lines = findings
        .iter()
        .flat_map(|(name, traits)| traits.iter().flatten().map(move |it| format!("{name} is {it}")));
    crate::check("traits.txt", lines.collect())
}

#[test]
fn a_probe_tells_a_lost_trait() {
    use std::rc::Rc;

    assert_eq!(
        types![Rc<u8>, Vec<u8>]
            .iter()
            .map(|(_, traits)| traits[0])
            .collect::<Vec<_>>(),
        [None, Some("Send")]
    );
}
