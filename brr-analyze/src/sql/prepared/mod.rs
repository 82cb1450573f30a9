//! Plans that are made once, and run on one recording after another.
//!
//! On a usual recording, planning a query takes several times as long as running it. A prepared
//! plan knows nothing of any recording: its scans and its `chosen` look in a slot, which holds a
//! recording's tables while the plan runs. So a plan has one user at a time, and threads that want
//! the same query at once get a plan each.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{LogicalPlan, Volatility};
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use rustc_hash::FxHashMap;

use super::source::{self, Source};
use super::streamed::Streamed;
use super::tables::Tables;
use super::{batches_of, catalog, functions, statements, wait};
use crate::model::Batches;
use crate::parallel::Once;

/// The terminal interface fills values into its queries, so there is no end to new ones.
const MOST_QUERIES: usize = 256;

/// The plans of one query.
#[derive(Default)]
struct Plans {
    /// A thread that wants a plan while the first is being made waits for that one.
    first: Once<()>,
    /// Those that nobody is using.
    idle: Mutex<Vec<Prepared>>,
}

type Slot = Arc<Mutex<Option<Arc<Tables>>>>;

pub struct Prepared {
    pub sources: Vec<Source>,
    sql: String,
    /// This is never run itself, since operators keep what they have read.
    plan: Arc<dyn ExecutionPlan>,
    task: Arc<TaskContext>,
    slot: Slot,
    is_reusable: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Plans {
    fn of(sql: &str) -> Arc<Self> {
        static ALL: LazyLock<Mutex<FxHashMap<String, Arc<Plans>>>> = LazyLock::new(Mutex::default);
        let mut all = lock(&ALL);
        if all.len() >= MOST_QUERIES && !all.contains_key(sql) {
            all.clear();
        }
        all.entry(sql.into()).or_default().clone()
    }

    fn make_first(&self, sql: &str) -> Result<()> {
        self.first.get(|| Prepared::new(sql).map(|first| lock(&self.idle).push(first))).copied()
    }
}

impl Prepared {
    /// Makes the query's first plan, unless there has been one.
    pub fn make_first(sql: &str) -> Result<()> {
        Plans::of(sql).make_first(sql)
    }

    /// An idle plan of the query, or else a new one.
    pub fn take(sql: &str) -> Result<Self> {
        let plans = Plans::of(sql);
        let idle = || lock(&plans.idle).pop();
        if let Some(plan) = idle() {
            return Ok(plan);
        }
        plans.make_first(sql)?;
        idle().map_or_else(|| Self::new(sql), Ok)
    }

    /// The columns of a query's result, and the tables that it reads.
    pub fn outline(sql: &str) -> Result<(SchemaRef, Vec<Source>)> {
        let prepared = Self::take(sql)?;
        let outline = (prepared.plan.schema(), prepared.sources.clone());
        prepared.put_back();
        Ok(outline)
    }

    fn new(sql: &str) -> Result<Self> {
        #[cfg(test)]
        tests::PLANS_MADE.set(tests::PLANS_MADE.get() + 1);
        let (state, plan) = catalog::plan(statements::parse_one(sql)?)?.into_parts();
        let (slot, sources) = (Slot::default(), Source::all_in(&plan)?);
        // DataFusion cannot make a fresh copy of these.
        let is_reusable =
            !plan.exists(|node| Ok(matches!(node, LogicalPlan::RecursiveQuery(_))))?;
        let rows = |source: Source| {
            let (schema, slot) = (source.schema.clone(), slot.clone());
            let read = move |columns: &[&str], slice| {
                let tables = lock(&slot).clone().context("the query has ended")?;
                tables.read(&source, columns, slice)
            };
            Ok(Arc::new(Streamed::new(schema, 1, read)) as Arc<dyn TableProvider>)
        };
        let own = slot.clone();
        // Volatile, or the optimizer would work `chosen(null)` out once for all recordings.
        let chosen = functions::chosen(Volatility::Volatile, move || {
            Some(lock(&own).as_ref()?.model.clone())
        });
        let plan = wait(state.create_physical_plan(&source::bind(plan, rows, chosen)?))??;
        Ok(Self { sources, sql: sql.into(), plan, task: state.task_ctx(), slot, is_reusable })
    }

    /// The plan becomes idle after its last batch. One that fails or is abandoned is dropped, since
    /// its tasks may still be running.
    pub fn run(self, tables: Arc<Tables>) -> Result<(SchemaRef, Batches)> {
        *lock(&self.slot) = Some(tables);
        let plan = reset_plan_states(self.plan.clone())?;
        let stream = wait(async { execute_stream(plan, self.task.clone()) })??;
        let (schema, mut batches) = batches_of(stream);
        let mut running = Some(self);
        let next = move || {
            let prepared = running.take()?;
            let batch = batches.next();
            match batch {
                Some(Ok(_)) => running = Some(prepared),
                Some(Err(_)) => {}
                None => prepared.put_back(),
            }
            batch
        };
        Ok((schema, Box::new(std::iter::from_fn(next))))
    }

    pub fn put_back(self) {
        *lock(&self.slot) = None;
        if self.is_reusable {
            lock(&Plans::of(&self.sql).idle).push(self);
        }
    }
}

#[cfg(test)]
mod tests;
