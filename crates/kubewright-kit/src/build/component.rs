use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec, StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy};
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{
    Container, PersistentVolumeClaim, PersistentVolumeClaimSpec, PodSpec, PodTemplateSpec, Service, ServicePort,
    ServiceSpec, VolumeResourceRequirements,
};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{Resource, ResourceExt};

use super::count::{Count, OptionalCount};
use super::{labels, names};

/// One part of what a Target runs, such as its servers or its backups. It gives that part's objects their name and labels.
///
/// The results are plain k8s-openapi values, so every field can be set afterwards.
///
/// ```
/// # use k8s_openapi::api::core::v1::Namespace;
/// use kubewright_kit::{Component, ContainerExt, container};
///
/// # let mut shop = Namespace::default();
/// # shop.metadata.name = Some("shop".into());
/// let web = Component::new(&shop, "nginx").part("web");
/// let pod = web.pod([container("main", "nginx:1").with_port("http", 8080)]);
/// let (deployment, service) = (web.deployment(2, pod), web.service([("http", 80)]));
/// assert_eq!(deployment.metadata.name.as_deref(), Some("shop-web"));
/// assert_eq!(service.spec.unwrap().selector, Some(web.selector()));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Component {
    name: String,
    namespace: Option<String>,
    app: String,
    instance: String,
    part: String,
    inherited: BTreeMap<String, String>,
}

impl Component {
    /// The main part, which has the Target's name. `app` says what it runs, such as `valkey`.
    ///
    /// A name that some kind would refuse, or that has over 52 characters, is cut and ends in a hash.
    pub fn new(target: &impl Resource, app: &str) -> Self {
        let name = names::fit(&target.name_any());
        Self {
            instance: name.clone(),
            name,
            namespace: target.namespace(),
            app: names::fit(app),
            part: "main".to_owned(),
            inherited: BTreeMap::new(),
        }
    }

    /// Another part, named `<this name>-<part>`. Neither selects the other's pods.
    pub fn part(&self, part: &str) -> Self {
        let name = names::fit(&format!("{}-{part}", self.name));
        let is_main = self.name == self.instance;
        let path = if is_main {
            part.to_owned()
        } else {
            format!("{}-{part}", self.part)
        };
        Self {
            name,
            // That label is the main part's.
            part: if path == "main" {
                "main-part".to_owned()
            } else {
                names::fit(&path)
            },
            ..self.clone()
        }
    }

    /// Puts the objects in this namespace, for a Target that has none.
    pub fn in_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Gives the objects the Target's labels too, except those by which Kubernetes, Argo CD, Flux, Helm and the like claim an
    /// object. Pods and selectors get none, so labelling a Target restarts nothing.
    pub fn inherit_labels(mut self, target: &impl Resource) -> Self {
        self.inherited = target.labels().clone();
        self.inherited.retain(|label, _| labels::may_be_inherited(label));
        self
    }

