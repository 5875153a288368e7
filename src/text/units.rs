//! Quantities as people read them.

use std::time::Duration;

pub fn tokens(count: u64) -> String {
    match count {
        0..1_000 => count.to_string(),
        1_000..10_000 => format!("{:.1}k", count as f64 / 1e3),
        10_000..999_500 => format!("{:.0}k", count as f64 / 1e3),
        999_500..10_000_000 => format!("{:.2}M", count as f64 / 1e6),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

pub fn bytes(count: u64) -> String {
    match count {
        0..1024 => format!("{count} B"),
        1024..1_048_576 => format!("{:.0} KiB", count as f64 / 1024.0),
        _ => format!("{:.0} MiB", count as f64 / 1_048_576.0),
    }
}

pub fn duration(span: Duration) -> String {
    let seconds = span.as_secs();
    match seconds {
        0..10 if span.subsec_millis() > 0 => format!("{:.1}s", span.as_secs_f64()),
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

pub fn millis(count: u64) -> String {
    duration(Duration::from_millis(count))
}

/// "1 finding", "2 findings", "2 fixes".
pub fn count(n: usize, noun: &str) -> String {
    match n {
        1 => format!("1 {noun}"),
        _ if noun.ends_with(['x', 's']) => format!("{n} {noun}es"),
        _ => format!("{n} {noun}s"),
    }
}
