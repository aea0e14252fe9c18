//! Downloads into the cache.

use std::env;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256, Sha512};

use crate::catalog::{Download, Package};
use crate::channel::{Source, download};
use crate::platform::Platform;
use crate::unpack;

pub(crate) fn variable(name: &str) -> Option<PathBuf> {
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

pub(crate) struct Fetcher {
    pub(crate) platform: Platform,
    /// A conda channel's name, or the URL of a mirror.
    channel: String,
    /// A release's host and path are put after this.
    release_mirror: Option<String>,
    cache: PathBuf,
}

impl Fetcher {
    pub(crate) fn from_environment() -> Result<Self> {
        Ok(Self {
            platform: Platform::current().context("unknown platform")?,
            channel: env::var("KUBEWRIGHT_CONDA_CHANNEL").unwrap_or_else(|_| "conda-forge".to_owned()),
            release_mirror: env::var("KUBEWRIGHT_RELEASE_MIRROR").ok().filter(|url| !url.is_empty()),
            cache: cache_directory()?,
        })
    }

    fn stem(&self, download: Download) -> String {
        match download {
            Download::Conda(package) => format!("{}-{}-{}", package.name, package.version, self.platform),
            Download::Release(release) => format!("{}-{}", release.name, self.platform),
        }
    }

    /// The directory of its programs, if it has been downloaded.
    pub(crate) fn cached(&self, download: Download) -> Option<PathBuf> {
        let home = self.cache.join(self.stem(download));
        home.exists().then(|| home.join("bin"))
    }

    /// Returns the directory of its programs.
    pub(crate) async fn install(&self, download: Download) -> Result<PathBuf> {
        self.unpack_into(&self.stem(download), &[download], &["bin"]).await
    }

    /// Like `install`, for packages that need each other's libraries.
    pub(crate) async fn install_together(&self, stem: &str, packages: &[Package]) -> Result<PathBuf> {
        let downloads = Vec::from_iter(packages.iter().copied().map(Download::Conda));
        self.unpack_into(stem, &downloads, &["bin", "lib", "share"]).await
    }

    /// The directory `stem` appears by one rename, so it is either whole or absent. `parts` are the directories of a package to keep.
    async fn unpack_into(&self, stem: &str, downloads: &[Download], parts: &'static [&'static str]) -> Result<PathBuf> {
        let cache = &self.cache;
        let home = cache.join(stem);
        if home.exists() {
            return Ok(home.join("bin"));
        }
        fs::create_dir_all(cache)
            .with_context(|| format!("cannot create {}; set KUBEWRIGHT_CACHE", cache.display()))?;
        let lock = File::create(cache.join(format!("{stem}.lock")))?;
        let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        let staging = cache.join(format!("{stem}.partial"));
        if !home.exists() {
            let mut files = Vec::new();
            for download in downloads {
                files.push((*download, self.checked_file(*download).await?));
            }
            if staging.exists() {
                fs::remove_dir_all(&staging)?;
            }
            fs::create_dir(&staging)?;
            let into = staging.clone();
            let unpack = move |(download, (name, file)): (Download, (String, File))| match download {
                Download::Conda(_) => unpack::package(&name, file, &into, parts),
                Download::Release(release) => unpack::release(release, file, &into),
            };
            tokio::task::spawn_blocking(move || files.into_iter().try_for_each(unpack)).await??;
            fs::rename(&staging, &home)?;
        }
        Ok(home.join("bin"))
    }

    /// Returns its name and its content.
    async fn checked_file(&self, wanted: Download) -> Result<(String, File)> {
        let (name, expected, url) = match wanted {
            Download::Conda(package) => {
                let source = Source::new(&self.channel, self.platform);
                let (name, expected) = source.locate(package).await?;
                let url = source.url_of(&name)?;
                (name, expected, url)
            }
            Download::Release(release) => {
                let start = self
                    .release_mirror
                    .as_deref()
                    .map_or("https:/", |url| url.trim_end_matches('/'));
                let url = format!("{start}/{}/{}", release.directory, release.file).parse();
                let url = url.context("KUBEWRIGHT_RELEASE_MIRROR is not a URL")?;
                (release.file.to_owned(), release.checksum.to_owned(), url)
            }
        };
        let mut file = download(&url, &name, &self.cache).await?;
        let found = if expected.len() == 2 * Sha512::output_size() {
            checksum::<Sha512>(&mut file)?
        } else {
            checksum::<Sha256>(&mut file)?
        };
        ensure!(
            found == expected,
            "{name} has the checksum {found}, but should have {expected}"
        );
        Ok((name, file))
    }
}

