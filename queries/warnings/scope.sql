-- The samples are of only part of the host.
--
-- @topics samples
with limits as (
    select only_programs, only_pids, case when not spares_cpus then only_cpus end as only_cpus,
        case when spares_cpus then only_cpus end as sampled_cpus, stats
    from recording
)
select unnest([
    case when only_pids is not null or only_cpus is not null or only_programs is not null and chosen(null) then
        'only some of the host was recorded: ' || concat_ws(', ', '--prog ' || only_programs, '-p ' || only_pids, '-C ' || only_cpus)
        || case when only_pids is null and only_cpus is null or stats = 'off' then '' else '. Run counts are of the whole host, though' end
    end,
    'isolated CPUs were not sampled, so lines, maps and dispatch are those of the CPUs ' || sampled_cpus
        || '. Programs'' CPU time is that of the whole host, by the kernel''s run statistics'
])
from limits
