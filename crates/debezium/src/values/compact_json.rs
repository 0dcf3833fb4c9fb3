//! MySQL's JSON as Debezium has it from the binlog.
//!
//! Invariant: only the spaces outside strings go, so the text spells the same value.

pub(super) fn of(json: &str) -> String {
    let (mut compact, mut is_in_string, mut is_escaped) = (json.to_owned(), false, false);
    compact.retain(|letter| {
        is_in_string ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        is_in_string || letter != ' '
    });
    compact
}
