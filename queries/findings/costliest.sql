-- What costs most, and where in it the time goes. This is always said, even where no other rule
-- names a cause.
with most as (
    select * from spenders where is_telling order by cpu_pct desc, category, name, family_id limit 1
), places as (
    select c.file, c.line, c.map, c.operation,
        case
            when c.category in ('dispatch', 'classic') then case c.part
                when 'packet_copy' then 'copying packets' when 'lost_offload' then 'the loss of segmentation offload'
                when 'slow_path' then 'the slow path of all system calls' when 'walk' then 'the walk'
                when 'timing' then 'another tool''s run statistics'
                when 'seccomp' then 'seccomp' when 'packet_filter' then 'filtering packets' end
            when c.map is null then coalesce(c.kernel_function, c.command)
        end as callee,
        case when min(c.map_id) = max(c.map_id) then min(c.map_id) end as map_id,
        min(c.source) as source, sum(c.cpu_pct) as cpu_pct
    from most m join costs c on coalesce(c.program, c.hook, c.process) = m.name and c.category = m.category
    where (c.family_id is not distinct from m.family_id) and c.chosen and c.samples > 0 and not m.by_stats
    group by 1, 2, 3, 4, 5
    order by 8 desc, 1, 2, 3, 4, 5
    limit 1
)
select case when category = 'program' then name end as program, prog_id,
    case when category = 'dispatch' then name end as hook, p.map, p.map_id, p.file, p.line, m.cpu_pct, m.samples,
    concat(
        case category
            when 'dispatch' then case when p.callee is null then 'Getting from ' || name || ' to its programs costs'
                else 'The kernel''s work for ' || name || ' costs' end
            when 'classic' then 'The classic BPF filters that run in ' || name || ' cost'
            when 'bpf_syscall' then 'The bpf() calls of ' || name || ' cost'
            else name || case when instances > 1 then ' (' || instances || ' programs)' else '' end || ' costs'
        end,
        ' most: ', pretty(m.cpu_pct, 'pct'), '% of one CPU.',
        case when coalesce(p.map, p.callee, p.file) is not null then concat(
            ' The largest part, ', cast(round(100 * p.cpu_pct / nullif(m.cpu_pct, 0)) as bigint), '%, is ',
            case
                when category = 'bpf_syscall' then concat('the command ', coalesce(operation, callee), ' on the map ' || nullif(p.map, 'unknown'))
                when category in ('dispatch', 'classic') then concat(callee, ' of the map ' || p.map)
                when p.map is not null then concat('the ', operation, ' in ', coalesce('the map ' || nullif(p.map, 'unknown'), 'a map'))
                when callee is not null then 'the call of ' || callee
                else 'its own code'
            end,
            ' at ' || regexp_replace(p.file, '.*/', '') || ':' || p.line, '.') end) as finding,
    case
        when by_stats then 'Samples cannot see ' || case when m.samples > 0 then 'all of it' else 'it' end
            || ', so its share of one CPU comes from the kernel''s run statistics.'
        else 'It has ' || pretty(m.samples, 'count') || ' samples.'
    end as evidence,
    case
        when category = 'dispatch' then 'Run brr-analyze hooks for the cost of each event.'
        when category = 'classic' then 'Run brr-analyze classic for the share of each process''s time.'
        when operation = 'map_get_next_key' then
            'Walk the map less often, or read it with BPF_MAP_LOOKUP_BATCH.'
        when category = 'bpf_syscall' then 'Run brr-analyze syscalls for its commands.'
        when by_stats then 'To see its lines, record on a host with a hardware PMU, or mark sections in it.'
        else 'Run brr-analyze annotate --prog ' || name || '.'
    end as next_step
from most m left join places p on true
