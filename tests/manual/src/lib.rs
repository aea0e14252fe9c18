//! The Rust examples of the README and the manual, as `build.rs` has gathered them.

#![allow(dead_code, reason = "an example is compiled, and not called")]

include!(concat!(env!("OUT_DIR"), "/pages.rs"));
