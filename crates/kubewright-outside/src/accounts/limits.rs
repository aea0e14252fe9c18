use std::time::Duration;

/// How each account is called. The numbers hold for each replica that works.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The default is 20. After a rest, twice as many can be made at once.
    pub calls_per_second: u32,
    /// How many resources are worked on at once. The default is 8.
    pub concurrency: usize,
    /// How long one call may take. The default is 30 s.
    pub timeout: Duration,
    /// How often each resource is looked at. The default is a minute.
    pub poll: Duration,
    /// The longest that the system takes to carry out a request, or to show its effect. A resource that may exist has to be absent
    /// for this long before that is believed. The default is 30 s.
    pub settling: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            calls_per_second: 20,
            concurrency: 8,
            timeout: Duration::from_secs(30),
            poll: Duration::from_secs(60),
            settling: Duration::from_secs(30),
        }
    }
}
