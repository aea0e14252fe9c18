//~ has no option `short_name`
//~ shortname
use kubewright::prelude::*;

#[resource(group = "example.com", version = "v1")]
#[resource(short_name = "ws")] // HERE
pub struct WebSiteSpec {}
