-- The recording is cut short, made up, or of only part of the host.
select unnest([
    case when stop_reason is null then
        'the recording is incomplete: the recorder was killed or is still running, or the file was'
        || ' cut. It holds ' || pretty(duration_ns, 'ns') end,
    case when stop_reason = 'error' then 'the recorder stopped early, on an error' end,
    'this recording is synthetic: ' || synthetic,
    'only some of the host was recorded: ' || nullif(concat_ws(', ',
        '--prog ' || only_programs, '-p ' || only_pids, '-C ' || only_cpus), ''),
    case when only_pids is not null or only_cpus is not null then
        'run counts are of the whole host, though samples are not' end
])
from recording
