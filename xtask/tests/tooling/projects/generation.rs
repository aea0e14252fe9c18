//! What the template writes, and what it refuses.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kubewright_test::Cluster;
use xtask::checkout::{cargo, files, repository};
use xtask::template::render;

use super::project::{Project, generate};
use crate::{kubectl, output, xtask};

/// Each file outside `.git`, with whether it is executable and its bytes.
fn contents(project: &Path) -> Result<BTreeMap<PathBuf, (bool, Vec<u8>)>> {
    let read = |path: PathBuf| {
        let file = project.join(&path);
        Ok((
            path,
            (fs::metadata(&file)?.permissions().mode() & 0o100 != 0, fs::read(&file)?),
        ))
    };
    files(project, "")?
        .into_iter()
        .filter(|path| !path.starts_with(".git"))
        .map(read)
        .collect()
}

#[test]
#[ignore = "it builds cargo-generate; `.ci/run --all` runs this"]
fn the_demos_project_is_byte_for_byte_what_cargo_generate_writes() -> Result<()> {
    for name in ["my-operator", "my_op", "MyOperator", "Web Site.2"] {
        let [ours, theirs] = [tempfile::tempdir()?, tempfile::tempdir()?];
        let rendered = render(ours.path(), name)?;
        let generated = generate(theirs.path(), name, &["kind=WebSite"])?;
        assert_eq!(rendered.file_name(), generated.file_name());
        let rendered = contents(&rendered)?;
        let generated = contents(&generated)?;
        assert!(generated.contains_key(Path::new("crates/api/src/v1/web_site.rs")));
        let paths = rendered.keys().chain(generated.keys());
        let different: Vec<_> = paths
            .filter(|path| rendered.get(*path) != generated.get(*path))
            .collect();
        assert!(different.is_empty(), "{name}: {different:?}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn the_demo_shows_a_ready_object_and_keeps_its_project() -> Result<()> {
    let demo = |parent: &Path| {
        let project = parent.join("my-operator");
        let shown = output(xtask(repository()).arg("demo").arg(&project))?;
        assert!(shown.contains("website-sample condition met"), "{shown}");
        Ok(project)
    };
    let project = Project::made_by(demo).await?;
    assert!(project.join("crds/websites.my-operator.example.com.yaml").exists());
    let refusal = render(project.parent().unwrap(), "my-operator")
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("is not empty"), "{refusal}");
    Ok(())
}

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn awkward_names_compile_and_install() -> Result<()> {
    let cluster = Cluster::start().await?;
    let longest = [
        "a-name-of-forty-characters-is-the-limit1",
        "kind=AKindOfFortyCharactersIsAsLongAsItCanGet",
    ];
    for (name, definitions, crd) in [
        (
            "MyOperator",
            &["kind=Deployment", "group=Apps.Example.COM"][..],
            "deployments.apps.example.com",
        ),
        ("my_op", &["kind=dns_policy"], "dnspolicies.my-op.example.com"),
        ("type", &["kind=Match"], "matches.type.example.com"),
        ("test", &["kind=Status"], "statuses.test.example.com"),
        ("no", &["kind=SalesPerson", "group=1.2"], "salespeople.1.2"),
        (
            "api-operator",
            &["kind=API", "plural=apiz"],
            "apiz.api-operator.example.com",
        ),
        (
            longest[0],
            &longest[1..],
            "akindoffortycharactersisaslongasitcangets.a-name-of-forty-characters-is-the-limit1.example.com",
        ),
    ] {
        let project = Project::generate(name, definitions).await?;
        let checked = async {
            output(cargo(&project).args(["fmt", "--check"]))?;
            output(cargo(&project).args([
                "clippy",
                "--locked",
                "--workspace",
                "--all-targets",
                "--",
                "--deny=warnings",
            ]))?;
            output(xtask(&project).arg("manifests"))?;
            output(
                kubectl(&cluster)
                    .await?
                    .args(["apply", "-k"])
                    .arg(project.join("deploy/overlays/default")),
            )?;
            output(
                kubectl(&cluster)
                    .await?
                    .args(["wait", "--for=condition=Established", "crd", crd]),
            )
        };
        checked.await.with_context(|| format!("{name} {definitions:?}"))?;
    }
    Ok(())
}

#[test]
#[ignore = "it builds cargo-generate; `.ci/run --all` runs this"]
fn impossible_names_are_refused_before_any_file_is_written() -> Result<()> {
    for (name, definition, expected) in [
        ("3scale", "kind=A", "start it with a letter"),
        ("größe", "kind=A", "ASCII"),
        ("tokio", "kind=A", "Try tokio-operator"),
        ("kubewright", "kind=A", "a dependency has the name"),
        ("ok", "kind=Result", "as in AppResult"),
        ("ok", "kind=A\"b", "only ASCII letters"),
        ("ok", "kind=2Fast", "start it with a letter"),
        ("ok", "group=apps", "such as apps.example.com"),
        ("ok", "group=my_team.example.com", "DNS name"),
        ("ok", "group=net.k8s.io", "belongs to Kubernetes"),
        ("ok", "plural=a b", "plural"),
    ] {
        let scratch = tempfile::tempdir()?;
        let message = generate(scratch.path(), name, &[definition]).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
        if name != "ok" {
            let demos = render(scratch.path(), name).unwrap_err().to_string();
            assert!(demos.contains(expected), "{demos}");
        }
        // This fails unless the directory is empty.
        assert!(
            name != "ok"
                || (message.contains("Remove the empty directory")
                    && fs::remove_dir(scratch.path().join(name)).is_ok())
        );
        assert_eq!(fs::read_dir(scratch.path())?.count(), 0, "{name}");
    }
    Ok(())
}
