//! A server's tool as a `Tool`.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::content;
use super::offer::Listed;
use super::server::Server;
use crate::tools::{Context, Outcome, Tool};

/// Whatever the server says of it, it counts as one that changes things: it asks, and runs by itself.
pub struct Remote {
    pub server: Arc<Server>,
    pub listed: Arc<Listed>,
}

impl Tool for Remote {
    type Input = Map<String, Value>;

    fn name(&self) -> &str {
        &self.listed.full_name
    }

    fn description(&self) -> &str {
        &self.listed.description
    }

    /// Rules, hooks and the person see the properties under the names that the server will.
    fn restore(&self, input: &Value) -> Option<Value> {
        let renamed = Some(&self.listed.renamed).filter(|renamed| !renamed.is_empty())?;
        let original = |name: &String| renamed.iter().find(|(new, _)| new == name).map_or(name, |(_, old)| old).clone();
        Some(input.as_object()?.iter().map(|(name, value)| (original(name), value.clone())).collect())
    }

    async fn call(&self, input: &Self::Input, cx: &Context) -> Result<Outcome> {
        let result =
            self.server.request("tools/call", json!({"name": self.listed.original, "arguments": input}), cx).await?;
        let blocks = result["content"].as_array().into_iter().flatten();
        // Decoding an image takes long enough to hold up an interrupt.
        if blocks.into_iter().any(|block| block["type"] != "text") {
            return cx.blocking(&Arc::new(result), |result, cx| Ok(content::of_result(result, cx))).await;
        }
        Ok(content::of_result(&result, cx))
    }
}
