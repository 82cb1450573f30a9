-- The kernel skipped 1% or more of a program's runs.
select case when count(*) = 1 then min(prog_id) end as prog_id, program, sum(cpu_pct) as cpu_pct,
    concat(program, ' misses ', cast(round(100.0 * sum(recursion_misses) / sum(recursion_misses + counted_runs)) as bigint),
        '% of its events, because the kernel skips it while a program is already running on that CPU.') as finding,
    concat('While it was counting, the kernel skipped it ', pretty(sum(recursion_misses), 'count'),
        ' times and ran it ', pretty(sum(counted_runs), 'count'), ' times.') as evidence,
    'Treat its results as incomplete, or attach it where neither it nor another program causes the event.' as next_step
from program_runs
where chosen(prog_id)
group by program, family_id
having sum(recursion_misses) >= greatest(10, 0.01 * sum(recursion_misses + counted_runs))
