-- Getting from a hook to its programs costs more than they do, by over two standard deviations. The
-- named parts of dispatch have rules of their own.
with hooks as (
    select *, samples - dispatch_samples as program_samples,
        dispatch_cpu_pct - coalesce(packet_copy_cpu_pct, 0) - coalesce(lost_offload_cpu_pct, 0)
            - coalesce(slow_path_cpu_pct, 0) - coalesce(walk_cpu_pct, 0) - coalesce(timing_cpu_pct, 0) as calling_cpu_pct
    from hook_costs
)
select prog_id, case when instances = 1 then programs end as program, hook, calling_cpu_pct as cpu_pct,
    calling_samples as samples,
    'Getting to ' || case when instances = 1 then programs else instances || ' programs' end || ' from ' || hook
        || ' costs more than running ' || case when instances = 1 then 'it.' else 'them.' end as finding,
    concat('Dispatch took ', pretty(calling_cpu_pct, 'pct'), '% of one CPU (', pretty(calling_samples, 'count'),
        ' samples), against ', pretty(program_cpu_pct, 'pct'), '% (', pretty(program_samples, 'count'), ').',
        case when shared then ' Hooks share this code, so the split between them is an estimate.' end)
        as evidence,
    case
        when hook_type like 'u%probe%' or hook_type = 'usdt' then
            'Each hit enters the kernel. Probe a function that is called less often, or fewer processes.'
        when hook_type like 'k%probe%' then 'Attach with fentry or fexit.'
        -- No raw tracepoint stands for a single system call.
        when taxes_others then 'A faster program gains little here. Detach it when it is not needed.'
        when hook_type = 'tracepoint' then 'Attach to the raw tracepoint (tp_btf), which copies no arguments.'
        else 'A faster program gains little here. Attach where there are fewer events.'
    end as next_step
from hooks
where calling_samples + program_samples >= 50 and cpu_basis = 'samples' and not partly
    and calling_cpu_pct > program_cpu_pct and calling_samples >= caused_samples
    and calling_samples - program_samples > 2 * sqrt(calling_samples + program_samples)
