-- The whole cost of each attach point: its programs, and the dispatch that leads to them.
--
-- Much of a probe's cost can lie outside its program, where run-time statistics don't look: traps,
-- trampolines and a tracepoint's glue. Both parts come from samples, without the cost of measuring.
-- A program with several attach points has one row for them all, as its runs are counted together.
--
-- @column hook: The attach point. `test_run` is `BPF_PROG_TEST_RUN`, and `unknown:TYPE` is for
--   programs that ran with no attachment that could be found.
-- @extra programs: The names of the programs that it runs, and of those that they call.
-- @column events: How often it ran its programs. Null where that was not counted.
-- @column program_ns [/event]: The time in programs, per event.
-- @column dispatch_ns [/event]: The time in dispatch, per event.
-- @extra total_ns [/event]: Their sum: what an event is slowed by.
-- @column cpu_pct: The CPU time of both, as a percentage of one CPU.
-- @column samples: The samples behind it.
-- @column note: What to know about the figures.
-- @detail program_cpu_pct: The programs' part of `cpu_pct`.
-- @detail dispatch_cpu_pct: The rest.
-- @detail dispatch_samples: The samples in dispatch.
-- @detail stats_ns [/event]: The time in programs by the kernel's statistics, per event. It includes
--   part of the cost of measuring, and time with interrupts off, which a timer cannot sample.
-- @detail shared: Whether a cost shared with other hooks was split, which makes it an estimate.
-- @detail hook_type: The kind of hook.
-- @detail instances: How many programs it has.
-- @limit 30
-- @empty No BPF program was attached or ran during the recording.
with named as (
    select h.hook_id, h.hook, h.hook_type, count(*) as instances,
        string_agg(distinct r.program, ', ' order by r.program) as programs,
        bool_or(r.runs_basis = 'scaled') as scaled, bool_or(r.runs_basis = 'not_selected') as partly,
        bool_or(r.runs is not null) as counted, bool_or(r.undersampled) as undersampled
    from program_hooks h join program_runs r on r.prog_id = h.prog_id
    where not h.recorder and h.hook_id in (select hook_id from program_hooks where chosen(prog_id))
    group by h.hook_id, h.hook, h.hook_type
), fired as (
    select i.hook_id, sum(i.events) as events,
        sum(i.events) filter (where g.hook_id is null) as polled_events,
        sum(i.stats_ns) filter (where g.hook_id is null) as polled_stats_ns
    from hook_gaps g
    right join hook_intervals i on g.hook_id = i.hook_id and g.interval_id = i.interval_id
    group by i.hook_id
), costs as (
    select hook_id, bool_or(shared) as shared, sum(samples) as samples,
        sum(samples) filter (where not in_programs) as dispatch_samples,
        sum(cpu_ns) filter (where in_programs) as program_ns,
        sum(cpu_ns) filter (where not in_programs) as dispatch_ns,
        sum(cpu_pct) filter (where in_programs) as program_pct,
        sum(cpu_pct) filter (where not in_programs) as dispatch_pct
    from hook_costs
    group by hook_id
), gap_samples as (
    select s.interval_id, s.stack_id, s.event_id, sum(s.weighted_period) as weight
    from (select distinct interval_id from hook_gaps) g
    join weighted_samples s on s.interval_id = g.interval_id
    group by s.interval_id, s.stack_id, s.event_id
), gap_costs as (
    select g.hook_id,
        sum(h.share * s.weight * c.cpu_ns / nullif(c.weighted_period, 0))
            filter (where c.prog_id is not null) as program_ns,
        sum(h.share * s.weight * c.cpu_ns / nullif(c.weighted_period, 0))
            filter (where c.prog_id is null) as dispatch_ns
    from gap_samples s
    join stack_costs c on c.stack_id = s.stack_id and c.event_id = s.event_id
    join hook_shares h on h.hook_set_id = c.hook_set_id
    join hook_gaps g on g.hook_id = h.hook_id and g.interval_id = s.interval_id
    group by g.hook_id
), sampling as (
    select max(case when unit_ns is not null then 0.0 end) as zero from event_totals
), joined as (
    select n.*, f.events, coalesce(c.shared, false) as shared, f.polled_stats_ns, f.polled_events,
        n.hook_id in (select hook_id from hook_gaps) as unloaded,
        coalesce(c.samples, 0) as samples, coalesce(c.dispatch_samples, 0) as dispatch_samples,
        coalesce(c.program_pct, zero) as program_pct, coalesce(c.dispatch_pct, zero) as dispatch_pct,
        greatest(coalesce(c.program_ns, 0) - coalesce(g.program_ns, 0), 0) as program_ns,
        greatest(coalesce(c.dispatch_ns, 0) - coalesce(g.dispatch_ns, 0), 0) as dispatch_ns,
        -- Without a sample, or with samples of only part of the host, there is no figure per event.
        case when c.samples > 0 and r.only_pids is null and r.only_cpus is null
            then nullif(f.polled_events, 0) + zero end as divisor,
        -- Rounding the running total keeps the sum of split samples whole.
        sum(coalesce(c.samples, 0)) over (order by n.hook_id) as so_far
    from recording r cross join sampling cross join named n
    left join fired f on f.hook_id = n.hook_id
    left join costs c on c.hook_id = n.hook_id
    left join gap_costs g on g.hook_id = n.hook_id
)
select hook, programs, case when counted then cast(round(events) as bigint) end as events,
    -- Among few samples, having none says nothing about a part.
    case when samples >= 30 or samples > dispatch_samples then program_ns / divisor end as program_ns,
    case when samples >= 30 or dispatch_samples > 0 then dispatch_ns / divisor end as dispatch_ns,
    case when samples >= 30 or samples > dispatch_samples and dispatch_samples > 0
        then (program_ns + dispatch_ns) / divisor end as total_ns,
    program_pct + dispatch_pct as cpu_pct,
    cast(round(so_far + 1e-6) - round(so_far - samples + 1e-6) as bigint) as samples,
    nullif(concat_ws('; ',
        case when undersampled then 'statistics say ' || pretty(polled_stats_ns / nullif(polled_events, 0), 'ns') end,
        case when divisor > 0 and samples < 30 then 'few samples' end,
        case when shared then 'split' end,
        case when scaled then 'events scaled' when unloaded and counted then 'events: lower bound' end,
        case when partly then 'has unrecorded programs' end
    ), '') as note,
    program_pct as program_cpu_pct, dispatch_pct as dispatch_cpu_pct,
    cast(round(dispatch_samples) as bigint) as dispatch_samples,
    polled_stats_ns / nullif(polled_events, 0) as stats_ns, shared, hook_type, instances
from joined
order by round(program_pct + dispatch_pct, 9) desc nulls last, events desc nulls last, hook, hook_id

-- @note
select 'split: hooks share some code, and its cost was divided by their events, or by their'
    || ' programs'' time where events were not counted. The sum is measured; the parts are estimates'
from hook_costs
where shared and not recorder and hook_id in (select hook_id from program_hooks where chosen(prog_id))
limit 1

-- @note
select case
    when stats = 'off' then 'figures per event need run-time statistics, which were off'
    when only_pids is not null or only_cpus is not null then
        'there are no figures per event, because -p or -C limited the samples but not the run counts'
    end
from recording
