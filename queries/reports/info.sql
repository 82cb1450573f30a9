-- What was recorded, where and how, and how good the data is.
--
-- @column host: The host's name.
-- @column kernel: Its kernel's release.
-- @column arch: Its architecture.
-- @column cpu_model: The model of its CPUs.
-- @column cpus: How many were online.
-- @column clock_source: The kernel's clock source, which sets the cost of a clock read.
-- @column started: The start of the time analyzed, in UTC.
-- @column duration_ns: The time analyzed.
-- @column complete: Whether the recorder closed the file, and none of it is damaged.
-- @column stop_reason: Why the recorder stopped.
-- @column events: The sampled events, with their rates at the start.
-- @column stats: The recorder's `--stats`.
-- @column samples: All samples delivered, of all events.
-- @column kept_samples: Those kept with their stacks. The others were only counted.
-- @column lost_samples: The samples that the kernel dropped, as it does when a ring is full.
-- @column throttles: How often the kernel paused sampling.
-- @column programs: The programs seen, without the recorder's own.
-- @column maps: The maps seen, likewise.
-- @column links: The attachments seen, likewise.
-- @column recorder_cpu_pct: The recorder's process, its probes and its run statistics, as a percentage
--   of one CPU. The summary and `breakdown` have the same figure.
-- @column recorder_memory_bytes: The most memory that it had resident at the end of an interval.
-- @column adjusted: The settings that the recorder changed on the way, each with its last value.
-- @column unavailable: What the recorder would have used, and why it could not.
-- @column redactions: What was removed from this copy for sharing.
-- @column synthetic: Which of the data was made up, if any.
-- @column note: The recorder's `--note`.
-- @column command_line: The recorder's arguments.
-- @column tool_version: The recorder's version.
-- @column recording_id: A random id of the file.
-- @detail run_id: A random id, shared by the files that one recorder rotated through.
-- @detail format_version: The version of the file format.
-- @detail mitigations: The kernel's word on each CPU vulnerability that affects the host.
with sampled as (
    select coalesce(sum(t.samples), 0) as samples, coalesce(sum(t.kept_samples), 0) as kept_samples,
        count(t.sample_ns) > 0 as is_timed,
        string_agg(concat(e.name, ' at ' || e.frequency_hz || ' Hz'), ', ' order by e.event_id) as events
    from events e join event_totals t on t.event_id = e.event_id
), faults as (
    select sum(lost_samples) as lost_samples, sum(throttles) as throttles, sum(cpu_ns) as process_ns,
        max(rss_bytes) as rss_bytes
    from health
), said as (
    select
        string_agg(case when kind = 'unavailable' then subject || ': ' || text end, '; ') as unavailable,
        string_agg(case when kind = 'redaction' then text end, '; ') as redactions,
        string_agg(case when kind = 'mitigation' then subject || ': ' || text end, '; ') as mitigations
    from remarks
)
select host, kernel, arch, cpu_model, cpus, clock_source, from_time as started, duration_ns, complete, stop_reason,
    events, stats, samples, kept_samples, lost_samples, throttles,
    (select count(*) from programs where not recorder) as programs,
    (select count(*) from host_maps) as maps,
    (select count(*) from links where prog_id not in (select prog_id from programs where recorder)) as links,
    case when is_timed then coalesce((select sum(cpu_pct) from costs where category = 'recorder'), 0)
        else 100.0 * process_ns / nullif(duration_ns, 0) end as recorder_cpu_pct,
    rss_bytes as recorder_memory_bytes,
    (select string_agg(setting || ': ' || value, '; ' order by setting)
        from (select setting, last_value(value order by time_ns, value) as value from adjustments group by 1)) as adjusted,
    unavailable, redactions, synthetic, note, command_line, tool_version, recording_id, run_id,
    format_version, mitigations
from recording cross join sampled cross join faults cross join said
