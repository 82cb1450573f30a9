//! SQL as text: splitting it into statements, and filling in values.

use anyhow::{Context, Result, bail};
use brr_queries::{ParameterType, Query};
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use super::Value;
use crate::model::parse_duration_ns;

pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    Ok(DFParser::parse_sql(sql)?.into())
}

pub(super) fn parse_one(sql: &str) -> Result<Statement> {
    let one: Result<[Statement; 1], _> = parse(sql)?.try_into();
    one.map(|[statement]| statement).ok().context("expected exactly one SQL statement")
}

/// Gives the reason in plain words. The plan is checked again, for writes that hide in a query.
pub(super) fn refuse_writes(statement: &Statement) -> Result<()> {
    match statement {
        Statement::Explain(explain) => refuse_writes(&explain.statement),
        Statement::Statement(inner)
            if matches!(
                **inner,
                ast::Statement::Query(_) | ast::Statement::ExplainTable { .. }
            ) =>
        {
            Ok(())
        }
        _ => bail!("a recording is read-only: only SELECT, EXPLAIN and DESCRIBE can be run"),
    }
}

/// Whether the text ends with a semicolon that is outside any string or comment.
pub fn is_complete(sql: &str) -> bool {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize().unwrap_or_default();
    tokens.iter().rfind(|token| !matches!(token, Token::Whitespace(_))) == Some(&Token::SemiColon)
}

/// The value of each of a report's options when no flag is given, by the name that its SQL uses.
pub fn defaults(query: &Query) -> Result<Vec<(String, Value)>> {
    let default = |parameter: &brr_queries::Parameter| {
        let value = match (&parameter.default, &parameter.value_type) {
            (Some(text), value_type) => {
                parse_value(value_type, text).map_err(anyhow::Error::msg)?
            }
            (None, ParameterType::Flag) => false.into(),
            (None, _) => Value::Null,
        };
        Ok((parameter.name.replace('-', "_"), value))
    };
    query.parameters.iter().map(default).collect()
}

/// Reads the value of an option.
pub fn parse_value(value_type: &ParameterType, text: &str) -> Result<Value, String> {
    match value_type {
        ParameterType::Integer => {
            text.parse::<i64>().map(Value::from).map_err(|error| error.to_string())
        }
        ParameterType::Number => {
            let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
            number.map(Value::from).ok_or_else(|| "expected a number".into())
        }
        ParameterType::Duration => parse_duration_ns(text).map(Value::from),
        _ => Ok(text.into()),
    }
}

/// Puts a literal in place of each `$name`. This is the only way in which a value may enter SQL:
/// whatever text it holds stays one string.
pub fn bind(sql: &str, values: &[(impl AsRef<str>, Value)]) -> Result<String> {
    let mut bound = String::with_capacity(sql.len());
    for token in Tokenizer::new(&GenericDialect, sql).with_unescape(false).tokenize()? {
        let Token::Placeholder(name) = &token else {
            bound += &token.to_string();
            // A comment prints with a line end, though that is also the next token.
            if matches!(token, Token::Whitespace(Whitespace::SingleLineComment { .. })) {
                bound.pop();
            }
            continue;
        };
        let value = values.iter().find(|entry| name.strip_prefix('$') == Some(entry.0.as_ref()));
        bound += &match &value.with_context(|| format!("{name} has no value"))?.1 {
            Value::String(text) => format!("'{}'", text.replace('\'', "''")),
            // After a minus sign, another would start a comment.
            Value::Number(number) if number.as_f64() < Some(0.0) => format!("({number})"),
            Value::Array(_) | Value::Object(_) => bail!("{name} must be a single value"),
            plain => plain.to_string(),
        };
    }
    Ok(bound)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_placeholders_outside_strings_and_comments_are_bound() {
        let sql = "-- $a\nselect $a, 'it''s $a', \"x\", 1-$b -- end\n";
        let bound = bind(sql, &[("a", "'; --\\".into()), ("b", (-1).into())]).unwrap();
        assert_eq!(bound, "-- $a\nselect '''; --\\', 'it''s $a', \"x\", 1-(-1) -- end\n");
    }

    #[test]
    fn a_semicolon_in_a_string_ends_no_statement() {
        assert!(is_complete("select 1; -- done"));
        assert!(!is_complete("select ';"));
        assert!(!is_complete("select 1 -- ;"));
    }
}
