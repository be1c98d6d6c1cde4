//! Chat Completions, which most servers speak.

mod body;
mod reply;

pub use body::encode;
pub use reply::Assembly;
