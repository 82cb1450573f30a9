//! Programs that come and go during a recording: two versions of one, in turn, for 20 ms each.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

use super::{assert_hot_line, whole};

const LOADS: usize = 60;
const PROGRAM: &str = "a_daemons_reloaded_program";
const VERSIONS: [(&str, &str); 2] =
    [("checks/reloaded_old", "// the old line"), ("checks/reloaded_new", "// the new line")];

pub fn trials() -> Vec<Trial> {
    let [(old, _), (new, _)] = VERSIONS;
    let script = format!(
        "record a --stats always -F 997 --flush 300ms
         brr-workload churn {old} {new} -n {LOADS} >churn.out
         load late run checks/counted -n 4321
         go late
         brr-workload run {old} -n 50000 >old.out
         brr-workload run {new} -n 50000 >new.out
         stop a"
    );
    Scenario::new("recording::lifetimes", Kernel::GUESTS, script)
        .steady()
        .check("brief_programs_keep_their_names_and_loader", identities)
        .check("reused_addresses_go_to_the_program_of_the_time", reused_addresses)
        .check("old_and_new_keep_their_own_lines", reloaded)
        .check("runs_are_exact_only_while_loaded", runs)
        .trials()
}

fn identities(run: &Run) -> Result<()> {
    let ids = run.workload("churn")?.prog_ids(PROGRAM);
    assert_eq!(ids.len(), LOADS);
    let programs = run.report(&["inventory", "a.brr", "--kind", "program"])?;
    for id in ids {
        let program = programs.find("id", id);
        assert_eq!((program.text("name"), program.text("owner")), (PROGRAM, "brr-workload"));
        assert!((0..program.int("gone_ns")).contains(&program.int("loaded_ns")), "{program:?}");
    }
    Ok(())
}

fn reused_addresses(run: &Run) -> Result<()> {
    let loads = run.workload("churn")?.loads();
    let mut starts: Vec<_> =
        loads.iter().map(|load| load.get("addresses")[PROGRAM].as_i64()).collect();
    starts.sort_unstable();
    let query = format!("select min(native_bytes) as n from programs where name = '{PROGRAM}'");
    let bytes = run.sql("a.brr", &query)?.one().int("n");
    let overlap =
        |pair: &[Option<i64>]| pair[0].zip(pair[1]).is_some_and(|(a, b)| a < 0 && b - a < bytes);
    assert!(starts.windows(2).any(overlap), "no address was reused, so this proves nothing");

    // One program is loaded at a time, so a sample outside its program's life is another's.
    let strays = run.sql(
        "a.brr",
        "select s.time_ns, p.prog_id from samples s join stacks using (stack_id)
         join functions f using (function_id) join programs p on p.prog_id = f.prog_id
         join unloads u on u.prog_id = p.prog_id
         where s.time_ns not between p.load_ns and u.time_ns",
    )?;
    assert!(strays.is_empty(), "{strays:?}");

    // A program whose life the recorder slept through has no code, and says so by a null type.
    let (top, lines) = (whole(run, "top")?, whole(run, "lines")?);
    let ids = run.workload("churn")?.prog_ids(PROGRAM);
    let mut with_lines = 0;
    for (version, (example, text)) in VERSIONS.into_iter().enumerate() {
        let read = |id: &&i64| !top.find("prog_id", **id).get("type").is_null();
        let own: Vec<_> = ids.iter().skip(version).step_by(2).filter(read).collect();
        let own_lines = lines.filter(|row| own.contains(&&row.int("prog_id")));
        let hot = own_lines.filter(|row| row.get("source").to_string().contains(text));
        assert!(hot.sum("samples") * 10 > own_lines.sum("samples") * 9, "{own_lines:?}");
        let elsewhere = |file: &str| !file.contains(example);
        assert!(!own_lines.iter().any(|row| row.get("file").as_str().is_some_and(elsewhere)));
        with_lines += own.len();
    }
    assert!(with_lines * 4 >= LOADS * 3, "only {with_lines} of {LOADS} programs were read");
    Ok(())
}

fn reloaded(run: &Run) -> Result<()> {
    let lines = whole(run, "lines")?;
    for (job, (example, text)) in ["old", "new"].into_iter().zip(VERSIONS) {
        let id = run.workload(job)?.prog_id(PROGRAM);
        assert_hot_line(&lines.with("prog_id", id), example, text)?;
    }
    Ok(())
}

fn runs(run: &Run) -> Result<()> {
    let top = whole(run, "top")?;
    let late = top.find("prog_id", run.workload("late")?.prog_id("counted"));
    assert_eq!((late.int("runs"), late.text("runs_basis")), (4321, "exact"));

    let gone = top.find("prog_id", run.workload("old")?.prog_id(PROGRAM));
    match gone.get("runs").as_i64() {
        Some(runs) => {
            assert!(runs <= 50_000 && gone.text("runs_basis") == "lower_bound", "{gone:?}")
        }
        None => assert_eq!(gone.text("runs_basis"), "unloaded"),
    }
    Ok(())
}
