use super::*;
use crate::kernel::clock::MILLISECOND;

/// With the usual prices. Unless the frequency is fixed, it starts at the highest.
fn budget(share: f64, stats: StatsMode, fixed_frequency: bool, has_flags: bool) -> Budget {
    Budget::new(share, Prices::USUAL, stats, (!fixed_frequency).then_some(HIGHEST_HZ), has_flags)
}

fn frequency_hz(budget: &Budget) -> Option<u64> {
    budget.frequency.as_ref().map(Frequency::hz)
}

/// Reviews some seconds of two CPUs, and returns the settings that changed.
fn run(budget: &mut Budget, seconds: usize, runs_per_second: u64) -> Vec<&'static str> {
    run_on(budget, seconds, runs_per_second, 2, BpfSamples::default())
}

fn run_on(
    budget: &mut Budget,
    seconds: usize,
    runs_per_second: u64,
    cpus: usize,
    in_bpf: BpfSamples,
) -> Vec<&'static str> {
    let mut settings = Vec::new();
    for _ in 0..seconds {
        let duration_ns = budget.statistics.on_ns(SECOND);
        let stats = Measured {
            duration_ns,
            runs: runs_per_second * duration_ns as u64 / SECOND as u64,
            windows_ns: 0,
        };
        let samples = cpus as u64 * frequency_hz(budget).unwrap_or(20_000);
        let usage = Usage { length_ns: SECOND, cpus, samples, in_bpf, stats, ..Usage::default() };
        settings.extend(budget.review(&usage).into_iter().map(|decision| decision.setting));
    }
    settings
}

#[test]
fn statistics_keep_to_their_part_of_the_budget_and_come_back_when_the_load_ends() {
    let mut budget = budget(0.01, StatsMode::Auto, false, false);
    assert!(run(&mut budget, 5, 50_000).is_empty());
    assert_eq!(budget.statistics.on_ns(SECOND), SECOND);
    // Ten million runs at 100 ns are one CPU; 0.3% of that is 3 ms a second.
    assert_eq!(run(&mut budget, 5, 10_000_000), ["stats"]);
    assert!((budget.statistics.on_ns(SECOND) - 3 * MILLISECOND).abs() < 1000);
    run(&mut budget, 10, 0);
    assert_eq!(budget.statistics.on_ns(SECOND), SECOND);
}

#[test]
fn one_cpu_does_not_pay_the_budget_of_a_large_host() {
    let window_ms = |on_busiest_cpu| {
        let mut budget = budget(0.01, StatsMode::Auto, false, false);
        run_on(&mut budget, 3, 1_000_000, 64, BpfSamples { all: 640, on_busiest_cpu });
        (budget.statistics.on_ns(SECOND) as f64 / MILLISECOND as f64).round()
    };
    // A million runs cost a tenth of a CPU.
    assert_eq!([640, 320, 10].map(window_ms), [30.0, 60.0, 1000.0]);
}

#[test]
fn a_surge_ends_the_interval_only_once_it_has_spent_the_allowance() {
    let mut budget = budget(0.01, StatsMode::Auto, false, false);
    let on_one = |all| BpfSamples { all, on_busiest_cpu: all };
    assert!(
        !budget.statistics.suspects_surge(on_one(5))
            && budget.statistics.suspects_surge(on_one(40))
    );
    assert!(!budget.statistics.confirm_surge(20_000, on_one(40), 2, SECOND));
    assert!(
        !budget.statistics.suspects_surge(on_one(80))
            && budget.statistics.suspects_surge(on_one(90))
    );
    assert!(budget.statistics.confirm_surge(45_000, on_one(90), 2, SECOND));
    assert!(
        !self::budget(0.01, StatsMode::Always, false, false)
            .statistics
            .suspects_surge(on_one(1000))
    );
}

