//! A tool as a model is told of it.

use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    pub name: String,
    pub description: String,
    /// A JSON Schema without `$ref`, `oneOf` or lists of types, which some hosts refuse.
    pub input_schema: Arc<Map<String, Json>>,
    /// Hosts ask their user before they call one that is not.
    pub is_read_only: bool,
}

impl Definition {
    /// `properties` is the schema of each argument, by name.
    pub(crate) fn new(name: &str, description: &str, properties: Json, required: &[&str]) -> Self {
        let input_schema = Arc::new(object(properties, required));
        Self {
            name: name.into(),
            description: description.into(),
            input_schema,
            is_read_only: true,
        }
    }
}

pub(crate) fn object(properties: Json, required: &[&str]) -> Map<String, Json> {
    let mut schema = Map::new();
    schema.insert("type".into(), json!("object"));
    schema.insert("properties".into(), properties);
    if !required.is_empty() {
        schema.insert("required".into(), json!(required));
    }
    schema
}
