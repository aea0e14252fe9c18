//~ add `version = "v1"`
use kubewright::prelude::*;

#[resource(group = "example.com")] // HERE
pub struct WebSiteSpec {}
