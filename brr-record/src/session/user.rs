//! The user of `--user`. The files are read directly, since a static binary has no name service.

use std::io;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::{Gid, Uid};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

use crate::kernel::procfs;

#[derive(Debug, PartialEq)]
pub struct User {
    pub name: String,
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
    home: Option<String>,
}

impl User {
    /// By name or id.
    pub fn find(wanted: &str) -> Result<Self> {
        let read = |path| procfs::text(path).unwrap_or_default();
        let variable = |name| std::env::var(name).unwrap_or_default();
        // The user who ran sudo may come from a directory service.
        let sudo = ["SUDO_USER", "SUDO_UID", "SUDO_GID"].map(variable);
        let passwd = format!("{}\n{}::{}:{}", read("/etc/passwd"), sudo[0], sudo[1], sudo[2]);
        Self::parse(wanted, &passwd, &read("/etc/group"))
            .with_context(|| format!("--user: there is no user `{wanted}` in /etc/passwd"))
    }

    fn parse(wanted: &str, passwd: &str, group: &str) -> Option<Self> {
        let entries = |text| {
            str::lines(text)
                .map(|line| line.split(':').collect::<Vec<_>>())
                .filter(|e| e.len() >= 4)
        };
        let entry = entries(passwd).find(|entry| entry[0] == wanted || entry[2] == wanted)?;
        let id = |text: &str| text.parse().ok().filter(|&id| id != u32::MAX);
        let member = |group: &Vec<&str>| group[3].split(',').any(|name| name == entry[0]);
        Some(Self {
            name: entry[0].into(),
            uid: id(entry[2])?,
            gid: id(entry[3])?,
            groups: entries(group).filter(member).filter_map(|group| id(group[2])).collect(),
            home: entry.get(5).map(|&home| home.into()),
        })
    }

    /// Becomes the user for good. The process must have one thread.
    pub fn assume(&self, command: &mut Command) -> io::Result<()> {
        command.env("USER", &self.name).env("LOGNAME", &self.name);
        command.envs(self.home.iter().map(|home| ("HOME", home)));
        let groups: Vec<_> =
            self.groups.iter().chain([&self.gid]).map(|&gid| Gid::from_raw(gid)).collect();
        set_thread_groups(&groups)?;
        set_thread_gid(Gid::from_raw(self.gid))?;
        Ok(set_thread_uid(Uid::from_raw(self.uid))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_found_by_name_or_id_with_its_groups() {
        let passwd = "root:x:0:0::/root:/bin/sh\napp:x:1000:100::/srv/app:/bin/sh";
        let group = "adm:x:4:apple\nvideo:x:44:www,app";
        let app = User {
            name: "app".into(),
            uid: 1000,
            gid: 100,
            groups: vec![44],
            home: Some("/srv/app".into()),
        };
        assert_eq!(User::parse("app", passwd, group).as_ref(), Some(&app));
        assert_eq!(User::parse("1000", passwd, group), Some(app));
        assert_eq!(User::parse("ap", passwd, group), None);
    }
}
