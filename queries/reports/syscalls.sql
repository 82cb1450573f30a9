-- Time in the bpf() system call, by process and command.
--
-- This is what user space spends on maps and on loading programs. Programs that a call runs, and the
-- loop of a test run, are in `top` and `hooks` instead.
--
-- @column process: The process's name.
-- @column pid: Its id.
-- @column command: The command, such as `map_get_next_key`. Null where the recorder could not tell.
-- @column cpu_pct: Its CPU time as a percentage of one CPU.
-- @column samples: The samples behind it.
-- @detail cpu_ns: Its CPU time.
-- @detail cgroup: The path of the process's cgroup.
-- @limit 30
-- @empty No sample fell in a bpf() call, or --prog leaves them out.
select t.name as process, c.pid, coalesce(n.command, 'command ' || c.bpf_command) as command,
    c.cpu_pct, c.samples, c.cpu_ns, t.cgroup
from process_costs c
left join thread_names t on t.pid = c.pid and t.tid = c.pid
left join bpf_commands n on n.bpf_command = c.bpf_command
where not c.recorder and chosen(null)
order by round(c.cpu_ns) desc, c.samples desc, c.pid, c.bpf_command
