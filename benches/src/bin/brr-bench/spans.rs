//! What spans and sections cost the work that they measure, as that work itself times it.

use anyhow::{Result, ensure};
use brr_tests::{Kernel, Run, Scenario};

use crate::figure::Figure;

const ROUNDS: usize = 5;

/// The nanoseconds per unit of work in each round of a job.
fn times(run: &Run, job: &str) -> Result<Vec<f64>> {
    let rounds = run.workload(job)?.rounds();
    Ok(rounds.iter().map(|round| round.float("elapsed_ns") / round.float("count")).collect())
}

fn combine(first: &[f64], second: &[f64], with: fn(f64, f64) -> f64) -> Vec<f64> {
    first.iter().zip(second).map(|(&first, &second)| with(first, second)).collect()
}

/// XDP drop with its one section off, against the same with the section compiled out.
pub fn section_off() -> Result<Vec<Figure>> {
    let script = format!(
        "load without run xdp_drop.off -d 300ms
         load with run xdp_drop -d 300ms
         for _ in $(seq {ROUNDS}); do go without; go with; done
         stop without; stop with"
    );
    let run = Scenario::new("section_off", &[], script).run(Kernel::Host)?;
    let (without, with) = (times(&run, "without")?, times(&run, "with")?);
    let added = combine(&with, &without, |with, without| with - without);
    Ok(vec![
        Figure::new("a run without sections", "ns", without),
        Figure::new("added by a section that is off", "ns", added).within(f64::NEG_INFINITY..=2.0),
    ])
}

/// NAT with its three sections on and the recorder otherwise at its defaults, against NAT with
/// neither sections nor a recorder.
pub fn sections_on() -> Result<Vec<Figure>> {
    let script = format!(
        "load without run xdp_nat.off -d 500ms
         load with run xdp_nat -d 500ms
         go without with
         for round in $(seq {ROUNDS}); do
             go without
             for every in 64 1; do
                 record $round.$every --sections --every $every --prog xdp_nat
                 go with
                 stop $round.$every
             done
         done
         stop without; stop with"
    );
    let run = Scenario::new("sections_on", &[], script).run(Kernel::Host)?;
    // The first round of each fills the tables.
    let (without, with) = (times(&run, "without")?.split_off(1), times(&run, "with")?.split_off(1));
    let kept = |nth| {
        let with: Vec<_> = with.iter().copied().skip(nth).step_by(2).collect();
        combine(&with, &without, |with, without| 100.0 * without / with)
    };
    Ok(vec![
        Figure::new("rate kept with --every 64", "%", kept(0)).within(90.0..=f64::INFINITY),
        Figure::new("rate kept with every run measured", "%", kept(1)),
        Figure::new("a run without sections", "ns", without),
    ])
}

pub fn system_call() -> Result<Vec<Figure>> {
    let [begin, end] = ["enter", "exit"].map(|side| format!("syscalls:sys_{side}_getppid"));
    let probes = [&begin, &end].map(|event| format!("tracepoint:{event}"));
    beside_bpftrace("syscalls", &format!("--pair {begin},{end}"), probes)
}

pub fn function() -> Result<Vec<Figure>> {
    const FUNCTION: &str = "$(command -v brr-workload):brr_workload_target";
    let probes = ["uprobe", "uretprobe"].map(|kind| format!("{kind}:{FUNCTION}"));
    beside_bpftrace("calls", &format!("--func {FUNCTION}"), probes)
}

/// Each tool at its defaults, with bpftrace's usual histogram of two probes.
fn beside_bpftrace(job: &str, flags: &str, [begin, end]: [String; 2]) -> Result<Vec<Figure>> {
    let script = format!(
        r#"load work {job} -d 400ms
           for round in $(seq {ROUNDS}); do
               go work
               record $round {flags}
               go work
               stop $round
               spawn peer with-tracefs timeout -s KILL 30 bpftrace -e "
                   {begin} {{ @start[tid] = nsecs; }}
                   {end} /@start[tid]/ {{ @ns = hist(nsecs - @start[tid]); delete(@start[tid]); }}
                   interval:ms:100 {{ printf(\"attached\n\"); }}"
               await peer attached
               go work
               stop peer INT
           done
           stop work"#
    );
    let run = Scenario::new("span_cost", &[], script).program("bpftrace").run(Kernel::Host)?;
    ensure!(run.text("peer.out")?.contains("@ns"), "bpftrace measured nothing");
    let all = times(&run, "work")?;
    let added = |nth: usize| all.chunks(3).map(|round| round[nth] - round[0]).collect::<Vec<_>>();
    let share = combine(&added(1), &added(2), |ours, theirs| 100.0 * ours / theirs);
    Ok(vec![
        Figure::new("added by brr", "ns", added(1)),
        Figure::new("added by bpftrace", "ns", added(2)),
        Figure::new("brr's share of bpftrace's", "%", share).within(f64::NEG_INFINITY..=50.0),
    ])
}
