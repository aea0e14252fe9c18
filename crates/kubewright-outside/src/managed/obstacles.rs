//! What a Target says when it must not go on, with the command that resolves it.

use kubewright_internal::outside::adopt_annotation;
use kubewright_runtime::Error;

use super::child::OutsideChild;
use crate::decide::ownership::Obstacle;
use crate::provider::{FoundBy, Provider};

impl<T, C: Provider<Spec>, Spec> OutsideChild<'_, T, C, Spec> {
    pub(super) fn stopped_by(&self, obstacle: Obstacle) -> Error {
        let (title, domain) = (self.title(), &self.sort.domain);
        let annotate = |change: String| self.sort.annotate_command(self.pass, &change);
        // Each value counts once, so after an earlier request this one has to be another.
        let earlier = self.record.as_ref().and_then(|it| it.adopted.as_deref());
        let again = earlier.map(|digest| format!(",after-{digest}")).unwrap_or_default();
        let adopt = |entry: String| annotate(format!("{}={entry}{again}", adopt_annotation(domain)));
        let adopt_id = |id: &str| adopt(format!("{}={id}", self.path()));
        let forget = annotate(format!("{domain}/note.{}-", self.note));
        let is_terminating = self.pass.metadata().deletion_timestamp.is_some();
        let (reason, message) = match obstacle {
            Obstacle::Duplicates(ids) => (
                "Duplicate",
                format!(
                    "the {title} exists more than once, as {}; delete all but one",
                    ids.join(" and ")
                ),
            ),
            Obstacle::OtherCluster(cluster) if C::FOUND_BY != FoundBy::Mark => (
                "OtherCluster",
                format!(
                    "the {title} belongs to another cluster, which nothing outside would tell of a takeover; stop the \
                     operator there, or give its Target the policy observe, and then run {}",
                    adopt(format!("from-{cluster}"))
                ),
            ),
            Obstacle::OtherCluster(cluster) => (
                "OtherCluster",
                format!(
                    "the {title} belongs to another cluster, so this one leaves it alone; to take it over, run {}",
                    adopt(format!("from-{cluster}"))
                ),
            ),
            Obstacle::OtherAccount(account) => (
                "AccountChanged",
                match is_terminating {
                    true => format!("the {title} was made in another account; go back to that"),
                    false => format!(
                        "the {title} was made in another account; go back to that, or leave it there with {}",
                        adopt(format!("from-{account}"))
                    ),
                },
            ),
            Obstacle::Stranger(id) if self.may_adopt() => (
                "NotOwned",
                format!(
                    "the {title} exists as {id}, and is somebody else's; choose another name, or run {}",
                    adopt_id(&id)
                ),
            ),
            Obstacle::Stranger(id) => (
                "NotOwned",
                format!(
                    "the {title} exists as {id}, and is somebody else's, or has lost its mark; choose another name, or give it the mark {}",
                    self.which.mark
                ),
            ),
            Obstacle::NothingToAdopt(id) => (
                "NotFound",
                format!(
                    "there is no {} {id} to adopt; correct the annotation {}",
                    self.sort.name,
                    adopt_annotation(domain)
                ),
            ),
            Obstacle::Lost(id) => (
                "ResourceLost",
                format!(
                    "the {title} was {id} and has gone, and a new one would lack its data; restore it, or ask for a new one with {forget}"
                ),
            ),
            Obstacle::CreationUnknown => {
                let if_it_exists = match is_terminating {
                    true => "delete it".to_owned(),
                    false => format!("run {}", adopt_id("ITS-ID")),
                };
                (
                    "CreationUnknown",
                    format!(
                        "the {title} may have been created, and cannot be found; if it exists, {if_it_exists}. Once it does not, run {forget}"
                    ),
                )
            }
        };
        Error::terminal(message).reason(reason)
    }
}
