-- Programs whose cost nothing measured.
--
-- @topics samples
select 'the cost of ' || array_to_string(array_agg(distinct program order by program)[1:3], ', ')
    || case when count(distinct program) > 3 then ' and others' else '' end
    || ' is unknown, and is in no total: a timer cannot sample code that runs with interrupts off,'
    || ' and run statistics were off. Record without --stats off'
from program_runs
where runs_basis = 'stats_off' and cpu_basis is null and samples = 0 and chosen(prog_id)
having count(*) > 0
