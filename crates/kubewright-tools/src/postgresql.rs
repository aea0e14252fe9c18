//! PostgreSQL, for the example that manages it. Unlike our other programs, it needs libraries and data files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::catalog::{Package, package};
use crate::fetch::{Fetcher, variable};
use crate::platform::Platform;

const VARIABLE: &str = "KUBEWRIGHT_POSTGRES";
const STEM: &str = "postgresql-18.6-linux-64";

/// The server, and the libraries that it and `initdb` link.
#[rustfmt::skip]
const PACKAGES: [Package; 16] = [
    package("cyrus-sasl", "2.1.28", "hac629b4_1.conda", "7684da83306bb69686c0506fb09aa7074e1a55ade50c3a879e4e5df6eebb1009"),
    package("icu", "78.3", "py310h44b86e0_2.conda", "9f07834f0c546ab14d885ce0366285f61f44e326c0edd1fc63b8294e113ae432"),
    package("keyutils", "1.6.3", "h7cc23a3_1.conda", "dd053c96dcb0dcfd59422aefea9d2fe937a190167f34fba7893ec1e10a7e8963"),
    package("krb5", "1.22.2", "hbc21106_2.conda", "2a5c38c85e63df84c4e69ee71439841ce570d259ae3060627bb9a49a938d66f4"),
    package("libgcc", "16.2.0", "ha9f2e26_7.conda", "e031634c3a928f9594eba868bc46ef5230d6571a364a0c63215b06c4563bfcea"),
    package("libiconv", "1.18", "h0cb94f2_3.conda", "f943117edb9cd4d9c61cc972eee5a34291dc55ea7a6e9e38da104995841cbcb6"),
    package("libpq", "18.6", "h3883810_3.conda", "60fa3b973f6f68a367171336382d801404ee7b38c987c3b6a55c207086f736de"),
    package("libstdcxx", "16.2.0", "h934c35e_7.conda", "fa7018298629fc429971fffd6ecba3d27a7b02e4e890d6a93ea01ffebe8cb745"),
    package("liburing", "2.14", "hb700be7_0.conda", "3d17b7aa90610afc65356e9e6149aeac0b2df19deda73a51f0a09cf04fd89286"),
    package("libxml2-16", "2.15.4", "hf3af7cc_1.conda", "d1906463070c21f3215cd5de93164f31c44d5bac6ae9b5d8f5adf42b1e304039"),
    package("libzlib", "1.3.2", "h25fd6f3_3.conda", "eb8a0db0aa570124f7d2a93d7c7f596e3390df5e047818d873baad32985fc736"),
    package("lz4-c", "1.10.0", "hee9eb32_2.conda", "b8c0e930183e6b7f83cd35ace102f2b8c2f0faae41dc05255dc72f247dfc556a"),
    package("openldap", "2.6.13", "hbde042b_0.conda", "21c4f6c7f41dc9bec2ea2f9c80440d9a4d45a6f2ac13243e658f10dcf1044146"),
    package("openssl", "3.6.5", "h781a0a9_0.conda", "9c1533f1cf784f0e250919c0c9762d0b0e6bc727a79290ffb7cea1ceca1d038c"),
    package("postgresql", "18.6", "hcb5e64f_3.conda", "e764d45ed304b00810b66aed3dda1cabfe81e724455ad91217fcb83fc3f9f5c5"),
    package("zstd", "1.5.7", "hb78ec9c_7.conda", "47d682b9f6d6ec9eb1a6e6c3e75ea6273e899e78fb7fc59f81d39745009fbc60"),
];

/// The directory of `postgres` and `initdb`: that of the program which `KUBEWRIGHT_POSTGRES` names, or else conda-forge's.
pub async fn postgresql() -> Result<PathBuf> {
    if let Some(program) = variable(VARIABLE) {
        let program = program
            .canonicalize()
            .with_context(|| format!("correct {VARIABLE}, or unset it"))?;
        return Ok(program.parent().map(Path::to_owned).unwrap_or_default());
    }
    let fix = format!("install PostgreSQL 13 or later, and name its program `postgres` in {VARIABLE}");
    let fetcher = Fetcher::from_environment()?;
    ensure!(fetcher.platform == Platform::Linux64, "{fix}");
    let installed = fetcher.install_together(STEM, &PACKAGES).await;
    installed.with_context(|| format!("cannot fetch PostgreSQL; {fix}"))
}
