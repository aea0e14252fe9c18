//! The programs that we use: which versions will do, and where each is downloaded from.

use crate::platform::Platform;
use crate::releases::{self, Release};

pub const KUBERNETES_VERSION: &str = "1.34.3";

/// A conda-forge package, pinned by its linux-64 build and checksum.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Package {
    pub(crate) name: &'static str,
    pub(crate) version: &'static str,
    /// The rest of the linux-64 file's name.
    pub(crate) build: &'static str,
    pub(crate) sha256: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Download {
    Conda(Package),
    Release(Release),
}

/// Major, minor and patch.
pub(crate) type Version = [u32; 3];

/// A program.
#[derive(Clone, Copy, Debug)]
pub struct Tool {
    pub(crate) program: &'static str,
    /// The arguments that make it print its version.
    pub(crate) version_arguments: &'static str,
    /// One on PATH is used if its version is at least the first of these, and below the second.
    pub(crate) fits: [Version; 2],
    pub(crate) package: Option<Package>,
}

pub(crate) const fn package(
    name: &'static str,
    version: &'static str,
    build: &'static str,
    sha256: &'static str,
) -> Package {
    Package {
        name,
        version,
        build,
        sha256,
    }
}

const SERVER: Package = package(
    "kubernetes-server",
    KUBERNETES_VERSION,
    "h6950dcc_0.conda",
    "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
);
/// The older releases that `KUBEWRIGHT_KUBERNETES` can choose.
#[rustfmt::skip]
const OLDER_SERVERS: [(u32, Package); 3] = [
    (31, package("kubernetes-server", "1.31.4", "h6d84b8b_0.conda", "ff4ff75dcfa1b8642d89129c31eca5b10898364553d1e4a8815766a5e8a636f8")),
    (32, package("kubernetes-server", "1.32.3", "h6d84b8b_0.conda", "2eef4c59ad4505b7b42c3e5aff72bb62fffa1d1c58f8ed8c90a339ff5f58cf6d")),
    (33, package("kubernetes-server", "1.33.4", "hc050d84_0.conda", "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9")),
];
const CLIENT: Package = package(
    "kubernetes-client",
    KUBERNETES_VERSION,
    "h6950dcc_0.conda",
    "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
);
const NODE: Package = package(
    "kubernetes-node",
    KUBERNETES_VERSION,
    "h6950dcc_0.conda",
    "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
);
const ETCD: Package = package(
    "etcd",
    "3.4.16",
    "ha8f183a_0.tar.bz2",
    "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
);
const KUSTOMIZE: Package = package(
    "kustomize",
    "5.8.1",
    "ha8f183a_0.conda",
    "be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856",
);
const KIND: Package = package(
    "kubernetes-kind",
    "0.31.0",
    "ha770c72_0.conda",
    "141b8dc353e84caa5e2d5bcf7ab82f72b984c0f2cd71cb7ba153376843b9a914",
);
const HELM: Package = package(
    "kubernetes-helm",
    "4.2.0",
    "h519d9b9_0.conda",
    "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
);
const COREDNS: Package = package(
    "coredns",
    "1.8.4",
    "ha8f183a_0.tar.bz2",
    "c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e",
);
const ACTIONLINT: Package = package(
    "actionlint",
    "1.7.12",
    "h8bc977c_0.conda",
    "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
);
const SHELLCHECK: Package = package(
    "shellcheck",
    "0.11.0",
    "ha770c72_1.conda",
    "09335c4ce927c3c47ffbe4f13c18b21cc0bf7b661dba8f7caba699f9e9f26bf3",
);
const MDBOOK: Package = package(
    "mdbook",
    "0.5.2",
    "hb17b654_0.conda",
    "2657d098213214b835a905e8fadb4e07420e74743462e3fa8951c5b7cc6e1947",
);
const CARGO_DENY: Package = package(
    "cargo-deny",
    "0.19.0",
    "hb17b654_0.conda",
    "2fde7b941f0dbffabd1bbf73bd28bc7f68b122b3aa096fb8da26feca76000ce8",
);
const COSIGN: Package = package(
    "cosign",
    "3.0.4",
    "ha1ccbab_0.conda",
    "047e710de2ebe65c847d811f9f9d8cc39fec1ecca160ef2d38522bd5e825793b",
);
const SKOPEO: Package = package(
    "skopeo",
    "1.22.0",
    "hfc2019e_0.conda",
    "079299f62c0c50e41aba7a8101e300423a5c8be10f80bbed03f447e6d681d69a",
);
const TRIVY: Package = package(
    "trivy",
    "0.70.0",
    "hfc2019e_0.conda",
    "acf961f1989a99cb4e07d57210b49812160836ba43fb3f89be629f6723ffdb1e",
);
const ZIZMOR: Package = package(
    "zizmor",
    "1.23.1",
    "hb17b654_0.conda",
    "80188255dbd17fba8b2f2d84dd0f5fc67c3e4c62ea40618fb561f409488b8355",
);
const VALKEY: Package = package(
    "valkey-server",
    "9.1.0",
    "h519b1b1_0.conda",
    "0246587170f378baf8f72175e680b049abe39cf5ce412b6f1635fa12f93a1806",
);

