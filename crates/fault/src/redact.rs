//! Makes an argument safe to print.
//!
//! Invariant: when in doubt, hide too much. The text may be a mistyped URL, so it is not parsed.

/// Hides what could be a password in a URL or a `name=value` connection string.
pub fn redact(text: &str) -> String {
    const MARK: &str = "password=";
    let mut hidden = Vec::new();
    if let Some(at) = text.rfind('@') {
        let user = text[..at].find("://").map_or(0, |scheme| scheme + 3);
        hidden.extend(text[user..at].find(':').map(|colon| (user + colon + 1, at)));
    }
    hidden.extend(text.to_ascii_lowercase().find(MARK).map(|at| (at + MARK.len(), text.len())));
    let start = hidden.iter().map(|range| range.0).min();
    let end = hidden.iter().map(|range| range.1).max();
    match start.zip(end) {
        Some((start, end)) => format!("{}***{}", &text[..start], &text[end..]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn passwords_are_hidden_however_they_are_written() {
        for (text, expected) in [
            ("postgres://ann:secret@db/shop", "postgres://ann:***@db/shop"),
            ("postgres://ann:se@c/r?et@db/shop", "postgres://ann:***@db/shop"),
            ("postgres:/ann:secret@db", "postgres:***@db"),
            ("postgres://db/shop?Password=secret&x=1", "postgres://db/shop?Password=***"),
            ("postgres://db:5432/shop?password=sec@ret", "postgres://db:***"),
            ("host=db password=secret", "host=db password=***"),
            ("postgres://ann@db:5432/shop", "postgres://ann@db:5432/shop"),
        ] {
            assert_eq!(redact(text), expected);
        }
    }
}
