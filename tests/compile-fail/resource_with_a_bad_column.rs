//~ has no option `jsonpath`; it has description, format, json_path
use kubewright::prelude::*;

#[resource(group = "example.com", version = "v1")]
#[resource(printcolumn(name = "Image", type_ = "string", jsonpath = ".spec.image"))] // HERE
pub struct WebSiteSpec {}
