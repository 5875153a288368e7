//! Plain data. Whatever is `Serialize` here is part of a stored or documented format.

mod crew;
mod draft;
mod event;
mod finding;
mod ids;
mod judge;
mod paths;
mod plan;
mod question;
mod report;
mod review;
mod role;
mod state;
mod stop;
mod time;
mod trial;
mod turn;
mod verification;
mod work;

pub use crew::*;
pub use draft::*;
pub use event::*;
pub use finding::*;
pub use ids::*;
pub use judge::*;
pub use paths::*;
pub use plan::*;
pub use question::*;
pub use report::*;
pub use review::*;
pub use role::*;
pub use state::*;
pub use stop::*;
pub use time::*;
pub use trial::*;
pub use turn::*;
pub use verification::*;
pub use work::*;

/// Displays a unit-only enum by its serialized name, so that each name is written once.
macro_rules! display_as_serialized {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                // serde writes a variant's name as a `str`, so padding works.
                serde::Serialize::serialize(self, f)
            }
        }
    )+};
}
pub(crate) use display_as_serialized;
