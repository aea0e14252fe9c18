use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rattler_conda_types::Subdir;

use crate::catalog::{Package, Tool};
use crate::channel::Source;
use crate::unpack;

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Where downloaded programs are kept.
pub fn cache_directory() -> Result<PathBuf> {
    let user = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let directory = variable("KUBEWRIGHT_CACHE").or_else(|| Some(user()?.join("kubewright")));
    Ok(std::path::absolute(
        directory.context("there is no home directory; set KUBEWRIGHT_CACHE")?,
    )?)
}

impl Tool {
    /// The program in `KUBEBUILDER_ASSETS`, or `None` if that is not set. The file may not exist.
    pub fn asset(self) -> Option<PathBuf> {
        std::path::absolute(variable("KUBEBUILDER_ASSETS")?.join(self.program)).ok()
    }

    /// The program from `KUBEBUILDER_ASSETS` if it is there, and otherwise from the cache.
    pub async fn path(self) -> Result<PathBuf> {
        match self.asset().filter(|path| path.is_file()) {
            Some(path) => Ok(path),
            None => Ok(self.package_directory().await?.join(self.program)),
        }
    }

    /// What [`path`](Self::path) gives, if that needs no download.
    pub fn installed(self) -> Option<PathBuf> {
        let home =
            || Some(cache_directory().ok()?.join(stem(self.package, Subdir::current()?))).filter(|it| it.exists());
        self.asset()
            .filter(|path| path.is_file())
            .or_else(|| Some(home()?.join("bin").join(self.program)))
    }

    /// The directory of all the programs in this one's package, which is downloaded first if need be.
    pub async fn package_directory(self) -> Result<PathBuf> {
        let channel = env::var("KUBEWRIGHT_CONDA_CHANNEL").unwrap_or_else(|_| "conda-forge".to_owned());
        let installed = async {
            install(
                self.package,
                &Source::new(&channel, Subdir::current().context("unknown platform")?)?,
                &cache_directory()?,
            )
            .await
        };
        installed.await.with_context(|| {
            format!(
                "cannot fetch {0}; set KUBEBUILDER_ASSETS to a directory that holds {0}, or KUBEWRIGHT_CONDA_CHANNEL to \
                 a mirror of conda-forge",
                self.program
            )
        })
    }
}

fn stem(package: Package, platform: impl std::fmt::Display) -> String {
    format!("{}-{}-{platform}", package.name, package.version)
}