    /// The name of its objects.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub(crate) fn instance(&self) -> &str {
        &self.instance
    }

    /// The labels that select its pods: `app.kubernetes.io/name`, `instance` and `component`. They never change.
    pub fn selector(&self) -> BTreeMap<String, String> {
        BTreeMap::from([
            (labels::APP.to_owned(), self.app.clone()),
            (labels::INSTANCE.to_owned(), self.instance.clone()),
            (labels::PART.to_owned(), self.part.clone()),
        ])
    }

    /// Its name, namespace and labels, for an object of any kind.
    pub fn metadata(&self) -> ObjectMeta {
        ObjectMeta {
            name: Some(self.name.clone()),
            namespace: self.namespace.clone(),
            labels: Some(self.inherited.clone().into_iter().chain(self.selector()).collect()),
            ..ObjectMeta::default()
        }
    }

    /// A pod template.
    pub fn pod(&self, containers: impl IntoIterator<Item = Container>) -> PodTemplateSpec {
        let spec = PodSpec {
            containers: containers.into_iter().collect(),
            ..PodSpec::default()
        };
        self.selected(PodTemplateSpec {
            metadata: None,
            spec: Some(spec),
        })
    }

    /// A Deployment. With `None` for `replicas`, they are left to an autoscaler.
    pub fn deployment(&self, replicas: impl OptionalCount, pod: PodTemplateSpec) -> Deployment {
        let spec = DeploymentSpec {
            replicas: replicas.optional_count(),
            selector: self.label_selector(),
            template: self.selected(pod),
            ..DeploymentSpec::default()
        };
        Deployment {
            metadata: self.metadata(),
            spec: spec.into(),
            status: None,
        }
    }

    /// A StatefulSet whose pods start together, and are updated by [`Evictions::roll`](crate::Evictions::roll). Without that handle,
    /// [`StatefulSets`](crate::StatefulSets) leaves their updates to Kubernetes. The pods get DNS names from [`headless_service`](Self::headless_service).
    pub fn stateful_set(
        &self,
        replicas: impl Count,
        pod: PodTemplateSpec,
        claims: impl IntoIterator<Item = PersistentVolumeClaim>,
    ) -> StatefulSet {
        let claims: Vec<_> = claims.into_iter().collect();
        let spec = StatefulSetSpec {
            replicas: Some(replicas.count()),
            selector: self.label_selector(),
            service_name: Some(self.headless_name()),
            // With the default, one pod that is not ready keeps the others from being created, and so from electing a leader.
            pod_management_policy: Some("Parallel".to_owned()),
            update_strategy: Some(StatefulSetUpdateStrategy {
                type_: Some("OnDelete".to_owned()),
                rolling_update: None,
            }),
            template: self.selected(pod),
            volume_claim_templates: (!claims.is_empty()).then_some(claims),
            ..StatefulSetSpec::default()
        };
        StatefulSet {
            metadata: self.metadata(),
            spec: spec.into(),
            status: None,
        }
    }

    /// A Job that makes one attempt. Raise its `backoff_limit` if the work may be repeated.
    pub fn job(&self, pod: PodTemplateSpec) -> Job {
        let mut template = self.selected(pod);
        let restart_policy = &mut template.spec.get_or_insert_default().restart_policy;
        restart_policy.get_or_insert_with(|| "Never".to_owned());
        let spec = JobSpec {
            backoff_limit: Some(0),
            template,
            ..JobSpec::default()
        };
        Job {
            metadata: self.metadata(),
            spec: Some(spec),
            status: None,
        }
    }

    /// A Service for the pods that are ready. Each port leads to the container port of the same name.
    pub fn service<'a>(&self, ports: impl IntoIterator<Item = (&'a str, u16)>) -> Service {
        let port = |(name, port): (&str, u16)| ServicePort {
            name: Some(name.to_owned()),
            port: port.into(),
            target_port: Some(IntOrString::String(name.to_owned())),
            ..ServicePort::default()
        };
        let spec = ServiceSpec {
            selector: Some(self.selector()),
            ports: Some(ports.into_iter().map(port).collect()),
            ..ServiceSpec::default()
        };
        Service {
            metadata: self.metadata(),
            spec: Some(spec),
            status: None,
        }
    }

    /// The Service `<name>-pods`, which gives each pod of the StatefulSet a DNS name, whether or not it is ready.
    pub fn headless_service<'a>(&self, ports: impl IntoIterator<Item = (&'a str, u16)>) -> Service {
        let mut service = self.service(ports);
        service.metadata.name = Some(self.headless_name());
        let spec = service.spec.get_or_insert_default();
        spec.cluster_ip = Some("None".to_owned());
        spec.publish_not_ready_addresses = Some(true);
        service
    }

    /// A budget that lets this many pods be down. A pod that is not ready can always be evicted, so it holds up no drain.
    pub fn disruption_budget(&self, max_unavailable: impl Count) -> PodDisruptionBudget {
        let spec = PodDisruptionBudgetSpec {
            max_unavailable: Some(IntOrString::Int(max_unavailable.count())),
            min_available: None,
            selector: Some(self.label_selector()),
            unhealthy_pod_eviction_policy: Some("AlwaysAllow".to_owned()),
        };
        PodDisruptionBudget {
            metadata: self.metadata(),
            spec: Some(spec),
            status: None,
        }
    }

    fn headless_name(&self) -> String {
        self.part("pods").name
    }

    fn label_selector(&self) -> LabelSelector {
        LabelSelector {
            match_labels: Some(self.selector()),
            match_expressions: None,
        }
    }

    /// Each workload does this again, so that no override can take a pod out of its selector.
    fn selected(&self, mut pod: PodTemplateSpec) -> PodTemplateSpec {
        let labels = pod.metadata.get_or_insert_default().labels.get_or_insert_default();
        labels.extend(self.selector());
        pod
    }
}

/// A claim to a `ReadWriteOnce` volume of the default class, for a StatefulSet or by itself.
pub fn volume_claim(name: &str, size: &Quantity) -> PersistentVolumeClaim {
    let spec = PersistentVolumeClaimSpec {
        access_modes: Some(vec!["ReadWriteOnce".to_owned()]),
        resources: Some(VolumeResourceRequirements {
            requests: Some(BTreeMap::from([("storage".to_owned(), size.clone())])),
            limits: None,
        }),
        ..PersistentVolumeClaimSpec::default()
    };
    PersistentVolumeClaim {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            ..ObjectMeta::default()
        },
        spec: Some(spec),
        status: None,
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Namespace;

    use super::*;

    #[test]
    fn parts_are_named_and_selected_as_clusters_have_them() {
        let mut shop = Namespace::default();
        shop.metadata.name = Some("shop".into());
        let main = Component::new(&shop, "nginx");
        for (component, name, label) in [
            (main.clone(), "shop", "main"),
            (main.part("main"), "shop-main", "main-part"),
            (main.part("a").part("b"), "shop-a-b", "a-b"),
        ] {
            assert_eq!(component.name(), name);
            assert_eq!(component.selector()["app.kubernetes.io/component"], label);
        }
    }
}
