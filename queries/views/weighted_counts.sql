-- The samples not kept, with their weights.
--
-- @column interval_id: As in `sample_counts`.
-- @column cpu: As in `sample_counts`.
-- @column pid: As in `sample_counts`.
-- @column event_id: As in `sample_counts`.
-- @column user_mode: As in `sample_counts`.
-- @column stats_on: As in `sample_counts`.
-- @column samples: As in `sample_counts`.
-- @column period: As in `sample_counts`.
-- @column weighted_period: The period, scaled as `interval_weights` says.
select c.*, c.period * case when c.stats_on then w.on_weight else w.off_weight end as weighted_period
from interval_weights w join sample_counts c on c.interval_id = w.interval_id
