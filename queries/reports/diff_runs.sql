-- What `diff` divides by, in each batch of intervals.
--
-- @column scope: `program`, `hook`, or `second` for the batch's length.
-- @column program: The program's name, or the names of a hook's programs.
-- @column batch: The batch.
-- @column divisor: The runs that can reach the program, the hook's events, or the seconds.
-- @hidden
select 'program' as scope, program, batch, cast(sum(runs) as double) as divisor
from interval_batches b
join (select interval_id, program, max(entry_runs) as runs from interval_runs group by 1, 2) r
    on r.interval_id = b.interval_id
where runs > 0
group by 2, 3
union all
select 'hook', programs, batch, cast(sum(i.events) as double)
from hook_costs h
join interval_hooks i on i.hook_id = h.hook_id
join interval_batches b on b.interval_id = i.interval_id
where h.dispatch_ns is not null
group by 2, 3
union all
select 'second', null, batch, sum(length_ns) / 1e9 from interval_batches group by 3