#[test]
fn the_default_frequency_falls_until_it_fits() {
    let mut budget = budget(0.0015, StatsMode::Off, false, false);
    assert_eq!(run(&mut budget, 60, 0), ["frequency"]);
    assert_eq!(frequency_hz(&budget), Some(251));
}

#[test]
fn the_frequency_rises_a_step_every_ten_seconds_once_a_passing_cost_is_over() {
    let mut budget = budget(0.01, StatsMode::Off, false, false);
    let costly = Usage {
        length_ns: SECOND,
        cpus: 2,
        samples: 2 * HIGHEST_HZ,
        process_ns: 18 * MILLISECOND,
        ..Usage::default()
    };
    (0..3).for_each(|_| _ = budget.review(&costly));
    let after = |seconds| {
        run(&mut budget, seconds, 0);
        frequency_hz(&budget).unwrap()
    };
    assert_eq!([9, 1, 10, 60].map(after), [179, 251, 353, HIGHEST_HZ]);
}

#[test]
fn sampling_begins_within_the_budget_and_stays_between_half_and_all_of_it() {
    for sample_ns in (5..50).map(|us| f64::from(us) * 1e3) {
        let prices = Prices { sample_ns, ..Prices::USUAL };
        let first_hz = first_hz(0.01, sample_ns);
        let mut budget = Budget::new(0.01, prices, StatsMode::Off, Some(first_hz), false);
        assert_eq!(budget.explain_first_frequency().is_some(), first_hz < HIGHEST_HZ);
        run(&mut budget, 120, 0);
        let [first, later] =
            [first_hz, frequency_hz(&budget).unwrap()].map(|hz| hz as f64 * sample_ns / 1e7);
        assert!((0.38..0.56).contains(&first), "{first}% at {sample_ns} ns");
        assert!((0.49..1.0).contains(&later), "{later}% at {sample_ns} ns");
    }
}

/// Two CPUs are idle for some seconds, and then run programs flat out. Gives what each second of that
/// costs in percent, with a quarter of the budget for the edges of windows and a fifth for the rest.
fn costs_of_a_load(sample_ns: f64, idle_seconds: usize) -> Vec<f64> {
    let (prices, hz) = (Prices { sample_ns, ..Prices::USUAL }, first_hz(0.01, sample_ns));
    let mut budget = Budget::new(0.01, prices, StatsMode::Auto, Some(hz), false);
    run(&mut budget, idle_seconds, 0);
    budget.statistics.preview(Measured { duration_ns: 1000, runs: 8, windows_ns: 0 }, 2);
    let second = |_| {
        budget.make_way_for_windows(MILLISECOND / 2, 2, 2);
        let (samples, duration_ns) =
            (2 * frequency_hz(&budget).unwrap(), budget.statistics.on_ns(SECOND));
        let stats = Measured { duration_ns, runs: duration_ns as u64 / 125, windows_ns: 0 };
        let in_bpf = BpfSamples { all: samples, on_busiest_cpu: samples / 2 };
        let process_ns = 9 * MILLISECOND;
        let usage = Usage { length_ns: SECOND, cpus: 2, samples, ..Usage::default() };
        budget.review(&Usage { process_ns, in_bpf, stats, ..usage });
        (samples as f64 * sample_ns + stats.runs as f64 * prices.run_ns + process_ns as f64) / 2e7
    };
    (0..10).map(second).collect()
}

#[test]
fn a_load_that_is_there_from_the_start_is_within_the_budget_in_every_second() {
    for sample_ns in (4..25).map(|us| f64::from(us) * 1e3) {
        for idle_seconds in [0, 1] {
            let costs = costs_of_a_load(sample_ns, idle_seconds);
            assert!(costs.iter().all(|pct| (0.6..1.0).contains(pct)), "{costs:?} at {sample_ns}");
        }
    }
}

#[test]
fn a_later_load_lowers_the_frequency_only_after_three_seconds_over_the_budget() {
    let costs = costs_of_a_load(11_000.0, 5);
    assert!(costs[..3].iter().all(|&pct| pct > 1.1), "{costs:?}");
    assert!(costs[3] < costs[2] && costs[9] < 1.0, "{costs:?}");
}

