-- Getting from a hook to its programs costs more than they do, by over two standard deviations.
select prog_id, case when instances = 1 then programs end as program, hook, dispatch_cpu_pct as cpu_pct,
    dispatch_samples as samples,
    'Getting to ' || case when instances = 1 then programs else instances || ' programs' end || ' from ' || hook
        || ' costs more than running ' || case when instances = 1 then 'it.' else 'them.' end as finding,
    concat('Dispatch took ', pretty(dispatch_cpu_pct, 'pct'), '% of one CPU (', pretty(dispatch_samples, 'count'),
        ' samples), against ', pretty(program_cpu_pct, 'pct'), '% (', pretty(samples - dispatch_samples, 'count'), ').',
        case when shared then ' Hooks share this code, so the split between them is an estimate.' end,
        case when taxes_others then
            ' Every other system call on the host pays for it too, since all take a slower path while one is traced.' end)
        as evidence,
    case
        when hook_type like 'u%probe%' or hook_type = 'usdt' then
            'Each hit enters the kernel. Probe a function that is called less often, or fewer processes.'
        when hook_type like 'k%probe%' then 'Attach with fentry or fexit, or to a tracepoint.'
        when hook_type = 'iter' then 'The kernel visits every element for it. Run the iterator less often.'
        -- No raw tracepoint stands for a single system call.
        when taxes_others then 'A faster program gains little here. Detach it when it is not needed.'
        when hook_type = 'tracepoint' then 'Attach to the raw tracepoint (tp_btf), which copies no arguments.'
        else 'A faster program gains little here. Attach where there are fewer events.'
    end as next_step
from hook_costs
where samples >= 50 and cpu_basis = 'samples' and not partly and dispatch_cpu_pct > program_cpu_pct
    and 2 * dispatch_samples - samples > 2 * sqrt(samples)
