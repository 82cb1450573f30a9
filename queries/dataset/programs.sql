-- One row for each program of each recording.
--
-- @column recording_id: The recording.
-- @column prog_id: The program.
-- @column program: Its name.
-- @column type: Its type.
-- @column tag: The kernel's hash of its instructions.
-- @column owner: As in `top`.
-- @column attach: As in `top`.
-- @column runs: As in `top`.
-- @column runs_basis: As in `top`.
-- @column avg_ns: As in `top`.
-- @column cpu_basis: As in `top`.
-- @column sampled: Whether its time is known, so that none in `costs` means no cost.
select recording_id, prog_id, program, prog_type as type, tag, owner, attach, runs, runs_basis, avg_ns, cpu_basis,
    cpu_basis is not null as sampled
from recording cross join program_runs
where chosen(prog_id)
order by prog_id
