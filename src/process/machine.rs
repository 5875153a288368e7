//! Names the machine, so that a pid is looked up only where it means something.

use sha2::{Digest, Sha256};
use sysinfo::System;

use super::os;

pub fn host_name() -> String {
    System::host_name().unwrap_or_default()
}

/// A name for this machine's table of processes. Unlike a Mac's host name, it does not change with
/// the network. Containers may share the system's id, so their pid namespace is part of it.
pub fn machine_id() -> String {
    let system = machine_uid::get().ok().filter(|id| !id.is_empty()).unwrap_or_else(host_name);
    // The system's id is meant to stay private, so only a digest of it is written anywhere.
    let digest = Sha256::digest(format!("vibe {system} {}", os::pid_namespace().unwrap_or(0)));
    digest.iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}
