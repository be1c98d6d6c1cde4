//! The Anthropic Messages API.

mod body;
mod reply;

pub use body::encode;
pub use reply::Assembly;
