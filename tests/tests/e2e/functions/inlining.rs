//! An inlined function is either counted exactly, or explained.

use anyhow::{Result, ensure};
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

use super::subject::{Truth, build};

const BUILDS: [(&str, &str); 3] =
    [("gcc", "$CC -O2"), ("gcc_small", "$CC -Os"), ("clang", "clang -O2")];

/// Names are looked up in order, so an error about the absent one shows that the first is good.
const SCRIPT: &str = r#"
for subject in gcc gcc_small clang; do
    set --
    for name in $("./$subject" | cut -f1); do
        brr-record --func "./$subject:$name" --func ./absent:f 2>why || :
        if grep -q absent why; then
            set -- "$@" --func "./$subject:$name"
        else
            cat why >>"$subject.refused"
        fi
    done
    capture "$subject" brr-record -o "$subject.brr" "$@" -- "./$subject"
done
"#;

pub fn trials() -> Vec<Trial> {
    let scenario = Scenario::new("functions::inlining", &[Kernel::Host], SCRIPT);
    let add = |scenario: Scenario, (name, compiler): (&'static str, &'static str)| {
        let command = format!(r#"{compiler} -g "$S/copies.c" -o {name}"#);
        scenario
            .prepare(move |run| build(run, run.kernel, &command))
            .check(name, move |run| is_exact_or_explained(run, name))
    };
    BUILDS.into_iter().fold(scenario, add).trials()
}

fn is_exact_or_explained(run: &Run, subject: &str) -> Result<()> {
    let recorder = run.captured(subject)?;
    let said =
        recorder.stderr.clone() + &run.text(&format!("{subject}.refused")).unwrap_or_default();
    let rows = run.report(&["latency", &format!("{subject}.brr")])?;
    let truths = Truth::all(&recorder.success()?)?;
    let mut faults = Vec::new();
    for truth in &truths {
        let caller = truth.name.split('_').next().unwrap_or_default();
        // Refusing everything would be safe, and useless: one plain call must always be timed.
        let is_plain = ["once_call", "twice_call", "guarded_call"].contains(&&*truth.name);
        if is_plain
            || !said.contains(&format!("Time {caller} instead, or keep {} from", truth.name))
        {
            faults.extend(
                truth.check(&rows.find("pair", format!("./{subject}:{}", truth.name))).err(),
            );
        }
    }
    let faults: Vec<_> = faults.iter().map(ToString::to_string).collect();
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}
