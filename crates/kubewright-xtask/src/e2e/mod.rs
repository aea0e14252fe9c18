//! `cargo xtask e2e`.

mod diagnostics;

use anyhow::Result;

use crate::deploy::Rendering;
use crate::manifests;
use crate::project::Project;
use crate::shell::{Run, step};
use crate::staging::Staging;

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
    let staging = Staging::claim(project, "e2e")?;
    let directory = &staging.directory;
    manifests::require_current(project).await?;

    // Everything is built first, so that the cluster does not compete with the compiler.
    let rendering = Rendering {
        overlay: args.overlay.clone(),
        image: None,
        flags: Vec::new(),
    };
    let (tag, rendered) = staging.build(project, args.release, rendering).await?;
    let tests = || {
        let mut cargo = project.cargo();
        cargo.args(["test", "--workspace", "--all-features", "--test", "e2e"]);
        cargo
    };
    tests().arg("--no-run").run()?;

    let cluster = staging.start(args.node_image.as_deref(), args.keep).await?;
    let tested = async {
        cluster.deploy(project, &rendered).await?;
        step("Running the e2e tests");
        let mut tests = tests();
        // KUBECONFIG is for any kubectl or helm that a test runs.
        tests.envs([
            ("KUBEWRIGHT_E2E_KUBECONFIG", cluster.kubeconfig()),
            ("KUBECONFIG", cluster.kubeconfig()),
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
    let tested = tested.await.map_err(|error| {
        match diagnostics::save(&cluster.kubectl, &rendered, &directory.join("failure")) {
            Ok(()) => error.context(format!(
                "the operator's logs, Events and objects are in {}",
                directory.join("failure").display()
            )),
            Err(unsaved) => error.context(format!("cannot save the operator's logs ({unsaved})")),
        }
    });
    step(if args.keep {
        format!("The cluster is kept: KUBECONFIG={}", cluster.kubeconfig().display())
    } else {
        "Removing the cluster".to_owned()
    });
    tested
}
