-- What each CPU counted, by event and mode, scaled up where events took turns on the PMU.
--
-- @column cpu: The CPU.
-- @column event: The event. `busy` is in nanoseconds.
-- @column mode: `all`, `user` or `kernel`.
-- @column total: The count, scaled to `enabled_ns`. Null if the event never got a counter.
-- @column raw_total: The count as it was read.
-- @column enabled_ns: For how long the event was wanted.
-- @column running_ns: For how long it was counted.
select
    cpu,
    event,
    mode,
    case
        when sum(running_ns) = 0 then null
        when sum(running_ns) >= sum(enabled_ns) then sum(value)
        -- Each interval is scaled by itself, since load and coverage change together. Those in
        -- which the event had no turn get the mean of the others.
        else cast(round(
            sum(cast(value as double) * enabled_ns / nullif(running_ns, 0))
            * sum(enabled_ns) / sum(case when running_ns > 0 then enabled_ns end)
        ) as bigint)
    end as total,
    case when sum(running_ns) > 0 then sum(value) end as raw_total,
    sum(enabled_ns) as enabled_ns,
    sum(running_ns) as running_ns
from counter_deltas
group by cpu, event, mode
