//! Binaries that are running, replaced, in a container, or apart from their symbols.

use anyhow::{Result, ensure};
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

use super::subject::{build, build_c, check_rows};

const HOLD: &str = r#"
# hold NAME COMMAND...: starts a subject, which does its work on `release NAME`.
hold() {
    name=$1
    shift
    mkfifo "$name.gate"
    spawn gate sh -c 'exec sleep 600 >"$0"' "$name.gate"
    spawn "$name" sh -c 'exec "$@" wait <"$0"' "$name.gate" "$@"
    await "$name" ready
}
release() {
    stop gate || :
    finish "$1"
}
"#;

const ESTRANGED: &str = r#"
# time_both NAME PROGRAM LIBRARY
time_both() {
    record "by_$1" -p "$(pid "$1")" --func "$2:own" --func "$3:library_public"
    release "$1"
    finish "by_$1"
}
await_main_exit() {
    until grep -q '^State:.Z' "/proc/$(pid "$1")/status"; do sleep 0.05; done
}

hold early ./estranged early
await_main_exit early
time_both early estranged libsubject

hold late ./estranged late
record by_late -p "$(pid late)" --func estranged:own --func libsubject:library_public
stop gate || :
await_main_exit late
# A kernel without uprobe_multi links has dropped the probes.
[ "$KERNEL" != 6.1 ] || await by_late 'They are back'
touch go
finish late
finish by_late

mkdir -p jail/app
cp estranged libsubject.so jail/app
hold jailed jail/app/estranged jail
rm jail/app/*
cp libsubject.so jail/app
time_both jailed /app/estranged /app/libsubject.so

cp estranged deleted
hold deleted ./deleted stay
rm deleted
time_both deleted ./deleted ./libsubject.so
"#;

const SCRIPT: &str = r#"
hold running ./c
record by_pid -p "$(pid running)" --func c:plain --func libsubject:library_private
./c >/dev/null
release running
stop by_pid

cp c old
hold replaced ./old
rm old
cp /bin/true old
record by_old_name -p "$(pid replaced)" --func ./old:plain
release replaced
stop by_old_name

# The files exist in the container alone, behind a link that means nothing outside it.
mkdir box
hold contained unshare --mount sh -c '
    mount -t tmpfs box box && mkdir box/v1 && cp c libsubject.so box/v1 &&
    ln -s "$PWD/box/v1" box/current && exec box/current/c "$1"' sh
record by_container -p "$(pid contained)" --func "$PWD/box/current/c:tail_library" \
    --func libsubject:library_chosen --func "/proc/$(pid contained)/root$PWD/box/current/c:recursive"
release contained
stop by_container

mkdir -p split/.debug
cp c libsubject.so split
objcopy --only-keep-debug c split/.debug/c.dbg
objcopy --strip-all --add-gnu-debuglink=split/.debug/c.dbg split/c
objcopy --only-keep-debug libsubject.so split/libsubject.so.debug
objcopy --strip-all split/libsubject.so
capture split brr-record -o split.brr --func split/c:inlined_call --func split/c:with_cold \
    --func split/libsubject.so:library_private -- split/c

mkdir bin
cp c bin/on-path
cp libsubject.so bin
PATH=$PWD/bin:$PATH
capture versions brr-record -o versions.brr --func libc:realpath@GLIBC_2.2.5 \
    --func libc:realpath@@GLIBC_2.3 --func libc:pthread_create@GLIBC_2.2.5 -- ./versions
capture by_name brr-record -o by_name.brr --func on-path:plain --func libc:puts -- on-path wait
"#;

pub fn trials() -> Vec<Trial> {
    let has = |recording: &'static str, subject: &'static str, rows: usize| {
        move |run: &Run| {
            ensure!(check_rows(run, recording, subject)? == rows, "expected {rows} rows");
            Ok(())
        }
    };
    let estranged = Scenario::new("functions::estranged", Kernel::X86, [HOLD, ESTRANGED].concat())
        .prepare(|run| {
            build(run, run.kernel, r#"$CC -O2 -g -shared -fPIC "$S/library.c" -o libsubject.so"#)?;
            // A thread that exits loads libgcc_s, which a guest has only if it is linked.
            let libraries = r"-L. -lsubject -Wl,-rpath,\$ORIGIN,--no-as-needed -lgcc_s";
            build(
                run,
                run.kernel,
                &format!(r#"$CC -O2 -g "$S/estranged.c" {libraries} -o estranged"#),
            )
        })
        .check("a_main_thread_that_has_exited", has("by_early.brr", "early", 2))
        .check("a_main_thread_that_exits_meanwhile", has("by_late.brr", "late", 2))
        .check("files_replaced_and_deleted_in_a_chroot", has("by_jailed.brr", "jailed", 2))
        .check("a_deleted_executable", has("by_deleted.brr", "deleted", 2));
    let places = Scenario::new("functions::places", &[Kernel::Host], [HOLD, SCRIPT].concat())
        .program("objcopy")
        .program("unshare")
        .prepare(|run| build_c(run, run.kernel, "c", "-O2 -g"))
        .check("a_running_process_alone", has("by_pid.brr", "running", 2))
        .check("a_binary_replaced_while_it_runs", has("by_old_name.brr", "replaced", 1))
        .check("a_container", has("by_container.brr", "contained", 3))
        .check("separate_debug_files", has("split.brr", "split", 3))
        .prepare(|run| build(run, run.kernel, r#"$CC -O2 "$S/versions.c" -o versions"#))
        .check("a_version_of_a_function", versions)
        .check("source_location", source_location)
        .check("commands_and_libraries_by_name", by_name);
    [places, estranged].into_iter().flat_map(Scenario::trials).collect()
}

fn source_location(run: &Run) -> Result<()> {
    let row = run.report(&["latency", "split.brr", "--pair", "with_cold"])?.one();
    let source = std::fs::read_to_string(row.text("file"))?;
    let line = source.lines().nth(row.int("line") as usize - 1).unwrap_or_default();
    ensure!(line.contains("static int with_cold("), "{row:?} names the line {line:?}");
    Ok(())
}

fn versions(run: &Run) -> Result<()> {
    run.captured("versions")?.success()?;
    let rows = run.report(&["latency", "versions.brr"])?;
    // The old version passes its calls on to the new one.
    assert_eq!(rows.find("pair", "libc:realpath@GLIBC_2.2.5").int("count"), 3);
    assert_eq!(rows.find("pair", "libc:realpath@@GLIBC_2.3").int("count"), 3 + 5);
    Ok(())
}

fn by_name(run: &Run) -> Result<()> {
    run.captured("by_name")?.success()?;
    let rows = run.report(&["latency", "by_name.brr"])?;
    assert_eq!(rows.find("pair", "on-path:plain").int("count"), 11);
    assert_eq!(rows.find("pair", "libc:puts").int("count"), 1);
    Ok(())
}
