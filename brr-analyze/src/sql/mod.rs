//! One recording as a read-only SQL database: its stored tables, and those of the model.
//!
//! A table or view is set up when a query first names it, so each command pays only for what it
//! reads. The `catalog` plans a query with a `source` in place of each table, and the plan is then
//! bound to a recording's `tables`: for good, or for one run at a time if it is `prepared`.

mod bounds;
mod catalog;
mod fleet;
mod functions;
mod prepared;
mod rows;
mod source;
mod statements;
mod streamed;
mod tables;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use brr_format::Recording;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::MemorySchemaProvider;
use datafusion::common::TableReference;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
pub use datafusion::sql::parser::Statement;
use futures::StreamExt;
use tokio::runtime::{Builder, Runtime};

pub use self::bounds::Bounds;
pub use self::catalog::relations;
pub use self::fleet::{Fleet, Needs};
pub use self::rows::{Column, Row, Rows, Value};
pub use self::statements::{bind, defaults, is_complete, parse, parse_value};
use self::tables::{Held, Tables};
pub use crate::model::Batches;
use crate::model::{Model, Selection};
use crate::parallel::STACK_BYTES;

/// The schema in which every report is a table, even one that has the name of a stored table.
const REPORTS: &str = "report";
/// What all shelved sessions together may keep.
const MOST_KEPT_BYTES: usize = 100_000_000;

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()
});

#[derive(Clone)]
pub struct Session {
    /// Whether it came from a folder or a glob. Its rows then say which recording they are of, even
    /// where it was the only one, so that a script sees the same columns on any day.
    pub found: bool,
    /// Whether it is one of so many that it must not hold on to its model, which takes tens of times
    /// the size of a small file. Work on such a session goes through [`Session::visit`].
    pub shelved: bool,
    name: String,
    tables: Arc<Tables>,
    kept: Arc<Held>,
}

impl Session {
    /// `name` stands for the recording in messages and in the column `recording`.
    pub fn new(name: &str, recording: Recording, selection: &Selection) -> Result<Self> {
        let kept = Arc::<Held>::default();
        let tables = Tables::new(Model::new(recording.remembering(), selection)?, kept.clone());
        Ok(Self { found: false, shelved: false, name: name.into(), tables, kept })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn model(&self) -> &Model {
        &self.tables.model
    }

    /// The whole recording, whatever the selection.
    pub fn recording(&self) -> &Recording {
        self.model().recording()
    }

    /// Does some work. A shelved session forgets afterwards what was worked out for it.
    pub fn visit<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        if !self.shelved {
            return work(self);
        }
        let model = Model::new(self.recording().clone().remembering(), self.model().selection())?;
        work(&Self { tables: Tables::new(model, self.kept.clone()), ..self.clone() })
    }

    /// While there is room, works these tables out and keeps them for the session's next visit.
    pub fn keep(&self, needs: &Needs) -> Result<()> {
        static KEPT_BYTES: AtomicUsize = AtomicUsize::new(0);
        for source in &needs.0 {
            if KEPT_BYTES.load(Ordering::Relaxed) < MOST_KEPT_BYTES {
                let rows = self.kept.get(&source.name, || self.tables.held(source))?;
                let bytes = rows.iter().map(RecordBatch::get_array_memory_size).sum();
                KEPT_BYTES.fetch_add(bytes, Ordering::Relaxed);
            }
        }
        Ok(())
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
        self.tables.run(sql)
    }

    /// The columns of the result of a user's statement, and its rows as they come.
    pub fn stream(&self, statement: Statement, bounds: Bounds) -> Result<(Rows, Batches)> {
        bounds.stream(self.tables.plan(statement)?)
    }
}

/// Plans some of our own queries ahead of their use, which needs no recording and no model. A fault
/// in one is reported when it is run.
pub fn prepare(queries: impl IntoIterator<Item = impl AsRef<str>>) {
    queries.into_iter().for_each(|sql| _ = prepared::Prepared::make_first(sql.as_ref()));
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
    Ok(batches_of(wait(frame.execute_stream())??))
}

fn batches_of(mut stream: SendableRecordBatchStream) -> (SchemaRef, Batches) {
    let schema = stream.schema();
    let mut next = move || Ok(wait(stream.next())?.transpose()?);
    (schema, Box::new(std::iter::from_fn(move || next().transpose())))
}

/// One query may wait for another from within the runtime.
fn wait<T>(future: impl Future<Output = T>) -> Result<T> {
    let runtime =
        RUNTIME.as_ref().map_err(|error| anyhow::anyhow!("cannot start threads: {error}"))?;
    Ok(tokio::task::block_in_place(|| runtime.block_on(future)))
}
