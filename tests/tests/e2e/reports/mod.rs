//! The reports of `brr-analyze`: on made-up recordings whose answers are known, and on real ones.

mod agreement;
mod attribution;
mod causes;
mod counts;
mod findings;
mod frequency;
mod hooks;
mod live;
mod manual;
mod names;
mod output;
mod packets;
pub mod scene;
mod source_dir;
mod sql;
mod test_runs;
mod truth;
mod whole_cost;

use anyhow::Result;
use brr_tests::{Row, Rows, trial};
use libtest_mimic::Trial;
use serde_json::{Value, json};

type Test = (&'static str, fn() -> Result<()>);

/// Lists test functions with their names.
macro_rules! tests {
    ($($test:ident),+ $(,)?) => {
        pub const TESTS: &[super::Test] = &[$((stringify!($test), $test)),+];
    };
}
use tests;

pub fn trials() -> Vec<Trial> {
    let tests = [
        attribution::TESTS,
        causes::TESTS,
        counts::TESTS,
        frequency::TESTS,
        findings::TESTS,
        hooks::TESTS,
        manual::TESTS,
        names::TESTS,
        output::TESTS,
        source_dir::TESTS,
        sql::TESTS,
    ]
    .concat();
    let tests = tests.into_iter().map(|(name, test)| trial(format!("reports::{name}"), test));
    let real = [
        live::trials(),
        packets::trials(),
        test_runs::trials(),
        truth::trials(),
        whole_cost::trials(),
    ];
    tests.chain(agreement::trials()).chain(real.into_iter().flatten()).collect()
}

/// Asserts that these columns, named with spaces between, hold exactly these rows.
#[track_caller]
fn expect(rows: &Rows, columns: &str, expected: Value) {
    let rounded = |value: &Value| match value.as_f64() {
        Some(number) => json!((number * 1e6).round() / 1e6),
        None => value.clone(),
    };
    let cells = |row: &Row| columns.split(' ').map(|column| rounded(row.get(column))).collect();
    let found: Vec<Vec<Value>> = rows.iter().map(cells).collect();
    let expected = expected.as_array().into_iter().flatten().filter_map(Value::as_array);
    let expected: Vec<Vec<Value>> = expected.map(|row| row.iter().map(rounded).collect()).collect();
    assert!(
        found == expected,
        "{columns}\n   found {}\nexpected {}",
        json!(found),
        json!(expected)
    );
}