#[test]
fn a_new_load_gets_many_windows_unless_their_edges_cost_too_much() {
    let mut budget = budget(0.01, StatsMode::Auto, false, false);
    let windows =
        |budget: &Budget, edges_us: i64| budget.statistics.windows(SECOND, edges_us * 1000, 2);
    run(&mut budget, 3, 2_000_000);
    assert_eq!([100, 1000, 20_000].map(|edges_us| windows(&budget, edges_us)), [10, 5, 1]);
    run(&mut budget, 48, 2_000_000);
    assert_eq!(windows(&budget, 100), 2);
    budget.new_file();
    assert_eq!(windows(&budget, 100), 10);
}

#[test]
fn windows_that_close_late_are_asked_to_be_shorter_and_stay_as_many() {
    let settled = |late_us: i64| {
        let (mut budget, late_ns) = (budget(0.01, StatsMode::Auto, false, false), late_us * 1000);
        run(&mut budget, 2, 10_000_000);
        let second = |_| {
            let statistics = &budget.statistics;
            let duration_ns = statistics.asked_ns(statistics.on_ns(SECOND)) + late_ns;
            let windows = statistics.windows(SECOND, 100_000, 2);
            let stats = Measured { duration_ns, runs: duration_ns as u64 / 100, windows_ns: 0 };
            budget.review(&Usage {
                length_ns: SECOND,
                cpus: 2,
                stats,
                late_ns,
                ..Usage::default()
            });
            ((duration_ns + 50_000) / 100_000, windows)
        };
        (0..9).map(second).collect::<Vec<_>>()[8]
    };
    // Ten million runs cost a CPU, so 3 ms are planned. These are in tenths of one.
    let [prompt, late, very_late] = [0, 1500, 2500].map(settled);
    assert_eq!([prompt.0, late.0, very_late.0], [30, 30, 37]);
    assert!(prompt.1 >= 5 && very_late.1 >= 5, "{prompt:?} {very_late:?}");
}

#[test]
fn statistics_leave_a_fifth_of_the_budget_once_the_frequency_cannot_fall() {
    let mut budget = budget(0.01, StatsMode::Auto, true, false);
    budget.review(&Usage {
        length_ns: SECOND,
        cpus: 2,
        process_ns: 13 * MILLISECOND + MILLISECOND / 2,
        stats: Measured { duration_ns: SECOND, runs: 10_000_000, windows_ns: 0 },
        ..Usage::default()
    });
    // Of 20 ms a second, the process takes 13.5. The runs cost a CPU.
    assert!((budget.statistics.on_ns(SECOND) - 5 * MILLISECOND / 2).abs() < 1000);
}

#[test]
fn windows_become_fewer_only_when_nothing_else_is_left_to_lower() {
    // The process takes 15 ms of the 20 for four seconds, and then 5.
    let windows = |hz, has_flags, edges_us: i64| {
        let mut budget = Budget::new(0.01, Prices::USUAL, StatsMode::Auto, Some(hz), has_flags);
        [15, 15, 15, 15, 5, 5, 5, 5].map(|process_ms| {
            budget.review(&Usage {
                length_ns: SECOND,
                cpus: 2,
                process_ns: process_ms * MILLISECOND,
                stats: Measured { duration_ns: SECOND, runs: 1_000_000, windows_ns: 0 },
                ..Usage::default()
            });
            budget.statistics.windows(SECOND, edges_us * 1000, 2)
        })
    };
    assert_eq!(windows(97, false, 100), [8, 6, 5, 5, 6, 8, 10, 10]);
    assert_eq!(windows(97, false, 1000), [5; 8]);
    assert_eq!(windows(97, true, 100), [10; 8]);
    assert_eq!(windows(HIGHEST_HZ, false, 100)[..3], [10; 3]);
}

