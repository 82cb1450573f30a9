-- The BPF programs that ran inside the slow spans, from the samples taken on each span's thread.
--
-- @option pair text: Only what has this text in its name.
-- @column pair: The pair, function or program.
-- @column program: The program, or in brackets what else of BPF's was running.
-- @column prog_id: The kernel's id.
-- @column time_pct [% of their time]: Its estimated share of the slow spans' time.
-- @column cpu_ns: Its estimated time inside them.
-- @column samples: The samples behind that.
-- @column seen_in: In how many of the slow spans it was sampled.
-- @column slow_spans: How many slow spans there are.
-- @detail category: `program`, `dispatch`, `bpf_syscall` or `recorder`.
-- @detail slow_ns: The sum of their durations.
-- @detail probe_id: Its id in the `span_` tables.
-- @hidden
-- @limit 30
-- @empty No BPF program was sampled inside the slow spans.
-- @topics samples
with slow as (
    select probe_id, pair, count(*) as slow_spans, sum(duration_ns) as slow_ns
    from slow_spans
    where strpos(pair, coalesce($pair, '')) > 0
    group by probe_id, pair
)
select s.pair, p.program, p.prog_id, 100 * sum(p.cpu_ns) / nullif(s.slow_ns, 0) as time_pct,
    sum(p.cpu_ns) as cpu_ns, sum(p.samples) as samples, count(*) as seen_in, s.slow_spans,
    p.category, s.slow_ns, s.probe_id
from slow s join slow_span_programs p on p.probe_id = s.probe_id
where chosen(p.prog_id)
group by s.probe_id, s.pair, s.slow_spans, s.slow_ns, p.category, p.program, p.prog_id
order by s.probe_id, samples desc, p.program, p.prog_id

-- @note
with inside as (
    select probe_id, sum(samples) as samples from slow_span_programs group by probe_id
)
select t.pair || ': the shares of the slow spans rest on only ' || i.samples
    || ' samples; record for longer, or with a higher -F'
from span_totals t join inside i on i.probe_id = t.probe_id
where t.grain = 'pair' and i.samples < 30 and strpos(t.pair, coalesce($pair, '')) > 0
order by t.probe_id
