//! Shows events and state: on a terminal, in a log, as JSON and as a web page.

mod console;
pub mod doctor;
pub mod html;
pub mod landing;
mod lines;
pub mod list;
mod live;
mod next;
pub mod question;
mod screen;
pub mod show;
pub mod stats;
mod story;
pub mod summary;

pub use console::{Console, EVENT_LOG, Mode};
pub use screen::{Screen, print_json};
