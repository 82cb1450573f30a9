//! Turns each sample into a row, or into a count.

use std::num::NonZeroU64;

use brr_format::tables::{LeafCount, SampleCount};
use rustc_hash::FxHashMap;

use super::kept::KeptSample;
use super::resumes::Resumes;
use super::stacks::{self, Stack, Stacks};
use super::symbols::{Nameless, Symbols, UPROBES_ADDRESS};
use crate::events::Sampled;
use crate::kernel::perf_record;
use crate::sources::Sink;
use crate::sources::maps::{Maps, Pointers, is_kernel_address};

/// Where and when a sample was taken.
pub struct Origin {
    pub time_ns: i64,
    pub cpu: u32,
    pub pid: u32,
    pub tid: u32,
    pub event: usize,
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
struct CountKey {
    cpu: u32,
    pid: u32,
    event: usize,
    user_mode: bool,
    stats_on: bool,
}

#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Sum {
    samples: i64,
    period: i64,
}

/// The samples of an interval that involve BPF.
#[derive(Clone, Copy, Default)]
pub struct BpfSamples {
    pub all: u64,
    pub on_busiest_cpu: u64,
}

pub struct Tally {
    pub symbols: Symbols,
    pub stacks: Stacks,
    pub stats_on: bool,
    /// All samples so far, and those that were kept with their stacks.
    pub samples: u64,
    pub kept_samples: u64,
    /// Those of this interval that involved BPF, by CPU.
    in_bpf: Vec<u64>,
    /// `-p`; empty for all.
    pids: Vec<u32>,
    counts: FxHashMap<CountKey, Sum>,
    leaves: FxHashMap<(usize, i64), Sum>,
    addresses: Vec<u64>,
    maps: Option<Maps>,
    /// What the registers of the sample at hand point at.
    pointers: Pointers,
    resumes: Resumes,
    pub own_pid: u32,
}

/// The kernel executes probed instructions on the last page of the address space. That ends at a
/// power of two, or on x86-64 a page before it.
fn in_uprobes_page(ip: u64) -> bool {
    let page = rustix::param::page_size() as u64;
    let guard = if cfg!(target_arch = "x86_64") { page } else { 0 };
    ip >> 32 != 0 && (ip & !(page - 1)).wrapping_add(page + guard).is_power_of_two()
}

/// The kernel's -1, for a process that has exited, stays negative.
fn signed(pid: u32) -> i64 {
    (pid as i32).into()
}

impl Tally {
    pub fn new(symbols: Symbols, stacks: Stacks, pids: &[u32], maps: Option<Maps>) -> Self {
        Self {
            symbols,
            stacks,
            stats_on: false,
            samples: 0,
            kept_samples: 0,
            in_bpf: Vec::new(),
            pids: pids.to_vec(),
            counts: FxHashMap::default(),
            leaves: FxHashMap::default(),
            addresses: Vec::new(),
            maps,
            pointers: Pointers::default(),
            resumes: Resumes::default(),
            own_pid: std::process::id(),
        }
    }

