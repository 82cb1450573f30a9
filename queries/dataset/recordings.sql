-- One row for each recording.
--
-- @column recording_id: Its random id. Other ids hold only together with it.
-- @column run_id: Shared by the files that one recorder rotated through.
-- @column start_unix_ns: The start of the time exported, in nanoseconds since 1970 UTC.
-- @column duration_ns: Its length.
-- @column kernel: The kernel's release.
-- @column arch: The architecture.
-- @column cpu_model: The model of the CPUs.
-- @column cpus: How many were online.
-- @column complete: Whether the recorder closed the file, and none of it is damaged.
-- @column lost_samples: The samples that the kernel dropped.
-- @column synthetic: Which of the data was made up, if any.
-- @column note: The recorder's `--note`.
select recording_id, run_id, start_unix_ns + (from_ns - start_ns) as start_unix_ns, duration_ns, kernel, arch,
    cpu_model, cpus, complete, lost_samples, synthetic, note
from recording cross join (select sum(lost_samples) as lost_samples from health)
