use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use kube::ResourceExt;
use kube::core::{ApiResource, DynamicObject};
use kubewright_internal::json::replay;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::documents::{self, Document};
use super::edits;
use crate::model::{Error, Kind, Result, Stage};
use crate::pass::decide::drift::{FirstValue, Path, Yields};

/// Objects of any kinds, for [`Manifests::apply`](crate::Manifests::apply).
///
/// It is changed as data and never as text, so a Target's words cannot add a field or a document. Each error is
/// terminal, and names the document's file and line.
#[derive(Clone, Default)]
pub struct ManifestSet {
    pub(super) documents: Vec<Document>,
}

fn misconfigured(problem: String) -> Error {
    Error::terminal(problem).reason("Misconfigured")
}

impl ManifestSet {
    /// Adds the documents of a YAML or JSON text. `name` is for messages. Their kinds must be declared or discoverable.
    pub fn read(&mut self, name: &str, content: &[u8]) -> Result<&mut Self> {
        self.documents
            .extend(documents::read(name, content).map_err(misconfigured)?);
        Ok(self)
    }

    /// Adds an object. Its kind must be declared or discoverable.
    pub fn add<K: Kind>(&mut self, object: &K) -> Result<&mut Self> {
        let document = Document::new("added in code".into(), serde_json::to_value(object)?);
        let named = |why| misconfigured(format!("cannot add a {}: {why}", K::kind(&())));
        self.documents.push(document.map_err(named)?);
        Ok(self)
    }

    /// Takes out the object of this kind and name. It is an error if there is none.
    pub fn remove<K: Kind>(&mut self, name: &str) -> Result<&mut Self> {
        let place = self.find(&K::group(&()), &K::kind(&()), name)?;
        self.documents.remove(place);
        Ok(self)
    }

    /// Changes the object of this kind and name. Fields that `K` does not know are kept.
    pub fn edit<K: Kind>(&mut self, name: &str, edit: impl FnOnce(&mut K)) -> Result<&mut Self> {
        let place = self.find(&K::group(&()), &K::kind(&()), name)?;
        self.edit_as(place, edit)
    }

    /// Like [`edit`](Self::edit), for a kind that has no Rust type, such as `ServiceMonitor`.
    pub fn edit_dynamic(
        &mut self,
        kind: &ApiResource,
        name: &str,
        edit: impl FnOnce(&mut DynamicObject),
    ) -> Result<&mut Self> {
        let place = self.find(&kind.group, &kind.kind, name)?;
        self.edit_as(place, edit)
    }

    fn edit_as<K: Serialize + DeserializeOwned>(
        &mut self,
        place: usize,
        edit: impl FnOnce(&mut K),
    ) -> Result<&mut Self> {
        let original = json!(*self.documents[place].object);
        let mut typed: K = serde_path_to_error::deserialize(&original).map_err(|error| {
            let problem = format!("does not fit its Rust type at `{}`; correct that field", error.path());
            misconfigured(self.documents[place].remark(&problem))
        })?;
        let before = serde_json::to_value(&typed)?;
        edit(&mut typed);
        self.replace(place, replay(original, &before, serde_json::to_value(&typed)?))
    }

    /// Applies one object in another stage than that of its kind. It is still deleted with its kind. `kind` is a name such as
    /// `Job`, or with its group, `Job.batch`.
    pub fn stage(&mut self, kind: &str, name: &str, stage: Stage) -> Result<&mut Self> {
        let place = self.find_by_text(kind, name)?;
        self.documents[place].stage = Some(stage);
        Ok(self)
    }

