//! Several recordings as one database. Each table has the rows of theirs, with the columns
//! `recording` and `host` in front; views are computed within each recording, so their ids never
//! meet. Each core reads one recording at a time, so any number of them fit in memory.

use std::iter::{once, repeat_n};
use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::TableReference;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::resolve::resolve_table_references;

use super::prepared::Prepared;
use super::source::Source;
use super::streamed::Streamed;
use super::{Batches, Bounds, Rows, Session, plan_read_only};
use crate::model::Slice;
use crate::parallel;

const ORIGIN: [&str; 2] = ["recording", "host"];

pub struct Fleet {
    sessions: Arc<[Session]>,
    context: SessionContext,
}

/// The tables behind some statements that take work to make. See [`Session::keep`].
pub struct Needs(pub(super) Vec<Source>);

impl Needs {
    /// A statement's faults are left for when it is run.
    pub fn of(statements: &[Statement]) -> Self {
        let named = statements.iter().flat_map(|it| resolve_table_references(it, true));
        let outlines = named.flat_map(|named| named.0).flat_map(|it| Prepared::outline(&all(&it)));
        let mut sources: Vec<_> = outlines.flat_map(|it| it.1).filter(Source::is_held).collect();
        sources.sort_by(|a, b| a.name.cmp(&b.name));
        sources.dedup_by(|a, b| a.name == b.name);
        Self(sources)
    }
}

fn all(table: &TableReference) -> String {
    format!("select * from {}", table.to_quoted_string())
}

impl Fleet {
    pub fn new(sessions: &[Session]) -> Result<Self> {
        Ok(Self { sessions: sessions.into(), context: super::context(parallel::cores())? })
    }

    /// As [`Session::stream`], and a warning if the query mixes ids of different recordings.
    pub fn stream(
        &self,
        statement: Statement,
        bounds: Bounds,
    ) -> Result<(Rows, Batches, Option<String>)> {
        let frame = plan_read_only(&self.context, statement, |table| self.register(table))?;
        let mixed = mixed_id(&frame.clone().into_optimized_plan()?)?;
        let warning = mixed.filter(|_| self.sessions.len() > 1).map(|column| {
            format!("{column} holds only within one recording; join and group by `recording` too")
        });
        let (rows, batches) = bounds.stream(frame)?;
        Ok((rows, batches, warning))
    }

    fn register(&self, table: &TableReference) -> Result<()> {
        if self.context.table_exist(table.clone()).unwrap_or(false)
            || self.context.table_function(table.table()).is_ok()
        {
            return Ok(());
        }
        let own = Prepared::outline(&all(table))?.0;
        let added = ORIGIN.into_iter().filter(|name| own.index_of(name).is_err());
        let added = added.map(|name| Arc::new(Field::new(name, DataType::Utf8, false)));
        let schema = Schema::new(Vec::from_iter(added.chain(own.fields().iter().cloned())));
        let (whole, sessions, name) = (schema.clone(), self.sessions.clone(), table.clone());
        let read = move |names: &[&str], Slice { index, of }| {
            let columns = names.iter().map(|name| whole.index_of(name));
            let wanted = Arc::new(whole.project(&columns.collect::<Result<Vec<_>, _>>()?)?);
            let read = names.iter().filter(|name| own.index_of(name).is_ok());
            // The constant stands in where only the rows are counted.
            let read =
                Vec::from_iter(read.map(|name| format!("\"{name}\"")).chain(once("1".into())));
            let sql = format!("select {} from {}", read.join(", "), name.to_quoted_string());
            let sessions = sessions.clone();
            Ok(Box::new((index..sessions.len()).step_by(of).flat_map(move |at| {
                let rows =
                    parallel::among(sessions.len(), || part(&sessions[at], &sql, wanted.clone()));
                rows.unwrap_or_else(|error| Box::new(once(Err(error))))
            })) as Batches)
        };
        let slices = parallel::cores().min(self.sessions.len());
        let provider = Streamed::new(Arc::new(schema), slices, read).of_queries();
        self.context.register_table(table.clone(), Arc::new(provider))?;
        Ok(())
    }
}

/// One recording's rows of a table. The columns that `sql` does not give are those of the origin.
fn part(session: &Session, sql: &str, columns: SchemaRef) -> Result<Batches> {
    let batches = session.visit(|session| session.batches(sql))?.1;
    let origin = [session.name().to_owned(), session.recording().manifest().host.name.clone()];
    Ok(Box::new(batches.map(move |batch| {
        let batch = batch?;
        let arrays = columns.fields().iter().map(|field| {
            batch.column_by_name(field.name()).cloned().unwrap_or_else(|| {
                let text = &origin[usize::from(field.name() == ORIGIN[1])];
                Arc::new(StringArray::from_iter_values(repeat_n(text, batch.num_rows())))
                    as ArrayRef
            })
        });
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(columns.clone(), arrays.collect(), &rows)?)
    })))
}

/// An id by which a plan joins or groups without `recording`.
fn mixed_id(plan: &LogicalPlan) -> Result<Option<String>> {
    let mut found = None;
    plan.apply(|node| {
        let keys: Vec<&Expr> = match node {
            LogicalPlan::Join(join) => join.on.iter().map(|pair| &pair.0).collect(),
            LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.iter().collect(),
            _ => Vec::new(),
        };
        let names: Vec<&str> =
            keys.iter().flat_map(|key| key.column_refs()).map(|column| column.name()).collect();
        let is_ours = |scan: &TableScan| {
            source_as_provider(&scan.source).is_ok_and(|provider| provider.is::<Streamed>())
        };
        let spans_recordings =
            || node.exists(|below| Ok(matches!(below, LogicalPlan::TableScan(it) if is_ours(it))));
        let id = names.iter().find(|name| name.ends_with("_id") && **name != "run_id");
        if id.is_some()
            && !names.iter().any(|name| ["recording", "recording_id"].contains(name))
            && spans_recordings()?
        {
            found = id.map(|id| id.to_string());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}
