//! Several recordings as one database. Each table is the union of theirs, with the columns
//! `recording` and `host` in front; views are computed within each recording, so their ids never
//! meet.

use std::sync::Arc;

use anyhow::Result;
use datafusion::catalog::view::ViewTable;
use datafusion::common::TableReference;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, Union, lit};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;

use super::{Batches, Bounds, Rows, Session, plan_read_only, statements};

pub struct Fleet<'a> {
    sessions: &'a [Session],
    context: SessionContext,
}

impl<'a> Fleet<'a> {
    pub fn new(sessions: &'a [Session]) -> Result<Self> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self { sessions, context: super::context(threads)? })
    }

    /// As [`Session::stream`], and a warning if the query mixes ids of different recordings.
    pub fn stream(
        &self,
        statement: Statement,
        bounds: Bounds,
    ) -> Result<(Rows, Batches, Option<String>)> {
        let frame = plan_read_only(&self.context, statement, |table| self.register(table))?;
        let warning = mixed_id(&frame.clone().into_optimized_plan()?)?.map(|column| {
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
        let part = |session: &Session| -> Result<_> {
            let sql = format!("select * from {}", table.to_quoted_string());
            let frame = session.plan(statements::parse_one(&sql)?)?;
            let origin = [
                ("recording", session.name()),
                ("host", &session.recording().manifest().host.name),
            ];
            let added = origin
                .into_iter()
                .filter(|(name, _)| !frame.schema().has_column_with_unqualified_name(name));
            let mut columns: Vec<Expr> =
                added.map(|(name, value)| lit(value).alias(name)).collect();
            columns.extend(frame.schema().columns().into_iter().map(Expr::Column));
            Ok(Arc::new(frame.select(columns)?.into_unoptimized_plan()))
        };
        let mut parts = self.sessions.iter().map(part).collect::<Result<Vec<_>>>()?;
        let plan = match parts.len() {
            1 => Arc::unwrap_or_clone(parts.remove(0)),
            _ => LogicalPlan::Union(Union::try_new_with_loose_types(parts)?),
        };
        self.context.register_table(table.clone(), Arc::new(ViewTable::new(plan, None)))?;
        Ok(())
    }
}

/// An id by which the user's own part of a plan joins or groups without `recording`.
fn mixed_id(plan: &LogicalPlan) -> Result<Option<String>> {
    let mut found = None;
    plan.apply(|node| {
        let keys: Vec<&Expr> = match node {
            LogicalPlan::Join(join) => join.on.iter().map(|pair| &pair.0).collect(),
            LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.iter().collect(),
            LogicalPlan::Union(_) => return Ok(TreeNodeRecursion::Jump),
            _ => Vec::new(),
        };
        let names: Vec<&str> =
            keys.iter().flat_map(|key| key.column_refs()).map(|column| column.name()).collect();
        let spans_recordings = || node.exists(|below| Ok(matches!(below, LogicalPlan::Union(_))));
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
