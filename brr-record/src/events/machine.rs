//! What the host says of its CPU and its PMUs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::kernel::cpus::parse_list;

/// The fields of `perf_event_attr` that hold an event's encoding.
pub const CONFIG_FIELDS: [&str; 4] = ["config", "config1", "config2", "config3"];

pub struct Machine {
    pub cpu: Cpu,
    /// In order of name.
    pub pmus: Vec<Pmu>,
    /// Whether the PMU's interrupt gets through while interrupts are off.
    pub nmi: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cpu {
    /// Of family 6.
    Intel {
        model: u32,
    },
    Amd {
        family: u32,
    },
    Arm {
        implementer: u32,
        part: u32,
    },
    Unknown,
}

#[derive(Default)]
pub struct Pmu {
    pub name: String,
    /// Its `perf_event_attr.type`.
    pub kind: u32,
    /// Whether it is a CPU core's own.
    pub core: bool,
    /// The CPUs on which it is opened; `None` for all.
    pub cpus: Option<Vec<u32>>,
    /// Each term with its bits, such as `config:0-7,32-35`.
    pub formats: BTreeMap<String, String>,
    /// Each named event with its terms.
    pub aliases: BTreeMap<String, String>,
}

impl Machine {
    /// What cannot be read counts as absent.
    pub fn read() -> Self {
        let devices = fs::read_dir("/sys/bus/event_source/devices").into_iter().flatten();
        let pmus = devices.flatten().filter_map(|entry| Pmu::read(&entry.path())).collect();
        let pseudo_nmi = || {
            let on = ["1", "y", "on"].map(|value| format!("irqchip.gicv3_pseudo_nmi={value}"));
            let line = text(Path::new("/proc/cmdline")).unwrap_or_default();
            line.split(' ').any(|word| on.iter().any(|on| on == word))
        };
        Self::new(Cpu::read(), pmus, cfg!(target_arch = "x86_64") || pseudo_nmi())
    }

    pub fn new(cpu: Cpu, mut pmus: Vec<Pmu>, nmi: bool) -> Self {
        pmus.sort_by(|a, b| a.name.cmp(&b.name));
        // sysfs lists only the CPUs that are online now. A sole PMU has the later ones too.
        if let [only] = &mut pmus.iter_mut().filter(|pmu| pmu.core).collect::<Vec<_>>()[..] {
            only.cpus = None;
        }
        Self { cpu, pmus, nmi }
    }

    /// One PMU for each type of core; none in most virtual machines.
    pub fn cores(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus.iter().filter(|pmu| pmu.core)
    }
}

impl Cpu {
    pub fn read() -> Self {
        // The first CPU's block is enough, and the whole file is slow to make on a large host.
        let lines = File::open("/proc/cpuinfo").map(|file| BufReader::new(file).lines());
        let lines = lines.into_iter().flatten().map_while(Result::ok);
        Self::parse(&lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"))
    }

    pub fn parse(cpuinfo: &str) -> Self {
        let field = |name: &str| {
            let mut pairs = cpuinfo.lines().filter_map(|line| line.split_once(':'));
            pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
        };
        let decimal = |name| field(name)?.parse().ok();
        let hex = |name| u32::from_str_radix(field(name)?.strip_prefix("0x")?, 16).ok();
        let known = || match (field("vendor_id"), decimal("cpu family")) {
            (Some("GenuineIntel"), Some(6)) => Some(Self::Intel { model: decimal("model")? }),
            (Some("AuthenticAMD"), Some(family)) => Some(Self::Amd { family }),
            _ => Some(Self::Arm { implementer: hex("CPU implementer")?, part: hex("CPU part")? }),
        };
        known().unwrap_or(Self::Unknown)
    }
}

impl Pmu {
    fn read(folder: &Path) -> Option<Self> {
        let name = folder.file_name()?.to_str()?.to_owned();
        let cpus = |file| Some(parse_list(&text(&folder.join(file))?).unwrap_or_default());
        // The names with a dot are an event's unit and scale.
        let files = |within| {
            let entries = fs::read_dir(folder.join(within)).into_iter().flatten().flatten();
            entries
                .filter_map(|file| {
                    Some((file.file_name().into_string().ok()?, text(&file.path())?))
                })
                .filter(|(name, _)| !name.contains('.'))
                .collect()
        };
        Some(Self {
            kind: text(&folder.join("type"))?.parse().ok()?,
            core: name == "cpu" || folder.join("cpus").exists(),
            cpus: cpus("cpus").or_else(|| cpus("cpumask")),
            formats: files("format"),
            aliases: files("events"),
            name,
        })
    }

    /// Puts a term's value into its bits of `config`, the lowest first.
    pub fn set(&self, term: &str, value: u64, config: &mut [u64; 4]) -> Result<()> {
        let layout = || {
            let (field, bits) = self.formats.get(term)?.split_once(':')?;
            Some((CONFIG_FIELDS.iter().position(|name| *name == field)?, parse_list(bits).ok()?))
        };
        let (field, bits) = layout().with_context(|| format!("the term `{term}` is not usable"))?;
        let (mut rest, mut width) = (value, 0);
        for bit in bits.into_iter().filter(|bit| *bit < u64::BITS) {
            config[field] = config[field] & !(1 << bit) | (rest & 1) << bit;
            rest >>= 1;
            width += 1;
        }
        ensure!(rest == 0, "{value:#x} does not fit the {width} bits of `{term}`");
        Ok(())
    }
}

fn text(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}
