-- The slowest single spans, with the BPF programs that ran inside them.
--
-- @option pair text: Only what has this text in its name.
-- @column pair: The pair, function or program.
-- @column rank: 1 for its slowest span.
-- @column duration_ns: How long the span took.
-- @column elapsed_ns: When it began, from the start of the recording.
-- @column process: The process in which it began.
-- @column pid: Its id.
-- @column tid: The thread.
-- @column cpu: The CPU on which it began.
-- @column programs: The programs sampled on that thread meanwhile, each with its number of samples.
-- @detail start_ns: When it began, on the clock of the samples.
-- @detail probe_id: Its id in the `span_` tables.
-- @hidden
-- @limit 30
-- @empty No single span was recorded.
with inside as (
    select probe_id, rank,
        string_agg(program || ' (' || samples || ')', ', ' order by samples desc, program) as programs
    from slow_span_programs
    where category = 'program' and chosen(prog_id)
    group by probe_id, rank
)
select s.pair, s.rank, s.duration_ns, s.start_ns - r.start_ns as elapsed_ns, t.name as process,
    s.pid, s.tid, s.cpu, i.programs, s.start_ns, s.probe_id
from recording r cross join slow_spans s
left join (select * from thread_names where tid = pid) t on t.pid = s.pid
left join inside i on i.probe_id = s.probe_id and i.rank = s.rank
where strpos(s.pair, coalesce($pair, '')) > 0
order by s.probe_id, s.rank

-- @note
select t.pair || ': the slowest span, of ' || pretty(t.max_ns, 'ns') || ', is not among the single'
    || ' spans, of which ' || pretty(t.singles_dropped, 'count') || ' were dropped'
from span_totals t left join slow_spans s on s.probe_id = t.probe_id and s.rank = 1
where t.grain = 'pair' and s.duration_ns < t.max_ns and strpos(t.pair, coalesce($pair, '')) > 0
order by t.probe_id
