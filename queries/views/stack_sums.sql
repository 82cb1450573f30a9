-- The samples kept, added up by stack. Most reports need no other pass over the samples.
--
-- @column stack_id: The stack.
-- @column event_id: The sampled event.
-- @column samples: How many samples.
-- @column period: The sum of their periods.
-- @column weighted_period: The same, scaled as `interval_weights` says.
-- @cache
select stack_id, event_id, count(*) as samples, sum(period) as period,
    sum(weighted_period) as weighted_period
from weighted_samples
group by stack_id, event_id
