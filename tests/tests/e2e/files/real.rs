//! From a live host to a tracker that takes a zip of 25 MB: one command, and the same answers.

use std::fs;

use anyhow::Result;
use brr_format::Recording;
use brr_format::tables::{Code, Line};
use brr_tests::{Kernel, Run, Scenario, find_program};
use libtest_mimic::Trial;

use super::answers::{answer, contents, figures, holds, reports};

/// The tracer and the vendor share a hook, and the tracer's two hooks share dispatch code.
const SCRIPT: &str = r#"
cp "$(command -v brr-workload)" secret-daemon
spawn work ./secret-daemon run xdp_nat -d 500ms --wait
await work '"ready"'
load tracer syscalls syscall_tracer -d 500ms
load vendor run maps/vendor -d 200ms
record host --note secret-note --stats always
record mine --stats always --prog xdp_nat
go work
go tracer
go vendor
for job in host mine work tracer vendor; do stop $job; done
"#;

const BPFTRACE: &str = r#"
mkdir acme-billing
cp "$(command -v brr-workload)" acme-billing/payments
spawn bpftrace with-tracefs bpftrace -e '
    uprobe:./acme-billing/payments:brr_workload_target { @calls = count(); }
    interval:ms:100 { printf("armed\n"); }'
await bpftrace '^armed' 2
record host
acme-billing/payments calls -n 5000 >calls.out
stop host
stop bpftrace INT
"#;

/// Reports that need the instructions.
const NOT_FIGURES: [&str; 1] = ["annotate"];

pub fn trials() -> Vec<Trial> {
    let real = Scenario::new("files::real", &[Kernel::Host], SCRIPT)
        .check("a_shared_copy_has_the_figures_and_no_secrets", shared)
        .check("a_copy_with_source_lists_the_same_code", with_source)
        .check("a_copy_of_one_program_has_its_figures", one_program)
        .check("a_program_that_was_left_out_leaves_no_trace", left_out)
        .check("a_recording_has_no_kernel_address", addresses);
    let bpftrace = Scenario::new("files::bpftrace", &[Kernel::Host], BPFTRACE)
        .program("bpftrace")
        .check("a_uprobes_path_and_symbol_are_not_shared", uprobe);
    [real.trials(), bpftrace.trials()].into_iter().flatten().collect()
}

/// Shares a recording as `NAME.zip`. Checks run side by side, so they take turns at the key.
fn share(run: &Run, name: &str, args: &[&str]) -> Result<String> {
    static KEY: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = KEY.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    let copy = format!("{name}.zip");
    run.analyze(&[&["share", "-o", &copy, "--key", "key"], args].concat())?.success()?;
    Ok(copy)
}

fn shared(run: &Run) -> Result<()> {
    find_program("unzip")?;
    let copy = share(run, "report", &["host.brr"])?;
    run.shell("unzip -tq report.zip")?;
    assert!(fs::metadata(run.path(&copy))?.len() <= 25_000_000);
    for report in reports()?.iter().filter(|report| !NOT_FIGURES.contains(&report.as_str())) {
        let expected = figures(run, &[report, "host.brr"])?;
        assert_eq!(figures(run, &[report, &copy])?, expected, "{report}");
    }

    let [recording, bare] =
        ["host.brr", &copy].map(|name| Recording::open(&run.path(name)).unwrap());
    assert!(bare.rows::<Line>()?.iter().all(|line| line.source.is_none()));
    assert!(bare.rows::<Code>()?.iter().all(|c| c.translated.is_none() && c.native.is_none()));
    let host = format!("\"{}\"", recording.manifest().host.name);
    let mut secrets = vec!["secret-daemon".into(), "secret-note".into(), host];
    secrets.extend(recording.rows::<Line>()?.into_iter().filter_map(|line| {
        line.file.rsplit_once('/').map(|(folder, _)| format!("{folder}/")).filter(|f| f.len() > 8)
    }));
    secrets.sort_unstable();
    secrets.dedup();
    let (original, copy) = (contents(run, "host.brr")?, contents(run, &copy)?);
    for secret in secrets {
        assert!(holds(&original, &secret) && !holds(&copy, &secret), "{secret}");
    }
    Ok(())
}

