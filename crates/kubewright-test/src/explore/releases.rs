//! Going from one release to the other, and what the earlier one cannot be blamed for.

use std::collections::BTreeSet;

use anyhow::ensure;
use kubewright_internal::description::Description;
use kubewright_internal::json::items;

use super::id::Id;
use super::runner::Runner;
use crate::Result;
use crate::installed::Build;

impl Runner<'_> {
    /// Returns false if that build runs already.
    pub(super) async fn switch_to(&mut self, build: Build) -> Result<bool> {
        ensure!(
            self.fixture.installed.earlier.is_some(),
            "there is only one release; give the other to `earlier_release`"
        );
        if self.replicas.build == build {
            return Ok(false);
        }
        self.stop_operator().await?;
        self.replicas.build = build;
        self.has_upgraded = true;
        // The other release may run other Jobs for a new Target.
        self.jobs_of_an_install.clear();
        Ok(true)
    }

    /// After a rollback, a Target waits for a cleanup that only the current release has. This does as its `Ready` asks.
    pub(super) async fn run_newer_cleanups(&mut self, id: &Id) -> Result<()> {
        let installed = &self.fixture.installed;
        let Some(earlier) = installed
            .earlier
            .as_ref()
            .filter(|_| self.replicas.build == Build::Earlier)
        else {
            return Ok(());
        };
        let has = |build: &Description, name: &str| build.finalizers.iter().any(|it| it.name == name);
        let is_a_cleanup = |name: &str| {
            let mut cleanups = installed.description.controllers.iter().flat_map(|it| &it.cleanups);
            cleanups.any(|it| it == name)
        };
        let waits = self.view.objects.get(id).is_some_and(|target| {
            let mut finalizers = items(&target["metadata"]["finalizers"]).filter_map(|it| it.as_str());
            finalizers.any(|name| is_a_cleanup(name) && !has(earlier, name))
        });
        if waits {
            self.switch_to(Build::Current).await?;
            self.settle().await?;
            self.switch_to(Build::Earlier).await?;
            self.settle().await?;
        }
        Ok(())
    }
}

/// The kinds on which only `current` has children or `Fields`, without their groups.
pub(super) fn newer_kinds(earlier: &Description, current: &Description) -> BTreeSet<String> {
    let children = |build: &Description| BTreeSet::from_iter(build.shipped_kinds.iter().map(|it| it.kind.clone()));
    let fields = |build: &Description| {
        BTreeSet::from_iter(
            build
                .controllers
                .iter()
                .flat_map(|it| it.fields.iter().flatten().cloned()),
        )
    };
    let newer = &(&children(current) - &children(earlier)) | &(&fields(current) - &fields(earlier));
    newer
        .iter()
        .filter_map(|kind| kind.split('.').next())
        .map(str::to_owned)
        .collect()
}
