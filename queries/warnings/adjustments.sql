-- The recorder changed a setting on the way. One sentence for each setting: its last change.
select concat(
    case when setting <> 'budget' then
        'the recorder changed ' || setting || ' to ' || last_value(value order by time_ns, value)
        || ' after ' || pretty(max(time_ns - start_ns), 'ns')
        || case when count(*) > 1 then ' (the last of ' || count(*) || ' changes)' else '' end || ': '
    end,
    last_value(reason order by time_ns, value))
from recording cross join adjustments
where (time_ns < to_ns or not windowed)
    -- The warning about scaled run counts says this.
    and setting <> 'stats'
group by setting
order by setting
