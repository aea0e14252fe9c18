//! `crd import`, in a generated project.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kubewright_schema::node::{RULES, root, text, versions};
use kubewright_schema::{cases, random};
use kubewright_test::{Cluster, Sandbox};
use serde_json::{Value, json};

use super::project::{Project, refuses, run};
use crate::{commit, edit, git, output, xtask};

/// A directory of more CRDs to try.
const MORE: &str = "KUBEWRIGHT_IMPORT_FROM";
const RANDOM_OBJECTS: u64 = 40;
const DATABASE: &str = include_str!("import/database.yaml");

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn every_object_that_a_crd_admits_is_read_and_written_back() -> Result<()> {
    let project = &Project::new().await?;
    let scratch = tempfile::tempdir()?;
    fs::write(scratch.path().join("hard.yaml"), include_str!("import/hard.yaml"))?;
    fs::write(scratch.path().join("deep.json"), deep_crd().to_string())?;
    let mut imported = import(project, scratch.path())?;
    let cluster = Cluster::start().await?;
    if let Some(more) = std::env::var_os(MORE) {
        let accepted = tempfile::tempdir()?;
        copy_accepted(&cluster, more.as_ref(), accepted.path()).await?;
        imported.extend(import(project, accepted.path())?);
    }

    let sandbox = cluster.sandbox().await?;
    let mut test = include_str!("import/round_trip_test.txt").to_owned();
    for (index, kind) in imported.iter().enumerate() {
        let crd = fs::read(project.join(format!("imported-crds/{}.json", text(&kind["crd"]))))?;
        let objects = stored_objects(&cluster, &sandbox, serde_json::from_slice(&crd)?, &kind["version"]).await?;
        let file = scratch.path().join(format!("{index}.jsonl"));
        fs::write(&file, objects.join("\n"))?;
        let path = text(&kind["type"]).replacen("api", "my_operator_api", 1);
        test += &format!("#[test] fn kind_{index}() {{ round_trip::<{path}>({file:?}) }}\n");
    }
    test += r##"#[test] fn the_defaults_are_the_crds() {
        let text = "\"); panic!(\"#\\";
        let expected = json!({"count": 3, "mode": "Fast", "share": 0.5, "list": ["a"], "text": text, "inner": {"size": 1}});
        assert_eq!(json!(my_operator_api::imported::shape::ShapeDefaults::default()), expected);
    }"##;
    let tests = project.join("crates/api/tests");
    fs::create_dir_all(&tests)?;
    fs::write(tests.join("imported.rs"), test)?;
    let cargo = |line: &str| output(xtask::checkout::cargo(project).args(line.split(' ')));
    let report = cargo("test --workspace --all-features --test=imported")?;
    assert!(report.contains(&format!("{} passed", imported.len() + 1)), "{report}");
    fs::remove_dir_all(tests)?;
    cargo("fmt --check")?;
    cargo("clippy --workspace --all-features -- --deny=warnings")?;
    cargo("test --workspace --all-features --doc")?;

    refuses(project, "remove import App", "App was not imported")?;
    let module = project.join("crates/api/src/imported/shape.rs");
    edit(&module, "impl Shape {", "// The author's own.\nimpl Shape {")?;
    refuses(
        project,
        "remove import Option Shape",
        "anyway:\ncrates/api/src/imported/shape.rs",
    )?;
    run(project, "remove import Shape --force")?;
    run(project, "remove import Option Result odd-one Deep")?;
    if std::env::var_os(MORE).is_none() {
        assert_eq!(git(project, "status --porcelain")? + &git(project, "diff")?, "");
    }
    Ok(())
}

/// Copies the CRDs that the API server accepts. A second one of the same name gets another group.
async fn copy_accepted(cluster: &Cluster, from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from)? {
        let path = entry?.path();
        for mut crd in kubewright_crd::crds(&fs::read(&path)?).map_err(anyhow::Error::msg)? {
            if !versions(&crd).any(|version| version["storage"] == true) {
                crd["spec"]["versions"][0]["storage"] = true.into();
            }
            if to.join(format!("{}.json", text(&crd["metadata"]["name"]))).exists() {
                let group = format!("again.{}", text(&crd["spec"]["group"]));
                crd["metadata"]["name"] = format!("{}.{group}", text(&crd["spec"]["names"]["plural"])).into();
                crd["spec"]["group"] = group.into();
            }
            match crds(cluster)
                .create(&dry_run(), &serde_json::from_value(crd.clone())?)
                .await
            {
                Ok(_) => fs::write(
                    to.join(format!("{}.json", text(&crd["metadata"]["name"]))),
                    crd.to_string(),
                )?,
                Err(error) => println!("the API server refuses {}: {:.200}", path.display(), error.to_string()),
            }
        }
    }
    Ok(())
}