fn with_source(run: &Run) -> Result<()> {
    let own = run.workload("work")?.prog_id("xdp_nat").to_string();
    let copy = share(run, "source", &["host.brr", "--source", "--prog", &own])?;
    for report in ["annotate", "lines", "maps"] {
        let expected = answer(run, &[report, "host.brr", "--prog", &own])?;
        assert!(expected.len() > 1, "{report}");
        assert_eq!(answer(run, &[report, &copy, "--prog", &own])?, expected, "{report}");
    }
    Ok(())
}

fn one_program(run: &Run) -> Result<()> {
    let own = run.workload("tracer")?.prog_id("trace_syscall_enter").to_string();
    let copy = share(run, "one", &["host.brr", "--prog", &own])?;
    let hook = run.report(&["hooks", "host.brr", "--prog", &own])?.one();
    assert!(hook.text("programs").contains("vendor_watch") && hook.int("dispatch_samples") > 0);
    for report in ["top", "lines", "maps", "hooks", "findings", "timeline"] {
        let expected = figures(run, &[report, "host.brr", "--prog", &own])?;
        assert_eq!(figures(run, &[report, &copy, "--prog", &own])?, expected, "{report}");
    }
    Ok(())
}

fn left_out(run: &Run) -> Result<()> {
    let tag = run.sql("mine.brr", "select tag from programs where name = 'vendor_filter'")?;
    let (tag, constant) = (tag[0].text("tag"), 0x5ec2_e7ab_u32.to_le_bytes());
    let traces =
        ["vendor_filter", "vendor_score", "vendor_rules", "vendor.bpf", "trade secret", tag];
    let original = contents(run, "mine.brr")?;
    let by_recorder = share(run, "by-recorder", &["mine.brr", "--source"])?;
    let by_share = share(run, "by-share", &["host.brr", "--source", "--prog", "xdp_nat"])?;
    for name in [by_recorder, by_share] {
        let copy = contents(run, &name)?;
        assert!(holds(&copy, "bpf_map_lookup_elem("), "{name} has the chosen program's source");
        for trace in traces.map(str::as_bytes).into_iter().chain([&constant[..]]) {
            assert!(holds(&original, trace), "{}", trace.escape_ascii());
            assert!(!holds(&copy, trace), "{name}: {}", trace.escape_ascii());
        }
    }
    Ok(())
}

fn addresses(run: &Run) -> Result<()> {
    let everything = contents(run, "host.brr")?;
    let loads = run.workload("work")?.loads();
    let start = loads[0].get("addresses")["xdp_nat"].as_i64().unwrap();
    assert!(start < 0 && !holds(&everything, start.to_le_bytes()));
    // The low half of what `vendor_filter` compares, adds and stores, and its negation.
    for low in [0x8abc_def0_u32, 0x8abc_def0_u32.wrapping_neg()] {
        assert!(!holds(&everything, low.to_le_bytes()), "{low:x}");
    }
    // A map's address is in the upper half of the address space, and takes all 64 bits.
    for code in Recording::open(&run.path("host.brr"))?.rows::<Code>()? {
        let loads_one = |bytes: &[u8]| matches!(bytes, [0x48, 0xbf, .., 0x80..=0xfe, 0xff, 0xff]);
        assert!(!code.native.unwrap_or_default().windows(10).any(loads_one));
    }
    Ok(())
}

fn uprobe(run: &Run) -> Result<()> {
    let copy = share(run, "report", &["host.brr"])?;
    let names =
        run.sql("host.brr", "select name from programs where name like '%brr_workload_t%'")?;
    assert!(!names.is_empty(), "this bpftrace does not name a program after its probe");
    let (original, copy) = (contents(run, "host.brr")?, contents(run, &copy)?);
    for secret in ["acme", "payments", "brr_workload_t"] {
        assert!(holds(&original, secret) && !holds(&copy, secret), "{secret}");
    }
    Ok(())
}
