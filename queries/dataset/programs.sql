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
-- @column sampled: Whether its samples were kept, so that none in `costs` means no cost.
select recording_id, p.prog_id, p.program, p.type, p.tag, p.owner, p.attach, r.runs, r.runs_basis, r.avg_ns,
    r.samples is not null as sampled
from recording cross join program_lifetimes p join program_runs r on r.prog_id = p.prog_id
where chosen(p.prog_id) and not p.recorder
order by p.prog_id