const fn tool(program: &'static str, version_arguments: &'static str, fits: [Version; 2], package: Package) -> Tool {
    Tool {
        program,
        version_arguments,
        fits,
        package: Some(package),
    }
}

const THIS_KUBERNETES: [Version; 2] = [[1, 34, 0], [1, 35, 0]];

impl Tool {
    pub const API_SERVER: Self = tool("kube-apiserver", "--version", THIS_KUBERNETES, SERVER);
    pub const CONTROLLER_MANAGER: Self = tool("kube-controller-manager", "--version", THIS_KUBERNETES, SERVER);
    pub const KUBECTL: Self = tool("kubectl", "version --client", [[1, 33, 0], [1, 36, 0]], CLIENT);
    pub const KUBELET: Self = tool("kubelet", "--version", THIS_KUBERNETES, NODE);
    /// With an older one, the API server serves no list from its cache.
    pub const ETCD: Self = tool("etcd", "--version", [[3, 5, 13], [3, 7, 0]], ETCD);
    pub const KUSTOMIZE: Self = tool("kustomize", "version", [[5, 8, 0], [6, 0, 0]], KUSTOMIZE);
    pub const KIND: Self = tool("kind", "version", [[0, 31, 0], [0, 32, 0]], KIND);
    pub const HELM: Self = tool("helm", "version --short", [[4, 2, 0], [5, 0, 0]], HELM);
    pub const COREDNS: Self = tool("coredns", "-version", [[1, 8, 0], [2, 0, 0]], COREDNS);
    pub const ACTIONLINT: Self = tool("actionlint", "-version", [[1, 7, 12], [1, 8, 0]], ACTIONLINT);
    pub const SHELLCHECK: Self = tool("shellcheck", "--version", [[0, 11, 0], [0, 12, 0]], SHELLCHECK);
    pub const MDBOOK: Self = tool("mdbook", "--version", [[0, 5, 2], [0, 6, 0]], MDBOOK);
    pub const CARGO_DENY: Self = tool("cargo-deny", "--version", [[0, 19, 0], [0, 20, 0]], CARGO_DENY);
    pub const COSIGN: Self = tool("cosign", "version", [[3, 0, 4], [3, 1, 0]], COSIGN);
    pub const SKOPEO: Self = tool("skopeo", "--version", [[1, 22, 0], [2, 0, 0]], SKOPEO);
    pub const TRIVY: Self = tool("trivy", "--version", [[0, 70, 0], [0, 71, 0]], TRIVY);
    pub const ZIZMOR: Self = tool("zizmor", "--version", [[1, 23, 1], [1, 24, 0]], ZIZMOR);
    pub const VALKEY: Self = tool("valkey-server", "--version", [[9, 0, 0], [10, 0, 0]], VALKEY);
    pub const ZIG: Self = Self {
        program: "zig",
        version_arguments: "version",
        fits: [[0, 13, 0], [0, 16, 0]],
        package: None,
    };

    pub fn program(self) -> &'static str {
        self.program
    }

    /// The same server of an older Kubernetes, such as `1.31`. `None` if there is no such download.
    pub(crate) fn of_release(self, release: &str) -> Option<Self> {
        if KUBERNETES_VERSION.rsplit_once('.')?.0 == release {
            return Some(self);
        }
        let (minor, package) = OLDER_SERVERS
            .into_iter()
            .find(|(minor, _)| format!("1.{minor}") == release)?;
        let fits = [[1, minor, 0], [1, minor + 1, 0]];
        Some(tool(self.program, self.version_arguments, fits, package))
    }

    /// Where it can be had for a platform, the best first. It is empty if nobody publishes it.
    pub(crate) fn downloads(self, platform: Platform) -> Vec<Download> {
        let is_older = self
            .package
            .is_some_and(|it| it.name == SERVER.name && it.version != SERVER.version);
        let release = releases::find(self.program, platform)
            .filter(|_| !is_older)
            .map(Download::Release);
        let conda = self.package.map(Download::Conda);
        match (self.program, platform) {
            // conda-forge's is older than Kubernetes supports, so it is only for where the makers' cannot be reached.
            ("etcd", Platform::Linux64) => release.into_iter().chain(conda).collect(),
            ("kube-controller-manager", Platform::Osx64) => Vec::new(),
            (_, Platform::Linux64) => Vec::from_iter(conda.or(release)),
            _ => Vec::from_iter(release.or(conda)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_laptop_has_a_pinned_download_of_what_the_commands_need() {
        let needed = [
            Tool::ETCD,
            Tool::API_SERVER,
            Tool::KUBECTL,
            Tool::KUSTOMIZE,
            Tool::HELM,
            Tool::KIND,
            Tool::ZIG,
        ];
        for platform in [
            Platform::Linux64,
            Platform::LinuxAarch64,
            Platform::Osx64,
            Platform::OsxArm64,
        ] {
            for tool in needed {
                let is_pinned = match tool.downloads(platform)[0] {
                    Download::Conda(_) => platform == Platform::Linux64,
                    Download::Release(release) => [64, 128].contains(&release.checksum.len()),
                };
                assert!(is_pinned, "{} for {platform}", tool.program);
            }
        }
    }
}
