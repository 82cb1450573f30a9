-- A program spends 15% of its time or more waking the reader of a ring or perf buffer.
select p.prog_id, p.program, p.map_id, p.map, p.file, p.line, p.cpu_pct, p.samples,
    p.share || ' waking the reader of ' || p.map || '.' as finding, p.evidence,
    case when m.map_type = 'ringbuf'
        then 'A ring wakes its reader for each event that finds it empty. Submit with BPF_RB_NO_WAKEUP, and'
            || ' have the reader poll on a timer.'
        else 'A perf buffer wakes its reader for each event by default. Open it with a larger wakeup_events'
            || ' (sample_period in libbpf), and have the reader poll on a timer too.'
    end as next_step
from program_parts p join maps m on m.map_id = p.busiest_map_id
where p.part = 'wakeup' and p.least_pct >= 15
