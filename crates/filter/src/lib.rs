//! Row filters, column filters and masks, applied to changes before anything else sees them.
//!
//! Invariant: a rule that might miss its column is an error, since a mask that does nothing gives
//! the value away. Nothing here knows a source, so copied rows and logged changes fare alike.

mod condition;
mod mask;
mod rules;
mod sieve;
mod syntax;

pub use rules::{RuleTexts, Rules};
pub use sieve::Sieves;

#[cfg(test)]
mod tests;
