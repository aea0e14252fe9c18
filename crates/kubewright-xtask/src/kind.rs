//! kind clusters: one with a kubeconfig of its own for the e2e tests, and images loaded into any.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use kubewright_tools::{KUBERNETES_VERSION, Tool, cache_directory};
use sha2::{Digest, Sha256};

use crate::shell::{Run, step};

const OFFLINE_IMAGE: &str = "kubewright-kind-node";
const SCRIPTS: [(&str, &str); 3] = [
    ("build-node", include_str!("../assets/kind/build-node")),
    ("node-init", include_str!("../assets/kind/node-init")),
    ("shim/docker", include_str!("../assets/kind/docker-shim")),
];

pub(crate) struct KindCluster {
    program: PathBuf,
    name: String,
    pub(crate) kubeconfig: PathBuf,
    image: String,
    /// A PATH that starts with the Docker shim, if the engine needs it.
    path: Option<OsString>,
}

fn docker(arguments: &[&str]) -> Result<String> {
    Command::new("docker").args(arguments).read()
}

impl KindCluster {
    pub(crate) async fn new(name: String, kubeconfig: PathBuf, image: Option<&str>) -> Result<Self> {
        let image = match image {
            Some(image) => image.to_owned(),
            None => default_image().await?,
        };
        let path = path_with_shim(&image)?;
        Ok(Self {
            program: Tool::KIND.path().await?,
            name,
            kubeconfig,
            image,
            path,
        })
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(arguments)
            .env("KUBECONFIG", &self.kubeconfig)
            .envs(self.path.iter().map(|path| ("PATH", path)));
        command
    }

    /// Creates the cluster, unless an earlier run kept it and it still suits.
    pub(crate) fn start(&self) -> Result<()> {
        let node = docker(&[
            "inspect",
            "--format={{.State.Running}} {{.Config.Image}}",
            &format!("{}-control-plane", self.name),
        ]);
        if node.is_ok_and(|node| node.trim() == format!("true {}", self.image)) {
            step(format!("Reusing the kind cluster {}", self.name));
            return self
                .command(&["export", "kubeconfig", "--name", &self.name])
                .read()
                .map(drop);
        }
        step(format!("Creating the kind cluster {}", self.name));
        self.command(&["delete", "cluster", "--name", &self.name]).read()?;
        self.command(&[
            "create",
            "cluster",
            "--name",
            &self.name,
            "--image",
            &self.image,
            "--wait=3m",
        ])
        .run()
    }

    pub(crate) fn load(&self, archive: &Path) -> Result<()> {
        self.command(&["load", "image-archive", "--name", &self.name])
            .arg(archive)
            .run()
    }

    /// The command line that removes the cluster.
    pub(crate) fn deletion(&self) -> Vec<OsString> {
        let arguments = ["delete", "cluster", "--name", &self.name, "--kubeconfig"].map(OsString::from);
        [
            &[self.program.clone().into()][..],
            &arguments,
            &[self.kubeconfig.clone().into()],
        ]
        .concat()
    }
}

/// Loads an image archive into any running cluster.
pub(crate) async fn load(cluster: &str, archive: &Path) -> Result<()> {
    // A node that Docker does not know is for kind to find, in Podman, or to report as missing.
    let node_image = docker(&[
        "inspect",
        "--format={{.Config.Image}}",
        &format!("{cluster}-control-plane"),
    ]);
    let path = path_with_shim(node_image.unwrap_or_default().trim())?;
    Command::new(Tool::KIND.path().await?)
        .args(["load", "image-archive", "--name", cluster])
        .arg(archive)
        .envs(path.map(|path| ("PATH", path)))
        .run()
}

/// A PATH that starts with the Docker shim, if the engine needs it for nodes of this image.
fn path_with_shim(image: &str) -> Result<Option<OsString>> {
    // The official image needs the capability that the shim leaves out.
    if !image.starts_with(OFFLINE_IMAGE) {
        return Ok(None);
    }
    let trial = docker(&[
        "run",
        "--rm",
        "--privileged",
        "--network=none",
        "--entrypoint=true",
        image,
    ]);
    if !trial.is_err_and(|error| error.to_string().contains("unable to apply caps")) {
        return Ok(None);
    }
    step("This Docker engine cannot grant every capability, so the node asks for all but CAP_SYS_RESOURCE");
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let shim = scripts()?.0.join("shim");
    Ok(Some(std::env::join_paths(
        [shim].into_iter().chain(std::env::split_paths(&inherited)),
    )?))
}

async fn default_image() -> Result<String> {
    let official = format!("kindest/node:v{KUBERNETES_VERSION}");
    let present = |image: &str| docker(&["image", "inspect", image]).is_ok();
    if present(&official)
        || Command::new("docker")
            .args(["pull", &official])
            .stderr(Stdio::null())
            .run()
            .is_ok()
    {
        return Ok(official);
    }
    step(format!(
        "Cannot pull {official}, so using a node image built from Debian and conda-forge packages"
    ));
    let (directory, recipe) = scripts()?;
    let image = format!("{OFFLINE_IMAGE}:v{KUBERNETES_VERSION}-{recipe}");
    if !present(&image) {
        let mut build = Command::new("bash");
        build
            .arg(directory.join("build-node"))
            .args([&image, KUBERNETES_VERSION]);
        for tool in [Tool::API_SERVER, Tool::KUBELET, Tool::KUBECTL, Tool::COREDNS] {
            build.arg(tool.package_directory().await?);
        }
        build
            .run()
            .context("cannot build a node image, which needs a Debian host; pass one with --node-image")?;
    }
    Ok(image)
}

/// Writes the scripts to the cache. Returns their directory, and a hash of them.
fn scripts() -> Result<(PathBuf, String)> {
    let recipe = hex::encode(&Sha256::digest(SCRIPTS.map(|(_, text)| text).concat())[..6]);
    let directory = cache_directory()?.join(format!("kind-node-{recipe}"));
    fs::create_dir_all(directory.join("shim"))?;
    for (name, text) in SCRIPTS {
        let path = directory.join(name);
        if fs::read_to_string(&path).ok().as_deref() != Some(text) {
            fs::write(&path, text)?;
        }
        fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
    }
    Ok((directory, recipe))
}
