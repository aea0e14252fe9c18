//~ starts with its CEL in quotes
use kubewright::prelude::*;

#[part]
#[rule(self.min <= self.max)] // HERE
pub struct Scaling {}
