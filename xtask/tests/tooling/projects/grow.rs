//! `new` and `remove`, in a generated project.

use std::fs;

use anyhow::Result;
use xtask::checkout::repository;

use super::project::{Project, generate, refuses, run};
use crate::{commit, edit, git, output, xtask};

const LIST: &str = "crates/operator/src/lib.rs";

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn names_follow_the_templates_rules() -> Result<()> {
    let project = &Project::new().await?;
    for kind in
        "dns_policy DNSRecord SalesPerson Analysis Gateway Type Ingress TimeSeries S3Bucket Box 2a a.b".split(' ')
    {
        let scratch = tempfile::tempdir()?;
        match (
            generate(scratch.path(), "my-operator", &[&format!("kind={kind}")]),
            run(project, &format!("new api {kind} --dry-run")),
        ) {
            (Ok(other), Ok(diff)) => {
                let mut files = fs::read_dir(other.join("crates/api/src/v1"))?.map(|entry| entry.unwrap().path());
                let file = files.find(|path| !path.ends_with("mod.rs")).unwrap();
                let added: String = fs::read_to_string(&file)?
                    .lines()
                    .map(|line| format!("+{line}\n"))
                    .collect();
                assert!(
                    diff.contains(&added) && diff.contains(file.strip_prefix(&other)?.to_str().unwrap()),
                    "{diff}"
                );
            }
            (Err(theirs), Err(ours)) => {
                let ours = ours.root_cause().to_string();
                assert!(
                    theirs
                        .to_string()
                        .contains(ours.split_once("cannot be used").unwrap().1.trim()),
                    "{theirs}"
                );
            }
            results => panic!("{kind}: {results:?}"),
        }
    }
    assert_eq!(git(project, "status --porcelain")?, "");
    Ok(())
}

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn the_first_kind_is_what_new_writes() -> Result<()> {
    let project = &Project::new().await?;
    assert!(run(project, "remove api App")?.contains("kubectl delete crd apps.my-operator.example.com"));
    assert!(
        !project.join("crates/api/src/v1").exists() && !project.join("crds/apps.my-operator.example.com.yaml").exists()
    );
    run(project, "new api App")?;
    run(project, "new webhook App")?;
    assert_eq!(git(project, "status --porcelain")? + &git(project, "diff")?, "");
    Ok(())
}

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn mistakes_change_nothing() -> Result<()> {
    let project = &Project::new().await?;
    for (line, expected) in [
        ("new api app", "new version"),
        ("new api Other --plural apps", "choose another with --plural"),
        ("new api Other --version one", "such as v1"),
        ("new api Other --group x.k8s.io", "belongs to Kubernetes"),
        ("new api AppSpec", "nothing was changed, as the result would not work"),
        ("new controller App", "exists already"),
        ("new controller Nonesuch", "cargo xtask crd import"),
        ("new controller Event", "--group: core, events.k8s.io"),
        ("new version Pod v2", "another project's kind"),
        ("remove version App v1", "storage version"),
        ("remove webhook Pod", "has none"),
    ] {
        refuses(project, line, expected)?;
    }
    edit(&project.join("crates/controller/src/app_webhook.rs"), "> 63", "> 62")?;
    refuses(
        project,
        "remove api App",
        "--force deletes them anyway:\ncrates/controller/src/app_webhook.rs\n",
    )?;
    assert!(run(project, "remove webhook App --force --dry-run")?.contains("-        .validator("));
    Ok(())
}

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn everything_added_passes_the_checks_and_goes_without_a_trace() -> Result<()> {
    let project = &Project::new().await?;
    edit(
        &project.join(LIST),
        "        .mutator(",
        "        // The author's own note.\n        .mutator(",
    )?;
    output(
        xtask(project)
            .args(["crd", "import"])
            .arg(repository().join("crds/webapps.demo.example.com.yaml")),
    )?;
    commit(project)?;
    let parts = [
        ("api Backup", " --version v1alpha1 --no-controller"),
        ("version Backup v1", ""),
        ("webhook Backup", ""),
        ("controller Backup", ""),
        ("api App --group other.example.org", " --cluster-scoped"),
        ("api Zone", " --outside"),
        ("controller Namespace", ""),
        ("webhook Secret", ""),
        ("controller WebApp", ""),
    ];
    for (part, options) in parts {
        run(project, &format!("new {part}{options}"))?;
    }
    refuses(project, "new webhook App", "choose with --group")?;
    let report = run(project, "test")?;
    assert!(
        report.contains("converting_there_and_back_loses_nothing ... ok"),
        "{report}"
    );
    assert_eq!(report.matches("one_pass_is_done ... ok").count(), 3);
    assert!(report.contains("the_provider_is_sound ... ok"), "{report}");
    for (part, _) in parts.iter().rev() {
        run(project, &format!("remove {part}"))?;
    }
    assert_eq!(git(project, "status --porcelain")? + &git(project, "diff")?, "");
    Ok(())
}

/// The group's module is called `api` too, and the second kind's test is where the first one's webhook test would be.
#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn a_former_storage_version_can_go() -> Result<()> {
    let project = &Project::new().await?;
    run(project, "new api Git --group api.example.org --no-controller")?;
    run(project, "new api GitWebhook --group api.example.org")?;
    refuses(project, "remove webhook Git --force", "has none")?;
    run(project, "new version Git v2")?;
    edit(
        &project.join(LIST),
        "crd::<api::api::v1::Git>",
        "crd::<api::api::v2::Git>",
    )?;
    edit(
        &project.join(LIST),
        "<api::api::v2::Git, api::api::v1::Git>",
        "<api::api::v1::Git, api::api::v2::Git>",
    )?;
    edit(&project.join("deploy/samples/api_git.yaml"), "v1", "v2")?;
    run(project, "remove version Git v1")?;
    assert!(!project.join("crates/operator/tests/api_git_v2_test.rs").exists());
    assert!(!fs::read_to_string(project.join("crds/gits.api.example.org.yaml"))?.contains("name: v1"));
    Ok(())
}

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn rearranged_code_gets_the_lines_to_add() -> Result<()> {
    let project = &Project::new().await?;
    edit(&project.join(LIST), "Operator::new(", "<Operator>::new(")?;
    edit(
        &project.join("crates/controller/Cargo.toml"),
        "tracing.workspace = true\n",
        "# No tracing.\n",
    )?;
    // The command fails, because a step is left to the author.
    let report = format!("{:#}", run(project, "new controller Namespace").unwrap_err());
    assert!(
        report.contains("\n.controller(\"namespace\", controller::NamespaceReconciler::new)"),
        "{report}"
    );
    let manifest = fs::read_to_string(project.join("crates/controller/Cargo.toml"))?;
    assert!(
        manifest.contains("# No tracing.") && manifest.contains("tracing.workspace = true"),
        "{manifest}"
    );
    Ok(())
}
