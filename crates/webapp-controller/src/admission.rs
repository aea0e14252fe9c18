use kube::ResourceExt;
use kubewright::{Denial, Mutator, Review, Validator};
use webapp_api::v1::WebApp;

/// Refuses an image that can change under a running WebApp.
pub struct PinnedImage;

impl Validator for PinnedImage {
    type Object = WebApp;

    async fn validate(&self, app: &WebApp, review: &Review<WebApp>) -> Result<(), Denial> {
        let image = &app.spec.image;
        // A WebApp from before this rule can still be scaled or labelled.
        if is_pinned(image) || review.old().is_some_and(|old| old.spec.image == *image) {
            return Ok(());
        }
        Err(Denial::invalid(
            "spec.image",
            image,
            "needs a digest, or a tag other than latest",
        ))
    }
}

fn is_pinned(image: &str) -> bool {
    // A colon before the last slash is a registry's port.
    let last = image.rsplit('/').next().unwrap_or(image);
    last.rsplit_once(':')
        .is_some_and(|(_, tag)| !tag.is_empty() && tag != "latest")
}

/// Gives a WebApp the label `app.kubernetes.io/name`, unless it has one.
pub struct NameLabel;

impl Mutator for NameLabel {
    type Object = WebApp;

    async fn mutate(&self, app: &mut WebApp, _: &Review<WebApp>) -> Result<(), Denial> {
        // A generated name is not known yet, and a label's value is shorter than a name can be.
        let name: String = app.name_any().chars().take(63).collect();
        let name = name.trim_end_matches(['-', '.']).to_owned();
        app.labels_mut()
            .entry("app.kubernetes.io/name".to_owned())
            .or_insert(name);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::is_pinned;

    #[test]
    fn a_tag_or_a_digest_pins_an_image() {
        for image in ["web:1", "host:5000/web:1", "web@sha256:0a", "web:latest@sha256:0a"] {
            assert!(is_pinned(image), "{image}");
        }
        for image in ["", "web", "web:", "web:latest", "host:5000/web"] {
            assert!(!is_pinned(image), "{image}");
        }
    }
}
