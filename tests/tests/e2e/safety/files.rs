//! Whose the file is, what is never overwritten, and whom the command runs as.

use std::os::unix::fs::MetadataExt;

use brr_tests::{Kernel, Scenario};
use libtest_mimic::Trial;

use super::{ended, info};

const SCRIPT: &str = r#"
umask 0
sudo="env SUDO_USER=somebody SUDO_UID=4321 SUDO_GID=4322"
capture sudo $sudo brr-record -o sudo.brr -- id -u
capture chosen $sudo brr-record -o chosen.brr --user somebody -- sh -c 'id -u; id -G'
capture stranger brr-record -o stranger.brr --user no-such-user -- touch ran

echo precious >victim
ln -s victim link.brr
ln -s absent dangling.brr
ln victim hard.brr
capture link brr-record -d 50ms -o link.brr --force
capture dangling brr-record -d 50ms -o dangling.brr
capture doomed brr-record -d 50ms -o victim --force -e no-such-event
capture hard brr-record -d 50ms -o hard.brr --force

capture piped brr-record -o - -- echo chatter
capture outlived brr-record -d 50ms -o outlived.brr -- sh -c 'sleep 1; echo finished'
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("safety::files", &[Kernel::Host], SCRIPT)
        .check("the_file_is_private_and_belongs_to_who_ran_sudo", |run| {
            let file = run.path("sudo.brr").metadata()?;
            assert_eq!((file.mode() & 0o777, file.uid(), file.gid()), (0o600, 4321, 4322));
            Ok(())
        })
        .check("the_command_runs_as_whom_it_says", |run| {
            ended(run, "sudo", 0, "runs as root; add `--user somebody`");
            assert_eq!(run.text("sudo.out")?, "0\n");
            ended(run, "chosen", 0, "runs as somebody");
            assert_eq!(run.text("chosen.out")?, "4321\n4322\n");
            ended(run, "stranger", 2, "no user `no-such-user`");
            assert!(!run.path("ran").exists() && !run.path("stranger.brr").exists());
            Ok(())
        })
        .check("no_link_is_followed_and_a_failed_start_replaces_nothing", |run| {
            ended(run, "link", 2, "symbolic link");
            ended(run, "dangling", 2, "symbolic link");
            ended(run, "doomed", 2, "no-such-event");
            assert_eq!(info(run, "hard.brr")?.get("complete"), true);
            assert_eq!(run.text("victim")?, "precious\n");
            assert!(!run.path("absent").exists());
            Ok(())
        })
        .check("a_command_neither_spoils_a_piped_recording_nor_is_cut_short", |run| {
            assert_eq!(info(run, "piped.out")?.get("complete"), true);
            assert!(run.text("piped.err")?.contains("chatter\n"));
            ended(run, "outlived", 0, "waiting for sh to end");
            assert_eq!(run.text("outlived.out")?, "finished\n");
            Ok(())
        })
        .trials()
}
