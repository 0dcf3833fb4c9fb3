//! How long the committer lets pass between two barriers.
//!
//! Invariant: a job that keeps up commits as often as it was told to. One that is far behind commits
//! less often, since a commit costs the broker what thousands of records do, and no consumer of old
//! changes would notice.

use std::time::Duration;

const FAR_BEHIND_MICROSECONDS: i64 = 2_000_000;
/// So that a source whose clock is slow does not pass for a backlog.
const MANY_CHANGES: u64 = 10_000;
const IN_A_BACKLOG: Duration = Duration::from_millis(500);

/// Takes the latest commit's count of changes, and the age of its last in microseconds.
pub(super) fn pause(interval: Duration, changes: u64, lag: i64) -> Duration {
    match changes >= MANY_CHANGES && lag >= FAR_BEHIND_MICROSECONDS {
        true => interval.max(IN_A_BACKLOG),
        false => interval,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_old_changes_put_a_commit_off() {
        let cases = [(100, 50_000, 5), (100, 50_000, 0), (100, 500, 3600), (9000, 50_000, 5)];
        let pauses = cases.map(|(interval, changes, seconds)| {
            pause(Duration::from_millis(interval), changes, seconds * 1_000_000).as_millis()
        });
        assert_eq!(pauses, [500, 100, 100, 9000]);
    }
}
