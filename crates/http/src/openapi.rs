//! An agent's tools as an OpenAPI 3.1 document.

use pgleash_tools::Definition;
use serde_json::{Map, Value as Json, json};

/// `base` is the database's path.
pub(crate) fn document(database: &str, about: &str, base: &str, tools: &[Definition]) -> Json {
    let path = |tool: &Definition| {
        (format!("{base}/tools/{}", tool.name), json!({ "post": operation(tool) }))
    };
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": format!("pgleash: {database}"),
            "description": about,
            "version": env!("CARGO_PKG_VERSION"),
        },
        "security": [{"bearer": []}],
        "paths": tools.iter().map(path).collect::<Map<_, _>>(),
        "components": {
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
            "schemas": {"Answer": answer(), "Failure": failure()},
        },
    })
}

fn operation(tool: &Definition) -> Json {
    let response = |description: &str, schema: &str| {
        let schema = json!({ "$ref": format!("#/components/schemas/{schema}") });
        json!({"description": description, "content": {"application/json": {"schema": schema}}})
    };
    json!({
        "operationId": tool.name,
        "description": tool.description,
        "requestBody": {
            "required": tool.input_schema.contains_key("required"),
            "content": {"application/json": {"schema": tool.input_schema}},
        },
        "responses": {
            "200": response("The answer", "Answer"),
            "default": response("Why there is no answer, and what would work", "Failure"),
        },
    })
}

fn answer() -> Json {
    let text = json!({"type": "string"});
    json!({
        "type": "object",
        "description": "A tool that returns rows has these properties. Any tool may have others.",
        "additionalProperties": true,
        "properties": {
            "columns": {
                "type": "array",
                "items": {"type": "object", "properties": {"name": text, "type": text}},
            },
            "rows": {
                "type": "array",
                "items": {"type": "array", "items": {"type": ["string", "number", "boolean", "null"]}},
            },
            "row_count": {"type": "integer"},
            "truncated": {"type": "boolean", "description": "Something was cut; see `notes`."},
            "notes": {"type": "array", "items": text},
            "next": {"type": "string", "description": "The next page's `page.after`."},
        },
    })
}

fn failure() -> Json {
    let (text, text_or_null) = (json!({"type": "string"}), json!({"type": ["string", "null"]}));
    let error = json!({
        "type": "object",
        "required": ["code", "rule", "message", "hint"],
        "properties": {
            "code": {"type": "string", "description": "The SQLSTATE."},
            "rule": text_or_null,
            "message": text,
            "hint": text_or_null,
            "detail": text,
            "position": {"type": "integer", "description": "In characters of the SQL, from 1."},
            "near": text,
    "review": {"type": "string", "description": "The id of the query in the review queue."},
            "retry_after": {"type": "number", "description": "In seconds."},
        },
    });
    json!({"type": "object", "required": ["error"], "properties": {"error": error}})
}
