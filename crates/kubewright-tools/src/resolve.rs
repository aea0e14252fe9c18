//! Finds a program: by a setting, on PATH, or by a download.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};

use crate::catalog::{Download, Tool, Version};
use crate::channel::progress;
use crate::fetch::{Fetcher, variable};
use crate::platform::Platform;

impl Tool {
    /// This server of Kubernetes, in the release that `KUBEWRIGHT_KUBERNETES` chooses.
    pub fn of_chosen_release(self) -> Result<Self> {
        let Some(release) = variable("KUBEWRIGHT_KUBERNETES") else {
            return Ok(self);
        };
        self.of_release(&release.to_string_lossy()).with_context(|| {
            format!(
                "there is no download of Kubernetes {}; set KUBEWRIGHT_KUBERNETES to one of 1.31 to 1.34, or put its programs in KUBEBUILDER_ASSETS",
                release.display()
            )
        })
    }

    /// The variable that names this one program, such as `KUBEWRIGHT_KUBE_APISERVER`.
    pub fn variable(self) -> String {
        format!("KUBEWRIGHT_{}", self.program.to_uppercase().replace('-', "_"))
    }

    /// The program that its own variable names, or else the one in `KUBEBUILDER_ASSETS` if that has it.
    pub fn setting(self) -> Option<PathBuf> {
        let asset = || Some(variable("KUBEBUILDER_ASSETS")?.join(self.program)).filter(|path| path.is_file());
        std::path::absolute(variable(&self.variable()).or_else(asset)?).ok()
    }

    /// False if its variable says `none`, or if this machine has none and nobody publishes one for it.
    pub fn is_available(self) -> bool {
        let is_published = || Platform::current().is_some_and(|platform| !self.downloads(platform).is_empty());
        variable(&self.variable()).is_none_or(|value| value != *"none")
            && (self.installed().is_some() || is_published())
    }

    /// What [`path`](Self::path) gives, if that needs no download.
    pub fn installed(self) -> Option<PathBuf> {
        let cached = || {
            let fetcher = Fetcher::from_environment().ok()?;
            let mut downloads = self.downloads(fetcher.platform).into_iter();
            let directory = downloads.find_map(|download| fetcher.cached(download))?;
            Some(directory.join(self.program))
        };
        self.setting()
            .or_else(|| self.on(&env::var_os("PATH")?))
            .or_else(cached)
    }

    pub async fn path(self) -> Result<PathBuf> {
        if let Some(path) = self.installed() {
            let fix = format!("correct {}, or unset it", self.variable());
            ensure!(path.is_file(), "{} does not exist; {fix}", path.display());
            return Ok(path);
        }
        let fetcher = Fetcher::from_environment()?;
        let directory = self.download(&fetcher, &self.downloads(fetcher.platform)).await?;
        Ok(directory.join(self.program))
    }

    /// The directory of all the programs in this one's conda package, whatever else this machine has.
    pub async fn package_directory(self) -> Result<PathBuf> {
        let package = Vec::from_iter(self.package.map(Download::Conda));
        self.download(&Fetcher::from_environment()?, &package).await
    }

    async fn download(self, fetcher: &Fetcher, downloads: &[Download]) -> Result<PathBuf> {
        let mut result = Err(anyhow!("nobody publishes it for {}", fetcher.platform));
        for (tried, download) in downloads.iter().enumerate() {
            if let (Err(error), true) = (&result, tried > 0) {
                progress(&format!("Taking an older {}: {error:#}\n", self.program));
            }
            result = fetcher.install(*download).await;
            if result.is_ok() {
                break;
            }
        }
        result.with_context(|| {
            let [[major, minor, patch], _] = self.fits;
            format!(
                "cannot fetch {}; put {major}.{minor}.{patch} on PATH, name one in {}, or set KUBEWRIGHT_CONDA_CHANNEL \
                 or KUBEWRIGHT_RELEASE_MIRROR to a mirror",
                self.program,
                self.variable()
            )
        })
    }

    /// The first in these directories whose version fits.
    fn on(self, search_path: &OsStr) -> Option<PathBuf> {
        let [least, too_new] = self.fits;
        let mut candidates = env::split_paths(search_path).map(|directory| directory.join(self.program));
        candidates.find(|path| {
            path.is_absolute()
                && path.is_file()
                && self.version_of(path).is_some_and(|it| (least..too_new).contains(&it))
        })
    }

    /// The major, minor and patch numbers that this copy of the program prints.
    pub fn version_of(self, program: &Path) -> Option<Version> {
        let mut command = Command::new(program);
        command
            .args(self.version_arguments.split(' '))
            .env("KUBECONFIG", "/dev/null");
        let output = command.stdin(Stdio::null()).output().ok()?;
        let text = String::from_utf8_lossy(&output.stdout);
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let numbers: Option<Vec<u32>> = word.split('.').map(|number| number.parse().ok()).collect();
            numbers?.try_into().ok()
        })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_program_on_the_path_is_taken_only_if_its_version_fits() {
        let directory = tempfile::tempdir().unwrap();
        let program = directory.path().join("etcd");
        symlink("/bin/echo", &program).unwrap();
        for (printed, fits) in [
            ("etcd Version: 3.5.16", true),
            ("v3.5.9", false),
            ("3.10.0", false),
            ("3", false),
        ] {
            let tool = Tool {
                version_arguments: printed,
                ..Tool::ETCD
            };
            assert_eq!(tool.on(directory.path().as_os_str()).is_some(), fits, "{printed}");
        }
    }
}