fn dry_run() -> PostParams {
    PostParams {
        dry_run: true,
        field_manager: None,
    }
}

fn import(project: &Path, from: &Path) -> Result<Vec<Value>> {
    let done = xtask(project)
        .args(["crd", "import", "--format=json"])
        .arg(from)
        .output()?;
    ensure!(
        done.status.success(),
        "{}",
        String::from_utf8([done.stdout, done.stderr].concat())?
    );
    let mut printed: Value = serde_json::from_slice(&done.stdout)?;
    Ok(serde_json::from_value(printed["imported"].take())?)
}

/// It is nested more deeply than rustc will follow.
fn deep_crd() -> Value {
    let nested = |wrap: fn(Value) -> Value| (0..45).fold(json!({"type": "string"}), |inner, _| wrap(inner));
    let properties = json!({
        "lists": nested(|inner| json!({"type": "array", "maxItems": 1, "items": inner})),
        "maps": nested(|inner| json!({"type": "object", "maxProperties": 1, "additionalProperties": inner})),
        "structs": nested(|inner| json!({"type": "object", "nullable": true, "properties": {"a": inner}})),
    });
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "deeps.hard.example.com"},
        "spec": {
            "group": "hard.example.com",
            "scope": "Cluster",
            "names": {"kind": "Deep", "plural": "deeps"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

/// The generated objects that the API server admits, each as it was sent and as it would be stored.
async fn stored_objects(cluster: &Cluster, sandbox: &Sandbox, mut crd: Value, name: &Value) -> Result<Vec<String>> {
    // Without its rules and subresources the CRD admits more, and a create keeps the status.
    let mut version = versions(&crd)
        .find(|it| it["name"] == *name)
        .context("no version")?
        .clone();
    drop_rules(&mut version);
    version["subresources"] = Value::Null;
    version["served"] = true.into();
    version["storage"] = true.into();
    crd["spec"]["versions"] = json!([version]);
    let spec = crd["spec"].clone();
    install(cluster, crd).await?;

    let kind = GroupVersionKind::gvk(text(&spec["group"]), text(name), text(&spec["names"]["kind"]));
    let resource = ApiResource::from_gvk_with_plural(&kind, text(&spec["names"]["plural"]));
    let api: Api<DynamicObject> = match text(&spec["scope"]) {
        "Cluster" => Api::all_with(cluster.client(), &resource),
        _ => Api::namespaced_with(cluster.client(), sandbox.name(), &resource),
    };
    let schema = root(&version);
    let mut documents: Vec<Value> = cases(schema).into_iter().map(|(_, document)| document).collect();
    documents.extend((0..RANDOM_OBJECTS).map(|seed| random::value(schema, &mut fastrand::Rng::with_seed(seed))));
    let mut lines = Vec::new();
    let mut refusal = None;
    for document in &mut documents {
        document["apiVersion"] = json!(resource.api_version);
        document["kind"] = json!(resource.kind);
        document["metadata"] = json!({"name": "generated"});
        match api.create(&dry_run(), &serde_json::from_value(document.clone())?).await {
            Ok(stored) => lines.push(json!([document, stored]).to_string()),
            Err(error) => refusal = Some(error),
        }
    }
    println!(
        "{}: {} of {} objects are admitted",
        kind.kind,
        lines.len(),
        documents.len()
    );
    ensure!(
        lines.len() * 4 >= documents.len(),
        "{}: too many are refused, as in {refusal:?}",
        kind.kind
    );
    Ok(lines)
}

/// They go as JSON, since the typed CRD needs more stack for a deep schema than a test has.
fn crds(cluster: &Cluster) -> Api<DynamicObject> {
    let kind = GroupVersionKind::gvk("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
    Api::all_with(cluster.client(), &ApiResource::from_gvk(&kind))
}

async fn install(cluster: &Cluster, crd: Value) -> Result<()> {
    let api = crds(cluster);
    api.create(&PostParams::default(), &serde_json::from_value(crd.clone())?)
        .await?;
    kubewright_test::eventually(async || {
        let conditions = api.get(text(&crd["metadata"]["name"])).await?.data["status"]["conditions"].take();
        let mut conditions = conditions.as_array().into_iter().flatten();
        Ok(ensure!(
            conditions.any(|it| it["type"] == "Established" && it["status"] == "True")
        ))
    })
    .await
}

fn drop_rules(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.remove(RULES);
        fields.values_mut().for_each(drop_rules);
    }
}

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn an_owned_crd_is_shipped_as_it_is_and_its_objects_are_taken_over() -> Result<()> {
    let project = &Project::new().await?;
    let scratch = tempfile::tempdir()?;
    let file = scratch.path().join("install.yaml");
    fs::write(
        &file,
        format!("kind: Namespace\n---\n{DATABASE}---\nkind: Deployment\n").replace('\n', "\r\n"),
    )?;
    let own = format!("crd import --own {}", file.display());
    assert!(run(project, &own)?.contains("`setup.take_over_from`"));
    assert!(project.join("vendor/kubewright/docs/migrating.md").exists());
    let shipped = fs::read_to_string(project.join("crds/databases.db.example.com.yaml"))?;
    assert_eq!(shipped.split_once('\n').unwrap().1, DATABASE);
    let chart = fs::read_to_string(project.join("deploy/chart/files/crds.yaml"))?;
    let in_chart: Vec<Value> = serde_saphyr::from_multiple(&chart)?;
    let original: Value = serde_saphyr::from_str(DATABASE)?;
    assert!(in_chart.iter().any(|it| it["spec"] == original["spec"]));
    assert!(run(project, "remove import Database")?.contains("deleting it deletes every Database"));
    assert_eq!(git(project, "status --porcelain")? + &git(project, "diff")?, "");

    run(project, &own)?;
    let reconciler = project.join("crates/controller/src/database.rs");
    fs::write(&reconciler, include_str!("import/database_reconciler.txt"))?;
    let test = project.join("crates/operator/tests/takeover_test.rs");
    fs::write(test, include_str!("import/takeover_test.txt"))?;
    let manifest = project.join("crates/operator/Cargo.toml");
    edit(
        &manifest,
        "[dev-dependencies]",
        "[dev-dependencies]\nkube.workspace = true",
    )?;
    let line = "test --workspace --all-features --test=takeover_test --test=database_test";
    let report = output(xtask::checkout::cargo(project).args(line.split(' ')))?;
    assert_eq!(report.matches("1 passed").count(), 2, "{report}");

    // The YAML is now the author's to edit. A second version with a webhook needs a conversion of ours.
    commit(project)?;
    let yaml = "crates/api/src/imported/database.yaml";
    let second = "  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://old.example.com'}}}\n  \
        versions:\n  - {name: v0, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}\n";
    edit(&project.join(yaml), "  versions:\n", second)?;
    // The types are written, and the command fails because a step is left to the author.
    let unfinished = run(project, &format!("crd import {yaml}")).unwrap_err();
    assert!(format!("{unfinished:#}").contains("needs a conversion for v0"));
    let conversion = "use crate::imported::{database::Database, database_v0::Database as Old};
        impl From<Old> for Database { fn from(old: Old) -> Self { Self { metadata: old.metadata, ..Self::default() } } }
        impl From<Database> for Old { fn from(new: Database) -> Self { Self { metadata: new.metadata } } }
        pub mod v1;";
    edit(&project.join("crates/api/src/lib.rs"), "pub mod v1;", conversion)?;
    let call = ".conversion::<api::imported::database_v0::Database, api::imported::database::Database>().crd_yaml";
    edit(&project.join("crates/operator/src/lib.rs"), ".crd_yaml", call)?;
    edit(&project.join(yaml), "- mysql", "- mariadb")?;
    assert!(run(project, "manifests")?.contains("database.yaml has changed since its types were written"));
    let shipped = fs::read_to_string(project.join("crds/databases.db.example.com.yaml"))?;
    assert!(
        shipped.contains("my-operator-webhook") && !shipped.contains("old.example.com"),
        "{shipped}"
    );
    assert!(fs::read_to_string(reconciler)?.contains("take_over_from"));
    Ok(())
}
