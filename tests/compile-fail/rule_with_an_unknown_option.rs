//~ a rule has no option `mesage`
use kubewright::prelude::*;

#[resource(group = "example.com", version = "v1")]
pub struct WebSiteSpec {
    #[rule("self > 0", mesage = "too few")] // HERE
    pub replicas: u16,
}
