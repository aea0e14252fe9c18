//! The operator on a kind cluster that belongs to this checkout, for `e2e` and `dev --kind`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use kubewright_tools::Janitor;
use sha2::{Digest, Sha256};

use crate::deploy::{self, Inventory, Rendered, Rendering};
use crate::image;
use crate::kind::KindCluster;
use crate::kubectl::Kubectl;
use crate::project::Project;
use crate::session::{Destination, Session, Timeout};
use crate::shell::Run;

const IMAGE: &str = "image.tar";

/// The name and the files of a cluster, which no other process is using.
pub(crate) struct Staging {
    name: String,
    pub(crate) directory: PathBuf,
    _lock: File,
}

pub(crate) struct StagingCluster {
    kind: KindCluster,
    pub(crate) kubectl: Kubectl,
    image: PathBuf,
    _janitor: Option<Janitor>,
}

impl Staging {
    /// `command` is the xtask's.
    pub(crate) fn claim(project: &Project, command: &str) -> Result<Self> {
        let docker = Command::new("docker")
            .args(["version", "--format={{.Server.Version}}"])
            .read();
        docker.context("kind needs a running Docker engine; `cargo xtask test` and plain `cargo xtask dev` do not")?;
        // Each checkout has a cluster of its own.
        let checkout = hex::encode(&Sha256::digest(project.root.as_os_str().as_encoded_bytes())[..3]);
        let name = format!("{:.30}-{command}-{checkout}", project.label());
        let directory = project.target.join(command).join(&name);
        fs::create_dir_all(&directory)?;
        let lock = File::create(directory.join("lock"))?;
        lock.try_lock()
            .with_context(|| format!("`cargo xtask {command}` is already running in this checkout"))?;
        Ok(Self {
            name,
            directory,
            _lock: lock,
        })
    }

    /// Builds the image. Returns its name, and the manifests that run it.
    pub(crate) async fn build(
        &self,
        project: &Project,
        release: bool,
        rendering: Rendering,
    ) -> Result<(String, Rendered)> {
        let tag = image::build_for_tests(project, release, &self.directory.join(IMAGE)).await?;
        let image = Some(tag.clone());
        Ok((tag, deploy::render(project, &Rendering { image, ..rendering }).await?))
    }

    /// Unless it is to be kept, the cluster goes with the result, or with this process.
    pub(crate) async fn start(&self, node_image: Option<&str>, keep: bool) -> Result<StagingCluster> {
        let kind = KindCluster::new(self.name.clone(), self.directory.join("kubeconfig"), node_image).await?;
        let janitor = (!keep).then(|| Janitor::new(kind.deletion())).transpose()?;
        kind.start()?;
        Ok(StagingCluster {
            kubectl: Kubectl::new(&kind.kubeconfig).await?,
            kind,
            image: self.directory.join(IMAGE),
            _janitor: janitor,
        })
    }
}

impl StagingCluster {
    pub(crate) fn kubeconfig(&self) -> &Path {
        &self.kind.kubeconfig
    }

    /// Installs what was last built, and waits until it runs.
    pub(crate) async fn deploy(&self, project: &Project, rendered: &Rendered) -> Result<()> {
        self.kind.load(&self.image)?;
        let imported = project.root.join(kubewright_install::IMPORTED_CRDS);
        if fs::read_dir(&imported).is_ok_and(|mut files| files.next().is_some()) {
            let mut apply = self
                .kubectl
                .command(&["apply", "--server-side", "--force-conflicts", "--filename"]);
            apply.arg(imported).run()?;
        }
        let session = Session::open(&Destination::at(self.kubeconfig())).await?;
        let inventory = Inventory::read(&session, rendered).await?;
        deploy::install(&session, rendered, &inventory, Timeout(Duration::from_secs(180))).await
    }
}