    pub fn add(
        &mut self,
        origin: Origin,
        sample: &perf_record::Sample,
        event: &Sampled,
        sink: &mut Sink,
    ) -> Stack {
        let Origin { time_ns, cpu, pid, tid, event: index } = origin;
        let data_address = if event.data_address { sample.data_address } else { 0 };
        self.pointers.clear();
        // Our own iterator points at every map in turn.
        if let Some(maps) = self.maps.as_ref().filter(|_| pid != self.own_pid) {
            maps.resolve(time_ns, sample, data_address, &mut self.pointers);
        }
        let stack = self.stack(sample, pid, time_ns, sink);
        let (period, stats_on) = (sample.period as i64, self.stats_on);
        self.samples += 1;
        if index == 0 {
            sink.sample_times.note(time_ns, cpu, tid);
        }
        if let Some(cgroup_id) = sample.cgroup_id {
            sink.cgroups.insert(tid, cgroup_id);
        }
        if stack.involves_bpf {
            self.in_bpf.resize(self.in_bpf.len().max(cpu as usize + 1), 0);
            self.in_bpf[cpu as usize] += 1;
        }
        if let Some(stack_id) =
            stack.id().filter(|_| self.pids.is_empty() || self.pids.contains(&pid))
        {
            self.kept_samples += 1;
            sink.threads.insert((pid, tid));
            if let Some(maps) = self.maps.as_ref().filter(|_| index == 0 && stack.involves_bpf) {
                let in_trie_walk = self.symbols.walks_trie(stack.leaf_function_id);
                maps.add_pages(&self.pointers, in_trie_walk, stack_id, cpu);
            }
            sink.rows.of().push(KeptSample {
                time_ns,
                interval_id: sink.interval_id,
                period,
                stack_id,
                data_address: NonZeroU64::new(data_address)
                    .filter(|it| !is_kernel_address(it.get())),
                cpu,
                pid: pid as i32,
                tid: tid as i32,
                event: index as u32,
                stats_on,
                bpf_command: sample.first_argument.filter(|_| stack.in_syscall).and_then(command),
            });
            return stack;
        }
        let add = |sum: &mut Sum| {
            sum.samples += 1;
            sum.period += period;
        };
        let key = CountKey { cpu, pid, event: index, user_mode: !sample.in_kernel, stats_on };
        add(self.counts.entry(key).or_insert_with(|| {
            sink.threads.insert((pid, pid));
            Sum::default()
        }));
        if sample.in_kernel {
            add(self.leaves.entry((index, stack.leaf_function_id)).or_default());
        }
        stack
    }

    fn stack(
        &mut self,
        sample: &perf_record::Sample,
        pid: u32,
        time_ns: i64,
        sink: &mut Sink,
    ) -> Stack {
        let Self { symbols, stacks, addresses, pointers, resumes, .. } = self;
        if !sample.in_kernel {
            let is_probed = in_uprobes_page(sample.ip) || resumes.has(pid, sample.ip, time_ns);
            let which = if is_probed { Nameless::Uprobes } else { Nameless::User };
            return stacks.user(which, symbols, &mut sink.rows);
        }
        addresses.clear();
        addresses.extend(sample.callchain());
        stacks::start_at(sample.ip, addresses, |at| {
            symbols.place(at, false, &mut sink.rows).function_id
        });
        // A uretprobe can enter by a system call, whose entry and exit code is that of any other.
        if addresses.len() <= stacks::ENTRY_FRAMES && sample.user_ip.is_some_and(in_uprobes_page) {
            addresses.push(UPROBES_ADDRESS);
        }
        let stack = stacks.kernel(addresses, &pointers.maps, symbols, &mut sink.rows);
        if let Some(address) = sample.user_ip.filter(|_| stack.in_user_trap) {
            resumes.note(pid, address, time_ns);
        }
        stack
    }

    pub fn in_bpf(&self) -> BpfSamples {
        let on_busiest_cpu = self.in_bpf.iter().copied().max().unwrap_or(0);
        BpfSamples { all: self.in_bpf.iter().sum(), on_busiest_cpu }
    }

    pub fn close_interval(&mut self, sink: &mut Sink) {
        self.in_bpf.clear();
        let interval_id = sink.interval_id;
        sink.rows.of().extend(sorted(&mut self.counts).map(|(key, sum)| SampleCount {
            interval_id,
            cpu: key.cpu.into(),
            pid: signed(key.pid),
            event_id: key.event as i64,
            user_mode: key.user_mode,
            stats_on: key.stats_on,
            samples: sum.samples,
            period: sum.period,
        }));
        sink.rows.of().extend(sorted(&mut self.leaves).map(|((event, function_id), sum)| {
            let Sum { samples, period } = sum;
            LeafCount { interval_id, event_id: event as i64, function_id, samples, period }
        }));
    }
}

/// The argument is an `int`. Anything out of range is not a command, and must not be recorded.
fn command(register: u64) -> Option<u8> {
    (register as u32).try_into().ok()
}

fn sorted<K: Ord>(sums: &mut FxHashMap<K, Sum>) -> impl Iterator<Item = (K, Sum)> + use<K> {
    let mut sums: Vec<_> = sums.drain().collect();
    sums.sort_unstable();
    sums.into_iter()
}
