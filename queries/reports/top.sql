-- Programs, by the CPU that they cost.
--
-- CPU comes from samples, and belongs to the innermost program: one that is tail-called has its own.
-- Runs and their average time come from the kernel's statistics, which charge such a program to the
-- one that was entered. What it costs to reach a program is in `hooks`.
--
-- @option by program|name|owner|attach|tag = program: Give one row to the programs that share this.
-- @column group: What the row's programs share, with `--by`.
-- @column program: The full name; in a group, that of the costliest.
-- @column prog_id: The kernel's id. Null for a group of several.
-- @column instances: How many programs the row has, with `--by`.
-- @extra type: The program type.
-- @column cpu_pct: Its CPU time, with the kernel code that it called, as a percentage of one CPU.
-- @column runs: How often it ran during the recording. Null where that was not counted.
-- @column avg_ns [/run]: The average time of a run, by the kernel's statistics. It includes tail
--   calls, extensions, and part of the cost of measuring.
-- @column samples: The samples behind `cpu_pct`.
-- @extra self_samples: Those in the program's own code.
-- @extra attach: The hooks from which it is reached.
-- @column note: What to know about the figures.
-- @detail runs_basis: `exact`, `scaled` or `lower_bound`; for null runs, the reason: `tail_called`,
--   `freplace`, `not_selected`, `stats_off`, `unloaded` or `uncounted`.
-- @detail cpu_ns: Its CPU time.
-- @detail owner: The process that loaded it, or else one that holds it, or else its pin.
-- @detail tag: The kernel's hash of its instructions.
-- @limit 30
-- @empty No BPF program was loaded during the recording.
with listed as (
    select r.*, p.type, p.tag, p.owner, p.attach,
        case $by
            when 'name' then r.program
            when 'owner' then coalesce(p.owner, '(no known owner)')
            when 'attach' then coalesce(p.attach, '(not attached)')
            when 'tag' then p.tag
        end as shared,
        -- A group's count is as weak as that of its weakest member.
        case
            when r.runs_basis = 'scaled' then 2
            when r.runs_basis in ('lower_bound', 'unloaded', 'uncounted', 'not_selected') then 1
        end as doubt
    from program_runs r join program_lifetimes p on p.prog_id = r.prog_id
    where chosen(r.prog_id) and not p.recorder
), grouped as (
    select shared, count(*) as instances, min(prog_id) as first_id,
        first_value(program order by cpu_ns desc nulls last, prog_id) as program,
        case when min(type) = max(type) then min(type) end as type,
        case when min(attach) = max(attach) then min(attach) end as attach,
        case when min(owner) = max(owner) then min(owner) end as owner,
        case when min(tag) = max(tag) then min(tag) end as tag,
        sum(cpu_pct) as cpu_pct, sum(cpu_ns) as cpu_ns, sum(runs) as runs,
        sum(stats_ns) / nullif(sum(runs), 0) as avg_ns,
        sum(samples) as samples, sum(self_samples) as self_samples,
        bool_or(undersampled) as undersampled,
        max(calls) filter (where runs > 0) as calls,
        max(called_by) filter (where runs > 0) as called_by,
        case
            when count(runs) = 0 then min(runs_basis)
            when max(doubt) = 2 then 'scaled'
            when max(doubt) = 1 then 'lower_bound'
            else 'exact'
        end as runs_basis
    from listed
    group by shared, case when $by = 'program' then prog_id end
)
select shared as "group", program, case when instances = 1 then first_id end as prog_id,
    case when $by <> 'program' then instances end as instances,
    type, cpu_pct, runs, avg_ns, samples, self_samples, attach,
    nullif(concat_ws('; ',
        case when undersampled then 'CPU may be too low' end,
        case runs_basis
            when 'scaled' then 'runs scaled'
            when 'lower_bound' then 'runs: lower bound'
            when 'tail_called' then 'tail-called'
            when 'freplace' then 'freplace extension'
            when 'not_selected' then 'not recorded'
            when 'unloaded' then 'unloaded'
            when 'uncounted' then 'no run counted'
        end,
        case calls when 'tail_call' then 'avg has tail calls' when 'freplace' then 'avg has extensions' end,
        case when called_by is not null and instances = 1 then 'direct runs only' end
    ), '') as note,
    runs_basis, cpu_ns, owner, tag
from grouped
order by round(cpu_ns) desc nulls last, runs desc nulls last, program, first_id

-- @note
select distinct case runs_basis
    when 'stats_off' then 'there are no run counts, because run-time statistics were off'
    when 'tail_called' then 'a tail-called program has no run count: the kernel adds its time to the'
        || ' average of the program that was entered. Its CPU share is its own'
    when 'freplace' then 'an freplace extension has no run count: the kernel adds its time to the'
        || ' average of the program that it extends. Its CPU share is its own'
    when 'lower_bound' then 'a program that unloads takes its last counts with it, so its runs are a'
        || ' lower bound; its average is of the runs counted'
    end as note
from program_runs
where chosen(prog_id)
order by note