    /// Declares only the first value of one object's field, as [`OwnedOptions::first_value`](crate::OwnedOptions::first_value)
    /// does. It is an error if the object has no such field. A Secret's is `data.<key>`, even if it is in `stringData`.
    pub fn first_value(&mut self, kind: &str, name: &str, field: &str) -> Result<&mut Self> {
        let place = self.find_by_text(kind, name)?;
        let document = &mut self.documents[place];
        let spellings = [field.to_owned(), field.replacen("data.", "stringData.", 1)];
        let object = json!(*document.object);
        if field.starts_with("stringData") || !spellings.iter().any(|it| Path::is_a_field_of(it, &object)) {
            let fix = "write one such as `spec.replicas`, `data.password` or `webhooks[<name>].timeoutSeconds`";
            return Err(misconfigured(document.remark(&format!("has no field {field}; {fix}"))));
        }
        let first = FirstValue {
            field: field.to_owned(),
            yields: Yields::Always,
        };
        document.first_values.insert(0, (None, first));
        Ok(self)
    }

    /// Moves every object that is not in `kube-system` to this namespace. The references of bindings, webhooks and
    /// APIServices follow, and so does the Namespace itself if it is in the set. Names inside other text do not.
    pub fn namespace(&mut self, namespace: &str) -> &mut Self {
        edits::move_to(&mut self.documents, namespace);
        self
    }

    /// Gives `image` to each container whose image has this name, whatever its tag or digest. It is an error if none has.
    pub fn image(&mut self, name: &str, image: &str) -> Result<&mut Self> {
        let mut is_found = false;
        for document in self.documents.iter_mut().filter(|it| !it.is_a_crd()) {
            is_found |= edits::set_image(&mut Arc::make_mut(&mut document.object).data, name, image);
        }
        if !is_found {
            return Err(misconfigured(format!("no container in the set has the image {name}")));
        }
        Ok(self)
    }

    /// Labels every object and pod template, but no selector. CRDs and Namespaces are left out, as Targets share them.
    pub fn label(&mut self, key: &str, value: &str) -> &mut Self {
        for document in self
            .documents
            .iter_mut()
            .filter(|it| !it.is_a_crd() && !it.is("", "Namespace"))
        {
            edits::set_label(document, key, value);
        }
        self
    }

    pub(in crate::author) fn defines_kinds(&self) -> bool {
        self.documents.iter().any(Document::is_a_crd)
    }

    /// Two documents for one object would undo each other for ever.
    pub(super) fn check_unique(&self) -> Result<()> {
        let mut seen = BTreeMap::new();
        for document in &self.documents {
            let metadata = &document.object.metadata;
            let id = (
                &document.kind.group,
                &document.kind.kind,
                &metadata.namespace,
                &metadata.name,
            );
            if let Some(first) = seen.insert(id, &document.origin) {
                return Err(misconfigured(
                    document.remark(&format!("is also at {first}; remove one")),
                ));
            }
        }
        Ok(())
    }

    fn find(&self, group: &str, kind: &str, name: &str) -> Result<usize> {
        self.find_in(Some(group), kind, name)
    }

    fn find_by_text(&self, kind: &str, name: &str) -> Result<usize> {
        match kind.split_once('.') {
            Some((kind, group)) => self.find(group, kind, name),
            None => self.find_in(None, kind, name),
        }
    }

    fn find_in(&self, group: Option<&str>, kind: &str, name: &str) -> Result<usize> {
        let is_it = |it: &Document| it.is(group.unwrap_or(&it.kind.group), kind) && it.has_name(name);
        let mut found = self.documents.iter().enumerate().filter(|(_, it)| is_it(it));
        match (found.next(), found.next()) {
            (Some((place, _)), None) => Ok(place),
            (Some((_, first)), Some((_, second))) => {
                let problem = format!("has the same name as the one at {}; rename one", first.origin);
                Err(misconfigured(second.remark(&problem)))
            }
            (None, _) => Err(misconfigured(format!("the set has no {kind} {name}"))),
        }
    }

    fn replace(&mut self, place: usize, value: Value) -> Result<&mut Self> {
        let document = &mut self.documents[place];
        let edited = document.edited(value);
        *document = edited.map_err(|why| misconfigured(document.remark(&format!("is broken by its edit: {why}"))))?;
        Ok(self)
    }
}

