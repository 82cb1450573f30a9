-- The whole cost of each attach point: its programs, and the dispatch that leads to them.
--
-- Much of a probe's cost can lie outside its program, where run-time statistics don't look: traps,
-- trampolines, a tracepoint's glue, and work that the kernel does only because a program is attached.
-- Both parts come from samples, without the cost of measuring.
-- A program with several attach points has one row for them all, as its runs are counted together.
--
-- @column hook: The attach point. `test_run` is `BPF_PROG_TEST_RUN`, `timer:` and `workqueue:` are a
--   program's callbacks, and `unknown:TYPE` is for programs with no attachment that could be found.
-- @extra programs: The names of the programs that it runs, and of those that they call.
-- @column events: How often it ran its programs. Null where that was not counted.
-- @column program_ns [/event]: The time in programs, per event.
-- @column dispatch_ns [/event]: The time in dispatch, per event. Null where samples cannot see it, and
--   for a tracepoint on one system call, whose dispatch all the other calls pay for too.
-- @extra total_ns [/event]: Their sum: what an event is slowed by.
-- @column cpu_pct: The CPU time of both, as a percentage of one CPU.
-- @column samples: The samples behind it.
-- @column note: XDP's mode, the named parts of dispatch with their shares of `cpu_pct`, and what to
--   know about the figures.
-- @detail program_cpu_pct: The programs' part of `cpu_pct`.
-- @detail dispatch_cpu_pct: The rest.
-- @detail packet_copy_cpu_pct: The part of that in which packets were copied for XDP.
-- @detail lost_offload_cpu_pct: The part spent making and moving segments, because native XDP on a veth
--   turns off the other end's segmentation offload. It is an estimate.
-- @detail slow_path_cpu_pct: The part that all system calls pay while a single one is traced.
-- @detail walk_cpu_pct: The part in which the kernel looks for an iterator's next object.
-- @detail timing_cpu_pct: The part spent on run statistics that another tool keeps on.
-- @detail dispatch_samples: The samples in dispatch.
-- @detail stats_ns [/event]: The time in programs by the kernel's statistics, per event. It includes
--   part of the cost of measuring, and time with interrupts off, which a timer cannot sample.
-- @detail shared: Whether a cost shared with other hooks was split, which makes it an estimate.
-- @detail cpu_basis: Where the programs' time comes from: `samples`, or `stats` as in `top`.
-- @detail events_error: For estimated events, how far they may be from the truth.
-- @detail hook_type: The kind of hook.
-- @detail mode: For XDP, `native`, `generic` or `offloaded`.
-- @detail instances: How many programs it has.
-- @limit 30
-- @rank cpu_pct
-- @empty No BPF program was seen attached or running.
-- @topics samples shares programs
select hook, programs, events, program_ns, dispatch_ns, total_ns,
    cpu_pct, samples,
    nullif(concat_ws('; ',
        mode || ' mode',
        'copies ' || cast(round(100 * packet_copy_cpu_pct / nullif(cpu_pct, 0)) as bigint) || '%',
        'lost offload ' || cast(round(100 * lost_offload_cpu_pct / nullif(cpu_pct, 0)) as bigint) || '%',
        'slow path of all system calls ' || cast(round(100 * slow_path_cpu_pct / nullif(cpu_pct, 0)) as bigint) || '%',
        'walk ' || cast(round(100 * walk_cpu_pct / nullif(cpu_pct, 0)) as bigint) || '%',
        'another tool''s run statistics ' || cast(round(100 * timing_cpu_pct / nullif(cpu_pct, 0)) as bigint) || '%',
        case when has_others then 'includes other programs' end,
        case when cpu_basis = 'stats' then
            'CPU by run statistics, ' || case when dispatch_samples > 0 then 'with part of the' else 'without' end || ' dispatch'
        end,
        case when cpu_basis = 'samples' and events > 0 and samples between 1 and 29 then 'few samples' end,
        case when shared then 'split' end,
        case events_basis
            when 'scaled' then concat('events scaled', ' ' || pretty(events_error / nullif(events, 0), 'doubt'))
            when 'lower_bound' then 'events: lower bound'
        end,
        case when partly then 'has unrecorded programs' end
    ), '') as note,
    program_cpu_pct, dispatch_cpu_pct, packet_copy_cpu_pct, lost_offload_cpu_pct, slow_path_cpu_pct, walk_cpu_pct,
    timing_cpu_pct, dispatch_samples, stats_ns, shared, cpu_basis, events_error, hook_type, mode, instances
from (select *, program_cpu_pct + coalesce(dispatch_cpu_pct, 0) as cpu_pct from hook_costs)
order by round(cpu_pct, 9) desc nulls last, events desc nulls last, hook, hook_id

-- @note
select sentence from blind_spots where category <> 'classic'

-- @note
select 'split: hooks share some code, and its cost was divided by their events, or by their'
    || ' programs'' time where events were not counted. The sum is measured, and the parts are estimates'
from hook_costs
where shared
limit 1

-- @note
select case
    when stats = 'off' then 'figures per event need run-time statistics, which were off'
    when only_pids is not null or only_cpus is not null then
        'there are no figures per event, because -p or -C limited the samples but not the run counts'
    end
from recording
