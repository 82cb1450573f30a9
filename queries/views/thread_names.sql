-- The name and cgroup that each thread was last seen with. A process has those of the thread whose
-- `tid` is its `pid`.
--
-- @column pid: The process.
-- @column tid: The thread.
-- @column name: Its name.
-- @column cgroup: The path of its cgroup.
-- @cache
select pid, tid,
    last_value(name order by time_ns, name) filter (where name is not null) as name,
    last_value(cgroup order by time_ns, cgroup) filter (where cgroup is not null) as cgroup
from threads
group by pid, tid