/// It shows only names, as some objects may be Secrets.
impl fmt::Debug for ManifestSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |it: &Document| format!("{} {}", it.kind.kind, it.object.name_any());
        f.debug_list().entries(self.documents.iter().map(name)).finish()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;

    use super::*;

    fn set(text: &str) -> ManifestSet {
        let mut set = ManifestSet::default();
        set.read("f", text.as_bytes()).unwrap();
        set
    }

    fn at(set: &ManifestSet, place: usize, pointer: &str) -> Value {
        json!(*set.documents[place].object)
            .pointer(pointer)
            .cloned()
            .unwrap_or_default()
    }

    const WORKLOAD: &str =
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {novel: 1, template: {spec: {
        containers: [{name: a, image: 'r:5000/a:1', novel: a}, {name: b, image: 'r:5000/ab@sha256:0', novel: b,
        resources: {limits: {cpu: 1}}}]}}}}";

    #[test]
    fn a_typed_edit_keeps_the_fields_that_its_type_does_not_know() {
        let mut set = set(WORKLOAD);
        let edit = |it: &mut Deployment| {
            let pod = it.spec.as_mut().unwrap().template.spec.as_mut().unwrap();
            pod.containers.remove(0);
            pod.containers[0].working_dir = Some("x\n---\nkind: Secret".into());
        };
        set.edit("d", edit).unwrap();
        assert_eq!(at(&set, 0, "/spec/novel"), 1);
        assert!(at(&set, 0, "/spec/selector").is_null());
        let expected = json!([{"name": "b", "image": "r:5000/ab@sha256:0", "novel": "b",
            "resources": {"limits": {"cpu": 1}}, "workingDir": "x\n---\nkind: Secret"}]);
        assert_eq!(at(&set, 0, "/spec/template/spec/containers"), expected);
    }

    #[test]
    fn a_dynamic_edit_tells_kinds_of_one_name_apart_by_their_groups() {
        let mut set = set("
- {apiVersion: v1, kind: Service, metadata: {name: s}}
- {apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: s}}");
        let knative = ApiResource::from_gvk(&kube::core::GroupVersionKind::gvk(
            "serving.knative.dev",
            "v1",
            "Service",
        ));
        set.edit_dynamic(&knative, "s", |it| it.data["spec"]["a"] = 1.into())
            .unwrap();
        assert_eq!(
            [at(&set, 0, "/spec/a"), at(&set, 1, "/spec/a")],
            [Value::Null, 1.into()]
        );
    }

    #[test]
    fn an_image_is_matched_by_its_whole_name() {
        let mut set = set(WORKLOAD);
        set.image("r:5000/a", "new:2").unwrap();
        let image = |place: usize| at(&set, 0, &format!("/spec/template/spec/containers/{place}/image"));
        assert_eq!([image(0), image(1)], ["new:2", "r:5000/ab@sha256:0"]);
        assert!(set.image("r", "new:2").is_err());
    }

    #[test]
    fn references_follow_a_move_unless_they_lead_out_of_the_set() {
        let mut set = set("
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: old}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a, namespace: kube-system},
   subjects: [{kind: ServiceAccount, name: a, namespace: old}, {kind: ServiceAccount, name: p, namespace: monitoring}]}
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
   metadata: {name: a, annotations: {cert-manager.io/inject-ca-from: old/c}},
   webhooks: [{clientConfig: {service: {name: s, namespace: old}}}]}
- {apiVersion: v1, kind: Namespace, metadata: {name: old}}");
        set.namespace("new");
        for (place, pointer, expected) in [
            (0, "/metadata/namespace", "new"),
            (1, "/metadata/namespace", "kube-system"),
            (1, "/subjects/0/namespace", "new"),
            (1, "/subjects/1/namespace", "monitoring"),
            (2, "/webhooks/0/clientConfig/service/namespace", "new"),
            (2, "/metadata/annotations/cert-manager.io~1inject-ca-from", "new/c"),
            (3, "/metadata/name", "new"),
        ] {
            assert_eq!(at(&set, place, pointer), expected, "{pointer}");
        }
    }
}
