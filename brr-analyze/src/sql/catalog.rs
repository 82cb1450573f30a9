//! The names that SQL can use, and what stands behind each.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use brr_format::tables;
use brr_queries::Query;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::TableReference;

use super::streamed::Streamed;
use super::{REPORTS, Session, bind, defaults, statements, wait};
use crate::model::{PRIVATE_TABLES, PUBLIC_TABLES, SampleCost};
use crate::parallel;
use crate::spelling::closest;

/// What all rules of `queries/findings/` return.
const RULE_RESULTS: &str = "rule_results";

/// The documentation of a table or view.
pub struct Relation {
    pub name: String,
    /// The heading under which it is listed.
    pub kind: &'static str,
    pub description: &'static str,
    /// The name and meaning of each.
    pub columns: Vec<(&'static str, &'static str)>,
}

impl Relation {
    fn of_query(name: String, kind: &'static str, query: &'static Query) -> Self {
        let columns = query.columns.iter().map(|c| (c.name.as_str(), c.meaning.as_str())).collect();
        Self { name, kind, description: &query.description, columns }
    }
}

/// Every table and view that users can rely on.
pub fn relations() -> Vec<Relation> {
    let reports = brr_queries::folder("reports").filter(|report| !report.hidden).map(|report| {
        let is_taken = tables::named(report.name).is_some();
        let name = if is_taken { format!("{REPORTS}.{}", report.name) } else { report.name.into() };
        Relation::of_query(name, "Reports", report)
    });
    let views = brr_queries::folder("views")
        .map(|view| Relation::of_query(view.name.into(), "Views", view));
    let derived = PUBLIC_TABLES.iter().map(|table| Relation {
        name: table.name.into(),
        kind: "Conclusions",
        description: table.doc.trim(),
        columns: table.columns.iter().map(|(name, doc)| (*name, doc.trim())).collect(),
    });
    let stored = tables::all().map(|table| Relation {
        name: table.name.into(),
        kind: "Stored tables",
        description: table.doc(),
        columns: table.columns.iter().map(|column| (column.name, column.doc())).collect(),
    });
    derived.chain(views).chain(reports).chain(stored).collect()
}

impl Session {
    /// Makes a name known to the planner, and all that it is built on.
    pub(super) fn register(&self, table: &TableReference) -> Result<()> {
        if self.context.table_function(table.table()).is_ok() {
            return Ok(());
        }
        self.registered.run(&table.to_string(), || {
            let provider = match table.schema() {
                None => self.provider(table.table())?,
                Some(REPORTS) => self.report(table.table())?,
                Some(_) => None,
            };
            let Some(provider) = provider else {
                let relations = relations();
                match closest(
                    &table.to_string(),
                    relations.iter().map(|relation| relation.name.as_str()),
                ) {
                    Some(known) => bail!("there is no table {table}; did you mean {known}?"),
                    None => {
                        bail!("there is no table {table}; `brr-analyze sql --tables` lists them")
                    }
                }
            };
            self.context.register_table(table.clone(), provider)?;
            Ok(())
        })
    }

    fn provider(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let derived = PUBLIC_TABLES.iter().chain(PRIVATE_TABLES).find(|table| table.name == name);
        let view =
            brr_queries::named("views", name).or_else(|| brr_queries::named("private", name));
        Ok(Some(if let Some(table) = tables::named(name) {
            Arc::new(Streamed::stored(self.model.stored(table), self.model.readers()))
        } else if name == SampleCost::TABLE.name {
            Arc::new(Streamed::sample_costs(self.model.clone())?)
        } else if let Some(table) = derived {
            let batch = (table.build)(&self.model)?;
            Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?)
        } else if let Some(view) = view {
            self.view(view.sql, view.cache).with_context(|| format!("view {name}"))?
        } else if name == RULE_RESULTS {
            self.rule_results()?
        } else {
            return self.report(name);
        }))
    }

    /// A report's rows, in their order, with each option at its default.
    fn report(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(report) = brr_queries::named("reports", name) else { return Ok(None) };
        self.view(&bind(report.sql, &defaults(report)?)?, true).map(Some)
    }

    /// Each rule returns only the columns that it can fill.
    fn rule_results(&self) -> Result<Arc<dyn TableProvider>> {
        let selects = parallel::each(brr_queries::folder("findings"), |rule| {
            let table = TableReference::bare(format!("rule {}", rule.name));
            let rows = self.view(rule.sql, true).with_context(|| table.to_string())?;
            self.registered.run(&table.to_string(), || {
                Ok(self.context.register_table(table.clone(), rows).map(drop)?)
            })?;
            Ok(format!("select '{}' as rule, * from \"{table}\"", rule.name))
        })?;
        self.view(&selects.join(" union all by name "), true)
    }

    fn view(&self, sql: &str, is_cached: bool) -> Result<Arc<dyn TableProvider>> {
        let frame = self.plan(statements::parse_one(sql)?)?;
        if !is_cached {
            return Ok(frame.into_view());
        }
        let stream = wait(frame.execute_stream())??;
        let schema = stream.schema();
        let batches = wait(datafusion::physical_plan::common::collect(stream))??;
        Ok(Arc::new(MemTable::try_new(schema, vec![batches])?))
    }
}
