-- The report `lines` for a dataset, in DuckDB or Spark.
select c.recording_id, c.host, c.program, c.prog_id, c.function, c.file, c.line, c.byte_offset,
    100 * sum(c.cpu_ns) / min(r.duration_ns) as cpu_pct, sum(c.samples) as samples,
    sum(c.self_samples) as self_samples, min(c.source) as source
from costs c join recordings r on r.recording_id = c.recording_id
where c.category = 'program'
group by c.recording_id, c.host, c.program, c.prog_id, c.function, c.file, c.line, c.byte_offset
order by cpu_pct desc, c.recording_id, c.prog_id, c.function, c.file, c.line, c.byte_offset
