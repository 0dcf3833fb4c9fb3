//! Regular expressions, as Java programs have them in their settings.
//!
//! Invariant: one matches a whole name or not at all, and in time that grows with the name alone.

use regex_lite::{Regex, RegexBuilder};
use rowcast_fault::{Fault, Result};

/// One expression.
#[derive(Debug, Clone)]
pub struct Expression {
    whole: Regex,
    anywhere: Regex,
}

impl Expression {
    /// Letter case counts.
    pub fn new(text: &str) -> Result<Self> {
        Self::build(text, false)
    }

    /// It does not.
    pub fn in_any_case(text: &str) -> Result<Self> {
        Self::build(text, true)
    }

    fn build(text: &str, ignores_case: bool) -> Result<Self> {
        let build = |text: &str| {
            RegexBuilder::new(text).case_insensitive(ignores_case).build().map_err(|error| {
                Fault::settings(format!(
                    "`{text:.100}` is no regular expression that Rowcast reads: {error}; correct it"
                ))
            })
        };
        Ok(Self { anywhere: build(text)?, whole: build(&format!("^(?:{text})$"))? })
    }

    /// Whether it matches all of a name.
    pub fn matches(&self, name: &str) -> bool {
        self.whole.is_match(name)
    }

    /// Turns one of Java's replacements, with `$1` and `${name}`, into one for [`Self::replace`].
    pub fn replacement(&self, text: &str) -> Result<String> {
        let (mut letters, mut out) = (text.chars().peekable(), String::new());
        let count = self.anywhere.captures_len();
        while let Some(letter) = letters.next() {
            if letter != '$' {
                let letter = if letter == '\\' { letters.next().unwrap_or(letter) } else { letter };
                out.extend([letter].into_iter().chain((letter == '$').then_some('$')));
                continue;
            }
            let group = match letters.next() {
                Some('{') => {
                    let name =
                        String::from_iter(letters.by_ref().take_while(|letter| *letter != '}'));
                    self.anywhere.capture_names().position(|own| own == Some(&name))
                }
                first => first.and_then(|first| first.to_digit(10)).map(|first| {
                    let second = letters.peek().and_then(|second| second.to_digit(10));
                    let both = second
                        .map(|second| first * 10 + second)
                        .filter(|both| (*both as usize) < count);
                    both.inspect(|_| _ = letters.next()).unwrap_or(first) as usize
                }),
            };
            let group = group.filter(|group| *group < count);
            let group = group.ok_or_else(|| {
                Fault::settings("a `$` names no group of the expression; correct it")
            })?;
            out += &format!("${{{group}}}");
        }
        Ok(out)
    }

    /// `None` unless it matches.
    pub fn replace(&self, name: &str, replacement: &str) -> Option<String> {
        self.matches(name).then(|| self.anywhere.replace(name, replacement).into_owned())
    }
}

/// A list of them, in any letter case.
#[derive(Debug, Clone)]
pub struct Expressions(Vec<Expression>);

impl Expressions {
    /// A comma separates them, unless it is in brackets or after a backslash.
    pub fn parse_list(text: &str) -> Result<Self> {
        let (mut depth, mut is_escaped) = (0_usize, false);
        let items = text.split(|letter| {
            match (std::mem::take(&mut is_escaped), letter) {
                (true, _) => return false,
                (_, '\\') => is_escaped = true,
                (_, '(' | '[' | '{') => depth += 1,
                (_, ')' | ']' | '}') => depth = depth.saturating_sub(1),
                _ => {}
            }
            letter == ',' && depth == 0
        });
        items
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(Expression::in_any_case)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Whether any matches.
    pub fn matches(&self, name: &str) -> bool {
        self.iter().any(|expression| expression.matches(name))
    }

    /// In their order.
    pub fn iter(&self) -> impl Iterator<Item = &Expression> {
        self.0.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_matched_whole_and_replaced_as_java_does() {
        let list = Expressions::parse_list(r"public\.a{1,2}, public.(b|c),").unwrap();
        let matched =
            ["PUBLIC.aa", "public.c", "public.aaa", "my.public.b"].map(|name| list.matches(name));
        assert_eq!(matched, [true, true, false, false]);
        let expression = Expression::new(r"(\w+)\.(?<table>.*)").unwrap();
        let replace =
            |text| expression.replacement(text).map(|own| expression.replace("a.b", &own));
        assert_eq!(replace(r"$1_x.$20.${table}\$"), Ok(Some("a_x.b0.b$".into())));
        assert!(replace("$3").is_err() && replace("${other}").is_err() && replace("$").is_err());
        assert!(Expression::new("(?!a).*").unwrap_err().to_string().contains("look-around"));
    }
}
