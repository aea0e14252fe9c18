use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};

/// A loopback port that no other test will pick while this lives.
///
/// It comes from below the range that the kernel hands out, so no outgoing connection takes it before it is bound.
#[derive(Clone)]
pub struct Port {
    pub(crate) number: u16,
    _lock: Arc<File>,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let directory = kubewright_tools::cache_directory()?.join("ports");
        fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
        let first = 21_000;
        let count = 2_000;
        let start = fastrand::u16(..count);
        let reserve = |number: u16| {
            let lock = File::create(directory.join(number.to_string())).ok()?;
            lock.try_lock().ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok().map(|_| Self {
                number,
                _lock: Arc::new(lock),
            })
        };
        (0..count)
            .find_map(|step| reserve(first + (start + step) % count))
            .context("no loopback port is free")
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.number)
    }
}
