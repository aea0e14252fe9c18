//~ `status` adds the field `standard`
use kubewright::prelude::*;

#[status]
pub struct WebSiteStatus {
    pub conditions: Vec<String>, // HERE
}
