//! Which rights a test used, for the report of `cargo xtask test`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::{Request, Result, audit};

/// The requests of one token. When it is dropped, their verbs and resources go to the directory that the xtask names.
pub struct Usage {
    pub operator: String,
    pub plane: PathBuf,
    /// How the audit log names the token.
    pub credential: String,
}

impl Usage {
    pub fn requests(&self) -> Result<Vec<Request>> {
        let mut requests = audit::read(&self.plane, &self.credential)?;
        // That one is the test kit's own.
        requests.retain(|request| request.resource() != "selfsubjectreviews");
        Ok(requests)
    }

    fn save(&self, directory: &Path) -> Result<()> {
        let mut used = BTreeSet::new();
        for request in self.requests()?.iter().filter(|request| request.code() != 403) {
            // An apply that creates needs that right too.
            let verbs = [request.verb()]
                .into_iter()
                .chain((request.code() == 201).then_some("create"));
            used.extend(verbs.map(|verb| format!("{verb} {} {}\n", request.group(), request.resource())));
        }
        let directory = directory.join(&self.operator);
        std::fs::create_dir_all(&directory)?;
        Ok(std::fs::write(
            directory.join(format!("{:016x}", fastrand::u64(..))),
            String::from_iter(used),
        )?)
    }
}

impl Drop for Usage {
    fn drop(&mut self) {
        if let Some(Err(error)) = std::env::var_os(kubewright_install::USAGE_VARIABLE).map(|it| self.save(it.as_ref()))
        {
            eprintln!("cannot note which rights the test used: {error}");
        }
    }
}
