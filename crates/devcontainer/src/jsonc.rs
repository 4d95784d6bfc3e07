//! JSON with comments and trailing commas, and no other extension.

use jsonc_parser::ParseOptions;
use serde_json::Value;

#[derive(Debug, thiserror::Error)]
#[error("line {line}, column {column}: {reason}")]
pub struct SyntaxError {
    pub line: usize,
    pub column: usize,
    pub reason: String,
}

pub(crate) const OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Objects keep their written order. A text without a value gives `null`.
pub fn parse(text: &str) -> Result<Value, SyntaxError> {
    jsonc_parser::parse_to_serde_value(text.trim_start_matches('\u{feff}'), &OPTIONS).map_err(|error| {
        SyntaxError {
            line: error.line_display(),
            column: error.column_display(),
            reason: error.kind().to_string(),
        }
    })
}
