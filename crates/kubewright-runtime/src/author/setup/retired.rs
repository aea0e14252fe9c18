//! The names and the kinds of child that an earlier release had.

use kube::core::{ApiResource, DynamicObject};
use kube::discovery::Scope;

use super::{Setup, Use};
use crate::author::Reconciler;
use crate::author::handles::OwnedOptions;
use crate::model::{Kind, KindInfo};

/// # What an earlier release had
impl<R: Reconciler> Setup<R> {
    /// Declares a name that this controller had in an earlier release, or that of one whose work it has taken on.
    ///
    /// It takes back what is stored under such a name even without this, as it must after a rollback. But it then prunes
    /// nothing that another controller of its kind could inherit too, and does not know `Fields` that were restored.
    pub fn renamed_from(&mut self, name: &str) -> &mut Self {
        self.declarations.check_name("controller", name);
        if name == self.name {
            self.problem("`renamed_from` is given its present name; give the former one");
        }
        self.former_names.push(name.to_owned());
        self
    }

    /// Declares a kind of child that an earlier release had, so that those children are still found, and are pruned.
    pub fn retired<K: Kind>(&mut self) -> &mut Self {
        self.retired_with(OwnedOptions::<K>::default())
    }

    /// Like [`retired`](Self::retired), with the options that the handle had.
    pub fn retired_with<K: Kind>(&mut self, options: OwnedOptions<K>) -> &mut Self {
        drop(self.children(KindInfo::of::<K>(), options, None, Use::Retired));
        self
    }

    /// Like [`retired_with`](Self::retired_with), for a kind that has no Rust type.
    pub fn retired_dynamic(
        &mut self,
        kind: ApiResource,
        scope: Scope,
        options: OwnedOptions<DynamicObject>,
    ) -> &mut Self {
        drop(self.children(KindInfo::dynamic(kind, &scope), options, None, Use::Retired));
        self
    }
}
