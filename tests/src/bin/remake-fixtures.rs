//! Records fixtures/x86-64.brr and fixtures/arm64.brr again, in guests, so that they hold nothing
//! of this machine. Their expected answers come from the workloads and from DuckDB, never from
//! the analyzer that they test.

use std::fs;

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario, repository};
use serde_json::{Value, json};

fn main() -> Result<()> {
    let fixtures = repository().join("fixtures");
    let scenario = Scenario::new("fixtures", &[], fs::read_to_string(fixtures.join("record.sh"))?);
    let scenario = scenario.steady();
    for (name, kernel) in [("x86-64", Kernel::Linux6_12), ("arm64", Kernel::Arm64)] {
        let run = scenario.run(kernel)?;
        let answers = serde_json::to_string_pretty(&answers(&run)?)? + "\n";
        fs::write(fixtures.join(format!("{name}.brr")), fs::read(run.path("fixture.brr"))?)?;
        fs::write(fixtures.join(format!("{name}.json")), answers)?;
        println!("made fixtures/{name}.brr");
    }
    Ok(())
}

fn answers(run: &Run) -> Result<Value> {
    run.shell("unzip -q fixture.brr")?;
    let samples = run.duckdb(
        "select (select count(*) from 'samples/*.parquet')
             + (select sum(samples) from 'sample_counts/*.parquet') as samples",
    )?;
    let leaves = run.duckdb(
        "select prog_id, count(*) as samples from 'samples/*.parquet'
         join 'stacks/*.parquet' using (stack_id) join 'functions/*.parquet' using (function_id)
         where depth = 0 group by prog_id",
    )?;

    let mut programs = Vec::new();
    for job in ["datapath", "hot", "tracer"] {
        let workload = run.workload(job)?;
        for (name, id) in workload.programs() {
            let self_samples = leaves.with("prog_id", id).sum("samples");
            let mut program = json!({"program": name, "prog_id": id, "self_samples": self_samples});
            if workload.runs(&name) > 0 {
                program["runs"] = workload.runs(&name).into();
            }
            programs.push(program);
        }
    }
    Ok(json!({"samples": samples.one().int("samples"), "top": programs}))
}
