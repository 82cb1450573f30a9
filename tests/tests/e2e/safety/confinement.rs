//! The least capabilities, and a container's namespaces.

use brr_tests::{Kernel, Scenario};
use libtest_mimic::Trial;

use super::{ended, has_source, info};

const SCRIPT: &str = r#"
chmod 777 . && chmod 755 ..
with() {
    caps=$1
    shift
    as_user --inh-caps "$caps" --ambient-caps "$caps" "$@"
}
least=+sys_admin,+syslog
load w veth checks/hot_line -d 120s --netlink
kill -s USR1 "$(pid w)"
capture least with $least brr-record -o least.brr -d 1s -F 997 --stats always
capture full with $least,+sys_ptrace,+dac_read_search brr-record -o full.brr -d 100ms
capture no_admin with +syslog,+bpf,+perfmon brr-record -o no_admin.brr -d 100ms
capture no_syslog with +sys_admin brr-record -o no_syslog.brr -d 100ms
cat /proc/sys/kernel/perf_event_paranoid /proc/sys/kernel/kptr_restrict >settings
capture contained unshare -pmnf --mount-proc brr-record -o contained.brr -d 1s -F 997 --stats always
capture host_pids unshare -mn brr-record -o host_pids.brr -d 100ms
stop w KILL || :
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("safety::confinement", Kernel::X86, SCRIPT)
        .program("setpriv")
        .program("unshare")
        .module("veth")
        .module("sch_ingress")
        .module("cls_bpf")
        .check("two_capabilities_give_a_profile_and_four_give_owners_too", |run| {
            let prog_id = run.workload("w")?.prog_id("hot_line");
            ended(run, "least", 0, "grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
            has_source(run, "least.brr", prog_id);
            assert!(run.report(&["top", "least.brr"])?.find("prog_id", prog_id).int("runs") > 0);
            assert!(!info(run, "full.brr")?.get("unavailable").to_string().contains("CAP_"));
            for recording in ["full.brr", "host_pids.brr"] {
                let top = run.report(&["top", recording])?.find("prog_id", prog_id);
                assert!(top.text("owner").contains("brr-workload"), "{top:?}");
                assert!(top.text("attach").contains("rx0"), "{top:?}");
            }
            Ok(())
        })
        .check("neither_of_the_two_can_be_left_out", |run| {
            ended(run, "no_admin", 2, "CAP_SYS_ADMIN");
            let settings = run.text("settings")?;
            let settings: Vec<i32> = settings.lines().map(str::parse).collect::<Result<_, _>>()?;
            // A host that is set up for profiling shows its addresses to everyone.
            let open = settings[0] <= 1 && settings[1] == 0;
            ended(
                run,
                "no_syslog",
                if open { 0 } else { 2 },
                if open { "wrote" } else { "CAP_SYSLOG" },
            );
            Ok(())
        })
        .check("a_container_sees_the_hosts_programs_and_says_what_it_cannot", |run| {
            ended(run, "contained", 0, "hostPID");
            has_source(run, "contained.brr", run.workload("w")?.prog_id("hot_line"));
            Ok(())
        })
        .trials()
}
