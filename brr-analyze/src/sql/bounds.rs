//! Limits on what a user's own query may take.

use anyhow::{Result, anyhow};
use bytesize::ByteSize;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::DataFrame;

use super::{Batches, Rows, execute};

#[derive(Clone, Copy)]
pub struct Bounds {
    /// No more of the query is run than so many rows need.
    pub rows: Option<usize>,
    /// Sorts and groupings that need more go on in temporary files. Joins cannot.
    pub memory: ByteSize,
}

impl Bounds {
    /// The columns of a query's result, and its rows as they come.
    pub(super) fn stream(self, frame: DataFrame) -> Result<(Rows, Batches)> {
        let (state, plan) = frame.into_parts();
        let is_query = !matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_));
        let pool = std::sync::Arc::new(FairSpillPool::new(self.memory.0.try_into()?));
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc()?;
        let state = SessionStateBuilder::new_from_existing(state).with_runtime_env(runtime).build();
        let mut frame = DataFrame::new(state, plan);
        if is_query && self.rows.is_some() {
            frame = frame.limit(0, self.rows)?;
        }
        let (schema, batches) = execute(frame).map_err(|error| self.explain(error))?;
        let batches = batches.map(move |batch| batch.map_err(|error| self.explain(error)));
        Ok((Rows::new(&schema), Box::new(batches)))
    }

    fn explain(self, error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref().map(DataFusionError::find_root) {
            Some(DataFusionError::ResourcesExhausted(_)) => anyhow!(
                "the query needs more than {} of memory; group or filter rows before joining them, \
                 or raise --memory-limit",
                self.memory.display().si()
            ),
            _ => error,
        }
    }
}
