//! Which CPUs there are. Their numbers can be sparse, and can change at any time.

use anyhow::{Context, Result, ensure};

/// Well above the kernel's largest `NR_CPUS`.
const MOST_CPUS: u32 = 1 << 16;

pub fn online() -> Result<Vec<u32>> {
    const PATH: &str = "/sys/devices/system/cpu/online";
    let list = std::fs::read_to_string(PATH)
        .with_context(|| format!("cannot read {PATH}; is sysfs mounted?"))?;
    parse_list(list.trim())
}

/// The CPUs that `nohz_full` sets aside for work that must not be interrupted.
pub fn tickless() -> Vec<u32> {
    // The file is missing, empty or `(null)` where there are none.
    let list = super::procfs::text("/sys/devices/system/cpu/nohz_full").unwrap_or_default();
    parse_list(&list).unwrap_or_default()
}

/// Parses the kernel's notation, `0-3,8`.
pub fn parse_list(list: &str) -> Result<Vec<u32>> {
    let number = |text: &str| {
        let cpu = text.trim().parse::<u32>().ok().filter(|&cpu| cpu < MOST_CPUS);
        cpu.with_context(|| format!("`{text}` is not a CPU number; write a list such as 0-3,8"))
    };
    let mut cpus = Vec::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (number(first)?, number(last)?);
        ensure!(first <= last, "the range `{range}` runs backwards");
        cpus.extend(first..=last);
    }
    cpus.sort_unstable();
    cpus.dedup();
    Ok(cpus)
}

/// The reverse of [`parse_list`].
pub fn spell_list(cpus: &[u32]) -> String {
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    cpus.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_may_be_sparse_unordered_and_overlapping() {
        assert_eq!(parse_list("8,0-2,1").unwrap(), [0, 1, 2, 8]);
        assert_eq!(spell_list(&[0, 1, 2, 8]), "0-2,8");
        for bad in ["", "a", "3-1", "1,", "0-99999999"] {
            assert!(parse_list(bad).is_err(), "{bad}");
        }
    }
}
