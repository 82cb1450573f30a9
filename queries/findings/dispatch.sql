-- Getting from a hook to its programs costs more than they do, by over two standard deviations.
with costs as (
    select hook_id, bool_or(shared) as shared,
        sum(case when in_programs then 0 else samples end) as samples,
        sum(case when in_programs then samples else 0 end) as program_samples,
        sum(case when in_programs then 0 else cpu_pct end) as cpu_pct,
        sum(case when in_programs then cpu_pct else 0 end) as program_pct
    from hook_costs
    where not recorder
    group by hook_id
), named as (
    select h.hook_id, h.hook, h.hook_type, count(*) as programs, min(h.prog_id) as prog_id,
        min(n.program) as program
    from program_hooks h join program_names n on n.prog_id = h.prog_id
    where h.hook <> 'test_run'
    group by 1, 2, 3
    having bool_or(chosen(h.prog_id))
)
select case when programs = 1 then prog_id end as prog_id, case when programs = 1 then program end as program,
    hook, cpu_pct, cast(round(samples) as bigint) as samples,
    'Getting to ' || case when programs = 1 then program else programs || ' programs' end || ' from ' || hook
        || ' costs more than running ' || case when programs = 1 then 'it.' else 'them.' end as finding,
    concat('Dispatch took ', pretty(cpu_pct, 'pct'), '% of one CPU (', pretty(round(samples), 'count'),
        ' samples), against ', pretty(program_pct, 'pct'), '% (', pretty(round(program_samples), 'count'), ').',
        case when shared then ' Hooks share this code, so the split between them is an estimate.' end,
        case when only_programs is not null then
            ' Some of it may be for programs that the recording leaves out.' end) as evidence,
    case
        when hook_type like 'u%probe%' or hook_type = 'usdt' then
            'Each hit enters the kernel. Probe a function that is called less often, or fewer processes.'
        when hook_type like 'k%probe%' then 'Attach with fentry or fexit, or to a tracepoint.'
        when hook_type = 'tracepoint' then 'Attach to the raw tracepoint (tp_btf), which copies no arguments.'
        else 'A faster program gains little here. Attach where there are fewer events.'
    end as next_step
from recording cross join costs c join named n on n.hook_id = c.hook_id
where samples + program_samples >= 50 and cpu_pct > program_pct
    and samples - program_samples > 2 * sqrt(samples + program_samples)
