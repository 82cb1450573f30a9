-- Where all the host's CPU time went: programs, dispatch, classic BPF, bpf(), the recorder and the rest.
--
-- Every sample of the event that measures time is in one row, so the rows add up to the host.
--
-- @column category: `program`, `dispatch`, `classic`, `bpf_syscall`, `recorder` or `unattributed`.
-- @column cpu_pct: Its CPU time as a percentage of one CPU.
-- @column samples: The samples behind it.
-- @column part: What the row holds.
-- @detail cpu_ns: Its CPU time.
-- @empty No event that measures time was sampled.
-- @topics samples
with parts (position, category, name, always, part) as (values
    (1, 'program', 'program', true, 'programs, and kernel code that they called'),
    (2, 'program', 'unsampled', false, 'programs that samples cannot see, by the kernel''s run statistics'),
    (3, 'program', 'program left out', false, 'programs that --prog or --owner leaves out'),
    (4, 'dispatch', 'dispatch', true, 'getting from hooks to programs'),
    (5, 'dispatch', 'packet_copy', false, 'copying packets for XDP'),
    (6, 'dispatch', 'lost_offload', false, 'segments, where XDP turned segmentation offload off'),
    (7, 'dispatch', 'slow_path', false, 'the slow path of all system calls, while one is traced'),
    (8, 'dispatch', 'walk', false, 'the walks of iterators'),
    (9, 'dispatch', 'timing', false, 'clock reads of run statistics that another tool keeps on'),
    (10, 'dispatch', 'dispatch left out', false, 'hooks that --prog or --owner leaves out'),
    (11, 'classic', 'seccomp', false, 'seccomp filters'),
    (12, 'classic', 'packet_filter', false, 'classic packet filters'),
    (13, 'classic', 'classic left out', false, 'filters that --prog or --owner leaves out'),
    (14, 'bpf_syscall', 'syscall', true, 'bpf() calls'),
    (15, 'bpf_syscall', 'bpf_syscall left out', false, 'calls that --prog or --owner leaves out'),
    (16, 'recorder', 'stats_clock', false, 'clock reads of run-time statistics'),
    (17, 'recorder', 'probes', false, 'its probes, and their dispatch'),
    (18, 'recorder', 'process', false, 'its process'),
    (19, 'unattributed', 'other', true, 'everything else, with idle time if a clock was sampled')
), sums as (
    select case
            when category in ('program', 'dispatch', 'classic', 'bpf_syscall') and not chosen then category || ' left out'
            when category = 'unattributed' then 'other'
            else part
        end as name,
        sum(samples) as samples, sum(cpu_ns) as cpu_ns, sum(cpu_pct) as cpu_pct
    from costs
    group by 1
)
select category, coalesce(cpu_pct, zero) as cpu_pct, coalesce(s.samples, 0) as samples, part, coalesce(cpu_ns, zero) as cpu_ns
from (select count(*) > 0 as sampled, 0 * max(sample_ns) as zero from event_totals where times)
cross join parts p left join sums s on s.name = p.name
where always and sampled or s.name is not null
order by position

-- @note
select sentence from blind_spots
