-- The report `maps` for a dataset, in DuckDB or Spark.
select m.recording_id, m.host, m.program, m.prog_id, m.process, m.pid, m.map, m.map_id, m.map_type,
    m.size_bytes, m.operation, m.function, m.file, m.line, m.byte_offset,
    100 * sum(m.cpu_ns) / min(r.duration_ns) as cpu_pct, sum(m.samples) as samples
from map_operations m join recordings r on r.recording_id = m.recording_id
group by m.recording_id, m.host, m.program, m.prog_id, m.process, m.pid, m.map, m.map_id, m.map_type,
    m.size_bytes, m.operation, m.function, m.file, m.line, m.byte_offset
order by cpu_pct desc, m.recording_id, m.prog_id, m.pid, m.function, m.byte_offset, m.map, m.operation
