//! One recording as a read-only SQL database: its stored tables, and those of the model.
//!
//! A table or view is set up when a query first names it, so each command pays only for what it
//! reads.

mod bounds;
mod catalog;
mod fleet;
mod functions;
mod rows;
mod statements;
mod streamed;

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use brr_format::Recording;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::MemorySchemaProvider;
use datafusion::common::TableReference;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::SQLOptions;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
pub use datafusion::sql::parser::Statement;
use futures::StreamExt;
use tokio::runtime::Runtime;

pub use self::bounds::Bounds;
pub use self::catalog::relations;
pub use self::fleet::Fleet;
pub use self::rows::{Column, Row, Rows, Value};
pub use self::statements::{bind, defaults, is_complete, parse, parse_value};
use crate::model::{Model, Selection};
use crate::parallel::OnceByName;

/// The schema in which every report is a table, even one that has the name of a stored table.
const REPORTS: &str = "report";

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(Runtime::new);

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>>>;

pub struct Session {
    /// Whether it came from a folder or a glob. Its rows then say which recording they are of, even
    /// where it was the only one, so that a script sees the same columns on any day.
    pub found: bool,
    name: String,
    model: Arc<Model>,
    context: SessionContext,
    registered: OnceByName,
}

impl Session {
    /// `name` stands for the recording in messages and in the column `recording`.
    pub fn new(name: &str, recording: Recording, selection: &Selection) -> Result<Self> {
        let model = Arc::new(Model::new(recording, selection)?);
        let context = context(model.readers())?;
        context.register_udf(functions::chosen(model.clone()));
        Ok(Self {
            found: false,
            name: name.into(),
            model,
            context,
            registered: OnceByName::default(),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The whole recording, whatever the selection.
    pub fn recording(&self) -> &Recording {
        self.model.recording()
    }

    /// Runs one statement. [`bind`] fills values into it.
    pub fn query(&self, sql: &str) -> Result<Rows> {
        let (schema, batches) = self.batches(sql)?;
        let mut rows = Rows::new(&schema);
        for batch in batches {
            rows.append(&batch?)?;
        }
        Ok(rows)
    }

    /// One statement's result, as Arrow has it.
    pub fn batches(&self, sql: &str) -> Result<(SchemaRef, Batches)> {
        execute(self.plan(statements::parse_one(sql)?)?)
    }

    /// The columns of the result of a user's statement, and its rows as they come.
    pub fn stream(&self, statement: Statement, bounds: Bounds) -> Result<(Rows, Batches)> {
        bounds.stream(self.plan(statement)?)
    }

    fn plan(&self, statement: Statement) -> Result<DataFrame> {
        plan_read_only(&self.context, statement, |table| self.register(table))
    }
}

/// On a usual recording, planning takes longer than running. So the optimizer leaves out the passes
/// that cost most and find next to nothing in our queries.
fn context(threads: usize) -> Result<SessionContext> {
    let mut config = SessionConfig::new().with_target_partitions(threads);
    config.options_mut().sql_parser.map_string_types_to_utf8view = false;
    config.options_mut().optimizer.max_passes = 1;
    let catalog = config.options().catalog.default_catalog.clone();
    let mut rules = PhysicalOptimizer::new().rules;
    rules.retain(|rule| {
        !["FilterPushdown", "ProjectionPushdown"].iter().any(|name| rule.name().starts_with(name))
    });
    let state = SessionStateBuilder::new_with_default_features().with_config(config);
    let context =
        SessionContext::new_with_state(state.with_physical_optimizer_rules(rules).build());
    let catalog = context.catalog(&catalog).context("there is no catalog")?;
    catalog.register_schema(REPORTS, Arc::new(MemorySchemaProvider::new()))?;
    context.register_udf(functions::pretty());
    Ok(context)
}

/// `register` makes each table that the statement names known to `context`.
fn plan_read_only(
    context: &SessionContext,
    statement: Statement,
    register: impl Fn(&TableReference) -> Result<()>,
) -> Result<DataFrame> {
    statements::refuse_writes(&statement)?;
    for table in datafusion::sql::resolve::resolve_table_references(&statement, true)?.0 {
        register(&table)?;
    }
    let state = context.state();
    let plan = wait(state.statement_to_plan(statement))??;
    let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false);
    read_only.with_allow_statements(false).verify_plan(&plan)?;
    Ok(DataFrame::new(state, plan))
}

fn execute(frame: DataFrame) -> Result<(SchemaRef, Batches)> {
    let mut stream = wait(frame.execute_stream())??;
    let schema = stream.schema();
    let mut next = move || Ok(wait(stream.next())?.transpose()?);
    Ok((schema, Box::new(std::iter::from_fn(move || next().transpose()))))
}

fn wait<T>(future: impl Future<Output = T>) -> Result<T> {
    let runtime =
        RUNTIME.as_ref().map_err(|error| anyhow::anyhow!("cannot start threads: {error}"))?;
    Ok(runtime.block_on(future))
}
