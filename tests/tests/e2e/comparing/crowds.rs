//! More recordings than the analyzer holds the models of.

use anyhow::Result;
use brr_format::Recording;
use brr_tests::{Folder, trial, twins};
use libtest_mimic::Trial;

use crate::reports::scene::Scene;

/// Prints the peak memory of a command. With one CPU, the number of threads is the same anywhere.
const PEAK: &str = "
import json, os, resource, subprocess, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(json.dumps([{'kib': resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}]))";

pub fn trials() -> Vec<Trial> {
    vec![
        trial("comparing::crowds::each_recording_has_its_own_answers", answers),
        trial("comparing::crowds::memory_grows_by_little_more_than_the_files", memory),
    ]
}

/// The synthetic recording `N.brr` has N samples of `firewall`, whose id is 1 or 2 by turns.
fn answers() -> Result<()> {
    let (folder, numbers) = (Folder::new()?, 1..=40);
    for number in numbers.clone() {
        let mut scene = Scene::new();
        scene.manifest.host.name = format!("host{number}");
        scene.attached(1 + number % 2, "firewall", "xdp:eth0", 1000);
        scene.attached(2 - number % 2, "router", "xdp:eth1", 1000);
        scene.samples(number as _, "firewall poll");
        scene.samples(3, "router poll");
        scene.write(&folder, &format!("{number:02}.brr"))?;
    }
    let expected = Vec::from_iter(numbers.map(|n| (format!("host{n}"), n)));
    let counted =
        |table| format!("select host, {table} group by recording, host order by recording");
    let [costs, samples, report] = [
        "sum(samples) as samples from costs where chosen and category = 'program'",
        "count(*) as samples from sample_details where program = 'firewall'",
        "sum(samples) as samples from top",
    ]
    .map(counted);
    for command in
        [&["top"][..], &["sql", "-q", &costs], &["sql", "-q", &samples], &["sql", "-q", &report]]
    {
        let rows = folder.report(&[command, &[".", "--prog", "firewall"]].concat())?;
        let found = rows.iter().map(|row| (row.text("host").to_owned(), row.int("samples")));
        assert_eq!(Vec::from_iter(found), expected, "{command:?}");
    }
    let all = folder.sql(".", "select count(*) as n from samples")?;
    assert_eq!(all.one().int("n"), expected.iter().map(|it| it.1 + 3).sum::<i64>());
    Ok(())
}

/// A thousand such recordings must fit in 500 MB, of which the analyzer itself takes 100.
fn memory() -> Result<()> {
    const MOST_KIB_EACH: i64 = 390;
    let (folder, counts) = (Folder::new()?, [20, 100]);
    let real = Recording::open(super::fixture().as_ref())?;
    let analyzer = brr_tests::binary("brr-analyze")?.display().to_string();
    let [few, many] = counts.map(|count| {
        let name = count.to_string();
        twins(&real, &folder.path(&name), count)?;
        anyhow::Ok(
            folder.python("resource", PEAK, &[&analyzer, "helpers", &name])?.one().int("kib"),
        )
    });
    let each = (many? - few?) / (counts[1] - counts[0]) as i64;
    assert!(each <= MOST_KIB_EACH, "a recording takes {each} KiB");
    Ok(())
}
