//! `cargo xtask e2e`.

mod diagnostics;

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use kubewright_tools::Janitor;
use sha2::{Digest, Sha256};

use crate::deploy::{self, Inventory, Rendering};
use crate::kind::KindCluster;
use crate::kubectl::Kubectl;
use crate::project::Project;
use crate::session::{Destination, Session, Timeout};
use crate::shell::{Run, step};
use crate::{image, manifests};

#[derive(clap::Args)]
pub(crate) struct E2eArgs {
    /// Keep the cluster, so that the next run reuses it. A run without this removes it
    #[arg(long)]
    keep: bool,
    /// The kind node image. The default is the official one, or if it cannot be pulled, one built from packages
    #[arg(long, value_name = "IMAGE")]
    node_image: Option<String>,
    /// Test the optimised executable that `image` ships. It takes minutes longer to build
    #[arg(long)]
    release: bool,
    /// The overlay to deploy
    #[arg(long, default_value = "default")]
    overlay: String,
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

pub(crate) async fn run(project: &Project, args: &E2eArgs) -> Result<()> {
    let docker = Command::new("docker")
        .args(["version", "--format={{.Server.Version}}"])
        .read();
    docker.context("the e2e tests need a running Docker engine; `cargo xtask test` does not")?;
    manifests::require_current(project).await?;
    // Each checkout has a cluster of its own.
    let checkout = hex::encode(&Sha256::digest(project.root.as_os_str().as_encoded_bytes())[..3]);
    let name = format!("{:.30}-e2e-{checkout}", project.label());
    let directory = project.target.join("e2e").join(&name);
    fs::create_dir_all(&directory)?;
    let lock = fs::File::create(directory.join("lock"))?;
    lock.try_lock()
        .context("`cargo xtask e2e` is already running in this checkout")?;

    // Everything is built first, so that the cluster does not compete with the compiler.
    let tag = image::build_for_tests(project, args.release, &directory.join("image.tar")).await?;
    let tests = || {
        let mut cargo = project.cargo();
        cargo.args(["test", "--workspace", "--all-features", "--test", "e2e"]);
        cargo
    };
    tests().arg("--no-run").run()?;
    let rendered = deploy::render(
        project,
        &Rendering {
            overlay: args.overlay.clone(),
            image: Some(tag.clone()),
        },
    )
    .await?;

    let kind = KindCluster::new(name, directory.join("kubeconfig"), args.node_image.as_deref()).await?;
    let _janitor = if args.keep {
        None
    } else {
        Some(Janitor::new(kind.deletion())?)
    };
    kind.start()?;
    let kubectl = Kubectl::new(&kind.kubeconfig).await?;
    let tested = async {
        kind.load(&directory.join("image.tar"))?;
        let imported = project.root.join(kubewright_install::IMPORTED_CRDS);
        if fs::read_dir(&imported).is_ok_and(|mut files| files.next().is_some()) {
            kubectl
                .command(&["apply", "--server-side", "--force-conflicts", "--filename"])
                .arg(imported)
                .run()?;
        }
        let session = Session::open(&Destination::at(&kind.kubeconfig)).await?;
        let inventory = Inventory::read(&session, &rendered).await?;
        deploy::install(&session, &rendered, &inventory, Timeout(Duration::from_secs(180))).await?;
        step("Running the e2e tests");
        let mut tests = tests();
        // KUBECONFIG is for any kubectl or helm that a test runs.
        tests.envs([
            ("KUBEWRIGHT_E2E_KUBECONFIG", &kind.kubeconfig),
            ("KUBECONFIG", &kind.kubeconfig),
        ]);
        tests.envs([
            ("KUBEWRIGHT_E2E_IMAGE", &tag),
            ("KUBEWRIGHT_E2E_NAMESPACE", &rendered.namespace),
        ]);
        // They share one operator, which some of them disturb.
        tests
            .args(["--", "--include-ignored", "--test-threads=1"])
            .args(&args.filter)
            .run()
    };
    let tested =
        tested.await.map_err(
            |error| match diagnostics::save(&kubectl, &rendered, &directory.join("failure")) {
                Ok(()) => error.context(format!(
                    "the operator's logs, Events and objects are in {}",
                    directory.join("failure").display()
                )),
                Err(unsaved) => error.context(format!("cannot save the operator's logs ({unsaved})")),
            },
        );
    step(if args.keep {
        format!("The cluster is kept: KUBECONFIG={}", kind.kubeconfig.display())
    } else {
        "Removing the cluster".to_owned()
    });
    tested
}
