-- The stacks of programs and of dispatch, each with its place in the source and its map.
--
-- @column category: `program` or `dispatch`.
-- @column hook: For dispatch, the hook, where only one is possible.
-- @column program: The program.
-- @column prog_id: Its id.
-- @column function: The innermost of its functions.
-- @column file: The source file.
-- @column line: The line.
-- @column source: Its text.
-- @column map: The map that it was using.
-- @column operation: What it was doing with it.
-- @column path: The kernel functions that it called, outermost first. For dispatch, the one running.
-- @column samples: The samples.
-- @column cpu_pct: Their CPU time as a percentage of one CPU.
-- @hidden
with paths as (
    select c.stack_id, array_agg(f.name order by s.depth desc) as path
    from functions f
    join (stack_costs c join stacks s on s.stack_id = c.stack_id and s.depth < coalesce(c.depth, 1))
        on f.function_id = s.function_id
    where c.category = 'program' and chosen(c.prog_id)
    group by c.stack_id
), foreign_shares as (
    -- What is the recorder's, or is for programs left out, is no part of a stack that hooks share.
    select hook_set_id, sum(share) as share
    from hook_shares
    where recorder or hook_id not in (select hook_id from program_hooks where chosen(prog_id))
    group by hook_set_id
), costs as (
    select c.*, case when c.category = 'dispatch' then 1 - coalesce(w.share, 0) else 1 end as share
    from stack_costs c left join foreign_shares w on w.hook_set_id = c.hook_set_id
    where c.category = 'dispatch' or c.category = 'program' and chosen(c.prog_id)
)
select c.category, c.hook, c.program, c.prog_id, c.function, c.file, c.line, c.source, m.map, m.operation,
    case when c.category = 'dispatch' then [c.leaf_function] else p.path end as path,
    c.samples * c.share as samples, c.cpu_pct * c.share as cpu_pct
from costs c
left join stack_maps m on m.stack_id = c.stack_id and m.event_id = c.event_id
left join paths p on p.stack_id = c.stack_id
where c.share > 1e-9
order by c.stack_id
