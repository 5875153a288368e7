//! Where the platforms differ.

#[cfg(any(windows, test))]
mod git_shell;
#[cfg(unix)]
mod inhibitor;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

pub use platform::*;
