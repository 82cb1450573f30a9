-- The report `top` for a dataset, in DuckDB or Spark.
select p.recording_id, p.host, p.program, p.prog_id, p.type,
    case when p.sampled then 100 * coalesce(c.cpu_ns, 0) / r.duration_ns end as cpu_pct,
    p.runs, p.runs_basis, p.avg_ns,
    case when p.sampled then coalesce(c.samples, 0) end as samples,
    case when p.sampled then coalesce(c.self_samples, 0) end as self_samples
from programs p
join recordings r on r.recording_id = p.recording_id
left join (
    select recording_id, prog_id, sum(cpu_ns) as cpu_ns, sum(samples) as samples,
        sum(self_samples) as self_samples
    from costs
    group by recording_id, prog_id
) c on c.recording_id = p.recording_id and c.prog_id = p.prog_id
order by cpu_pct desc nulls last, p.recording_id, p.prog_id
