-- The samples are of only part of the host.
--
-- @topics samples
select 'only some of the host was recorded: ' || concat_ws(', ', '--prog ' || only_programs, '-p ' || only_pids, '-C ' || only_cpus)
    || case when only_pids is null and only_cpus is null then '' else '. Run counts are of the whole host, though' end
from recording
where only_pids is not null or only_cpus is not null or only_programs is not null and chosen(null)
