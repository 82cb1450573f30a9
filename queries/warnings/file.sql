-- The recording is cut short, or made up.
select unnest([
    case when stop_reason is null then
        'the recording is incomplete: the recorder was killed or is still running, or the file was'
        || ' cut. It holds ' || pretty(duration_ns, 'ns') end,
    case when stop_reason = 'error' then 'the recorder stopped early, on an error' end,
    'this recording is synthetic: ' || synthetic
])
from recording
