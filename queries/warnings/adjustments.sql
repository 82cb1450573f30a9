-- Something changed on the way that leaves a gap. One sentence for each setting: its last change.
-- Figures already allow for the changes of statistics and frequency that the budget makes.
select concat('after ', pretty(max(time_ns - start_ns), 'ns'), ': ', last_value(reason order by time_ns, value))
from recording cross join adjustments
where (time_ns < to_ns or not windowed) and setting not in ('stats', 'frequency', 'budget')
group by setting
order by setting