#[test]
fn windows_with_long_edges_are_fewer() {
    // 256 CPUs spend a quarter of their time on what statistics add, and may spend 0.5%.
    let spent_pct = |edges_ns: i64| {
        let (mut budget, mut on_ns) = (budget(0.01, StatsMode::Auto, true, false), 0);
        let rate = 256.0 * 0.25 / Prices::USUAL.run_ns;
        for second in 0..1000 {
            let duration_ns = budget.statistics.on_ns(SECOND);
            let windows_ns =
                if second == 0 || duration_ns == 0 { 0 } else { duration_ns + edges_ns };
            let stats =
                Measured { duration_ns, runs: (rate * duration_ns as f64) as u64, windows_ns };
            let in_bpf = BpfSamples { all: 25_600, on_busiest_cpu: 100 };
            budget.review(&Usage {
                length_ns: SECOND,
                cpus: 256,
                in_bpf,
                stats,
                ..Usage::default()
            });
            on_ns += windows_ns;
        }
        on_ns as f64 / (1000 * SECOND) as f64 * 25.0
    };
    // Without edges, the limit for each single CPU is the lower one.
    let spent = [0, 100 * MILLISECOND].map(spent_pct);
    assert_eq!(spent.map(|pct| (pct * 10.0).round()), [3.0, 5.0], "{spent:?}");
}

/// The reasons given in some seconds of two CPUs that are all like this.
fn reasons(fixed_frequency: bool, usage: Usage) -> Vec<String> {
    let mut budget = budget(0.01, StatsMode::Off, fixed_frequency, false);
    let usage = Usage { length_ns: SECOND, cpus: 2, ..usage };
    (0..4).flat_map(|_| budget.review(&usage)).map(|decision| decision.reason).collect()
}

#[test]
fn lost_samples_cost_as_much_as_others_and_lower_the_frequency() {
    let usage = |samples, lost_samples| Usage { samples, lost_samples, ..Usage::default() };
    assert!(reasons(false, usage(2000, 0)).is_empty());
    assert!(reasons(false, usage(1500, 500))[0].starts_with("samples were being lost"));
    assert!(reasons(true, usage(2000, 18_000))[0].contains("about 5.0%"));
}

#[test]
fn churn_is_named_and_flags_that_were_not_given_are_not() {
    let usage = |loads| Usage {
        process_ns: SECOND / 2,
        churn: Churn { loads, skipped: loads },
        ..Usage::default()
    };
    let said = [reasons(false, usage(200)), reasons(true, usage(200))].concat();
    assert_eq!(said.len(), 4);
    assert!(said.iter().all(|reason| reason.contains("loaded 200 times a second")), "{said:?}");
    assert!(reasons(true, usage(0))[0].ends_with("no setting left to lower"));
}

#[test]
fn samples_make_way_for_loads_whose_rows_are_written_every_fifth_second() {
    let settled_hz = |loads| {
        let mut budget = budget(0.01, StatsMode::Off, false, false);
        for second in 1..=20 {
            budget.review(&Usage {
                length_ns: SECOND,
                cpus: 2,
                samples: 2 * frequency_hz(&budget).unwrap(),
                process_ns: if second % 5 == 0 { 40 } else { 10 } * MILLISECOND,
                churn: Churn { loads, skipped: 0 },
                ..Usage::default()
            });
        }
        frequency_hz(&budget)
    };
    // Of 20 ms a second, the process takes 16, and a sample 5 µs on each CPU.
    assert_eq!([settled_hz(200), settled_hz(0)], [Some(353), Some(HIGHEST_HZ)]);
}

#[test]
fn what_flags_asked_for_is_kept_with_one_warning() {
    let mut budget = budget(0.01, StatsMode::Always, true, true);
    assert_eq!(run(&mut budget, 60, 10_000_000), ["budget"]);
    assert_eq!((budget.statistics.on_ns(SECOND), frequency_hz(&budget)), (SECOND, None));
}
