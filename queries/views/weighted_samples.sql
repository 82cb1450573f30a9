-- The samples kept, each with its weight.
--
-- @column time_ns: As in `samples`.
-- @column interval_id: As in `samples`.
-- @column cpu: As in `samples`.
-- @column pid: As in `samples`.
-- @column tid: As in `samples`.
-- @column event_id: As in `samples`.
-- @column period: As in `samples`.
-- @column stack_id: As in `samples`.
-- @column stats_on: As in `samples`.
-- @column bpf_command: As in `samples`.
-- @column data_address: As in `samples`.
-- @column weighted_period: The period, scaled as `interval_weights` says.
select s.*, s.period * case when s.stats_on then w.on_weight else w.off_weight end as weighted_period
from interval_weights w join samples s on s.interval_id = w.interval_id
