//! The names of kernel functions are the same whether the recorder asks for each or lists them all.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

/// A uprobe's program has the type of a kprobe's, beside which the recorder lists the symbols.
const SCRIPT: &str = r#"
observe() {
    record "$1" --keep-all -F 997
    go packets
    sed -n 's/^rchar: //p' /proc/"$(pid "$1")"/io >"$1.bytes"
    stop "$1"
}

load packets veth xdp_nat -d 1s
observe asked
load idle hold findings/habits --only light_probe
observe listed
stop idle
stop packets
cut -c 18- /proc/kallsyms >symbols.txt
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("recording::symbols", Kernel::GUESTS, SCRIPT)
        .module("veth")
        .check("are_not_listed_without_need", |run| {
            let read = |name| anyhow::Ok(run.text(name)?.trim().parse::<usize>()?);
            let (asked, listed) = (read("asked.bytes")?, read("listed.bytes")?);
            assert!(listed > asked + run.text("symbols.txt")?.len(), "{asked} and {listed}");
            Ok(())
        })
        .check("name_the_same_calls", |run| {
            let query = "select target from calls join functions f using (function_id)
                where f.name = 'xdp_nat' order by instruction, byte_offset";
            let [asked, listed] = both(run, query, "target")?;
            assert!(asked.len() > 2 && asked == listed, "{asked:?} and {listed:?}");
            Ok(())
        })
        .check("name_the_same_busy_functions", |run| {
            let query = "select concat_ws(' ', kind, name, module) as function, count(*) as samples
                from samples join stacks using (stack_id) join functions using (function_id)
                where kind in ('kernel', 'trampoline', 'unknown') group by 1";
            let busy = format!("{query} having count(*) >= 100");
            let (busy, all) = (both(run, &busy, "function")?, both(run, query, "function")?);
            assert!(busy[0].iter().any(|function| function.ends_with(" veth")), "{busy:?}");
            for (ours, theirs) in [(&busy[0], &all[1]), (&busy[1], &all[0])] {
                let lone = Vec::from_iter(ours.iter().filter(|name| !theirs.contains(name)));
                assert!(lone.is_empty(), "{lone:?} among {ours:?}");
            }
            Ok(())
        })
        .trials()
}

fn both(run: &Run, query: &str, column: &str) -> Result<[Vec<String>; 2]> {
    let texts = |file| -> Result<Vec<String>> {
        Ok(run.sql(file, query)?.iter().map(|row| row.text(column).into()).collect())
    };
    Ok([texts("asked.brr")?, texts("listed.brr")?])
}
