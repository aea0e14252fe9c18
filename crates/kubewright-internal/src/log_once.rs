/// Keeps a loop that retries from logging the same failure on every try. `K` tells one failure from another.
#[derive(Debug)]
pub struct LogOnce<K = ()> {
    last: Option<K>,
}

impl<K> Default for LogOnce<K> {
    fn default() -> Self {
        Self { last: None }
    }
}

impl<K: PartialEq> LogOnce<K> {
    /// Whether this failure differs from the last one, and so should be logged.
    pub fn is_new(&mut self, failure: K) -> bool {
        let is_new = self.last.as_ref() != Some(&failure);
        self.last = Some(failure);
        is_new
    }

    /// Takes note of a success, after which any failure is new. Returns whether a failure had been logged.
    pub fn recover(&mut self) -> bool {
        self.last.take().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_new_after_another_or_after_a_success() {
        let mut log = LogOnce::default();
        assert_eq!(
            [403, 403, 404, 403].map(|code| log.is_new(code)),
            [true, false, true, true]
        );
        assert_eq!([log.recover(), log.recover(), log.is_new(403)], [true, false, true]);
    }
}
