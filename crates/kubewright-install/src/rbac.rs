use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject};
use kubewright_internal::description::{
    EXPLAIN_PATH, METRICS_PATH, NON_RESOURCE_GROUP, OBJECT_VERBS, Reach, Rule, is_converted,
};
use kubewright_internal::field;
use serde_json::Value;

use crate::install::{Install, some, value};
use crate::references;

impl Install<'_> {
    /// The ServiceAccount and its rights.
    pub fn rbac(self) -> Vec<Value> {
        let rules = &operator_rules(self);
        // `explain` in the operator's own pod asks with the operator's token.
        let cluster = bound(
            self,
            "cluster",
            true,
            [policy(rules, Reach::Cluster), vec![may_get(&[EXPLAIN_PATH])]].concat(),
        );
        let own = bound(self, "own", false, policy(rules, Reach::Own));
        [
            vec![account(self)],
            watched(self, true),
            cluster,
            own,
            certificates(self),
        ]
        .concat()
    }

    /// What `--namespace-selector` needs beyond that.
    pub fn namespace_selector_rbac(self) -> Vec<Value> {
        bound(
            self,
            "namespaces",
            true,
            vec![rule("", "namespaces", ["list", "watch"])],
        )
    }

    /// A ServiceAccount of its own, with a lasting token and the rights of every controller that has a site of this name.
    /// It is installed in each cluster that Targets name for the site.
    pub fn remote_rbac(self, site: &str) -> Vec<Value> {
        let of_site = self.description.remote_rules.iter().filter(|it| it.site == site);
        let rules: Vec<Rule> = of_site.flat_map(|it| it.rules.clone()).collect();
        let mut description = self.description.clone();
        description.name = self.description.names().remote_account(site);
        let remote = Install {
            description: &description,
            ..self
        };
        [
            vec![self.namespace_object(), account(remote), token(remote)],
            bound(remote, "watched", true, policy(&rules, Reach::Watched)),
            bound(remote, "cluster", true, policy(&rules, Reach::Cluster)),
            bound(remote, "own", false, policy(&rules, Reach::Own)),
        ]
        .concat()
    }

    /// What the operator needs while it is being removed, in order to end its CRDs' calls to the conversion webhook.
    pub fn removal_rbac(self) -> Vec<Value> {
        let converted = self.description.crds.iter().filter(|crd| is_converted(crd));
        let crds: Vec<String> = converted.filter_map(|crd| crd.metadata.name.clone()).collect();
        if crds.is_empty() {
            return Vec::new();
        }
        let rules = vec![
            named(
                rule("", "services", ["get"]),
                vec![self.description.names().webhook_service()],
            ),
            named(
                rule("apiextensions.k8s.io", "customresourcedefinitions", ["get", "patch"]),
                crds,
            ),
        ];
        bound(self, "removal", true, rules)
    }

    /// What the chart's hook needs in order to release finalizers.
    pub fn finalizer_rules(self) -> Vec<PolicyRule> {
        let held: BTreeSet<&str> = self.description.finalizers.iter().map(|it| &*it.resource).collect();
        let held = held.into_iter().map(|resource| {
            let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
            rule(group, plural, ["list", "patch"])
        });
        let mut rules = Vec::from_iter(held);
        if !rules.is_empty() {
            rules.push(named(
                rule("", "services", ["get"]),
                vec![self.description.names().metrics_service()],
            ));
        }
        rules
    }

    /// Roles for people and for Prometheus. Nothing is bound to them.
    pub fn user_roles(self) -> Vec<Value> {
        // An explanation has the errors of any tenant's objects, which a scraper has no need of.
        let readers = [("metrics", METRICS_PATH), ("explain", EXPLAIN_PATH)];
        let reader =
            |(what, path)| cluster_role(self, &format!("{}-{what}-reader", self.name()), vec![may_get(&[path])]);
        let mut roles = Vec::from(readers.map(reader));
        let read = ["get", "list", "watch"].as_slice();
        let write = OBJECT_VERBS.as_slice();
        let look = ["get"].as_slice();
        let change = ["get", "patch", "update"].as_slice();
        for crd in &self.description.crds {
            let group = &crd.spec.group;
            let plural = &crd.spec.names.plural;
            let subresources = || {
                crd.spec
                    .versions
                    .iter()
                    .filter_map(|version| version.subresources.as_ref())
            };
            let status = subresources().any(|s| s.status.is_some());
            let scale = subresources().any(|s| s.scale.is_some());
            // Only an admin may write the status by hand.
            for (role, verbs) in [
                ("admin", [write, change, change]),
                ("editor", [write, look, change]),
                ("viewer", [read, look, look]),
            ] {
                let resources = [("", true), ("/status", status), ("/scale", scale)]
                    .into_iter()
                    .zip(verbs);
                let rules = resources
                    .filter(|((_, served), _)| *served)
                    .map(|((suffix, _), verbs)| rule(group, &format!("{plural}{suffix}"), verbs.iter().copied()));
                roles.push(cluster_role(self, &format!("{plural}.{group}-{role}"), rules.collect()));
            }
        }
        roles
    }
}

