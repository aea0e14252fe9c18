//~ call it `WebSiteSpec`
use kubewright::prelude::*;

#[resource(group = "example.com", version = "v1")]
pub struct WebSite {} // HERE
