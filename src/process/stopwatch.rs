//! Measures the time during which vibe was running.

use std::time::{Duration, Instant};

/// A longer time between two readings means that vibe was stopped, or that the machine slept.
const LONGEST_GAP: Duration = Duration::from_secs(3);

/// A clock for time limits, which leaves out the time for which vibe was suspended.
///
/// No system clock does that: all of them run on while a process is stopped, and some do during
/// sleep. A suspension is noticed by the gap that it leaves between two readings, so the stopwatch
/// has to be read at least every two seconds.
#[derive(Clone, Copy, Debug)]
pub struct Stopwatch {
    last_read: Instant,
    counted: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { last_read: Instant::now(), counted: Duration::ZERO }
    }

    pub fn elapsed(&mut self) -> Duration {
        self.read_at(Instant::now())
    }

    fn read_at(&mut self, now: Instant) -> Duration {
        let gap = now.duration_since(self.last_read);
        self.last_read = now;
        if gap <= LONGEST_GAP {
            self.counted += gap;
        }
        self.counted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_time_between_regular_readings_counts() {
        let mut stopwatch = Stopwatch::start();
        let start = stopwatch.last_read;
        for (read_at, counted) in [(1, 1), (3, 3), (3, 3), (7, 3), (8, 4), (30_000, 4), (30_002, 6)]
        {
            let reading = stopwatch.read_at(start + Duration::from_secs(read_at));
            assert_eq!(reading, Duration::from_secs(counted), "at {read_at} s");
        }
    }
}
