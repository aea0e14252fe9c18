//! Mistakes that are caught before anything runs.

use kubewright::Operator;
use kubewright::internal::describe;
use kubewright_test::assert_round_trip;

use crate::bench::*;

macro_rules! version {
    ($module:ident, $version:tt, $($field:ident: $type:ty),*) => {
        mod $module {
            #[derive(kube::CustomResource, Clone, Debug, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
            #[kube(group = "test.example.com", version = $version, kind = "Thing", namespaced)]
            pub(super) struct ThingSpec { $(pub(super) $field: $type),* }
        }
    };
}

version!(v1, "v1", size: u8, tags: Vec<String>);
version!(v2, "v2", size: u8, tags: Vec<String>);
version!(v3, "v3", size: u8);

impl From<v1::Thing> for v3::Thing {
    fn from(thing: v1::Thing) -> Self {
        Self {
            metadata: thing.metadata,
            spec: v3::ThingSpec { size: thing.spec.size },
        }
    }
}

impl From<v3::Thing> for v1::Thing {
    fn from(thing: v3::Thing) -> Self {
        Self {
            metadata: thing.metadata,
            spec: v1::ThingSpec {
                size: thing.spec.size,
                tags: Vec::new(),
            },
        }
    }
}

fn stored() -> Operator {
    Operator::new("things", DOMAIN).crd::<v1::Thing>()
}

#[track_caller]
fn check(operator: Operator, expected: &str) {
    let message = describe(&operator).unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn versions_that_differ_need_a_conversion() {
    let same = describe(&stored().crd_version::<v2::Thing>()).unwrap();
    assert!(same.crds[0].spec.versions.len() == 2 && !same.serves_webhooks());
    assert!(
        describe(&stored().conversion::<v3::Thing, v1::Thing>())
            .unwrap()
            .serves_webhooks()
    );
    check(
        stored().crd_version::<v3::Thing>(),
        "at `.spec.tags`, which would lose data; implement `From`",
    );
    check(stored().crd::<v2::Thing>(), "second storage version");
    check(
        stored().conversion::<v3::Thing, v1::Thing>().crd_version::<v2::Thing>(),
        "needs a conversion",
    );
    check(
        Operator::new("things", DOMAIN)
            .crd::<v2::Thing>()
            .conversion::<v3::Thing, v1::Thing>(),
        "must convert to the storage version v2",
    );
}

#[test]
#[should_panic(expected = "Thing v1 -> v3 -> v1 changes /spec/tags")]
fn the_round_trip_check_names_a_lost_field() {
    assert_round_trip::<v3::Thing, v1::Thing>();
}

struct Idle;

impl kubewright::Reconciler for Idle {
    type Target = Widget;

    async fn reconcile(&self, _: &Widget, _: &kubewright::Pass<Widget>) -> kubewright::Result<kubewright::Outcome> {
        Ok(kubewright::Outcome::done())
    }
}

#[test]
fn bad_wiring_names_the_fix() {
    let owner = |setup: &mut kubewright::Setup<Idle>| (usual(setup), Idle).1;
    check(Operator::new("My_Operator", DOMAIN), "lowercase letters");
    check(Operator::new("things", "localhost"), "such as example.com");
    check(
        stored().controller("a", owner).controller("b", owner),
        "use `partial_status`",
    );
    check(
        stored().controller("a", |_| Idle).controller("a", |_| Idle),
        "rename one",
    );
    check(
        stored().controller("a", |setup| {
            (
                setup.target_options(kubewright::WatchOptions::default().labels("app: web")),
                Idle,
            )
                .1
        }),
        "`app: web` is not a label selector",
    );
}