/// A package's directory appears by one rename, so it is either whole or absent.
async fn install(package: Package, source: &Source, cache: &Path) -> Result<PathBuf> {
    let stem = stem(package, source.platform);
    let home = cache.join(&stem);
    let staging = cache.join(format!("{stem}.partial"));
    if home.exists() {
        return Ok(home.join("bin"));
    }
    fs::create_dir_all(cache).with_context(|| format!("cannot create {}; set KUBEWRIGHT_CACHE", cache.display()))?;
    let lock = File::create(cache.join(format!("{stem}.lock")))?;
    let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
    if !home.exists() {
        let (name, expected) = source.locate(package).await?;
        let (file, found) = source.download(&name, cache).await?;
        ensure!(
            found == expected,
            "{name} has the SHA-256 {found}, but should have {expected}"
        );
        if staging.exists() {
            fs::remove_dir_all(&staging)?;
        }
        fs::create_dir(&staging)?;
        let into = staging.clone();
        tokio::task::spawn_blocking(move || unpack::programs(&name, file, &into)).await??;
        fs::rename(&staging, &home)?;
    }
    Ok(home.join("bin"))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::sync::mpsc;

    use sha2::{Digest, Sha256};

    use super::*;

    fn archive() -> Vec<u8> {
        let mut tar = tar::Builder::new(bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast()));
        let mut header = tar::Header::new_gnu();
        header.set_size(5);
        header.set_mode(0o755);
        tar.append_data(&mut header, "bin/tool", &b"hello"[..]).unwrap();
        tar.into_inner().unwrap().finish().unwrap()
    }

    fn package(content: &[u8]) -> Package {
        Package {
            name: "tool",
            version: "1.0",
            build: "h0_0.tar.bz2",
            sha256: hex::encode(Sha256::digest(content)).leak(),
        }
    }

    /// A channel that gives these answers in turn, each as (promised length, body), and reports the paths asked for.
    fn channel(answers: Vec<(usize, Vec<u8>)>, platform: Subdir) -> (Source, mpsc::Receiver<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let source = Source::new(&format!("http://{}/mirror", listener.local_addr().unwrap()), platform).unwrap();
        let (sender, paths) = mpsc::channel();
        std::thread::spawn(move || {
            for ((length, body), stream) in answers.into_iter().zip(listener.incoming()) {
                let mut stream = stream.unwrap();
                let head: Vec<_> = BufReader::new(&stream)
                    .lines()
                    .map(Result::unwrap)
                    .take_while(|l| !l.is_empty())
                    .collect();
                sender.send(head[0].split(' ').nth(1).unwrap().to_owned()).unwrap();
                write!(
                    stream,
                    "HTTP/1.1 200 OK\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n"
                )
                .unwrap();
                stream.write_all(&body).unwrap();
            }
        });
        (source, paths)
    }

    #[tokio::test]
    async fn interrupted_and_concurrent_downloads_end_in_one_whole_copy() {
        let cache = tempfile::tempdir().unwrap();
        let archive = archive();
        fs::create_dir_all(cache.path().join("tool-1.0-linux-64.partial/bin/tool")).unwrap();
        let answers = vec![(archive.len(), archive[..9].to_vec()), (archive.len(), archive.clone())];
        let (source, paths) = channel(answers, Subdir::Linux64);
        let fetch = || install(package(&archive), &source, cache.path());
        let (first, second) = tokio::try_join!(fetch(), fetch()).unwrap();
        assert_eq!(first, second);
        assert_eq!(fs::read(first.join("tool")).unwrap(), b"hello");
        assert_eq!(
            paths.try_iter().collect::<Vec<_>>(),
            ["/mirror/linux-64/tool-1.0-h0_0.tar.bz2"; 2]
        );
    }

    #[tokio::test]
    async fn a_wrong_checksum_installs_nothing() {
        let cache = tempfile::tempdir().unwrap();
        let archive = archive();
        let (source, _paths) = channel(vec![(archive.len(), archive)], Subdir::Linux64);
        let error = install(package(b"other"), &source, cache.path()).await.unwrap_err();
        assert!(error.to_string().contains("SHA-256"), "{error}");
        assert!(!cache.path().join("tool-1.0-linux-64").exists());
    }

    #[tokio::test]
    async fn other_platforms_look_the_version_up() {
        let cache = tempfile::tempdir().unwrap();
        let archive = archive();
        let record = |number| serde_json::json!({"build_number": number, "sha256": package(&archive).sha256});
        let files = serde_json::json!({"tool-1.0-a_0.tar.bz2": record(0), "tool-1.0-b_1.tar.bz2": record(1), "tool-2.0-c_9.tar.bz2": record(9)});
        let index = zstd::encode_all(serde_json::json!({"packages": files}).to_string().as_bytes(), 0).unwrap();
        let answers = [&index, &archive, &index].map(|body| (body.len(), body.clone()));
        let (source, paths) = channel(answers.into(), Subdir::OsxArm64);
        install(package(b"the linux build"), &source, cache.path())
            .await
            .unwrap();
        assert_eq!(
            paths.try_iter().last().unwrap(),
            "/mirror/osx-arm64/tool-1.0-b_1.tar.bz2"
        );
        let missing = install(
            Package {
                version: "3.0",
                ..package(b"")
            },
            &source,
            cache.path(),
        )
        .await
        .unwrap_err();
        assert_eq!(missing.to_string(), "the channel has no tool 3.0 for osx-arm64");
    }
}
