//! A table whose rows are asked for when a query runs, and come a batch at a time.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::stream;

use crate::model::{Batches, Slice};

/// Reads some columns of a slice of a table.
type Read = dyn Fn(&[&str], Slice) -> anyhow::Result<Batches> + Send + Sync;

#[derive(Clone)]
pub struct Streamed {
    schema: SchemaRef,
    /// How many parts are read side by side.
    slices: usize,
    read: Arc<Read>,
    runs_queries: bool,
}

#[derive(Debug)]
struct Partition(Streamed, Slice);

impl Streamed {
    pub fn new(
        schema: SchemaRef,
        slices: usize,
        read: impl Fn(&[&str], Slice) -> anyhow::Result<Batches> + Send + Sync + 'static,
    ) -> Self {
        Self { schema, slices, read: Arc::new(read), runs_queries: false }
    }

    /// For rows that come from other queries, for which each slice then waits on a thread of its own.
    /// Were the runtime's workers to wait, it would start ever more threads in their place.
    pub fn of_queries(self) -> Self {
        Self { runs_queries: true, ..self }
    }
}

impl fmt::Debug for Streamed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.schema.fmt(formatter)
    }
}

#[async_trait]
impl TableProvider for Streamed {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _state: &dyn Session,
        projection: Option<&[usize]>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut table = self.clone();
        if let Some(projection) = projection {
            table.schema = Arc::new(self.schema.project(projection)?);
        }
        let of = self.slices;
        let partition = |index| Arc::new(Partition(table.clone(), Slice { index, of })) as _;
        let partitions = (0..of).map(partition).collect();
        Ok(Arc::new(StreamingTableExec::try_new(table.schema, partitions, None, [], false, limit)?))
    }
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.0.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let Self(Streamed { schema, read, runs_queries, .. }, slice) = self;
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let batches =
            read(&names, *slice).unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
        let batches =
            batches.map(|batch| batch.map_err(|error| DataFusionError::External(error.into())));
        if !runs_queries {
            return Box::pin(RecordBatchStreamAdapter::new(schema.clone(), stream::iter(batches)));
        }
        let mut builder = RecordBatchReceiverStream::builder(schema.clone(), 1);
        let outbox = builder.tx();
        builder.spawn_blocking(move || {
            // Sending fails once the query has all the rows that it wants.
            _ = { batches }.try_for_each(|batch| outbox.blocking_send(batch).map_err(drop));
            Ok(())
        });
        builder.build()
    }
}
