//! The schema registry, as its administrator uses it.

use super::*;

/// A GET without a body, and otherwise a POST.
pub fn registry_call(path: &str, body: Option<Value>) -> Result<Value> {
    let url = format!("{}/{path}", server("REGISTRY"));
    let mut reply = match body {
        None => ureq::get(url).call()?,
        Some(body) => ureq::post(url)
            .content_type("application/vnd.schemaregistry.v1+json")
            .send(body.to_string())?,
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

/// Through Apicurio's own API: to its Confluent one, NONE means the global level.
pub fn allow_any_change(subject: &str) -> Result<()> {
    let rules =
        server("REGISTRY").replace("ccompat/v6", &format!("registry/v1/artifacts/{subject}/rules"));
    ureq::post(rules)
        .content_type("application/json")
        .send(r#"{"type":"COMPATIBILITY","config":"NONE"}"#)?;
    Ok(())
}
