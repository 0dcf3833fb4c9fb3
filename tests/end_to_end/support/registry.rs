//! The schema registry, as its administrator uses it.

use super::*;

/// A GET without a body, and otherwise a POST, or a PUT to `config`.
pub fn registry_call(path: &str, body: Option<Value>) -> Result<Value> {
    let url = format!("{}/{path}", server("REGISTRY"));
    let mut reply = match body {
        None => ureq::get(url).call()?,
        Some(body) => {
            let request = if path.starts_with("config") { ureq::put(url) } else { ureq::post(url) };
            request.content_type("application/vnd.schemaregistry.v1+json").send(body.to_string())?
        }
    };
    Ok(serde_json::from_str(&reply.body_mut().read_to_string()?)?)
}

/// Gives its id.
pub fn register(subject: &str, schema: &Value) -> Result<Value> {
    Ok(registry_call(
        &format!("subjects/{subject}/versions"),
        Some(json!({"schema": schema.to_string()})),
    )?["id"]
        .take())
}
