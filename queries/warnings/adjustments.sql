-- Something happened on the way that leaves a gap. Figures already allow for the changes of
-- statistics and frequency that the budget makes.
select distinct reason
from recording cross join adjustments
where (time_ns < to_ns or not windowed) and setting not in ('stats', 'frequency', 'budget')
order by reason
