//~ expected `u16`
use kubewright::prelude::*;

#[resource(group = "example.com", version = "v1")]
pub struct WebSiteSpec {
    #[default(true)] // HERE
    pub replicas: u16,
}