fn operator_rules(install: Install<'_>) -> Vec<Rule> {
    let description = install.description;
    [description.rules.clone(), references::bypass_rules(description)].concat()
}

/// The rights in the watched namespaces: all of them, or only the operator's own.
pub(crate) fn watched(install: Install<'_>, everywhere: bool) -> Vec<Value> {
    bound(
        install,
        "watched",
        everywhere,
        policy(&operator_rules(install), Reach::Watched),
    )
}

pub(crate) fn scraper_name(install: Install<'_>) -> String {
    format!("{}-scraper", install.name())
}

/// An account that may only read the metrics, and its token. OpenShift does not let a ServiceMonitor use Prometheus's own.
pub(crate) fn for_scraper(install: Install<'_>) -> Vec<Value> {
    let mut description = install.description.clone();
    description.name = scraper_name(install);
    let scraper = Install {
        description: &description,
        ..install
    };
    let role = bound(scraper, "metrics", true, vec![may_get(&[METRICS_PATH])]);
    [vec![account(scraper), token(scraper)], role].concat()
}

/// A Secret that Kubernetes fills with a token of the account. Unlike one from `kubectl create token`, it does not expire.
fn token(install: Install<'_>) -> Value {
    let mut metadata = install.meta(install.name());
    let account = (
        "kubernetes.io/service-account.name".to_owned(),
        install.name().to_owned(),
    );
    metadata.annotations = Some([account].into());
    value(&Secret {
        metadata,
        type_: some("kubernetes.io/service-account-token"),
        ..Secret::default()
    })
}

fn account(install: Install<'_>) -> Value {
    value(&ServiceAccount {
        metadata: install.meta(install.name()),
        ..ServiceAccount::default()
    })
}

pub(crate) fn certificates(install: Install<'_>) -> Vec<Value> {
    let rules = &install.description.certificate_rules;
    [(true, Reach::Cluster), (false, Reach::Own)]
        .map(|(everywhere, reach)| bound(install, "certificates", everywhere, policy(rules, reach)))
        .concat()
}

/// One rule for each resource and set of names, in a fixed order.
fn policy(rules: &[Rule], reach: Reach) -> Vec<PolicyRule> {
    let mut merged: BTreeMap<_, BTreeSet<&String>> = BTreeMap::new();
    for rule in rules.iter().filter(|rule| rule.reach == reach) {
        merged
            .entry((&rule.group, &rule.resource, &rule.names))
            .or_default()
            .extend(&rule.verbs);
    }
    let rules = merged.into_iter().map(|((group, resource, names), verbs)| {
        if group == NON_RESOURCE_GROUP {
            return PolicyRule {
                verbs: verbs.into_iter().cloned().collect(),
                ..may_get(&[resource])
            };
        }
        PolicyRule {
            resource_names: (!names.is_empty()).then(|| names.iter().cloned().collect()),
            ..rule(group, resource, verbs.into_iter().map(String::as_str))
        }
    });
    rules.collect()
}

fn rule<'a>(group: &str, resource: &str, verbs: impl IntoIterator<Item = &'a str>) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.to_owned()]),
        resources: Some(vec![resource.to_owned()]),
        verbs: verbs.into_iter().map(str::to_owned).collect(),
        ..PolicyRule::default()
    }
}

fn named(rule: PolicyRule, names: Vec<String>) -> PolicyRule {
    PolicyRule {
        resource_names: Some(names),
        ..rule
    }
}

/// A role and its binding to the ServiceAccount, or nothing if there are no rules.
fn bound(install: Install<'_>, suffix: &str, everywhere: bool, rules: Vec<PolicyRule>) -> Vec<Value> {
    if rules.is_empty() {
        return Vec::new();
    }
    let name = format!("{}-{suffix}", install.name());
    let subjects = Some(vec![Subject {
        kind: "ServiceAccount".to_owned(),
        name: install.name().to_owned(),
        namespace: some(install.namespace),
        api_group: None,
    }]);
    let role_ref = |kind: &str| RoleRef {
        api_group: field("rbac.authorization.k8s.io".to_owned()),
        kind: kind.to_owned(),
        name: name.clone(),
    };
    if everywhere {
        let binding = ClusterRoleBinding {
            metadata: install.cluster_meta(&name),
            role_ref: role_ref("ClusterRole"),
            subjects,
        };
        vec![cluster_role(install, &name, rules), value(&binding)]
    } else {
        let binding = RoleBinding {
            metadata: install.meta(&name),
            role_ref: role_ref("Role"),
            subjects,
        };
        vec![
            value(&Role {
                metadata: install.meta(&name),
                rules: Some(rules),
            }),
            value(&binding),
        ]
    }
}

fn cluster_role(install: Install<'_>, name: &str, rules: Vec<PolicyRule>) -> Value {
    value(&ClusterRole {
        metadata: install.cluster_meta(name),
        rules: Some(rules),
        aggregation_rule: None,
    })
}

fn may_get(paths: &[&str]) -> PolicyRule {
    let non_resource_urls = Some(paths.iter().map(|path| (*path).to_owned()).collect());
    PolicyRule {
        non_resource_urls,
        verbs: vec!["get".to_owned()],
        ..PolicyRule::default()
    }
}