fn checksum<D: Digest>(file: &mut File) -> Result<String> {
    let mut hash = D::new();
    let mut buffer = vec![0; 1 << 20];
    while let read @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..read]);
    }
    file.rewind()?;
    Ok(hex::encode(hash.finalize()))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::sync::mpsc;

    use super::*;
    use crate::releases::Release;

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
    fn channel(
        answers: Vec<(usize, Vec<u8>)>,
        platform: Platform,
        cache: &tempfile::TempDir,
    ) -> (Fetcher, mpsc::Receiver<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/mirror", listener.local_addr().unwrap());
        let source = Fetcher {
            platform,
            channel: url.clone(),
            release_mirror: Some(url),
            cache: cache.path().to_owned(),
        };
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
        let (source, paths) = channel(answers, Platform::Linux64, &cache);
        let fetch = || source.install(Download::Conda(package(&archive)));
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
        let (source, _paths) = channel(vec![(archive.len(), archive)], Platform::Linux64, &cache);
        let error = source.install(Download::Conda(package(b"other"))).await.unwrap_err();
        assert!(error.to_string().contains("checksum"), "{error}");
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
        let (source, paths) = channel(answers.into(), Platform::OsxArm64, &cache);
        source
            .install(Download::Conda(package(b"the linux build")))
            .await
            .unwrap();
        assert_eq!(
            paths.try_iter().last().unwrap(),
            "/mirror/osx-arm64/tool-1.0-b_1.tar.bz2"
        );
        let missing = source
            .install(Download::Conda(Package {
                version: "3.0",
                ..package(b"")
            }))
            .await
            .unwrap_err();
        assert_eq!(missing.to_string(), "the channel has no tool 3.0 for osx-arm64");
    }

    #[tokio::test]
    async fn a_makers_release_is_checked_and_unpacked_whatever_its_form() {
        let tree = tempfile::tempdir().unwrap();
        fs::create_dir_all(tree.path().join("top/lib")).unwrap();
        fs::write(tree.path().join("top/tool"), "hello").unwrap();
        let packed = |flags| {
            let mut tar = std::process::Command::new("tar");
            tar.current_dir(tree.path())
                .args([flags, "-", "top"])
                .output()
                .unwrap()
                .stdout
        };
        for (file, content) in [
            ("a.tar.gz", packed("-czf")),
            ("a.tar.xz", packed("-cJf")),
            ("a", b"hello".to_vec()),
        ] {
            let cache = tempfile::tempdir().unwrap();
            let answers = vec![(5, b"wrong".to_vec()), (content.len(), content.clone())];
            let (source, paths) = channel(answers, Platform::Osx64, &cache);
            let release = Download::Release(Release {
                name: "tool-1",
                directory: "example.com/v1",
                file,
                checksum: hex::encode(Sha512::digest(&content)).leak(),
                programs: &["tool"],
            });
            assert!(source.install(release).await.is_err() && source.cached(release).is_none());
            let directory = source.install(release).await.unwrap();
            assert_eq!(fs::read(directory.join("tool")).unwrap(), b"hello");
            assert_eq!(directory.join("lib").exists(), file.ends_with("xz"));
            assert_eq!(paths.recv().unwrap(), format!("/mirror/example.com/v1/{file}"));
        }
    }
}
