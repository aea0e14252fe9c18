//! The conda-forge packages that we use, pinned by their linux-64 build and checksum.

pub const KUBERNETES_VERSION: &str = "1.34.3";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Package {
    pub(crate) name: &'static str,
    pub(crate) version: &'static str,
    /// The rest of the linux-64 file's name.
    pub(crate) build: &'static str,
    pub(crate) sha256: &'static str,
}

/// A program, and the package that has it.
#[derive(Clone, Copy, Debug)]
pub struct Tool {
    pub(crate) program: &'static str,
    pub(crate) package: Package,
}

const fn package(name: &'static str, version: &'static str, build: &'static str, sha256: &'static str) -> Package {
    Package {
        name,
        version,
        build,
        sha256,
    }
}

const fn kubernetes(name: &'static str, sha256: &'static str) -> Package {
    package(name, KUBERNETES_VERSION, "h6950dcc_0.conda", sha256)
}

const SERVER: Package = kubernetes(
    "kubernetes-server",
    "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
);
const CLIENT: Package = kubernetes(
    "kubernetes-client",
    "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
);
const NODE: Package = kubernetes(
    "kubernetes-node",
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
const VALKEY: Package = package(
    "valkey-server",
    "9.1.0",
    "h519b1b1_0.conda",
    "0246587170f378baf8f72175e680b049abe39cf5ce412b6f1635fa12f93a1806",
);

impl Tool {
    pub const API_SERVER: Self = Self {
        program: "kube-apiserver",
        package: SERVER,
    };
    pub const CONTROLLER_MANAGER: Self = Self {
        program: "kube-controller-manager",
        package: SERVER,
    };
    pub const KUBECTL: Self = Self {
        program: "kubectl",
        package: CLIENT,
    };
    pub const KUBELET: Self = Self {
        program: "kubelet",
        package: NODE,
    };
    pub const ETCD: Self = Self {
        program: "etcd",
        package: ETCD,
    };
    pub const KUSTOMIZE: Self = Self {
        program: "kustomize",
        package: KUSTOMIZE,
    };
    pub const KIND: Self = Self {
        program: "kind",
        package: KIND,
    };
    pub const HELM: Self = Self {
        program: "helm",
        package: HELM,
    };
    pub const COREDNS: Self = Self {
        program: "coredns",
        package: COREDNS,
    };
    pub const ACTIONLINT: Self = Self {
        program: "actionlint",
        package: ACTIONLINT,
    };
    pub const SHELLCHECK: Self = Self {
        program: "shellcheck",
        package: SHELLCHECK,
    };
    pub const VALKEY: Self = Self {
        program: "valkey-server",
        package: VALKEY,
    };

    pub fn program(self) -> &'static str {
        self.program
    }
}
