//! Downloads from the programs' own makers, each pinned by its checksum.

use crate::platform::Platform::{self, Linux64, LinuxAarch64, Osx64, OsxArm64};

/// One file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Release {
    /// It names the directory in the cache, and has the version in it.
    pub(crate) name: &'static str,
    /// Its URL, without the scheme and the file.
    pub(crate) directory: &'static str,
    pub(crate) file: &'static str,
    /// SHA-256 or SHA-512, in hex.
    pub(crate) checksum: &'static str,
    /// The programs that are taken from it.
    pub(crate) programs: &'static [&'static str],
}

/// The files of one release, each with its platform and its checksum.
struct Family {
    name: &'static str,
    directory: &'static str,
    programs: &'static [&'static str],
    files: &'static [(Platform, &'static str, &'static str)],
}

/// The first that has a program is taken. Kubernetes publishes its servers for Linux alone, and envtest has no
/// controller manager.
const FAMILIES: &[Family] = &[
    Family {
        name: "kubernetes-1.34.12",
        directory: "dl.k8s.io/v1.34.12",
        programs: &["kube-apiserver", "kube-controller-manager"],
        files: &[(
            LinuxAarch64,
            "kubernetes-server-linux-arm64.tar.gz",
            "a80eedf66c080e72e9c0128cf4826fdf147daa85308f220a2dcf04833279e02bb5b2f8273cbec49f80985a5c76185ec4c5ebfd96a52b4dd02beb4608cde15c54",
        )],
    },
    Family {
        name: "envtest-1.34.1",
        directory: "github.com/kubernetes-sigs/controller-tools/releases/download/envtest-v1.34.1",
        programs: &["etcd", "kube-apiserver", "kubectl"],
        files: &[
            (
                Osx64,
                "envtest-v1.34.1-darwin-amd64.tar.gz",
                "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0",
            ),
            (
                OsxArm64,
                "envtest-v1.34.1-darwin-arm64.tar.gz",
                "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809",
            ),
            (
                Linux64,
                "envtest-v1.34.1-linux-amd64.tar.gz",
                "c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd",
            ),
            (
                LinuxAarch64,
                "envtest-v1.34.1-linux-arm64.tar.gz",
                "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903",
            ),
        ],
    },
    Family {
        name: "kustomize-5.8.1",
        directory: "github.com/kubernetes-sigs/kustomize/releases/download/kustomize%2Fv5.8.1",
        programs: &["kustomize"],
        files: &[
            (
                Osx64,
                "kustomize_v5.8.1_darwin_amd64.tar.gz",
                "ee7cf0c1e3592aa7bb66ba82b359933a95e7f2e0b36e5f53ed0a4535b017f2f8",
            ),
            (
                OsxArm64,
                "kustomize_v5.8.1_darwin_arm64.tar.gz",
                "8886f8a78474e608cc81234f729fda188a9767da23e28925802f00ece2bab288",
            ),
            (
                LinuxAarch64,
                "kustomize_v5.8.1_linux_arm64.tar.gz",
                "0953ea3e476f66d6ddfcd911d750f5167b9365aa9491b2326398e289fef2c142",
            ),
        ],
    },
    Family {
        name: "helm-4.2.0",
        directory: "get.helm.sh",
        programs: &["helm"],
        files: &[
            (
                Osx64,
                "helm-v4.2.0-darwin-amd64.tar.gz",
                "1376ea697140e4db316736e760d5a47d12afc1524dce704476ef06fd7fdeddc6",
            ),
            (
                OsxArm64,
                "helm-v4.2.0-darwin-arm64.tar.gz",
                "f13f959015447b6bc309f9fd506509926543988a39035c088b52522ec95e2acb",
            ),
            (
                LinuxAarch64,
                "helm-v4.2.0-linux-arm64.tar.gz",
                "1f8de130dfbd04de64978e7b852a7a547be1404956a366608276d2520b678670",
            ),
        ],
    },
    Family {
        name: "kind-0.31.0",
        directory: "github.com/kubernetes-sigs/kind/releases/download/v0.31.0",
        programs: &["kind"],
        files: &[
            (
                Osx64,
                "kind-darwin-amd64",
                "a8b3cf77b2ad77aec5bf710d1a2589d9117576132af812885cad41e9dede4d4e",
            ),
            (
                OsxArm64,
                "kind-darwin-arm64",
                "88bf554fe9da6311c9f8c2d082613c002911a476f6b5090e9420b35d84e70c5c",
            ),
            (
                LinuxAarch64,
                "kind-linux-arm64",
                "8e1014e87c34901cc422a1445866835d1e666f2a61301c27e722bdeab5a1f7e4",
            ),
        ],
    },
    Family {
        name: "zig-0.15.2",
        directory: "ziglang.org/download/0.15.2",
        programs: &["zig"],
        files: &[
            (
                Osx64,
                "zig-x86_64-macos-0.15.2.tar.xz",
                "375b6909fc1495d16fc2c7db9538f707456bfc3373b14ee83fdd3e22b3d43f7f",
            ),
            (
                OsxArm64,
                "zig-aarch64-macos-0.15.2.tar.xz",
                "3cc2bab367e185cdfb27501c4b30b1b0653c28d9f73df8dc91488e66ece5fa6b",
            ),
            (
                Linux64,
                "zig-x86_64-linux-0.15.2.tar.xz",
                "02aa270f183da276e5b5920b1dac44a63f1a49e55050ebde3aecc9eb82f93239",
            ),
            (
                LinuxAarch64,
                "zig-aarch64-linux-0.15.2.tar.xz",
                "958ed7d1e00d0ea76590d27666efbf7a932281b3d7ba0c6b01b0ff26498f667f",
            ),
        ],
    },
];

pub(crate) fn find(program: &str, platform: Platform) -> Option<Release> {
    let mut families = FAMILIES.iter().filter(|family| family.programs.contains(&program));
    families.find_map(|family| {
        let (_, file, checksum) = family
            .files
            .iter()
            .find(|(its_platform, ..)| *its_platform == platform)?;
        Some(Release {
            name: family.name,
            directory: family.directory,
            file,
            checksum,
            programs: family.programs,
        })
    })
}
