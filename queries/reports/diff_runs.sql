-- Each program's runs in each batch of intervals: what `diff` divides by.
--
-- @column prog_id: The program.
-- @column batch: The batch.
-- @column runs: Its runs, scaled where statistics were on for part of the time.
-- @hidden
select s.prog_id, b.batch, sum(s.runs * b.run_scale) as runs
from interval_batches b join program_stats s on s.interval_id = b.interval_id
where s.runs > 0
group by 1, 2
order by 1, 2
