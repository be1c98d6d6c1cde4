//! OpenAI's Responses API, used without state on the server.

mod body;
mod reply;

pub use body::encode;
pub use reply::Assembly;
